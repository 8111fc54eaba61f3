"""The defects that a report lists and marks."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import xarray as xr

from tomoloom.base.types import Array
from tomoloom.plugin.facts import Ruling
from tomoloom.plugin.scene import Scene
from tomoloom.report.boxes import voxel_of
from tomoloom.report.breaches import Breach, breaches
from tomoloom.report.tables import Cell, Column, Row, Sheet
from tomoloom.results.glossary import Term, term_of, without_unit

# These are plain choices.
MOST_FEATURED = 50
_MOST_LISTED = 200
_MOST_MARKED = 3000
_DIGITS = 4  # of the largest number in a column

KIND_COLORS = {
    "pore": "#ff8c1a",
    "crack": "#f45fd0",
    "sponge": "#9be04a",
    "powder": "#b79cff",
    "inclusion": "#4db2ff",
    "missing": "#3ee0d0",
    "extra": "#ffe14d",
}
_UNKNOWN_KIND = "defect"
_TITLES = {
    "body": "Part",
    "open": "Open",
    "largest_diameter": "Length",
    "volume": "Volume",
    "depth": "Depth",
    "gap": "Gap",
    "region": "Region",
    "x": "x",
    "y": "y",
    "z": "z",
}
"""These columns come first, in this order."""
_REMARKS = ("unsure", "faint")
_IN_SCAN = ("scan_x", "scan_y", "scan_z")
"""After `align`, x, y and z are the part's, and these place the marks."""


@dataclass(frozen=True)
class Defects:
    columns: dict[str, Array]
    """Named without their units. Kinds and regions are words."""
    names: dict[str, str]
    """Each column's full name."""
    breaches: dict[int, Breach]

    @classmethod
    def of(cls, scene: Scene, rulings: Sequence[Ruling] = ()) -> Self:
        table = scene.table("defect")
        names = {without_unit(name): name for name in table}
        columns = {stem: _in_words(name, table[name], scene) for stem, name in names.items()}
        return cls(columns, names, breaches(columns, rulings))

    @property
    def count(self) -> int:
        return min(map(len, self.columns.values()), default=0)

    @cached_property
    def featured(self) -> list[int]:
        """The rows that are shown sharply even in a reduced volume. The report opens at the first.

        They are the worst that breaks a rule, the extremes that a rule could ask about, and the largest and longest.
        """
        if not self.count:
            return []
        lengths = self._numbers("largest_diameter")
        by_volume = np.argsort(-self._numbers("volume"), kind="stable")[:MOST_FEATURED]
        by_length = np.argsort(-lengths, kind="stable")[:MOST_FEATURED]
        is_open = self._numbers("open") > 0
        extremes = [np.where(is_open, np.inf, self._numbers(name)).argmin() for name in ("depth", "gap")]
        extremes += [np.where(self._kinds == kind, lengths, -1).argmax() for kind in np.unique(self._kinds)]
        alternating = np.column_stack([by_volume, by_length]).ravel()
        return _first([*list(self.breaches)[:1], by_volume[0], *extremes, *alternating], MOST_FEATURED)

    @cached_property
    def listed(self) -> list[int]:
        """The rows of the table: those that break a rule, and then the featured ones."""
        breaking = _first(self.breaches, _MOST_LISTED - MOST_FEATURED)
        return _first([*breaking, *sorted(self.featured)], _MOST_LISTED)

    @property
    def unlisted_breaches(self) -> int:
        return len(self.breaches.keys() - self.listed)

    @property
    def kinds(self) -> dict[str, tuple[int, str]]:
        """The number and the color of each kind that there is, the commonest first."""
        kinds, counts = np.unique(self._kinds, return_counts=True)
        order = np.argsort(-counts, kind="stable")
        return {str(kinds[at]): (int(counts[at]), KIND_COLORS.get(kinds[at], KIND_COLORS["pore"])) for at in order}

    def places(self, rows: Sequence[int], volume: xr.DataArray) -> Array:
        """For each row z, y and x as indices, and the length in the grid's unit. There are none without a position."""
        if not self.columns.keys() >= set("zyx"):
            return np.zeros((0, 4))
        in_scan = [self.columns.get(f"scan_{dim}", self.columns[dim]) for dim in "zyx"]
        centers = _indices([column[list(rows)] for column in in_scan], volume)
        return np.column_stack([centers, self._sizes("largest_diameter")[list(rows)]])

    def marks_in(self, volume: xr.DataArray, parts: list[dict[str, Any]]) -> dict[str, Any]:
        """What the viewer draws over the volume."""
        rows = _first([*self.featured, *self.listed, *range(min(self.count, _MOST_MARKED))], _MOST_MARKED)
        diameters = self._sizes("equivalent_diameter")
        kinds = self.kinds
        defects = [
            {
                "number": row + 1,
                "center": center,
                "length": float(f"{length:.4g}"),
                "diameter": float(f"{diameters[row]:.4g}"),
                "color": kinds[self._kinds[row]][1],
                "verdict": self.breaches[row].verdict if row in self.breaches else None,
            }
            for row, (*center, length) in zip(rows, self.places(rows, volume).tolist(), strict=False)
        ]
        return {"defects": defects, "parts": _part_marks(parts, volume)}

    @cached_property
    def sheet(self) -> Sheet:
        shown = [name for name in dict.fromkeys([*_TITLES, *self.columns]) if self._says_something(name)]
        columns = [Column(Term("No.")), Column(Term("Kind"), is_numeric=False), *map(self._column, shown)]
        by_column = [self._cells(name) for name in shown]
        rows = []
        for at, row in enumerate(self.listed):
            cells = [Cell(str(row + 1), row + 1), self._kind_cell(row), *(column[at] for column in by_column)]
            rows.append(Row(cells, f"breach {self.breaches[row].verdict}" if row in self.breaches else ""))
        return Sheet(columns, rows)

    @cached_property
    def _kinds(self) -> Array:
        return self.columns.get("kind", np.broadcast_to(_UNKNOWN_KIND, self.count)).astype(str, copy=False)

    def _numbers(self, name: str) -> Array:
        return self.columns.get(name, np.zeros(self.count)).astype(float)

    def _sizes(self, name: str) -> Array:
        return np.nan_to_num(self._numbers(name), posinf=0, neginf=0)

    def _says_something(self, name: str) -> bool:
        if name not in self.columns or name in ("kind", *_REMARKS, *_IN_SCAN):
            return False
        column = self.columns[name]
        if name == "body":
            return bool((column > 1).any())
        if name == "zone_volume":
            return not np.array_equal(column, self._numbers("volume"))
        if column.dtype.kind == "U":
            return bool((column != "").any())
        if column.dtype.kind == "f":
            return bool(np.isfinite(column).any())
        return name == "open" or bool(column.any())

    def _column(self, name: str) -> Column:
        term = term_of(self.names[name])
        is_numeric = name != "open" and self.columns[name].dtype.kind != "U"
        return Column(replace(term, title=_TITLES.get(name, term.title)), is_numeric, self.names[name])

    def _kind_cell(self, row: int) -> Cell:
        remarks = [name for name in _REMARKS if name in self.columns and self.columns[name][row]]
        if row in self.breaches:
            remarks.insert(0, self.breaches[row].words)
        return Cell(self._kinds[row], remark=", ".join(remarks), style="kind")

    def _cells(self, name: str) -> list[Cell]:
        column = self.columns[name][self.listed]
        if name == "open":
            return [Cell("yes" if flag else "no") for flag in column]
        if column.dtype.kind == "U":
            return [Cell(words, style="words") for words in column.tolist()]
        if column.dtype.kind != "f":
            return [Cell(str(count), count) for count in column.astype(int).tolist()]
        largest = np.abs(column[np.isfinite(column)]).max(initial=0)
        decimals = max(_DIGITS - 1 - int(np.floor(np.log10(largest or 1))), 0)
        return [_number_cell(value, decimals, is_position=name in tuple("zyx")) for value in column.tolist()]


def _number_cell(value: float, decimals: int, is_position: bool) -> Cell:
    """A column has one number of decimals, so that it can be read downward."""
    if not np.isfinite(value):
        return Cell("none")
    would_vanish = value != 0 and round(value, decimals) == 0 and not is_position
    return Cell(f"{value:.1g}" if would_vanish else f"{value:z.{decimals}f}", value)


def _in_words(name: str, column: Array, scene: Scene) -> Array:
    if name == "region" and scene.is_made_from("defect_region", "regions"):
        return np.array(["", *scene["regions"].attrs["names"]])[column]
    variable = scene.variables.get(f"defect_{name}")
    if variable is not None and (words := variable.attrs.get("names")):
        return np.array(words)[column]
    return column


def _first(rows: Iterable[Any], most: int) -> list[int]:
    return list(dict.fromkeys(map(int, rows)))[:most]


def _indices(coordinates: Sequence[Any], volume: xr.DataArray) -> Array:
    """From the coordinates along z, y and x to rows of indices, which lie within the volume."""
    origin = [float(volume[dim][0]) for dim in "zyx"]
    indices = (np.column_stack(coordinates) - origin) / voxel_of(volume)
    return np.clip(np.nan_to_num(indices), 0, np.array(volume.shape) - 1).round(2)


def _part_marks(parts: list[dict[str, Any]], volume: xr.DataArray) -> list[dict[str, Any]]:
    """Each has a center, and the radius of a ball of its volume. A single part needs no number."""
    marks = []
    for part in parts[:_MOST_LISTED] if len(parts) > 1 else ():
        position = {without_unit(name): place for name, place in part["position"].items()}
        values = {without_unit(name): item["value"] for name, item in part["values"].items()}
        (center,) = _indices([[position.get(dim, 0)] for dim in "zyx"], volume).tolist()
        radius = np.cbrt(3 * (values.get("part_volume") or 0) / (4 * np.pi))
        marks.append({"center": center, "radius": float(radius)})
    return marks
