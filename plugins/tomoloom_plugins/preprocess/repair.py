"""Turns counts into transmission, and replaces the pixels that measure nothing or were struck."""

import numpy as np
from numba import float32, uint64

from tomoloom import Array, inlined, kernel
from tomoloom_plugins.preprocess.gaps import NARROW_GAP

# Plain choices.
_NEIGHBORS = 7  # the pixels along a row among which one is judged
_DEAD_FACTOR = 4  # a dead pixel responds so many times less, or more, than its neighbors
_UNLIT_SHARE = 0.002  # of the bright pixels' response; under it, a pixel lies outside the beam
_BRIGHT_PERCENTILE = 90
STARVED = 1e-5  # the transmission given to pixels that no photon reached

# Of IEEE 754's single precision.
_MANTISSA_BITS = 23
_MANTISSA_MASK = 2**_MANTISSA_BITS - 1
_SQRT_HALF_BITS = int(np.float32(np.sqrt(0.5)).view(np.int32))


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
def line_integrals(counts: Array, dark: Array, gain: Array, beam: Array, zinger: float, out: Array) -> tuple[int, int]:
    """-log((counts - dark) * gain / beam). Returns how many pixels were unusable, and how many were zingers.

    A dead pixel has a gain of zero. A zinger exceeds all of its neighbors by more than `zinger`.
    """
    views, rows, columns = counts.shape
    unusable = 0
    zingers = 0
    gaps = np.zeros(rows, np.int64)
    is_suspect = np.empty(rows, np.bool_)
    is_zinger = np.empty((rows, columns), np.bool_)
    for view in range(views):
        image = out[view]
        scale = float32(1 / beam[view])
        for row in range(rows):
            bad = np.int32(0)
            for column in range(columns):
                value = (float32(counts[view, row, column]) - dark[row, column]) * gain[row, column] * scale
                usable = (value > float32(0)) & (value < float32(np.inf))
                image[row, column] = value if usable else float32(0)
                bad = np.int32(bad + np.int32(not usable))  # as int64, half as many would fit a vector
            gaps[row] = bad
        for row in range(rows):
            if gaps[row]:
                _fill_gaps(image, row, gain[row])
        unusable += gaps.sum()
        # All are found before any is replaced, so that a row depends on its neighbors alone.
        for row in range(rows):
            is_suspect[row] = _may_hold_zingers(image, row, float32(zinger))
            if is_suspect[row]:
                _find_zingers(image, row, float32(zinger), is_zinger[row])
        for row in range(rows):
            if is_suspect[row]:
                zingers += _replace_zingers(image[row], is_zinger[row])
            for column in range(columns):
                image[row, column] = -_log(image[row, column])
    return unusable, zingers


@inlined
def _log(value: float) -> float:
    """To float32's precision, and several times as fast as NumPy's, since it vectorizes within the loop.

    With value = mantissa * 2**exponent, log(mantissa) = 2 artanh(s) for s = (mantissa - 1) / (mantissa + 1).
    """
    bits = np.int32(np.float32(value).view(np.int32) - _SQRT_HALF_BITS)  # so the mantissa is within sqrt(2) of 1
    exponent = np.int32(bits >> _MANTISSA_BITS)
    mantissa = np.int32((bits & _MANTISSA_MASK) + _SQRT_HALF_BITS).view(np.float32)
    s = (mantissa - float32(1)) / (mantissa + float32(1))
    s2 = s * s
    series = float32(2) + s2 * (float32(2 / 3) + s2 * (float32(2 / 5) + s2 * (float32(2 / 7) + s2 * float32(2 / 9))))
    return s * series + float32(exponent) * float32(np.log(2))


@inlined
def _may_hold_zingers(image: Array, row: int, excess: float) -> bool:
    """A quick look along the row alone. It counts, because a loop that stops early would not vectorize."""
    suspects = np.int32(0)
    for column in range(image.shape[1] - 2):
        left = image[row, column]
        limit = image[row, uint64(column + 1)] - excess
        right = image[row, uint64(column + 2)]
        suspects = np.int32(suspects + np.int32((left < limit) & (right < limit)))
    return bool(suspects)


@inlined
def _find_zingers(image: Array, row: int, excess: float, is_zinger: Array) -> None:
    for column in range(1, image.shape[1] - 1):
        limit = image[row, column] - excess
        beside = max(image[row, column - 1], image[row, column + 1])
        is_zinger[column] = beside < limit and max(_below_and_above(image, row, column)) < limit


@inlined
def _replace_zingers(line: Array, is_zinger: Array) -> int:
    replaced = 0
    for column in range(1, len(line) - 1):
        if is_zinger[column]:
            line[column] = (line[column - 1] + line[column + 1]) / 2
            replaced += 1
    return replaced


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
            elif not _is_in_wide_dead_gap(gain, column):
                value = STARVED
            elif below or above:
                value = below + above
        image[row, column] = value


@inlined
def _is_in_wide_dead_gap(gain: Array, column: int) -> bool:
    run = 0
    for other in range(max(column - NARROW_GAP, 0), min(column + NARROW_GAP + 1, len(gain))):
        run = 0 if gain[other] else run + 1
        if run > NARROW_GAP:
            return True
    return False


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
