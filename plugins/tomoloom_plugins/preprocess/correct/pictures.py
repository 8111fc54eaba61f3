"""A slice from before and after a correction."""

from dataclasses import replace

import numpy as np

from tomoloom import Array, Geometry, Grid, Pictures
from tomoloom_plugins.preprocess.correct.coarse import on_own_grid
from tomoloom_plugins.preprocess.projections import Projections

_CLOSE_UP_VOXELS = 256  # a plain choice


def before_and_after(title: str, before: Array, after: Array, window: tuple[float, float] | None = None) -> Pictures:
    """Of the slice of two coarse images that changes most."""
    index = _most_changed(after - before)
    return Pictures.of(title, {"Before": before[index, ::-1], "After": after[index, ::-1]}, window)


def close_up_grid(change: Array, coarse: Grid, whole: Geometry) -> Grid:
    """A part of one slice at full resolution, about the place where an image on the coarse grid changes most."""
    index = _most_changed(change)
    row, column = np.unravel_index(np.abs(change[index]).argmax(), change.shape[1:])
    z, y, x = coarse.axes
    field = on_own_grid(whole).grid
    width = min(field.shape[2], _CLOSE_UP_VOXELS)
    room = (field.shape[2] - width) / 2 * field.voxel_mm[2]
    middle_y, middle_x = np.clip([y[row], x[column]], -room, room)
    return Grid((1, width, width), field.voxel_mm, (z[index], middle_y, middle_x))


def close_up(scan: Projections, grid: Grid) -> Array:
    from tomoloom.operators import fbp

    image = fbp(lambda views, rows: scan[views, rows], replace(scan.geometry, grid=grid), slices=slice(0, 1))
    return image[0, ::-1]


def _most_changed(change: Array) -> int:
    """A slice's number. A level face moves into a slice or out of it, which says little, so edges count."""
    edges = np.abs(np.diff(change, axis=2)).sum(axis=(1, 2))
    return int(np.minimum.reduce([np.roll(edges, shift) for shift in (-1, 0, 1)]).argmax())
