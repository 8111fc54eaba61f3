"""Turns counts into transmission, and replaces the pixels that measure nothing or were struck."""

import numpy as np
from numba import float32

from tomoloom import Array
from tomoloom.operators.jit import inlined, kernel

_REACH = 8


def dead_pixels(open_beam: Array) -> Array:
    """Pixels whose response to the open beam is absent, or a fraction or a multiple of their neighbors'."""
    from scipy.ndimage import median_filter

    response = np.where(np.isfinite(open_beam), open_beam, 0)
    around = median_filter(response.ravel(), 7).reshape(response.shape)  # scipy is far quicker in one dimension
    return (response <= np.maximum(0.25 * around, 0.002 * np.percentile(response[::4, ::4], 90))) | (
        response > 4 * around
    )


@kernel
def transmission(counts: Array, dark: Array, gain: Array, floor: float, zinger: float, out: Array) -> tuple[int, int]:
    """One view of (counts - dark) * gain. Returns how many pixels were unusable, and how many zingers.

    A dead pixel has a gain of zero. A zinger exceeds all of its neighbors by more than `zinger`.
    """
    rows, columns = counts.shape
    unusable = zingers = 0
    for row in range(rows):
        bad = 0
        for column in range(columns):
            value = (float32(counts[row, column]) - dark[row, column]) * gain[row, column]
            usable = (value > 0) & (value < np.inf)
            out[row, column] = value if usable else float32(0)
            bad += not usable
        if bad:
            _fill_gaps(out[row], gain[row], floor)
            unusable += bad
    for row in range(rows):
        line, below, above = out[row], out[max(row - 1, 0)], out[min(row + 1, rows - 1)]
        left, middle, right = line[:-2], line[1:-1], line[2:]
        found = 0
        for i in range(columns - 2):
            found += middle[i] > max(left[i], right[i]) + float32(zinger)
        for column in range(1, columns - 1 if found else 0):
            bar = line[column] - zinger
            upright = (row == 0 or below[column] < bar) and (row == rows - 1 or above[column] < bar)
            if upright and max(line[column - 1], line[column + 1]) < bar:
                line[column] = (line[column - 1] + line[column + 1]) / 2
                zingers += 1
    return unusable, zingers


@inlined
def _fill_gaps(line: Array, gain: Array, floor: float) -> None:
    """Interpolate over zeros. A wide gap of working pixels is where no photon came through."""
    start = 0
    while start < len(line):
        stop = start
        while stop < len(line) and line[stop] == 0:
            stop += 1
        left = line[start - 1] if start > 0 else line[stop] if stop < len(line) else float32(1)
        right = line[stop] if stop < len(line) else left
        for i in range(start, stop):
            starved = stop - start > _REACH and gain[i] > 0 and (min(left, right) < 0.05)
            line[i] = floor if starved else left + (right - left) * (i - start + 1) / (stop - start + 1)
        start = stop + 1
