"""The grid that an iterative method solves on: the one asked for, padded to hold all that the rays pass through.

Whatever a ray meets outside the grid would otherwise be blamed on the grid's outermost voxels.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from math import prod
from typing import Any, Self

import numpy as np

from tomoloom.arrays.functions import Tensor, assembled
from tomoloom.base.types import Array
from tomoloom.inversion.shadow import OVERHANG, radius_beyond_grid, reaches_end_rows
from tomoloom.operators.geometry import Geometry
from tomoloom.operators.grid import Grid

_ROUNDING = 1e-6  # of a voxel


@dataclass(frozen=True)
class PaddedGrid:
    geometry: Geometry
    """With the padded grid, and only the rows that see the one that was asked for."""
    rows: slice
    """Those rows, on the whole detector."""
    margins: tuple[tuple[int, int], ...]
    """The voxels that are added at each end of z, y and x."""
    radius: float
    """The object's, or 0 if it lies within the grid."""

    @classmethod
    def for_data(cls, geometry: Geometry, data: Any) -> Self:
        """For the object whose shadow the data show."""
        seen, rows = geometry.slab(slice(None))
        radius = radius_beyond_grid(seen, data, rows)
        if seen.beam == "cone" and seen.is_circular:
            return cls.holding(geometry, radius, reaches_end_rows(data, rows))
        return cls.holding(geometry, radius)

    @classmethod
    def largest(cls, geometry: Geometry) -> Self:
        """For an object that is wider than the detector."""
        if not geometry.is_upright:
            return cls.holding(geometry)
        columns = max(geometry.center, geometry.columns - 1 - geometry.center)
        return cls.holding(geometry, OVERHANG * columns * geometry.pixel_at_axis_mm[1])

    @classmethod
    def holding(cls, geometry: Geometry, radius: float = 0, runs_off_ends: Array | bool = True) -> Self:
        """For an object of this radius, which may run off the lower and the upper end of the grid."""
        geometry, rows = geometry.slab(slice(None))
        grid = geometry.grid
        margins = np.zeros((3, 2), int)
        if radius:
            for axis in (1, 2):
                margins[axis] = _voxels_beyond(grid, axis, -radius, radius)
        if geometry.beam == "cone" and geometry.is_upright:
            reach = max(abs(grid.axes[axis]).max() + margins[axis].max() * grid.voxel_mm[axis] for axis in (1, 2))
            margins[0] = np.where(runs_off_ends, _voxels_beyond(grid, 0, *_heights_seen(geometry, reach)), 0)

        shape = grid.shape + margins.sum(axis=1)
        center = grid.center_mm + (margins[:, 1] - margins[:, 0]) / 2 * grid.voxel_mm
        padded = Grid(tuple(shape.tolist()), grid.voxel_mm, tuple(center.tolist()))
        return cls(replace(geometry, grid=padded), rows, tuple(map(tuple, margins.tolist())), radius)

    @property
    def grid(self) -> Grid:
        return self.geometry.grid

    @property
    def voxel_count(self) -> int:
        return prod(self.grid.shape)

    def crop(self, image: Tensor) -> Tensor:
        """The grid that was asked for, out of an image in memory or on disk."""
        z, y, x = (slice(low, size - high) for (low, high), size in zip(self.margins, image.shape, strict=True))
        shape = tuple(part.stop - part.start for part in (z, y, x))
        return assembled(image, shape, lambda span: image[z.start + span.start : z.start + span.stop, y, x])

    def pad(self, read: Callable[[slice], Array], span: slice) -> Array:
        """Some of its slices, from a function that reads those of the grid that was asked for. Edges are repeated."""
        below, above = self.margins[0]
        last = self.grid.shape[0] - below - above - 1
        z = np.clip(np.arange(span.start, span.stop) - below, 0, last)
        slab = read(slice(int(z[0]), int(z[-1]) + 1))
        return np.pad(slab[z - z[0]], ((0, 0), *self.margins[1:]), "edge")


def _heights_seen(geometry: Geometry, radius: float) -> tuple[float, float]:
    """The lowest and the highest z at which a ray is within this radius of the axis."""
    source = geometry.source
    to_axis = np.hypot(*source.T[:2])[:, None]
    to_detector = np.hypot(*(geometry.detector - source).T[:2])[:, None]
    rise_to_end_rows = (geometry.corner - source)[:, 2:] + geometry.v[:, 2:] * [0, geometry.rows - 1]
    heights = [source[:, 2:] + rise_to_end_rows * (to_axis + side) / to_detector for side in (-radius, radius)]
    return float(np.min(heights)), float(np.max(heights))


def _voxels_beyond(grid: Grid, axis: int, low: float, high: float) -> Array:
    """How many to add at each end of an axis, so that their centers reach from `low` to `high`."""
    centers = grid.axes[axis]
    lacking = np.array([centers[0] - low, high - centers[-1]])
    return np.maximum(np.ceil(lacking / grid.voxel_mm[axis] - _ROUNDING), 0)
