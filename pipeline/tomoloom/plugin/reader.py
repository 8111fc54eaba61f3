"""What a reader plugin offers to the `read` stage."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from math import prod
from pathlib import Path
from typing import Any, ClassVar, Literal

import numpy as np

from tomoloom.base.errors import InputError
from tomoloom.base.types import Array
from tomoloom.operators.geometry import Geometry, Grid
from tomoloom.plugin.facts import Facts
from tomoloom.plugin.geometry_spec import MOST_PIXELS, MOST_VIEWS, GeometrySpec
from tomoloom.plugin.templates import Quantity

Calibration = Literal["flats", "darks"]
MOST_NUMBERS = 10**13


@dataclass(frozen=True)
class Frames:
    """A stack of images that stays on disk. `load` takes frame numbers, rising, and a slice of the rows.

    It is sent to workers, so it holds paths and not open files.
    """

    shape: tuple[int, int, int]
    dtype: np.dtype
    load: Callable[[Array, slice], Array]
    is_stream: bool = False
    """Each load has to decode the file from its start, so few large ones are best."""
    together: int = 1
    """So many frames share the file's chunks, which a thinner load would decode again and again."""

    def __post_init__(self) -> None:
        """A header may claim anything, so this comes before any of it is read."""
        if self.shape[0] > MOST_VIEWS or max(self.shape[1:]) > MOST_PIXELS or prod(map(int, self.shape)) > MOST_NUMBERS:
            raise InputError(
                f"it claims {' x '.join(f'{size:,}' for size in self.shape)} values; the limits are "
                f"{MOST_VIEWS:,} images, {MOST_PIXELS:,} pixels a side and {MOST_NUMBERS:.0e} values"
            )

    def __len__(self) -> int:
        return self.shape[0]

    def read(self, frames: slice = slice(None), rows: slice = slice(None)) -> Array:
        return self.load(np.arange(len(self))[frames], rows)

    def pick(self, chosen: Array) -> "Frames":
        """Only these frames."""
        shape = (len(chosen), *self.shape[1:])
        return replace(self, shape=shape, load=lambda numbers, rows: self.load(chosen[numbers], rows))

    def flipped(self, rows: bool, columns: bool) -> "Frames":
        """Each image with its rows, its columns or both in reverse order."""
        if not (rows or columns):
            return self

        def load(numbers: Array, wanted: slice) -> Array:
            start, stop, _ = wanted.indices(height := self.shape[1])
            images = self.load(numbers, slice(height - stop, height - start) if rows else wanted)
            return images[:, :: -1 if rows else 1, :: -1 if columns else 1]

        return replace(self, load=load)

    def as_images_of(self, projections: "Frames", name: str) -> "Frames":
        """Flats or darks with the size of these projections. One bare image arrives looking like a sinogram."""
        size = projections.shape[1:]
        if self.shape[1:] == size:
            return self
        if self.shape == (size[0], 1, size[1]):
            return Frames((1, *size), self.dtype, lambda _, rows: self.read().swapaxes(0, 1)[:, rows])
        rows = self.shape[0] if self.shape[1] == 1 < size[0] else self.shape[1]
        raise InputError(f"the {name} are {rows} x {self.shape[2]}, but the projections are {size[0]} x {size[1]}")


@dataclass(frozen=True)
class Scan:
    """Projections, in the order (angle, row, column), and what their file says about them."""

    frames: Frames
    files: list[Path]
    geometry: GeometrySpec = field(default_factory=GeometrySpec)
    quantity: Quantity | None = None
    flats: Frames | None = None
    darks: Frames | None = None
    facts: Facts = field(default_factory=dict)
    refine: Callable[[Geometry], Geometry] | None = None
    """Adds what a circle cannot say, such as a shift of each view."""
    voxel_mm: tuple[float, float, float] | None = None
    """For a stack that may as well be a volume: the spacing that its file states."""
    top_row_first: bool = False
    """The rows of all frames, flats and darks too, descend along z. `read` reverses them."""
    seen_from_detector: bool = False
    """Their columns run the other way than as seen from the source. `read` reverses them."""
    gaps: str = ""
    """Says which frames are missing. Only a list of the others' angles makes up for that."""

    def as_volume(self) -> "Volume":
        if self.gaps:
            raise InputError(self.gaps)
        return Volume(self.frames, self.files, self.voxel_mm)


@dataclass(frozen=True)
class Volume:
    """A reconstructed volume, in the order (z, y, x), each ascending."""

    frames: Frames
    files: list[Path]
    voxel_mm: tuple[float, float, float] | None = None
    units: str = ""

    def grid(self, voxel_mm: Any = None) -> Grid:
        voxel = np.broadcast_to(voxel_mm or self.voxel_mm or 1.0, 3).tolist()
        return Grid(self.frames.shape, tuple(voxel))


class Reader:
    """Opens one kind of file or folder. Raise InputError for one that is broken."""

    name: ClassVar[str]
    suffixes: ClassVar[tuple[str, ...]] = ()
    priority: ClassVar[int] = 0
    """Of the readers that accept a path, the one with the highest opens it."""

    def accepts(self, path: Path) -> bool:
        return path.name.lower().endswith(self.suffixes)

    def open(self, path: Path) -> Scan | Volume:
        raise NotImplementedError

    def open_calibration(self, path: Path, kind: Calibration) -> tuple[Frames, list[Path]]:
        """The flats or darks in a file that is given as such: those that it marks so, or else all its frames."""
        source = self.open(path)
        return getattr(source, kind, None) or source.frames, source.files


def runs(numbers: Array) -> list[slice]:
    """Frame numbers as slices of consecutive ones."""
    return [
        slice(int(run[0]), int(run[-1]) + 1) for run in np.split(numbers, np.flatnonzero(np.diff(numbers) != 1) + 1)
    ]


def oriented(
    take: Callable[[tuple[slice, ...]], Array],
    shape: tuple[int, ...],
    dtype: np.dtype,
    axes: tuple[int, ...],
    descending: tuple[bool, ...] = (False, False, False),
    chunks: tuple[int, ...] | None = None,
) -> Frames:
    """An array that `take` slices, as frames. `axes` are its (frame, row, column) axes; any others have length 1."""
    if any(length != 1 for axis, length in enumerate(shape) if axis not in axes):
        raise InputError(f"it holds an array of shape {shape}: several times or channels, not one volume")
    stack = stack_shape(tuple(shape[axis] for axis in axes), dtype)

    def load(numbers: Array, rows: slice) -> Array:
        parts = []
        for run in runs(stack[0] - 1 - numbers[::-1] if descending[0] else numbers):
            cuts = {axes[0]: run, axes[1]: rows}
            part = np.moveaxis(take(tuple(cuts.get(axis, slice(None)) for axis in range(len(shape)))), axes, (0, 1, 2))
            parts.append(part.reshape(part.shape[:3]))
        values = parts[0] if len(parts) == 1 else np.concatenate(parts)
        return (values[::-1] if descending[0] else values).astype(dtype, copy=False)

    return Frames(stack, dtype, load, together=chunks[axes[0]] if chunks else 1).flipped(*descending[1:])


def stack_shape(shape: tuple[int, ...], dtype: np.dtype) -> tuple[int, int, int]:
    """The shape of an array as frames; one with two axes is a sinogram, whose frames have one row."""
    if dtype.kind not in "biuf":
        raise InputError(f"it holds values of type {dtype}, not real numbers")
    if len(shape) not in (2, 3) or 0 in shape:
        raise InputError(f"it holds an array of shape {shape}, not (angle, row, column) or (angle, column)")
    return shape if len(shape) == 3 else (shape[0], 1, shape[1])
