"""The grid that an iterative method solves on: the one asked for, grown to hold all that the rays pass through.

Whatever a ray meets outside the grid would otherwise be blamed on the grid's outermost voxels.
"""

from dataclasses import dataclass, replace

import numpy as np

from tomoloom import Array, Geometry
from tomoloom.operators.geometry import Grid

_OVERHANG = 1.5  # how much wider than the field of view a truncated object is taken to be


@dataclass(frozen=True)
class Field:
    geometry: Geometry
    rows: slice
    """Those of the detector that see the grid."""
    margins: tuple[tuple[int, int], ...]

    @classmethod
    def around(cls, geometry: Geometry, data: Array | None = None) -> "Field":
        """Without data, the object is taken to fit into the field of view."""
        geometry, rows = geometry.slab(slice(None))
        grid, (z, y, x) = geometry.grid, geometry.grid.axes
        margins = np.zeros((3, 2), int)
        if data is not None and (radius := _object_radius(geometry, data[:, rows])):
            for axis, centers in ((1, y), (2, x)):
                margins[axis] = _voxels_beyond(centers, grid.voxel_mm[axis], -radius, radius)
        if geometry.beam == "cone" and geometry.is_upright:
            reach = max(abs(axis[[0, -1]]).max() + margins[i].max() * grid.voxel_mm[i] for i, axis in ((1, y), (2, x)))
            margins[0] = _voxels_beyond(z, grid.voxel_mm[0], *_heights_seen(geometry, reach))
            if data is not None and geometry.is_circular:
                margins[0] *= _reaches_ends(data[:, rows])
        shift = np.diff(margins)[:, 0] / 2 * grid.voxel_mm
        grown = Grid(
            tuple((grid.shape + margins.sum(axis=1)).tolist()), grid.voxel_mm, tuple((grid.center_mm + shift).tolist())
        )
        return cls(replace(geometry, grid=grown), rows, tuple(map(tuple, margins.tolist())))

    def crop(self, image: Array) -> Array:
        return image[
            tuple(slice(before, size - after) for (before, after), size in zip(self.margins, image.shape, strict=True))
        ]

    def extend(self, image: Array) -> Array:
        return np.pad(image, self.margins, "edge")


def _object_radius(geometry: Geometry, data: Array) -> float:
    """How far from the axis the object casts a shadow, if that is past the grid; else 0."""
    shadow = np.abs(data[:: 1 + len(data) // 64].mean(axis=1))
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
    corners = geometry.project(geometry.grid.corners)[1][:: 1 + len(data) // 64]
    columns = np.arange(geometry.columns)
    missed = (columns < corners.min(axis=1, keepdims=True) - 2) | (columns > corners.max(axis=1, keepdims=True) + 2)
    if inside and not (shadow[missed] > 0.1 * shadow.max() + 5 * noise).any():
        return 0
    return float(radius * (_OVERHANG if cut_off else 1.05))


def _reaches_ends(data: Array) -> Array:
    """Whether the object's shadow runs off the first row, and off the last."""
    ends = np.abs(data[:, [0, -1]].mean(axis=0))
    noise = np.median(np.abs(np.diff(ends))) if ends.shape[1] > 1 else 0
    return ends.max(axis=1) > 0.01 * np.abs(data[:: 1 + len(data) // 4]).max() + 6 * noise


def _heights_seen(geometry: Geometry, radius: float) -> tuple[float, float]:
    """The lowest and the highest z at which a ray is within this radius of the axis."""
    to_axis = np.hypot(*geometry.source.T[:2])[:, None]
    to_detector = np.hypot(*(geometry.detector - geometry.source).T[:2])[:, None]
    rises = (geometry.corner - geometry.source)[:, 2:] + geometry.v[:, 2:] * [0, geometry.rows - 1]
    heights = [geometry.source[:, 2:] + rises * (to_axis + side * radius) / to_detector for side in (-1, 1)]
    return float(np.min(heights)), float(np.max(heights))


def _voxels_beyond(centers: Array, size: float, low: float, high: float) -> Array:
    return np.maximum(np.ceil(np.array([centers[0] - low, high - centers[-1]]) / size - 1e-6), 0)
