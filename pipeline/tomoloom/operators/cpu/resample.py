"""Resample a line of values at evenly spaced positions, by register permutes in place of gathers."""

import numpy as np
from numba import float32, uint32

from tomoloom.base.jit import inlined
from tomoloom.base.types import Array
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

FIXED_ONE = 2**32
"""Positions are 32.32 fixed point: the whole part is an address, and the fraction stays exact on long lines."""


@inlined
def whole_and_rest(position: int) -> tuple[int, float]:
    """The index before a position, and how far past it that lies, in parts of FIXED_ONE."""
    return position >> 32, float32(np.int64(uint32(position)))


def margin(reach: float) -> int:
    """The zeros that a line needs on each side, for triangles of this half-width."""
    return -(-(int(2 * reach) + 4 + LANES) // 16) * 16


@inlined
def overlap(start: float, step: float, reach: float, length: int, count: int) -> tuple[int, int]:
    """Which of `count` positions start + step * i come within `reach` of a line of this length."""
    first, last = (-reach - start) / step, (length - 1 + reach - start) / step
    return int(min(max(first + 1, 0), count)), int(min(max(last + 1, 0), count))


@inlined
def interpolate(
    line: Array, start: float, step: float, scale: float, out: Array, to: int, count: int, add: bool
) -> None:
    """out[to + i] (+)= scale * line(start + step * i), linearly. Up to a register past `count` follows suit."""
    _resample(line, start, step, 1.0, scale, out, to, count, add, 0)


@inlined
def sum_triangles(
    line: Array, start: float, step: float, scale: float, out: Array, to: int, count: int, add: bool
) -> None:
    """The transpose of `interpolate`: at each position, the sum under a triangle of half-width `step`."""
    if step <= 1:  # each common number of taps gets a loop of its own, unrolled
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
    # Use only as many lanes as find their taps within one register; the next store overwrites the rest.
    lanes = min(int((LANES - 1.001) / step) + 1, LANES)
    offsets = minimum(counting(REGISTER), lanes - 1) * step
    peak = scale * minimum(maximum(lanes - counting(REGISTER), 0), 1)
    slope = peak * (1 / reach)
    per_part = slope * (1 / PART_ONE)
    position, stride = int((start - reach + 1) * FIXED_ONE), int(lanes * step * FIXED_ONE)
    before = load(out, to, REGISTER)
    end = to + count
    while to < end:
        first = position >> 32
        index, past = whole_and_part(uint32(position), offsets)
        rising = slope - per_part * past
        total = permute(load(line, first, REGISTER), index)
        total *= maximum(minimum(rising, peak + peak - rising), 0) if taps == 2 else rising
        if add:  # reading ahead of the store avoids a stall on the lanes where the two overlap
            total, before = total + before, load(out, to + lanes, REGISTER)
        if taps == 0:
            total += (peak - rising) * permute(load(line, first + 1, REGISTER), index)
        for tap in range(1, taps):
            rising += slope
            weight = peak + peak - rising
            weight = maximum(weight, 0) if tap == taps - 1 else minimum(rising, weight)
            total += weight * permute(load(line, first + tap, REGISTER), index)
        store(out, to, total)
        position += stride
        to += lanes
