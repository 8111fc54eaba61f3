"""Merges the views of a large square of voxels into the fewer, narrower views of a small one.

Merged views are (view, column, z) arrays, whose middle column looks at the square's center. Along z they are sampled
where the rays pass the slices at the center of a tile, also for the tile's blocks. Their columns are finer than the
detector's, so that they keep the sharp corners of its linear interpolation, and edges do not ring.

Merging is the transpose of cubic interpolation in angle: a view adds to the two merged views on each side of it.
"""

from functools import cache
from typing import NamedTuple, Self

import numpy as np
from numba import uint64

from tomoloom.base.jit import inlined, kernel
from tomoloom.base.types import Array
from tomoloom.operators.cpu.footprint import COLUMN, Footprint
from tomoloom.operators.cpu.layout import CACHE_LINE
from tomoloom.operators.cpu.resample import CUBIC_TAPS, cubic_weights
from tomoloom.operators.cpu.simd import accumulate, load, prefetch, store, width, zeros
from tomoloom.operators.cpu.sizes import HIERARCHY_OVERSAMPLING, HIERARCHY_TAPS
from tomoloom.operators.cpu.strips import Box, Layout, on_detector, resample_to_slices, rows_of_line

# benchmarks/fdk.py measures the edges and the noise that these give.
_ANGLE_SHARPNESS = 0.6  # see `cubic_weights`
_BAND = 0.35  # in cycles per merged column: shifts are made accurate up to here

# Plain choices.
_FREQUENCIES = 64
_AHEAD = 2  # columns are fetched into the cache so far ahead
_PHASES = 256  # a shift is rounded to this part of a column

LINEAR_TAPS = 2
_TAPS_BEFORE = HIERARCHY_TAPS // 2 - 1
_VECTOR = width(16)  # four sums of this width, and the value to add, fit into the registers of AVX2


@cache
def shift_weights() -> Array:
    """(phase, tap): for each shift from 0 to 1 column, the weights that come nearest to it, by least squares.

    They also undo the blur that a block's linear interpolation between the columns will add.
    """
    frequencies = np.linspace(0, _BAND, _FREQUENCIES + 1)[1:, None]
    taps = np.arange(HIERARCHY_TAPS) - _TAPS_BEFORE
    shifts = np.linspace(0, 1, _PHASES + 1)
    found = np.exp(2j * np.pi * frequencies * taps)
    wanted = np.exp(2j * np.pi * frequencies * shifts) / np.sinc(frequencies) ** 2
    weighted = found.conj().T / frequencies.T**2  # by the power spectrum of an edge
    weights = np.linalg.solve((weighted @ found).real, (weighted @ wanted).real).T
    return np.array(weights / weights.sum(axis=1, keepdims=True), np.float32, order="C")


class Merging(NamedTuple):
    """How some views add to evenly spaced ones. Interval i lies between the merged views i + 1 and i + 2."""

    order: Array
    """The views, by rising angle."""
    starts: Array
    """Where each interval's views start in `order`, and where the last one's end."""
    weights: Array
    """In that order, each view's weights for the four merged views around its interval."""

    @classmethod
    def onto_multiples(cls, step: float, angles: Array) -> tuple[Self, Array]:
        """The merging, and the angles of the merged views."""
        order = np.argsort(angles, kind="stable")
        intervals, parts = np.divmod(angles[order] / step, 1)
        numbers = np.arange(intervals[0] - 1, intervals[-1] + CUBIC_TAPS - 1)
        starts = np.searchsorted(intervals, numbers[1:-1])
        weights = np.stack(cubic_weights.py_func(parts, _ANGLE_SHARPNESS), axis=1)
        return cls(order, starts, weights.astype(np.float32)), numbers * step


class Terms(NamedTuple):
    """Room for each view of one interval: where the first column that it adds lies, and the weights of its columns."""

    offsets: Array
    weights: Array


TRACK = np.dtype(
    [
        ("middle", "f8"),  # the column that sees the tile's center
        ("row", "f8"),  # sample z falls on row + rows_per_voxel * z
        ("rows_per_voxel", "f8"),
        ("next_column", "i8"),  # the first that has not been resampled along z yet
    ]
)
"""A tile on the detector, in one of the scan's views."""


@inlined
def center_of(box: Box) -> tuple[float, float]:
    return (box.y0 + box.y1 - 1) / 2, (box.x0 + box.x1 - 1) / 2


@inlined
def half_width(footprint: Footprint, view: int, box: Box) -> int:
    """The columns on each side of the middle one that a box's voxels interpolate between."""
    center_y, center_x = center_of(box)
    middle, _ = on_detector(footprint, view, COLUMN, center_y, center_x)
    reach = 0.0
    for y in (box.y0, box.y1 - 1):
        for x in (box.x0, box.x1 - 1):
            column, _ = on_detector(footprint, view, COLUMN, y, x)
            reach = max(reach, abs(column - middle))
    return int(reach + 1.001)  # the thousandth allows for rounding


@kernel
def merge_for_tile(
    scan: Footprint,
    layout: Layout,
    pixels: Array,
    merging: Merging,
    footprint: Footprint,
    tile: Box,
    halo: int,
    spare_columns: int,
    terms: Terms,
    tracks: Array,
    resampled: Array,
    merged: Array,
) -> None:
    """Fill `merged`, whose views have this `footprint`, from the scan's pixels.

    `resampled` is room for two columns of each view of an interval. Even columns take the first, and odd the second.
    """
    y, x = center_of(tile)
    _, columns, line = merged.shape
    stride = resampled.shape[2]
    _clear_first_views(merged)
    for interval in range(len(merging.starts) - 1):
        reach = _widest(footprint, interval, tile) + spare_columns
        first = merging.starts[interval]
        count = merging.starts[interval + 1] - first
        for term in range(count):
            track = tracks[term]
            view = merging.order[first + term]
            track.middle, _ = on_detector(scan, view, COLUMN, y, x)
            row, track.rows_per_voxel = rows_of_line(scan, view, y, x)
            track.row = row - halo * track.rows_per_voxel
            track.next_column = np.floor(track.middle - reach / HIERARCHY_OVERSAMPLING) - 1
            terms.offsets[term] = term * LINEAR_TAPS * stride

        for step in range(-reach, reach + 1):
            for term in range(count):
                track = tracks[term]
                view = merging.order[first + term]
                position = track.middle + step / HIERARCHY_OVERSAMPLING
                left = int(np.floor(position))
                for column in range(max(left, track.next_column), left + LINEAR_TAPS):
                    to = terms.offsets[term] + (column & 1) * stride
                    measured = column if 0 <= column < scan.columns else scan.columns  # the spare one holds zeros
                    resample_to_slices(
                        layout, pixels, view, measured, track.row, track.rows_per_voxel, resampled, to, line
                    )
                    _prefetch_line(pixels, (view * pixels.shape[1] + measured + _AHEAD) * pixels.shape[2])
                track.next_column = left + LINEAR_TAPS
                terms.weights[term, left & 1] = 1 - (position - left)
                terms.weights[term, (left + 1) & 1] = position - left
            start = (interval * columns + columns // 2 + step) * line
            _add_terms(resampled, stride, LINEAR_TAPS, terms, merging, interval, merged, start, line)


@kernel
def merge_for_block(
    tile_footprint: Footprint,
    tile: Box,
    tile_views: Array,
    merging: Merging,
    footprint: Footprint,
    block: Box,
    shifts: Array,
    terms: Terms,
    merged: Array,
) -> None:
    """Fill `merged`, whose views have this `footprint`, from a tile's views. `shifts` are the `shift_weights`."""
    tile_y, tile_x = center_of(tile)
    y, x = center_of(block)
    _, tile_columns, _ = tile_views.shape
    _, columns, line = merged.shape
    _clear_first_views(merged)
    for interval in range(len(merging.starts) - 1):
        reach = _widest(footprint, interval, block)
        first = merging.starts[interval]
        for term in range(merging.starts[interval + 1] - first):
            view = merging.order[first + term]
            tile_middle, _ = on_detector(tile_footprint, view, COLUMN, tile_y, tile_x)
            block_middle, _ = on_detector(tile_footprint, view, COLUMN, y, x)
            position = tile_columns // 2 + block_middle - tile_middle - reach
            phase = int((position - int(position)) * _PHASES + 0.5)
            terms.offsets[term] = (view * tile_columns + int(position) - _TAPS_BEFORE) * line
            for tap in range(HIERARCHY_TAPS):
                terms.weights[term, tap] = shifts[phase, tap]
        start = (interval * columns + columns // 2 - reach) * line
        _add_terms(tile_views, line, HIERARCHY_TAPS, terms, merging, interval, merged, start, (2 * reach + 1) * line)


@inlined
def _widest(footprint: Footprint, interval: int, box: Box) -> int:
    """The largest half-width of the merged views that an interval adds to."""
    widest = 0
    for view in range(interval, interval + CUBIC_TAPS):
        widest = max(widest, half_width(footprint, view, box))
    return widest


@inlined
def _prefetch_line(values: Array, start: int) -> None:
    for place in range(start, start + values.shape[2], CACHE_LINE):
        prefetch(values, place)


@inlined
def _clear_first_views(merged: Array) -> None:
    """Each later one is started by the first interval that adds to it."""
    for place in range(0, (CUBIC_TAPS - 1) * merged.shape[1] * merged.shape[2], len(_VECTOR)):
        store(merged, place, zeros(_VECTOR))


@inlined
def _add_terms(
    source: Array,
    stride: int,
    taps: int,
    terms: Terms,
    merging: Merging,
    interval: int,
    merged: Array,
    start: int,
    length: int,
) -> None:
    """Interpolate an interval's views between columns that are `stride` apart, and add them to four merged views."""
    view_stride = merged.shape[1] * merged.shape[2]
    first_view = merging.starts[interval]
    count = merging.starts[interval + 1] - first_view
    for place in range(0, length, len(_VECTOR)):
        first = second = third = fourth = zeros(_VECTOR)
        for term in range(count):
            offset = terms.offsets[term] + place
            shifted = terms.weights[term, 0] * load(source, offset, _VECTOR)
            for tap in range(1, taps):
                shifted += terms.weights[term, tap] * load(source, offset + tap * stride, _VECTOR)
            view = uint64(first_view + term)
            first += merging.weights[view, 0] * shifted
            second += merging.weights[view, 1] * shifted
            third += merging.weights[view, 2] * shifted
            fourth += merging.weights[view, 3] * shifted
        accumulate(merged, start + place, first)
        accumulate(merged, start + place + view_stride, second)
        accumulate(merged, start + place + 2 * view_stride, third)
        store(merged, start + place + 3 * view_stride, fourth)
