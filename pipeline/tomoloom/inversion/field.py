"""The grid that an iterative method solves on: the one asked for, grown to hold all that the rays pass through.

Whatever a ray meets outside the grid would otherwise be blamed on the grid's outermost voxels.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tomoloom.arrays.functions import Tensor, assembled
from tomoloom.base.types import Array
from tomoloom.operators.geometry import Geometry, Grid

_OVERHANG = 1.5  # how much wider than the field of view a truncated object is taken to be


@dataclass(frozen=True)
class Field:
    geometry: Geometry
    rows: slice
    """Those of the detector that see the grid."""
    margins: tuple[tuple[int, int], ...]
    radius: float

    @classmethod
    def around(cls, geometry: Geometry, data: Any = None) -> "Field":
        """Without data, the object is taken to fit into the field of view. They are read one view at a time."""
        if data is None:
            return cls.holding(geometry, 0)
        seen, rows = geometry.slab(slice(None))

        def views(count: int) -> Iterator[Array]:
            return (np.asarray(data[view, rows]) for view in range(0, len(data), 1 + len(data) // count))

        radius = _object_radius(seen, np.abs([view.mean(axis=0) for view in views(64)]))
        if seen.beam != "cone" or not seen.is_circular:
            return cls.holding(geometry, radius)
        ends = np.abs([np.asarray(data[:, row]).mean(axis=0) for row in (rows.start, rows.stop - 1)])
        return cls.holding(geometry, radius, _reaches_ends(ends, max(np.abs(view).max() for view in views(4))))

    @classmethod
    def largest(cls, geometry: Geometry) -> "Field":
        """For an object that is wider than the detector."""
        far = max(geometry.center, geometry.columns - 1 - geometry.center)
        return cls.holding(geometry, geometry.is_upright * _OVERHANG * far * geometry.pixel_at_axis_mm[1])

    @classmethod
    def holding(cls, geometry: Geometry, radius: float, ends: Array | bool = True) -> "Field":
        """`radius` is the object's, or 0 if it is within the grid; `ends`, whether it runs off each end."""
        geometry, rows = geometry.slab(slice(None))
        grid, (z, y, x) = geometry.grid, geometry.grid.axes
        margins = np.zeros((3, 2), int)
        if radius:
            for axis, centers in ((1, y), (2, x)):
                margins[axis] = _voxels_beyond(centers, grid.voxel_mm[axis], -radius, radius)
        if geometry.beam == "cone" and geometry.is_upright:
            reach = max(abs(axis[[0, -1]]).max() + margins[i].max() * grid.voxel_mm[i] for i, axis in ((1, y), (2, x)))
            margins[0] = _voxels_beyond(z, grid.voxel_mm[0], *_heights_seen(geometry, reach)) * ends
        shift = np.diff(margins)[:, 0] / 2 * grid.voxel_mm
        grown = Grid(
            tuple((grid.shape + margins.sum(axis=1)).tolist()), grid.voxel_mm, tuple((grid.center_mm + shift).tolist())
        )
        return cls(replace(geometry, grid=grown), rows, tuple(map(tuple, margins.tolist())), radius)

    def crop(self, image: Tensor) -> Tensor:
        """The grid that was asked for, out of an image in memory or on disk."""
        z, y, x = (slice(low, size - high) for (low, high), size in zip(self.margins, image.shape, strict=True))
        shape = tuple(part.stop - part.start for part in (z, y, x))
        return assembled(image, shape, lambda span: image[z.start + span.start : z.start + span.stop, y, x])

    def extend(self, read: Callable[[slice], Array], span: slice) -> Array:
        """Some slices of the field, from a reader of the grid's. The grid's outermost voxels are repeated."""
        (below, above), nz = self.margins[0], self.geometry.grid.shape[0]
        z = np.clip(np.arange(span.start, span.stop), below, nz - above - 1) - below
        return np.pad(read(slice(int(z[0]), int(z[-1]) + 1))[z - z[0]], ((0, 0), *self.margins[1:]), "edge")


def _object_radius(geometry: Geometry, shadow: Array) -> float:
    """How far from the axis the object casts a shadow, if that is past the grid; else 0."""
    noise = np.median(np.abs(np.diff(shadow))) if geometry.columns > 1 else 0
    covered = np.flatnonzero((shadow > 0.1 * shadow.max() + 5 * noise).mean(axis=0) > 0.02)
    if not len(covered) or not geometry.is_upright:
        return 0
    ends = covered[[0, -1]]
    far = np.abs(ends - geometry.center).argmax()
    cut_off = ends[far] in (0, geometry.columns - 1)
    radius = abs(ends[far] - geometry.center) * geometry.pixel_at_axis_mm[1]
    # A square object that fills the grid reaches to its corners, and no further.
    inside = radius <= np.hypot(*geometry.grid.corners[:, :2].T).min() + geometry.grid.voxel_mm[2] and not cut_off
    corners = geometry.project(geometry.grid.corners)[1][:: 1 + geometry.shape[0] // 64]
    columns = np.arange(geometry.columns)
    missed = (columns < corners.min(axis=1, keepdims=True) - 2) | (columns > corners.max(axis=1, keepdims=True) + 2)
    if inside and not (shadow[missed] > 0.1 * shadow.max() + 5 * noise).any():
        return 0
    return float(radius * (_OVERHANG if cut_off else 1.05))


def _reaches_ends(ends: Array, highest: float) -> Array:
    """Whether the object's shadow runs off the first row, and off the last."""
    noise = np.median(np.abs(np.diff(ends))) if ends.shape[1] > 1 else 0
    return ends.max(axis=1) > 0.01 * highest + 6 * noise


def _heights_seen(geometry: Geometry, radius: float) -> tuple[float, float]:
    """The lowest and the highest z at which a ray is within this radius of the axis."""
    to_axis = np.hypot(*geometry.source.T[:2])[:, None]
    to_detector = np.hypot(*(geometry.detector - geometry.source).T[:2])[:, None]
    rises = (geometry.corner - geometry.source)[:, 2:] + geometry.v[:, 2:] * [0, geometry.rows - 1]
    heights = [geometry.source[:, 2:] + rises * (to_axis + side * radius) / to_detector for side in (-1, 1)]
    return float(np.min(heights)), float(np.max(heights))


def _voxels_beyond(centers: Array, size: float, low: float, high: float) -> Array:
    return np.maximum(np.ceil(np.array([centers[0] - low, high - centers[-1]]) / size - 1e-6), 0)
