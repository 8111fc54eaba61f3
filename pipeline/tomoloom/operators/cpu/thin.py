"""A few slices of a parallel beam, too few to fill a vector along z.

A row of voxels falls on the detector at even spacing, so projecting it is one resampling. A view whose
rays run along x takes the transposed image, and one whose columns descend takes the reversed detector.
"""

from itertools import product

import numpy as np

from tomoloom.base.jit import kernel
from tomoloom.base.threads import in_parallel, shares
from tomoloom.base.types import Array
from tomoloom.operators.cpu.footprint import Footprint
from tomoloom.operators.cpu.resample import interpolate, margin, overlap, sum_triangles

_UPDATE_NS = 0.4


def suits(footprint: Footprint, depth: int) -> bool:
    return depth <= 4 and not footprint.matrices[:, 2, :2].any()


def forward(footprint: Footprint, image: Array, data: Array) -> None:
    pad = margin(footprint.taps)
    for z, (views, transposed, order, lines) in product(range(len(image)), _orientations(footprint)):
        voxels = _padded(image[z].T if transposed else image[z], pad)
        pixels = np.zeros((len(views), footprint.columns + 2 * pad), np.float32)
        parts = shares(len(views), nanoseconds=_UPDATE_NS * len(views) * voxels.size)
        in_parallel(lambda part: _forward(lines[part], voxels, pixels[part], pad), parts)  # noqa: B023
        data[views, z] = pixels[:, pad:-pad][:, ::order]


def backward(footprint: Footprint, data: Array, image: Array) -> None:
    pad = margin(footprint.taps)
    image[:] = 0
    for z, (views, transposed, order, lines) in product(range(len(image)), _orientations(footprint)):
        target = image[z].T if transposed else image[z]
        voxels = np.zeros((len(target), target.shape[1] + 2 * pad), np.float32)
        pixels = _padded(data[views, z, ::order], pad)
        in_parallel(
            lambda part: _backward(lines, voxels[part], part.start, pixels, pad, footprint.interpolate),  # noqa: B023
            shares(len(voxels), nanoseconds=_UPDATE_NS * len(voxels) * pixels.size),
        )
        target += voxels[:, pad:-pad]


def _padded(rows: Array, pad: int) -> Array:
    padded = np.zeros((len(rows), rows.shape[1] + 2 * pad), np.float32)
    padded[:, pad:-pad] = rows
    return padded


def _orientations(footprint: Footprint) -> list[tuple[Array, bool, int, Array]]:
    """Views that are alike, each with (a, b, c, step length): voxel i of row k falls on a i + b k + c, a > 0."""
    per_x, per_y, _, offset = footprint.matrices[:, 1].T
    along_x = np.abs(per_y) > np.abs(per_x)
    a, b = np.where(along_x, per_y, per_x), np.where(along_x, per_x, per_y)
    length = np.hypot(per_x * footprint.voxel_y, per_y * footprint.voxel_x) / np.abs(a)
    sign = np.sign(a)
    lines = np.c_[a * sign, b * sign, np.where(sign > 0, offset, footprint.columns - 1 - offset), length]
    groups = [
        (np.flatnonzero((along_x == transposed) & (sign == order)), transposed, order)
        for transposed, order in product((False, True), (1, -1))
    ]
    return [(views, *kind, lines[views]) for views, *kind in groups if len(views)]  # type: ignore[misc]


@kernel
def _forward(lines: Array, voxels: Array, pixels: Array, pad: int) -> None:
    for view in range(len(lines)):
        a, b, c, length = lines[view, 0], lines[view, 1], lines[view, 2], lines[view, 3]
        for k in range(len(voxels)):
            start = -(b * k + c) / a
            low, high = overlap(start, 1 / a, 1.0, voxels.shape[1] - 2 * pad, pixels.shape[1] - 2 * pad)
            at, to = k * voxels.shape[1] + pad, view * pixels.shape[1] + pad
            interpolate(voxels, at + start + low / a, 1 / a, length, pixels, to + low, high - low, True)


@kernel
def _backward(lines: Array, voxels: Array, first_row: int, pixels: Array, pad: int, linear: bool) -> None:
    for k in range(len(voxels)):
        for view in range(len(lines)):
            a, b, c, length = lines[view, 0], lines[view, 1], lines[view, 2], lines[view, 3]
            start = b * (first_row + k) + c
            low, high = overlap(start, a, 1.0 if linear else a, pixels.shape[1] - 2 * pad, voxels.shape[1] - 2 * pad)
            at, to = view * pixels.shape[1] + pad + start + low * a, k * voxels.shape[1] + pad + low
            if linear:
                interpolate(pixels, at, a, 1.0, voxels, to, high - low, True)
            else:
                sum_triangles(pixels, at, a, length, voxels, to, high - low, True)
