"""Cone-beam scans of several level circles, one above the other. Each is reconstructed, and they are blended."""

from collections.abc import Callable
from dataclasses import replace
from itertools import pairwise

import numpy as np

from tomoloom.base.types import Array
from tomoloom.operators.geometry import Geometry

# Plain choices.
_LEAST_RISE_ROWS = 2  # from one circle to the next
_LEAST_VIEWS = 8  # in a circle


def circles_of(geometry: Geometry) -> list[slice]:
    """The views of each circle. For any other scan than such a stack, there is one slice of all views."""
    views = len(geometry.source)
    whole = [slice(0, views)]
    if geometry.beam != "cone" or not np.ptp(geometry.source[:, 2]):
        return whole
    rises = np.abs(np.diff(geometry.source[:, 2]))
    ends = [0, *(np.flatnonzero(rises > _LEAST_RISE_ROWS * geometry.pixel_at_axis_mm[0]) + 1).tolist(), views]
    if len(ends) == 2 or np.diff(ends).min() < _LEAST_VIEWS:
        return whole
    circles = [slice(start, stop) for start, stop in pairwise(ends)]
    return circles if all(geometry.views(circle).is_circular for circle in circles) else whole


def cone_margins(geometry: Geometry) -> Array:
    """For each voxel, how far along z it lies within what every view of a circle sees, in mm; outside, under 0."""
    z, y, x = geometry.grid.axes
    return _Cone(geometry, np.hypot(x, y[:, None])).margins(z[:, None, None])


class _Cone:
    """The lowest and the highest z that a circle sees in all its views, at some distances from the axis."""

    def __init__(self, geometry: Geometry, radii: Array) -> None:
        source = geometry.source.mean(axis=0)[2]
        distance = np.hypot(*geometry.source[0, :2]) if geometry.beam == "cone" else np.inf
        nearness = (radii / distance).astype(np.float32)
        low, high = (geometry.height_at_axis(row) for row in (-0.5, geometry.rows - 0.5))
        self.low = low + abs(low - source) * nearness
        self.high = high - abs(high - source) * nearness

    def margins(self, z: Array | float) -> Array:
        return np.minimum(z - self.low, self.high - z)


def blended(geometry: Geometry, slices: slice, reconstruct: Callable[[slice, slice], Array]) -> Array:
    """Some slices of the grid. `reconstruct` gives some slices from the views of one circle."""
    grid = geometry.grid.slab(slices)
    z, y, x = grid.axes
    circles = circles_of(geometry)
    radii = np.hypot(x, y[:, None])
    cones = [_Cone(geometry.views(circle), radii) for circle in circles]
    image = np.zeros(grid.shape, np.float32)
    for circle, cone in zip(circles, cones, strict=True):
        seen = np.flatnonzero((cone.low.min() <= z) & (z <= cone.high.max()))
        if len(seen):
            part = reconstruct(circle, slice(slices.start + int(seen[0]), slices.start + int(seen[-1]) + 1))
            for number, values in zip(seen, part, strict=True):
                image[number] += values * _share(cone, cones, z[number])
    return image


def _share(cone: _Cone, cones: list[_Cone], z: float) -> Array:
    """It falls smoothly to nothing at the cone's border. Where no circle sees a voxel whole, the nearest counts."""
    own = cone.margins(z)
    margins = [other.margins(z) for other in cones if other is not cone and other.low.min() <= z <= other.high.max()]
    if not margins:
        return np.ones((), np.float32)
    weight = np.maximum(own, 0) ** 2
    total = weight + np.sum(np.maximum(margins, 0) ** 2, axis=0)
    is_nearest = own >= np.max(margins, axis=0)
    return np.divide(weight, total, out=is_nearest.astype(weight.dtype), where=total > 0)


def as_own_scan(geometry: Geometry, circle: slice) -> Geometry:
    """One circle, moved to z = 0, on a grid as high as its detector."""
    part = geometry.views(circle)
    lowered = part.helical(np.full(len(part.source), -part.height_at_axis((part.rows - 1) / 2)))
    slices = max(round(part.rows * part.pixel_at_axis_mm[0] / part.grid.voxel_mm[0]), 1)
    grid = replace(part.grid, shape=(slices, *part.grid.shape[1:]), center_mm=(0.0, *part.grid.center_mm[1:]))
    return replace(lowered, grid=grid)
