"""Moves views between a tilted detector and an upright one (see `operators.upright`), or along their columns."""

from typing import NamedTuple

import numpy as np
from numba import float32, uint64

from tomoloom.base.jit import inlined, kernel
from tomoloom.base.threads import in_parallel, shares
from tomoloom.base.types import Array
from tomoloom.operators.cpu.cone import Cone
from tomoloom.operators.cpu.resample import CUBIC_TAPS, cubic_weights
from tomoloom.operators.cpu.simd import (
    accumulate,
    counting,
    floor,
    load,
    maximum,
    minimum,
    store,
    store_ints,
    sum_of_lanes,
    transpose_8x8,
    width,
    zeros,
)
from tomoloom.operators.cpu.strips import Box, Layout
from tomoloom.operators.geometry import Geometry
from tomoloom.operators.upright import homographies

# See `cubic_weights`. benchmarks/tilts_and_helices.py measures the errors that these leave.
_SHARPNESS = 0.6
_PROJECTOR_SHARPNESS = 0.9  # a blurrier projector makes solvers overshoot at edges

_COUNT = 2 * CUBIC_TAPS  # the pixels whose weights are worked out at once, so that those make a square
_PIXELS = width(_COUNT)
_TAPS = width(CUBIC_TAPS)
_BORDER = 2  # repeated pixels on each side, for cubic interpolation


class Tilted(Cone):
    """The projector for a tilted detector: each pixel interpolates between the rays to an upright one."""

    def __init__(self, geometry: Geometry, upright: Geometry) -> None:
        super().__init__(upright)
        self.data_shape = geometry.shape
        self.homographies = homographies(geometry, upright)

    def _to_data(self, pixels: Array, views: slice, data: Array) -> None:
        _between_detectors(self.homographies[views], self.layout, pixels, data, True)

    def _to_pixels(self, data: Array, views: slice, pixels: Array) -> None:
        _between_detectors(self.homographies[views], self.layout, pixels, data, False)
        # Rows beyond the ends have landed in the margins, where the kernels need zeros.
        pixels[:, :, self.layout.margin + self.layout.rows :] = 0
        pixels[:, :, : self.layout.margin] = 0


def warped(data: Array, geometry: Geometry, other: Geometry, sharpness: float = _SHARPNESS) -> Array:
    """A geometry's views as the other detector would see them. Beyond its edges, the outer pixels stand in.

    A `sharpness` of 0.5 is the most exact for smooth views, and more keeps finer detail.
    """
    matrices = homographies(other, geometry)
    result = np.empty(other.shape, np.float32)

    def warp(views: slice) -> None:
        for view in range(views.start, views.stop):
            _warp(matrices[view], np.pad(data[view], _BORDER, "edge"), sharpness, result[view])

    in_parallel(warp, shares(len(data)))
    return result


class _Taps(NamedTuple):
    """For _COUNT neighboring pixels, where they fall on the other detector."""

    firsts: Array
    """The first of each one's four rows, and then the first of its four columns."""
    weights: Array
    """(pixel, 8): of those rows and columns."""
    by_tap: Array
    """Room for the same, transposed."""


@inlined
def _tabulate(matrix: Array, row: int, first_column: int, limits: Box, sharpness: float, taps: _Taps) -> None:
    """Places on the other detector are held within the limits, whose y is the row."""
    steps = counting(_PIXELS)
    scale = 1 / (matrix[2, 1] * steps + (matrix[2, 0] * row + matrix[2, 1] * first_column + matrix[2, 2]))
    for axis, (low, high) in enumerate(((limits.y0, limits.y1 - 1), (limits.x0, limits.x1 - 1))):
        scaled = matrix[axis, 1] * steps + (matrix[axis, 0] * row + matrix[axis, 1] * first_column + matrix[axis, 2])
        places = minimum(maximum(scaled * scale, low), high)
        store_ints(taps.firsts, axis * _COUNT, floor(places) - 1)
        weights = cubic_weights(places - floor(places), sharpness)
        for tap in range(CUBIC_TAPS):
            store(taps.by_tap, (axis * CUBIC_TAPS + tap) * _COUNT, weights[tap])
    transpose_8x8(taps.by_tap, 0, _COUNT, taps.weights, 0, _COUNT)


@inlined
def _interpolated(values: Array, offset: int, stride: int, taps: _Taps, pixel: int, along: int) -> float:
    """Of the 4 x 4 values from `offset` on. `along` is the contiguous axis: 0 for rows, and 1 for columns."""
    total = zeros(_TAPS)
    for tap in range(CUBIC_TAPS):
        total += taps.weights[pixel, (1 - along) * CUBIC_TAPS + tap] * load(values, offset + tap * stride, _TAPS)
    return sum_of_lanes(total * load(taps.weights, pixel * _COUNT + along * CUBIC_TAPS, _TAPS))


@kernel
def _between_detectors(matrices: Array, layout: Layout, pixels: Array, data: Array, forward: bool) -> None:
    """Set the data from the upright detector's (view, column, row) pixels, or add the transpose to those."""
    _, rows, columns = data.shape
    _, lines, line = pixels.shape
    # The outer rows of these limits have all their taps on the zeros of the margins.
    limits = Box(-_BORDER, layout.rows + _BORDER, 1, lines - 1 - _BORDER)
    square = (_COUNT, _COUNT)
    taps = _Taps(np.empty(2 * _COUNT, np.int32), np.empty(square, np.float32), np.empty(square, np.float32))
    for view in range(len(data)):
        matrix = matrices[view]
        for row in range(rows):
            for first in range(0, columns, _COUNT):
                _tabulate(matrix, row, first, limits, _PROJECTOR_SHARPNESS, taps)
                for pixel in range(min(_COUNT, columns - first)):
                    column = uint64(first + pixel)
                    offset = (view * lines + taps.firsts[_COUNT + pixel]) * line + layout.margin + taps.firsts[pixel]
                    if forward:
                        data[view, row, column] = _interpolated(pixels, offset, line, taps, pixel, 0)
                    else:
                        by_row = data[view, row, column] * load(taps.weights, pixel * _COUNT, _TAPS)
                        for tap in range(CUBIC_TAPS):
                            accumulate(pixels, offset + tap * line, taps.weights[pixel, CUBIC_TAPS + tap] * by_row)


@kernel
def _warp(matrix: Array, bordered: Array, sharpness: float, out: Array) -> None:
    rows, columns = out.shape
    stride = bordered.shape[1]
    limits = Box(0, len(bordered) - 2 * _BORDER, 0, stride - 2 * _BORDER)
    square = (_COUNT, _COUNT)
    taps = _Taps(np.empty(2 * _COUNT, np.int32), np.empty(square, np.float32), np.empty(square, np.float32))
    for row in range(rows):
        for first in range(0, columns, _COUNT):
            _tabulate(matrix, row, first, limits, sharpness, taps)
            for pixel in range(min(_COUNT, columns - first)):
                offset = (taps.firsts[pixel] + _BORDER) * stride + taps.firsts[_COUNT + pixel] + _BORDER
                out[row, uint64(first + pixel)] = _interpolated(bordered, offset, stride, taps, pixel, 1)


def cubic_table(places: Array, rows: int) -> tuple[Array, Array]:
    """The rows and the weights, each (row, column, tap), that interpolate each column of a view at these places."""
    before, parts = np.divmod(np.clip(places, 0, rows - 1), 1)
    taps = np.clip(before[..., None] + np.arange(-1, CUBIC_TAPS - 1), 0, rows - 1)
    weights = np.stack(cubic_weights.py_func(parts, _SHARPNESS), axis=-1)
    return taps.astype(np.uint32), weights.astype(np.float32)


@kernel
def along_columns(view: Array, taps: Array, weights: Array, out: Array) -> None:
    """Apply a `cubic_table`."""
    for row in range(len(taps)):
        for column in range(taps.shape[1]):
            total = float32(0)
            for tap in range(CUBIC_TAPS):
                total += weights[row, column, tap] * view[taps[row, column, tap], column]
            out[row, column] = total
