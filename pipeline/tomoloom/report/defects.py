"""The defects that a report lists and marks."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import xarray as xr

from tomoloom.base.types import Array
from tomoloom.plugin.scene import Scene
from tomoloom.report.boxes import voxel_of

MOST_LISTED, _MOST_MARKED = 50, 3000
_FLAGS = ("open", "faint", "unsure")
_WORST: dict[str, Callable[[Array, Array], Any]] = {
    "largest_diameter": lambda lengths, _: lengths.argmax(),
    "depth": lambda depths, is_open: np.where(is_open, np.inf, depths).argmin(),
    "gap": lambda gaps, is_open: np.where(is_open, np.inf, gaps).argmin(),
}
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
        is_open = columns.get("open", np.zeros(count)) > 0
        worst = [_WORST[name](by_name[name], is_open) for name in _WORST.keys() & by_name if count]
        listed = sorted(_first([*worst, *range(min(count, MOST_LISTED))], MOST_LISTED))
        used = [name for name, column in columns.items() if _says_something(name, columns)]
        cells = {name: _cells(name, columns[name][listed], scene) for name in used}
        table = {"count": count, "numbers": [row + 1 for row in listed], "columns": cells}
        if volume is None or not by_name.keys() >= set("zyx"):
            return cls(table, np.zeros((0, 4)))
        rows = _first([*listed, *range(min(count, _MOST_MARKED))], _MOST_MARKED)
        centers = np.column_stack([by_name[dim][rows] - float(volume[dim][0]) for dim in "zyx"]) / voxel_of(volume)
        centers = np.clip(np.nan_to_num(centers), 0, np.array(volume.shape) - 1)
        diameters = np.nan_to_num(by_name.get("largest_diameter", np.zeros(count))[rows], posinf=0)
        return cls(table, np.column_stack([centers.round(2), diameters]))


def _first(rows: list[Any], most: int) -> list[int]:
    return list(dict.fromkeys(map(int, rows)))[:most]


def _says_something(name: str, columns: dict[str, Array]) -> bool:
    column = columns[name]
    if name == "body":
        return bool((column > 1).any())
    if name.startswith("zone_"):
        return not np.array_equal(column, columns[name.removeprefix("zone_")])
    return name == "kind" or column.dtype.kind == "f" or bool(column.any())


def _cells(name: str, column: Array, scene: Scene) -> list[Any]:
    if name == "region" and scene.is_made_from("defect_region", "regions"):
        return [["", *scene["regions"].attrs["names"]][number] for number in column]
    if names := scene[f"defect_{name}"].attrs.get("names"):
        return [names[number] for number in column]
    if name in _FLAGS:
        return ["yes" if flag else "" for flag in column]
    return column.tolist()
