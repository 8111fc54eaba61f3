"""Turns counts into line integrals, and replaces the pixels that measure nothing or were struck."""

import numpy as np
from numba import float32

from tomoloom import Array, inlined, kernel
from tomoloom_plugins.preprocess.detector.readings import Limits, Readings
from tomoloom_plugins.preprocess.detector.spots import find_hits, mark_suspects, next_marked, replace_hits
from tomoloom_plugins.preprocess.gaps import GAP_ROWS, NARROW_GAP, ZINGER_ROWS

# Plain choices.
_NEIGHBORS = 7  # the pixels along a row among which one is judged
_DEAD_FACTOR = 4  # a dead pixel responds so many times less, or more, than its neighbors
_UNLIT_SHARE = 0.002  # of the bright pixels' response; under it, a pixel lies outside the beam
_BRIGHT_PERCENTILE = 90
_FAINT = 40  # times the least transmission; beside a pixel that gets less, one may well get no photon at all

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
def line_integrals(
    readings: Readings, views: Array, limits: Limits, allowed: Array, wanted: Array, out: Array, first: int
) -> tuple[Array, int, int, int]:
    """Write -log(transmission) of these `views` and `wanted` rows into `out`, from its row `first` on.

    `allowed` says for each view and row how many rows to each side its repair may look at. Returns how many each did
    look at, and the numbers of pixels that were interpolated, starved and struck.
    """
    rows, columns = readings.gain.shape
    image = np.empty((rows, columns), np.float32)
    is_suspect = np.empty((rows, columns), np.uint8)
    has_suspects = np.zeros(rows + 2, np.bool_)  # with a spare row at each end
    hits = np.zeros((rows, columns), np.uint8)
    taken = np.zeros(allowed.shape, np.uint8)
    unusable = 0
    starved = 0
    struck = 0
    for number in range(len(views)):
        view = views[number]
        first_row, end_row = _rows_needed(wanted, allowed[number])
        has_suspects[:] = False
        for row in range(first_row, end_row):
            missing = _transmission(readings, view, row, image[row])
            if missing:
                unusable += missing
                filled, left_dark = _fill_narrow_gaps(image[row], readings.gain[row], limits.least)
                starved += left_dark
                if filled + left_dark < missing:
                    taken[number, row] = GAP_ROWS
            if allowed[number, row] >= ZINGER_ROWS and not taken[number, row]:  # while the row is in the cache
                has_suspects[row + 1] = mark_suspects(image[row], limits, is_suspect[row])
        for row in range(rows):
            if taken[number, row]:
                starved += _fill_wide_gaps(image, row, readings.gain[row], limits.least)
                is_searched = allowed[number, row] >= ZINGER_ROWS
                has_suspects[row + 1] = is_searched and mark_suspects(image[row], limits, is_suspect[row])

        # All are found before any is replaced, so that a row depends on its neighbors alone.
        for row in range(rows):
            if has_suspects[row + 1]:
                find_hits(readings, view, image, row, limits, is_suspect[row], allowed[number], hits)
        for row in range(rows):
            is_near_suspects = has_suspects[row] or has_suspects[row + 1] or has_suspects[row + 2]
            if is_near_suspects and next_marked(hits[row], 0) < columns:
                count, reach = replace_hits(readings, view, image[row], row, hits[row])
                struck += count
                taken[number, row] = max(taken[number, row], reach)
        for place, row in enumerate(wanted):
            line = image[row]
            result = out[number, first + place]
            for column in range(columns):
                result[column] = -_log(line[column])
    return taken, unusable - starved, starved, struck


@inlined
def _rows_needed(wanted: Array, allowed: Array) -> tuple[int, int]:
    first = wanted[0]
    last = wanted[-1]
    for row in range(len(allowed)):
        if allowed[row]:
            first = min(first, row - np.int64(allowed[row]))
            last = max(last, row + np.int64(allowed[row]))
    return max(first, 0), min(last + 1, len(allowed))


@inlined
def _transmission(readings: Readings, view: int, row: int, line: Array) -> int:
    """Of one row, with zero for each pixel that is unusable. Returns how many are."""
    counts = readings.counts[view, row]
    dark = readings.dark[row]
    gain = readings.gain[row]
    scale = float32(1 / readings.beam[view])
    bad = np.int32(0)
    for column in range(len(line)):
        value = (float32(counts[column]) - dark[column]) * gain[column] * scale
        usable = (value > float32(0)) & (value < float32(np.inf))
        line[column] = value if usable else float32(0)
        bad = np.int32(bad + np.int32(not usable))  # as int64, half as many would fit a vector
    if len(readings.changes):
        earlier = min(int(readings.times[view]), len(readings.changes) - 2)
        share = float32(readings.times[view] - earlier)
        first = readings.changes[earlier, row]
        second = readings.changes[earlier + 1, row]
        for column in range(len(line)):
            line[column] /= first[column] + share * (second[column] - first[column])
    return int(bad)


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
def _next_gap(line: Array, start: int) -> tuple[int, int]:
    """The ends of the first run of zeros from `start` on. Without one, both are the line's length."""
    while start < len(line) and line[start] != 0:
        start += 1
    stop = start
    while stop < len(line) and line[stop] == 0:
        stop += 1
    return start, stop


@inlined
def _fill_narrow_gaps(line: Array, gain: Array, least: float) -> tuple[int, int]:
    """Interpolate along the row. Returns how many pixels were, and how many were starved instead."""
    filled = 0
    starved = 0
    start, stop = _next_gap(line, 0)
    while start < stop:
        if stop - start <= NARROW_GAP:
            left, right = _beside_gap(line, start, stop)
            for column in range(start, stop):
                if gain[column] and min(left, right) < _FAINT * least:
                    line[column] = least
                    starved += 1
                else:
                    line[column] = left + (right - left) * (column - start + 1) / (stop - start + 1)
                    filled += 1
        start, stop = _next_gap(line, stop)
    return filled, starved


@inlined
def _fill_wide_gaps(image: Array, row: int, gain: Array, least: float) -> int:
    """Interpolate across the row. A patch of working pixels is starved, and how many are is returned."""
    line = image[row]
    starved = 0
    start, stop = _next_gap(line, 0)
    while start < stop:
        left, right = _beside_gap(line, start, stop)
        for column in range(start, stop):
            below = image[row - 1, column] if row > 0 else float32(0)
            above = image[row + 1, column] if row + 1 < len(image) else float32(0)
            is_dead = _is_in_wide_dead_gap(gain, column)
            if min(below, above) > (0 if is_dead else _FAINT * least):
                line[column] = (below + above) / 2
            elif not is_dead:
                line[column] = least
                starved += 1
            elif below or above:
                line[column] = below + above
            else:
                line[column] = left + (right - left) * (column - start + 1) / (stop - start + 1)
        start, stop = _next_gap(line, stop)
    return starved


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
