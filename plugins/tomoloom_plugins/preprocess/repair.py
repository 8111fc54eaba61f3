"""Turns counts into transmission, and replaces the pixels that measure nothing or were struck."""

import numpy as np
from numba import float32, uint64

from tomoloom import Array, inlined, kernel

# Plain choices.
_NEIGHBORS = 7  # the pixels along a row among which one is judged
_DEAD_FACTOR = 4  # a dead pixel responds so many times less, or more, than its neighbors
_UNLIT_SHARE = 0.002  # of the bright pixels' response; under it, a pixel lies outside the beam
_BRIGHT_PERCENTILE = 90
NARROW_GAP = 3  # pixels
STARVED = 1e-5  # the transmission given to pixels that no photon reached


def dead_pixels(open_beam: Array) -> Array:
    """Pixels whose response to the open beam is absent, or a fraction or a multiple of their neighbors'."""
    from scipy.ndimage import median_filter

    response = np.where(np.isfinite(open_beam), open_beam, 0)
    around = median_filter(response.ravel(), _NEIGHBORS)  # SciPy is far quicker in one dimension
    around = around.reshape(response.shape)
    bright = np.percentile(response[::4, ::4], _BRIGHT_PERCENTILE)
    is_weak = response <= np.maximum(around / _DEAD_FACTOR, _UNLIT_SHARE * bright)
    is_hot = response > _DEAD_FACTOR * around
    return is_weak | is_hot


@kernel
def transmission(counts: Array, dark: Array, gain: Array, beam: Array, zinger: float, out: Array) -> tuple[int, int]:
    """(counts - dark) * gain / beam. Returns how many pixels were unusable, and how many were zingers.

    A dead pixel has a gain of zero. A zinger exceeds all of its neighbors by more than `zinger`.
    """
    views, rows, columns = counts.shape
    unusable = 0
    zingers = 0
    gaps = np.zeros(rows, np.int64)
    for view in range(views):
        image = out[view]
        scale = float32(1 / beam[view])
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
            if _may_hold_zingers(image, row, float32(zinger)):
                zingers += _remove_zingers(image, row, float32(zinger))
    return unusable, zingers


@inlined
def _may_hold_zingers(image: Array, row: int, excess: float) -> bool:
    """A quick look along the row alone. It counts, because a loop that stops early would not vectorize."""
    suspects = np.int32(0)
    for column in range(image.shape[1] - 2):
        left = image[row, column]
        middle = image[row, uint64(column + 1)]
        right = image[row, uint64(column + 2)]
        suspects += np.int32((middle > left + excess) & (middle > right + excess))
    return bool(suspects)


@inlined
def _remove_zingers(image: Array, row: int, excess: float) -> int:
    removed = 0
    for column in range(1, image.shape[1] - 1):
        limit = image[row, column] - excess
        left = image[row, column - 1]
        right = image[row, column + 1]
        if max(left, right) < limit and max(_below_and_above(image, row, column)) < limit:
            image[row, column] = (left + right) / 2
            removed += 1
    return removed


@inlined
def _below_and_above(image: Array, row: int, column: int) -> tuple[float, float]:
    """Zero beyond the detector."""
    below = image[row - 1, column] if row > 0 else float32(0)
    above = image[row + 1, column] if row + 1 < len(image) else float32(0)
    return below, above


@inlined
def _fill_gaps(image: Array, row: int, gain: Array) -> None:
    """Replace each run of zeros in a row."""
    columns = image.shape[1]
    start = 0
    while start < columns:
        stop = start
        while stop < columns and image[row, stop] == 0:
            stop += 1
        if stop > start:
            _fill_gap(image, row, start, stop, gain)
        start = stop + 1


@inlined
def _fill_gap(image: Array, row: int, start: int, stop: int, gain: Array) -> None:
    """Interpolate along the row if the gap is narrow, and else across it.

    A wide patch of working pixels is where no photon came through.
    """
    left, right = _beside_gap(image[row], start, stop)
    for column in range(start, stop):
        value = left + (right - left) * (column - start + 1) / (stop - start + 1)
        if stop - start > NARROW_GAP:
            below, above = _below_and_above(image, row, column)
            if below and above:
                value = (below + above) / 2
            elif gain[column]:
                value = STARVED
            elif below or above:
                value = below + above
        image[row, column] = value


@inlined
def _beside_gap(line: Array, start: int, stop: int) -> tuple[float, float]:
    """The values at a gap's two ends. At the detector's edge the other end stands in, and with neither, air does."""
    has_left = start > 0
    has_right = stop < len(line)
    if has_left and has_right:
        return line[start - 1], line[stop]
    if has_left:
        return line[start - 1], line[start - 1]
    if has_right:
        return line[stop], line[stop]
    return float32(1), float32(1)
