"""What a reader plugin offers to the `read` stage."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from tomoloom.engine.facts import Facts
from tomoloom.engine.geometry_spec import GeometrySpec
from tomoloom.engine.scene import Quantity
from tomoloom.operators.base import Array, InputError
from tomoloom.operators.geometry import Geometry, Grid


@dataclass(frozen=True)
class Frames:
    """A stack of images that stays on disk. `load` takes frame numbers, rising, and a slice of the rows.

    It is sent to workers, so it holds paths and not open files.
    """

    shape: tuple[int, int, int]
    dtype: np.dtype
    load: Callable[[Array, slice], Array]

    def __len__(self) -> int:
        return self.shape[0]

    def read(self, frames: slice = slice(None), rows: slice = slice(None)) -> Array:
        return self.load(np.arange(len(self))[frames], rows)

    def pick(self, chosen: Array) -> "Frames":
        """Only these frames."""
        return Frames(
            (len(chosen), *self.shape[1:]), self.dtype, lambda numbers, rows: self.load(chosen[numbers], rows)
        )

    def as_images_of(self, projections: "Frames", name: str) -> "Frames":
        """Flats or darks with the size of these projections. One bare image arrives looking like a sinogram."""
        size = projections.shape[1:]
        if self.shape[1:] == size:
            return self
        if self.shape == (size[0], 1, size[1]):
            return Frames((1, *size), self.dtype, lambda _, rows: self.read().swapaxes(0, 1)[:, rows])
        raise InputError(
            f"the {name} images are {self.shape[1]} x {self.shape[2]}, but the projections are {size[0]} x {size[1]}"
        )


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


def stack_shape(shape: tuple[int, ...], dtype: np.dtype) -> tuple[int, int, int]:
    """The shape of an array as frames; one with two axes is a sinogram, whose frames have one row."""
    if dtype.kind not in "biuf":
        raise InputError(f"it holds values of type {dtype}, not real numbers")
    if len(shape) not in (2, 3) or 0 in shape:
        raise InputError(f"it holds an array of shape {shape}, not (angle, row, column) or (angle, column)")
    return shape if len(shape) == 3 else (shape[0], 1, shape[1])
