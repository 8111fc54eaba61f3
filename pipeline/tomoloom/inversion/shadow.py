"""What an object's shadow on the detector tells of its size. The data are read one view or one row at a time."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from tomoloom.base.types import Array
from tomoloom.operators.geometry import Geometry

OVERHANG = 1.5
"""How much wider than the field of view a truncated object is taken to be. A plain choice."""

# Plain choices.
_VIEWS_FOR_RADIUS = 64
_VIEWS_FOR_PEAK = 4
_SHADOW_SHARE = 0.1  # of the deepest shadow, which a column's has to exceed
_SHADOW_NOISES = 5  # and by so many times the noise
_END_SHARE = 0.01  # the same for an end row, which is averaged over all views
_END_NOISES = 6
_LEAST_VIEW_SHARE = 0.02  # a column that is shaded in fewer views is taken for an outlier
_CORNER_MARGIN = 2  # columns
_RADIUS_MARGIN = 1.05


def radius_beyond_grid(geometry: Geometry, data: Any, rows: slice) -> float:
    """How far from the axis the object reaches, or 0 if it lies within the grid. `geometry` is that of the rows."""
    if not geometry.is_upright:
        return 0
    shadow = np.abs([view.mean(axis=0) for view in _some_views(data, rows, _VIEWS_FOR_RADIUS)])
    is_shaded = shadow > _SHADOW_SHARE * shadow.max() + _SHADOW_NOISES * _noise(shadow)
    shaded_columns = np.flatnonzero(is_shaded.mean(axis=0) > _LEAST_VIEW_SHARE)
    if not len(shaded_columns):
        return 0
    ends = shaded_columns[[0, -1]]
    farthest = ends[np.abs(ends - geometry.center).argmax()]
    radius = float(abs(farthest - geometry.center) * geometry.pixel_at_axis_mm[1])
    if farthest in (0, geometry.columns - 1):
        return OVERHANG * radius
    if _is_within_grid(geometry, radius, is_shaded):
        return 0
    return _RADIUS_MARGIN * radius


def reaches_end_rows(data: Any, rows: slice) -> Array:
    """Whether the shadow runs off the first of the rows, and whether off the last."""
    ends = np.abs([np.asarray(data[:, row]).mean(axis=0) for row in (rows.start, rows.stop - 1)])
    deepest = max(np.abs(view).max() for view in _some_views(data, rows, _VIEWS_FOR_PEAK))
    return ends.max(axis=1) > _END_SHARE * deepest + _END_NOISES * _noise(ends)


def _is_within_grid(geometry: Geometry, radius: float, is_shaded: Array) -> bool:
    """A square object that fills the grid reaches to its corners, and casts no shadow beyond theirs."""
    grid = geometry.grid
    nearest_corner = np.hypot(grid.corners[:, 0], grid.corners[:, 1]).min()
    if radius > nearest_corner + grid.voxel_mm[2]:
        return False
    _, corner_columns = geometry.project(grid.corners)
    corner_columns = corner_columns[:: _view_step(geometry.shape[0], _VIEWS_FOR_RADIUS)]
    first = corner_columns.min(axis=1, keepdims=True) - _CORNER_MARGIN
    last = corner_columns.max(axis=1, keepdims=True) + _CORNER_MARGIN
    columns = np.arange(geometry.columns)
    return not is_shaded[(columns < first) | (columns > last)].any()


def _view_step(views: int, most: int) -> int:
    return 1 + views // most


def _some_views(data: Any, rows: slice, most: int) -> Iterator[Array]:
    for view in range(0, len(data), _view_step(len(data), most)):
        yield np.asarray(data[view, rows])


def _noise(profiles: Array) -> float:
    """The usual step from one column to the next."""
    return np.median(np.abs(np.diff(profiles))) if profiles.shape[1] > 1 else 0
