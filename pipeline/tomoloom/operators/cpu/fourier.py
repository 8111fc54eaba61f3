"""FFTs of many lines at once, with a vector's lanes as (real, imaginary) pairs of different lines.

A library's FFT must first sort such values into its own narrow vectors, and takes nearly twice as long.
The method is decimation in frequency (Gentleman and Sande 1966). It works in place and leaves the frequencies in
digit-reversed order, which is undone as they are copied out.
"""

from functools import lru_cache

import numpy as np

from tomoloom.base.jit import inlined, kernel
from tomoloom.base.types import FLOAT_BYTES, Array
from tomoloom.operators.cpu.layout import CACHE_LINE, aligned_zeros, odd
from tomoloom.operators.cpu.simd import Lanes, Width, load, prefetch, store, times_i, width

_RADICES = (5, 3, 4, 2)
_SIN_60 = np.sin(np.pi / 3)
_COS_72 = np.cos(2 * np.pi / 5)
_SIN_72 = np.sin(2 * np.pi / 5)
_COS_144 = np.cos(4 * np.pi / 5)
_SIN_144 = np.sin(4 * np.pi / 5)

# Chosen for speed, which benchmarks/streaming.py measures.
_VALUES_ACROSS = 4 * CACHE_LINE  # lines that lie side by side in memory are copied together
_RUN = 32  # the points of a line that are copied in one go


def transform(lines: Array, out: Array, frequencies: Array, factors: Array) -> None:
    """out[line, k] = factors[k] * fft(lines[line])[frequencies[k]]. Negative frequencies give the inverse FFT.

    Both arrays are (line, point, lane) views, and `out` may be a part of `lines`. The number of points has no prime
    factor over 5.
    """
    _, points, lanes = lines.shape
    radices, turns, places = _plan(points)
    are_side_by_side = lines.strides[0] < lines.strides[1]
    work = aligned_zeros(_VALUES_ACROSS // lanes if are_side_by_side else 1, odd(points), lanes)
    strides = np.array([lines.strides[:2], out.strides[:2]]) // FLOAT_BYTES
    # One row of each stands for its memory, so that all layouts share their machine code.
    arrays = lines[0, 0], out[0, 0], work
    _transform(
        *arrays, len(lines), strides, radices, turns, places[frequencies], factors.astype(np.float32), width(lanes)
    )


@lru_cache(maxsize=8)
def _plan(points: int) -> tuple[Array, Array, Array]:
    """The radix of each pass, the powers of the root of unity as pairs, and the place where each frequency ends."""
    radices = []
    places = np.zeros(points, np.int64)
    digits = np.arange(points)
    span = points
    for radix in _RADICES:
        while span % radix == 0:
            radices.append(radix)
            span //= radix
            places += digits % radix * span
            digits //= radix
    assert span == 1, f"{points} has a large prime factor"
    turns = np.exp(-2j * np.pi * np.arange(points) / points).astype(np.complex64)
    return np.array(radices), turns.view(np.float32).reshape(points, 2), places


@kernel
def _transform(
    source: Array,
    target: Array,
    work: Array,
    count: int,
    strides: Array,
    radices: Array,
    turns: Array,
    places: Array,
    factors: Array,
    lanes: Width,
) -> None:
    size = len(lanes)
    work_line = work.shape[1] * size
    source_line, source_point = strides[0]
    target_line, target_point = strides[1]
    for first in range(0, count, len(work)):
        group = min(len(work), count - first)
        for start in range(0, len(turns), _RUN):
            for line in range(group):
                for point in range(start, min(start + _RUN, len(turns))):
                    at = (first + line) * source_line + point * source_point
                    prefetch(source, at + _RUN * source_point)
                    store(work, line * work_line + point * size, load(source, at, lanes))
        for line in range(group):
            _decimate(work[line], radices, turns, lanes)
        for start in range(0, len(places), _RUN):
            for line in range(group):
                for point in range(start, min(start + _RUN, len(places))):
                    at = (first + line) * target_line + point * target_point
                    prefetch(target, at + _RUN * target_point)
                    value = load(work, line * work_line + places[np.uint64(point)] * size, lanes)
                    store(target, at, value * factors[np.uint64(point)])


@inlined
def _decimate(line: Array, radices: Array, turns: Array, lanes: Width) -> None:
    """Each pass splits every transform of `span` points into `radix` shorter ones."""
    points = len(turns)
    span = points
    for radix in radices:
        shorter = span // radix
        turn_step = points // span
        step = shorter * len(lanes)
        for start in range(0, points, span):
            for point in range(shorter):
                at = (start + point) * len(lanes)
                if radix == 4:
                    _split_in_4(line, at, step, turns, point * turn_step, lanes)
                elif radix == 3:
                    _split_in_3(line, at, step, turns, point * turn_step, lanes)
                elif radix == 5:
                    _split_in_5(line, at, step, turns, point * turn_step, lanes)
                else:
                    _split_in_2(line, at, step, turns, point * turn_step, lanes)
        span = shorter


@inlined
def _turned(value: Lanes, turns: Array, power: int) -> Lanes:
    row = np.uint64(power)
    return value * turns[row, 0] + times_i(value) * turns[row, 1]


@inlined
def _split_in_2(line: Array, at: int, step: int, turns: Array, power: int, lanes: Width) -> None:
    a = load(line, at, lanes)
    b = load(line, at + step, lanes)
    store(line, at, a + b)
    store(line, at + step, _turned(a - b, turns, power))


@inlined
def _split_in_3(line: Array, at: int, step: int, turns: Array, power: int, lanes: Width) -> None:
    a = load(line, at, lanes)
    b = load(line, at + step, lanes)
    c = load(line, at + 2 * step, lanes)
    even = a - (b + c) * 0.5
    uneven = times_i(c - b) * _SIN_60
    store(line, at, a + (b + c))
    store(line, at + step, _turned(even + uneven, turns, power))
    store(line, at + 2 * step, _turned(even - uneven, turns, 2 * power))


@inlined
def _split_in_4(line: Array, at: int, step: int, turns: Array, power: int, lanes: Width) -> None:
    a = load(line, at, lanes)
    b = load(line, at + step, lanes)
    c = load(line, at + 2 * step, lanes)
    d = load(line, at + 3 * step, lanes)
    uneven = times_i(d - b)
    store(line, at, (a + c) + (b + d))
    store(line, at + step, _turned((a - c) + uneven, turns, power))
    store(line, at + 2 * step, _turned((a + c) - (b + d), turns, 2 * power))
    store(line, at + 3 * step, _turned((a - c) - uneven, turns, 3 * power))


@inlined
def _split_in_5(line: Array, at: int, step: int, turns: Array, power: int, lanes: Width) -> None:
    a = load(line, at, lanes)
    b = load(line, at + step, lanes)
    c = load(line, at + 2 * step, lanes)
    d = load(line, at + 3 * step, lanes)
    e = load(line, at + 4 * step, lanes)
    first_even = a + (b + e) * _COS_72 + (c + d) * _COS_144
    second_even = a + (b + e) * _COS_144 + (c + d) * _COS_72
    first_uneven = times_i((e - b) * _SIN_72 + (d - c) * _SIN_144)
    second_uneven = times_i((e - b) * _SIN_144 - (d - c) * _SIN_72)
    store(line, at, a + (b + e) + (c + d))
    store(line, at + step, _turned(first_even + first_uneven, turns, power))
    store(line, at + 2 * step, _turned(second_even + second_uneven, turns, 2 * power))
    store(line, at + 3 * step, _turned(second_even - second_uneven, turns, 3 * power))
    store(line, at + 4 * step, _turned(first_even - first_uneven, turns, 4 * power))
