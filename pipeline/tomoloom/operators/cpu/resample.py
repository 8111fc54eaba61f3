"""Resample a line of values at evenly spaced positions, by register permutes in place of gathers."""

from typing import Any

import numpy as np
from numba import float32, uint32

from tomoloom.base.arithmetic import round_up
from tomoloom.base.jit import inlined
from tomoloom.base.types import Array
from tomoloom.operators.cpu.layout import CACHE_LINE
from tomoloom.operators.cpu.simd import (
    LANES,
    PART_ONE,
    REGISTER,
    counting,
    load,
    maximum,
    minimum,
    permute,
    store,
    whole_and_part,
)

_FRACTION_BITS = 32
FIXED_ONE = 2**_FRACTION_BITS
"""Positions are 32.32 fixed point: the whole part is an address, and the fraction stays exact on long lines."""

_SPARE_ZEROS = 4  # in a margin, for positions that are rounded outward
_WIDEST_SPAN = LANES - 1.001  # of the positions that one register serves; the thousandth allows for rounding
_LINEAR = 0  # in place of a number of taps: the short form of linear interpolation


CUBIC_TAPS = 4


@inlined
def cubic_weights(part: Any, sharpness: float) -> tuple[Any, Any, Any, Any]:
    """Keys' (1981) weights of four samples, for a place that is `part` of the way from the second to the third.

    `sharpness` is minus his parameter a. A half is the most accurate for smooth data, and more keeps finer detail.
    """
    rest = 1 - part
    first = -sharpness * part * rest * rest
    fourth = -sharpness * part * part * rest
    step = part * part * (3 - 2 * part)
    return first, 1 - step - fourth, step - first, fourth


@inlined
def whole_and_rest(position: int) -> tuple[int, float]:
    """The index before a fixed-point position, and how far past that index it lies, in parts of FIXED_ONE."""
    return position >> _FRACTION_BITS, float32(np.int64(uint32(position)))


def margin(reach: float) -> int:
    """The zeros that a line needs on each side, for triangles of this half-width."""
    return round_up(int(2 * reach) + _SPARE_ZEROS + LANES, CACHE_LINE)


@inlined
def overlap(start: float, step: float, reach: float, length: int, count: int) -> tuple[int, int]:
    """The range of i, below `count`, for which start + step * i is within `reach` of a line of this length."""
    enter = (-reach - start) / step
    leave = (length - 1 + reach - start) / step
    first = int(min(max(enter + 1, 0), count))
    end = int(min(max(leave + 1, 0), count))
    return first, end


@inlined
def interpolate(
    line: Array, start: float, step: float, scale: float, out: Array, to: int, count: int, add: bool
) -> None:
    """Set out[to + i] to scale * line(start + step * i), interpolated linearly, or `add` that to it.

    It does so for i below `count`, and may go on for up to a register more.
    """
    _resample(line, start, step, 1.0, scale, out, to, count, add, _LINEAR)


@inlined
def sum_triangles(
    line: Array, start: float, step: float, scale: float, out: Array, to: int, count: int, add: bool
) -> None:
    """The transpose of `interpolate`: at each position, the line's sum under a triangle of half-width `step`."""
    # A triangle covers up to 2 * step values. A constant number of taps lets LLVM unroll the common cases.
    if step <= 1:
        _resample(line, start, step, step, scale, out, to, count, add, 2)
    elif step <= 1.5:
        _resample(line, start, step, step, scale, out, to, count, add, 3)
    else:
        _resample(line, start, step, step, scale, out, to, count, add, int(2 * step) + 1)


@inlined
def _resample(
    line: Array,
    start: float,
    step: float,
    reach: float,
    scale: float,
    out: Array,
    to: int,
    count: int,
    add: bool,
    taps: int,
) -> None:
    """Sum the line under triangles of half-width `reach` and height `scale`, with one triangle in each lane."""
    # Use only as many lanes as find their taps within one register. The others get no weight, and the next store
    # overwrites them.
    lanes = min(int(_WIDEST_SPAN / step) + 1, LANES)
    offsets = minimum(counting(REGISTER), lanes - 1) * step
    one_if_used = minimum(maximum(lanes - counting(REGISTER), 0), 1)
    peak = scale * one_if_used
    slope = peak * (1 / reach)
    slope_per_part = slope * (1 / PART_ONE)

    position = int((start - reach + 1) * FIXED_ONE)  # its whole part is the first tap
    stride = int(lanes * step * FIXED_ONE)
    old_values = load(out, to, REGISTER)
    end = to + count
    while to < end:
        first = position >> _FRACTION_BITS
        index, part = whole_and_part(uint32(position), offsets)
        # A tap's weight is the lesser of the triangle's two sides: `rising`, and 2 * peak - rising.
        rising = slope - slope_per_part * part
        total = permute(load(line, first, REGISTER), index)
        if taps == 2:  # so narrow a triangle may have its peak, or even its end, before the first tap
            total *= maximum(minimum(rising, peak + peak - rising), 0)
        else:
            total *= rising
        if add:
            total += old_values
            # Reading ahead of the store avoids a stall on the lanes where the two overlap.
            old_values = load(out, to + lanes, REGISTER)
        if taps == _LINEAR:
            total += (peak - rising) * permute(load(line, first + 1, REGISTER), index)
        for tap in range(1, taps):
            rising += slope
            falling = peak + peak - rising
            weight = maximum(falling, 0) if tap == taps - 1 else minimum(rising, falling)
            total += weight * permute(load(line, first + tap, REGISTER), index)
        store(out, to, total)
        position += stride
        to += lanes
