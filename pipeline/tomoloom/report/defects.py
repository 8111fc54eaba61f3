"""The defects that a report lists and marks."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import xarray as xr

from tomoloom.engine.scene import Scene
from tomoloom.operators.base import Array
from tomoloom.report.boxes import voxel_of

MOST_LISTED, _MOST_MARKED = 50, 3000
_WORST = {"largest_diameter": np.argmax, "depth": np.argmin, "gap": np.argmin}
"""A small defect may decide a rule by these, and so is listed too."""


@dataclass(frozen=True)
class Defects:
    table: dict[str, Any]
    places: Array
    """z, y and x as indices, and the diameter in the grid's unit. The rows of the table come first."""

    @classmethod
    def of(cls, scene: Scene, volume: xr.DataArray | None) -> Self:
        columns = scene.table("defect")
        by_name = {name.rpartition("_")[0]: column for name, column in columns.items()}  # without the unit
        count = min(map(len, columns.values()), default=0)
        closed = np.flatnonzero(columns["open"] == 0) if "open" in columns else np.arange(count)
        worst = {
            closed[pick(by_name[name][closed])] for name, pick in _WORST.items() if name in by_name and len(closed)
        }
        listed = sorted(list(dict.fromkeys([*worst, *range(min(count, MOST_LISTED))]))[:MOST_LISTED])
        shown = {
            name: _cells(name, column[listed], scene)
            for name, column in columns.items()
            if column.any() or column.dtype.kind == "f"
        }
        table = {"count": count, "numbers": [int(row) + 1 for row in listed], "columns": shown}
        if volume is None or not by_name.keys() >= set("zyx"):
            return cls(table, np.zeros((0, 4)))
        rows = list(dict.fromkeys([*listed, *range(min(count, _MOST_MARKED))]))
        centers = np.column_stack([by_name[dim][rows] - float(volume[dim][0]) for dim in "zyx"]) / voxel_of(volume)
        centers = np.clip(np.nan_to_num(centers), 0, np.array(volume.shape) - 1)
        diameters = np.nan_to_num(by_name.get("largest_diameter", np.zeros(count))[rows], posinf=0)
        return cls(table, np.column_stack([centers.round(2), diameters]))


def _cells(name: str, column: Array, scene: Scene) -> list[Any]:
    if name == "region" and "regions" in scene:
        return [["", *scene["regions"].attrs["names"]][number] for number in column]
    return ["yes" * flag for flag in column.tolist()] if name in ("open", "faint") else column.tolist()
