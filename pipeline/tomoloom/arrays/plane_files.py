"""How an array is laid out in files, and how parts of it are read and written.

A plane is what an array's last two axes span: a slice of a volume, or a view of a scan. The planes follow each other
along the third axis from the end, and any axes before that are called outer. A file holds one band of rows of GROUP
consecutive planes, as bare values.
"""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise, product
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np

from tomoloom.base.types import Array

GROUP = 8
"""The planes in a file; a plain choice. A task owns whole files, since network file systems may garble shared ones."""


def overwriting(path: str | Path) -> IO[bytes]:
    """Open a file for writing, without emptying it first."""

    def opener(name: str, flags: int) -> int:
        return os.open(name, flags & ~os.O_TRUNC, 0o666)

    return open(path, "wb", opener=opener)


class Extent(NamedTuple):
    """Values that lie one after another in a file."""

    path: str
    offset: int
    values: Array


@dataclass(frozen=True)
class PlaneFiles:
    """The files of one array. A part of the array is given as a selection: the chosen indices along each axis."""

    folder: Path
    shape: tuple[int, ...]
    dtype: np.dtype
    band: int
    """The rows of each plane that one file holds."""

    def select(self, index: Any) -> list[Array]:
        """The selection that a NumPy index stands for. An integer gives an array with no dimensions."""
        parts = list(index) if isinstance(index, tuple) else [index]
        if not any(part is ... for part in parts):
            parts.append(...)
        gap = next(place for place, part in enumerate(parts) if part is ...)
        unnamed_axes = len(self.shape) - (len(parts) - 1)
        parts[gap : gap + 1] = [slice(None)] * unnamed_axes
        return [np.asarray(np.arange(size)[part]) for part, size in zip(parts, self.shape, strict=True)]

    def read(self, selection: list[Array]) -> Array:
        *leading, rows, columns = selection
        values = np.empty([chosen.size for chosen in selection], self.dtype)
        if self._are_whole_rows(rows, columns):
            self._read_rows(leading, rows, values)
        elif values.size:
            self._read_scattered(leading, rows.ravel(), columns.ravel(), values)
        return values.reshape(_shape_of(selection))

    def write(self, selection: list[Array], values: Any) -> None:
        *leading, rows, columns = selection
        if not self._are_whole_rows(rows, columns):
            raise IndexError("only whole, consecutive rows can be written")
        values = np.broadcast_to(values, _shape_of(selection))
        values = values.reshape([chosen.size for chosen in selection])
        for extent in self.extents(leading, rows, values):
            with overwriting(extent.path) as file:
                file.seek(extent.offset)
                file.write(np.ascontiguousarray(extent.values, self.dtype).data)

    def extents(self, leading: Sequence[Array], rows: Array, values: Array) -> Iterator[Extent]:
        """Cut `values`, which are consecutive whole rows of some planes, into the pieces that the files hold."""
        *outer_axes, planes = (np.ravel(chosen).tolist() for chosen in leading)
        first_row = int(rows.min())
        band_starts = range(first_row - first_row % self.band, first_row + rows.size, self.band)
        row_bytes = self.shape[-1] * self.dtype.itemsize
        runs = _plane_runs(planes, are_whole=rows.size == self.band == self.shape[-2])
        for outer, place in zip(product(*outer_axes), np.ndindex(*values.shape[:-3]), strict=True):
            for run, band_start in product(runs, band_starts):
                group, plane_in_file = divmod(planes[run.start], GROUP)
                name = "-".join(map(str, (*outer, group, band_start)))
                start = max(band_start, first_row)
                stop = band_start + self.band
                offset = (plane_in_file * self.band + start - band_start) * row_bytes
                part = values[place][run, start - first_row : stop - first_row]
                yield Extent(f"{self.folder}/{name}", offset, part)

    def _read_rows(self, leading: Sequence[Array], rows: Array, out: Array) -> None:
        for extent in self.extents(leading, rows, out):
            with open(extent.path, "rb") as file:  # noqa: PTH123
                file.seek(extent.offset)
                if file.readinto(extent.values.data) != extent.values.nbytes:
                    raise OSError(f"the working file {extent.path} has been cut short")

    def _read_scattered(self, leading: Sequence[Array], rows: Array, columns: Array, out: Array) -> None:
        """Plane by plane, read all rows from the first wanted to the last, and pick from those."""
        spanned = np.arange(rows.min(), rows.max() + 1)
        buffer = np.empty((len(spanned), self.shape[-1]), self.dtype)
        with_all_axes = np.expand_dims(buffer, tuple(range(len(leading))))
        planes = product(*map(np.ravel, leading))
        for place, plane in zip(np.ndindex(*out.shape[:-2]), planes, strict=True):
            self._read_rows(plane, spanned, with_all_axes)
            out[place] = buffer[rows - spanned[0]][:, columns]

    def _are_whole_rows(self, rows: Array, columns: Array) -> bool:
        has_all_columns = columns.size == self.shape[-1] and _is_consecutive(columns)
        return has_all_columns and rows.size > 0 and _is_consecutive(rows)


def _plane_runs(planes: list[int], are_whole: bool) -> list[slice]:
    """Spans of the list whose planes follow each other in one file. Parts of planes never do: they have gaps."""

    def continues(place: int) -> bool:
        if place == 0 or not are_whole:
            return False
        starts_file = planes[place] % GROUP == 0
        return not starts_file and planes[place] == planes[place - 1] + 1

    starts = [place for place in range(len(planes)) if not continues(place)]
    return [slice(start, stop) for start, stop in pairwise([*starts, len(planes)])]


def _shape_of(selection: list[Array]) -> list[int]:
    """As in NumPy, an axis that an integer selects is dropped."""
    return [chosen.size for chosen in selection if chosen.ndim]


def _is_consecutive(indices: Array) -> bool:
    return indices.size < 2 or bool((indices[1:] - indices[:-1] == 1).all())
