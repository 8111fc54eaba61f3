"""A few slices of a parallel beam, too few to fill a vector along z.

A row of voxels falls on the detector at even spacing, so projecting it is one resampling. A view whose
rays run along x takes the transposed image, and one whose columns descend takes the reversed detector.
"""

from itertools import product
from typing import NamedTuple

import numpy as np

from tomoloom.base.jit import kernel
from tomoloom.base.threads import in_parallel, shares
from tomoloom.base.types import Array
from tomoloom.operators.cpu.footprint import COLUMN, Footprint
from tomoloom.operators.cpu.resample import interpolate, margin, overlap, sum_triangles
from tomoloom.operators.cpu.sizes import FEW_SLICES

_UPDATE_NS = 0.4  # roughly, for a voxel in one view; for deciding whether threads are worth waking


class _Group(NamedTuple):
    """Views that take the image and the detector the same way round."""

    views: Array
    is_transposed: bool
    column_order: int
    """1, or -1 for the reversed detector."""
    maps: Array
    """For each view, (a, b, c, step length): voxel i of row k falls on column a i + b k + c, where a > 0."""

    def oriented(self, plane: Array) -> Array:
        return plane.T if self.is_transposed else plane


def suits(footprint: Footprint, nz: int) -> bool:
    return nz <= FEW_SLICES and footprint.is_parallel


def forward(footprint: Footprint, image: Array, data: Array) -> None:
    """Fill (view, z, column) data from a (z, y, x) image."""
    pad = margin(footprint.taps)

    def project(group: _Group, plane: Array) -> Array:
        voxels = _padded(group.oriented(plane), pad)
        pixels = np.zeros((len(group.views), footprint.columns + 2 * pad), np.float32)
        parts = shares(len(pixels), nanoseconds=_UPDATE_NS * len(pixels) * voxels.size)
        in_parallel(lambda views: _forward(group.maps[views], voxels, pixels[views], pad), parts)
        return pixels[:, pad:-pad]

    for z, group in product(range(len(image)), _groups(footprint)):
        data[group.views, z, :: group.column_order] = project(group, image[z])


def backward(footprint: Footprint, data: Array, image: Array) -> None:
    """Fill a (z, y, x) image from (view, z, column) data."""
    pad = margin(footprint.taps)
    linear = footprint.interpolate

    def add_back_projection(group: _Group, sinogram: Array, plane: Array) -> None:
        pixels = _padded(sinogram, pad)
        voxels = np.zeros((len(plane), plane.shape[1] + 2 * pad), np.float32)
        parts = shares(len(voxels), nanoseconds=_UPDATE_NS * len(voxels) * pixels.size)
        in_parallel(lambda rows: _backward(group.maps, voxels[rows], rows.start, pixels, pad, linear), parts)
        plane += voxels[:, pad:-pad]

    image[:] = 0
    for z, group in product(range(len(image)), _groups(footprint)):
        add_back_projection(group, data[group.views, z, :: group.column_order], group.oriented(image[z]))


def _padded(rows: Array, pad: int) -> Array:
    """With zeros before and after each row. np.pad would take longer than a small projection."""
    padded = np.zeros((len(rows), rows.shape[1] + 2 * pad), np.float32)
    padded[:, pad:-pad] = rows
    return padded


def _groups(footprint: Footprint) -> list[_Group]:
    per_x, per_y, _, offset = footprint.matrices[:, COLUMN].T
    along_x = np.abs(per_y) > np.abs(per_x)
    a = np.where(along_x, per_y, per_x)
    b = np.where(along_x, per_x, per_y)
    sign = np.sign(a)
    c = np.where(sign > 0, offset, footprint.columns - 1 - offset)
    step_length = np.hypot(per_x * footprint.voxel_y, per_y * footprint.voxel_x) / np.abs(a)
    maps = np.c_[a * sign, b * sign, c, step_length]

    groups = []
    for is_transposed, column_order in product((False, True), (1, -1)):
        views = np.flatnonzero((along_x == is_transposed) & (sign == column_order))
        if len(views):
            groups.append(_Group(views, is_transposed, column_order, maps[views]))
    return groups


@kernel
def _forward(maps: Array, voxels: Array, pixels: Array, pad: int) -> None:
    """Add every row of voxels, interpolated at the columns, to each view's pixels."""
    nx = voxels.shape[1] - 2 * pad
    columns = pixels.shape[1] - 2 * pad
    for view in range(len(maps)):
        a, b, c, step_length = maps[view, 0], maps[view, 1], maps[view, 2], maps[view, 3]
        for k in range(len(voxels)):
            start = -(b * k + c) / a  # where in the row column 0 falls
            first, end = overlap(start, 1 / a, 1.0, nx, columns)
            row = k * voxels.shape[1] + pad
            to = view * pixels.shape[1] + pad + first
            interpolate(voxels, row + start + first / a, 1 / a, step_length, pixels, to, end - first, True)


@kernel
def _backward(maps: Array, voxels: Array, first_row: int, pixels: Array, pad: int, linear: bool) -> None:
    """The transpose of `_forward` for the rows from `first_row` on; or, if `linear`, plain interpolation."""
    nx = voxels.shape[1] - 2 * pad
    columns = pixels.shape[1] - 2 * pad
    for k in range(len(voxels)):
        for view in range(len(maps)):
            a, b, c, step_length = maps[view, 0], maps[view, 1], maps[view, 2], maps[view, 3]
            start = b * (first_row + k) + c  # the column of the row's first voxel
            reach = 1.0 if linear else a
            first, end = overlap(start, a, reach, columns, nx)
            position = view * pixels.shape[1] + pad + start + first * a
            to = k * voxels.shape[1] + pad + first
            if linear:
                interpolate(pixels, position, a, 1.0, voxels, to, end - first, True)
            else:
                sum_triangles(pixels, position, a, step_length, voxels, to, end - first, True)
