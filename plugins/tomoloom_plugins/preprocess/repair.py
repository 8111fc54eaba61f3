"""Turns counts into transmission, and replaces the pixels that measure nothing or were struck."""

import numpy as np
from numba import float32, uint64

from tomoloom import Array, inlined, kernel

_NARROW = 3
_STARVED = 1e-5  # the transmission given to pixels that no photon reached


def dead_pixels(open_beam: Array) -> Array:
    """Pixels whose response to the open beam is absent, or a fraction or a multiple of their neighbors'."""
    from scipy.ndimage import median_filter

    response = np.where(np.isfinite(open_beam), open_beam, 0)
    around = median_filter(response.ravel(), 7).reshape(response.shape)  # scipy is far quicker in one dimension
    return (response <= np.maximum(0.25 * around, 0.002 * np.percentile(response[::4, ::4], 90))) | (
        response > 4 * around
    )


@kernel
def transmission(counts: Array, dark: Array, gain: Array, beam: Array, zinger: float, out: Array) -> tuple[int, int]:
    """(counts - dark) * gain / beam. Returns how many pixels were unusable, and how many were zingers.

    A dead pixel has a gain of zero. A zinger exceeds all of its neighbors by more than `zinger`.
    """
    views, rows, columns = counts.shape
    unusable = zingers = 0
    gaps = np.zeros(rows, np.int64)
    for view in range(views):
        image, scale = out[view], float32(1 / beam[view])
        for row in range(rows):
            bad = np.int32(0)
            for column in range(columns):
                value = (float32(counts[view, row, column]) - dark[row, column]) * gain[row, column] * scale
                usable = (value > float32(0)) & (value < float32(np.inf))
                image[row, column] = value if usable else float32(0)
                bad += np.int32(not usable)
            gaps[row] = bad
        for row in range(rows):
            if gaps[row]:
                _fill_gaps(image, row, gain[row])
        unusable += gaps.sum()
        for row in range(rows):
            zingers += _remove_zingers(image, row, float32(zinger))
    return unusable, zingers


@inlined
def _remove_zingers(image: Array, row: int, excess: float) -> int:
    columns = image.shape[1]
    suspects = np.int32(0)
    for i in range(columns - 2):
        left, middle, right = image[row, i], image[row, uint64(i + 1)], image[row, uint64(i + 2)]
        suspects += np.int32((middle > left + excess) & (middle > right + excess))
    removed = 0
    for column in range(1, columns - 1 if suspects else 0):
        bar, left, right = image[row, column] - excess, image[row, column - 1], image[row, column + 1]
        if max(left, right) < bar and max(_above_and_below(image, row, column)) < bar:
            image[row, column] = (left + right) / 2
            removed += 1
    return removed


@inlined
def _above_and_below(image: Array, row: int, column: int) -> tuple[float, float]:
    nothing = float32(0)
    return image[row - 1, column] if row else nothing, image[row + 1, column] if row + 1 < len(image) else nothing


@inlined
def _fill_gaps(image: Array, row: int, gain: Array) -> None:
    """Interpolate over zeros: along the row if the gap is narrow, and else across it.

    A wide patch of working pixels is where no photon came through.
    """
    start, columns = 0, image.shape[1]
    while start < columns:
        stop = start
        while stop < columns and image[row, stop] == 0:
            stop += 1
        left = image[row, start - 1] if start else image[row, stop] if stop < columns else float32(1)
        right = image[row, stop] if stop < columns else left
        for column in range(start, stop):
            one, other = _above_and_below(image, row, column)
            value = left + (right - left) * (column - start + 1) / (stop - start + 1)
            if stop - start > _NARROW and one and other:
                value = (one + other) / 2
            elif stop - start > _NARROW and gain[column]:
                value = _STARVED
            elif stop - start > _NARROW and (one or other):
                value = one + other
            image[row, column] = value
        start = stop + 1
