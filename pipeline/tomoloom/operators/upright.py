"""Upright detectors that stand in for tilted ones. They catch the same rays, so only the sampling changes."""

from dataclasses import replace
from math import ceil, floor

import numpy as np

from tomoloom.base.types import Array
from tomoloom.operators.geometry import LEVEL, UP, Geometry

# Plain choices for the projector.
_MOST_TILT_RAD = np.radians(45)
_STEEPEST_RISE = 1  # in slices for each voxel; the kernels step across the slices, so a steeper ray would skip some
_LEAST_DEPTH = 0.2  # of the detector's corners, if the upright one is at 1
_ANCHOR_SHIFT = 0.25  # in pixels; it breaks the tie on a centered detector of even size

_SPARE = 2  # rows or columns on each side, for cubic interpolation


def tilt_rad(geometry: Geometry) -> float:
    """The most that the detector's columns lean from the z axis, or its rows from the level."""
    of_columns = np.arccos(np.minimum(np.abs(_unit(geometry.v)[:, 2]), 1))
    of_rows = np.arcsin(np.minimum(np.abs(_unit(geometry.u)[:, 2]), 1))
    return float(max(of_columns.max(), of_rows.max()))


def facing_axis(geometry: Geometry) -> Geometry:
    """For filtered back-projection: a detector of the same size that squarely faces the axis, alike in all views."""
    outward = _unit(geometry.source * LEVEL)
    across = np.cross(UP, outward)
    origins = np.zeros(3) if geometry.beam == "parallel" else geometry.source
    to_detector = geometry.detector - origins
    detector = origins + sum(np.vecdot(to_detector, axis).mean() * axis for axis in (outward, across, UP))
    u = _length(geometry.u).mean() * across
    v = np.tile(_length(geometry.v).mean() * UP, (len(u), 1))
    return replace(geometry, detector=detector, u=u, v=v)


def covering(geometry: Geometry) -> Geometry | None:
    """For the projector: an upright detector that catches all rays through the grid. None if they are too steep.

    Its pixels lie in the same places for any part of the detector or of the grid, so that parts add up to the whole.
    """
    slope = geometry.cone_slope
    if geometry.beam == "parallel":
        slope = float(np.max(np.abs(geometry.source[:, 2]) / (_length(geometry.source * LEVEL)[:, 0] + 1e-30)))
    voxel_height, *voxel_widths = geometry.grid.voxel_mm
    if tilt_rad(geometry) > _MOST_TILT_RAD or slope * max(voxel_widths) > _STEEPEST_RISE * voxel_height:
        return None

    one_pixel = _upright_pixel(geometry)
    rows, columns, depths = _corners_on(geometry, one_pixel)
    if depths.min() < _LEAST_DEPTH:
        return None
    first_rows = np.floor(rows.min(axis=1, keepdims=True)) - _SPARE
    first_columns = np.floor(columns.min(axis=1, keepdims=True)) - _SPARE
    height = ceil((rows - first_rows).max()) + 1 + _SPARE
    width = ceil((columns - first_columns).max()) + 1 + _SPARE
    from_first = replace(
        one_pixel, detector=one_pixel.detector + first_rows * one_pixel.v + first_columns * one_pixel.u
    )
    upright, _ = from_first.window(slice(0, height), slice(0, width)).slab(slice(None))
    return replace(upright, whole_cone_slope=slope)


def homographies(geometry: Geometry, other: Geometry) -> Array:
    """Per view, the 3 x 3 matrix from a pixel (row, column, 1) to where its ray meets the other detector.

    The result is (row, column, 1) * depth, as from `Geometry.matrices`.
    """
    to_points = np.zeros((len(geometry.source), 4, 3))
    to_points[:, :3] = np.stack([geometry.v, geometry.u, geometry.corner], axis=2)
    to_points[:, 3, 2] = 1
    return np.matmul(other.matrices(), to_points)


def rows_behind(upright: Geometry, geometry: Geometry) -> slice:
    """The rows of a scan's own detector that an upright one is interpolated from: at least one."""
    rows, _, _ = _corners_on(upright, geometry)
    start = min(max(floor(rows.min()) - _SPARE, 0), geometry.rows - 1)
    stop = min(ceil(rows.max()) + _SPARE + 1, geometry.rows)
    return slice(start, max(stop, start + 1))


def _upright_pixel(geometry: Geometry) -> Geometry:
    """One pixel, at the scan's pixel that is nearest to the source. A parallel beam takes the origin's."""
    normal = _unit(np.cross(geometry.u, geometry.v))
    points = np.zeros_like(normal)
    if geometry.beam == "cone":
        points = geometry.source + np.vecdot(geometry.detector - geometry.source, normal)[:, None] * normal
    places = np.matvec(geometry.matrices(), np.c_[points, np.ones(len(points))])
    row, column = np.floor(places[:, :2] + _ANCHOR_SHIFT).T[:, :, None]
    across = _unit(np.cross(UP, normal if geometry.beam == "cone" else geometry.source))
    return replace(
        geometry,
        detector=geometry.corner + row * geometry.v + column * geometry.u,
        u=_length(geometry.u) * across,
        v=_length(geometry.v) * UP,
        rows=1,
        columns=1,
    )


def _corners_on(geometry: Geometry, other: Geometry) -> tuple[Array, Array, Array]:
    """The rows, columns and depths, each (view, corner), at which the outer pixels' rays meet the other detector."""
    corners = [[row, column, 1] for row in (0, geometry.rows - 1) for column in (0, geometry.columns - 1)]
    rows, columns, depths = np.moveaxis(homographies(geometry, other) @ np.transpose(corners), 1, 0)
    return rows / depths, columns / depths, depths


def _length(vectors: Array) -> Array:
    return np.sqrt(np.vecdot(vectors, vectors))[:, None]


def _unit(vectors: Array) -> Array:
    return np.divide(vectors, _length(vectors))
