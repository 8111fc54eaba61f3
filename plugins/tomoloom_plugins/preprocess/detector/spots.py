"""Finds and replaces the pixels that a stray photon struck: single ones (zingers), and spots of several.

The shadow of a pore is a bright spot too. But it is nearby in the views before and after, and a hit is not.
"""

import numpy as np
from numba import float32, uint64

from tomoloom import Array, inlined
from tomoloom_plugins.preprocess.detector.readings import Limits, Readings
from tomoloom_plugins.preprocess.gaps import SPOT_ROWS, WIDEST_SPOT, ZINGER_ROWS

# Plain choices. Transmissions are shares of the open beam.
_DARKEST = 0.02  # in a deeper shadow, a spot must be as bright as in this one
_BRIGHTEST_FRINGE = 1.5  # of phase contrast; what is brighter in the next view is another hit
_RIM_SHARE = 0.3  # of the excess that makes a spot, for a pixel beside one
_STRETCH = 64  # pixels
_LINGERING = 0.25  # a drill hole that is seen end on keeps over this share of its contrast in the next view


@inlined
def mark_suspects(line: Array, limits: Limits, is_suspect: Array) -> bool:
    """A quick look along one row. It counts, because a loop that stops early would not vectorize."""
    columns = len(line)
    zinger = float32(limits.zinger)
    spot = float32(limits.spot)
    suspects = np.int32(0)
    for start in range(columns - 2 * WIDEST_SPOT):
        column = uint64(start + WIDEST_SPOT)
        near = max(line[uint64(start + WIDEST_SPOT - 1)], line[uint64(start + WIDEST_SPOT + 1)])
        far = max(line[start], line[uint64(start + 2 * WIDEST_SPOT)])
        stands_out = (line[column] - near > zinger) | _exceeds(line[column], far, spot)
        is_suspect[column] = stands_out
        suspects = np.int32(suspects + np.int32(stands_out))
    for inward in range(min(WIDEST_SPOT, columns)):
        for at_edge in (inward, columns - 1 - inward):
            near = _brightest_beside(line, at_edge, 1)
            far = _brightest_beside(line, at_edge, WIDEST_SPOT)
            is_suspect[at_edge] = (line[at_edge] - near > zinger) | _exceeds(line[at_edge], far, spot)
            suspects = np.int32(suspects + np.int32(is_suspect[at_edge]))
    return bool(suspects)


@inlined
def next_marked(marks: Array, start: int) -> int:
    """The first index from `start` on that is not 0, or else the length. Empty stretches are skipped as vectors."""
    while start + _STRETCH <= len(marks):
        is_marked = np.uint8(0)
        for offset in range(_STRETCH):
            is_marked |= marks[uint64(start + offset)]
        if is_marked:
            break
        start += _STRETCH
    while start < len(marks) and not marks[start]:
        start += 1
    return start


@inlined
def find_hits(
    readings: Readings, view: int, image: Array, row: int, limits: Limits, suspects: Array, allowed: Array, hits: Array
) -> None:
    """Mark each in `hits` by the rows that finding it took, which for no row is more than `allowed`."""
    column = next_marked(suspects, 0)
    while column < len(suspects):
        is_zinger = _is_zinger(image, row, column, limits)
        if is_zinger and _stands_alone(image, row, column, limits):
            hits[row, column] = max(hits[row, column], ZINGER_ROWS)
        elif allowed[row] >= SPOT_ROWS and _is_spot(readings, view, image, row, column, limits):
            _mark_with_rim(readings, view, image, row, column, limits, allowed, hits)
        elif is_zinger:
            hits[row, column] = max(hits[row, column], ZINGER_ROWS)
        column = next_marked(suspects, column + 1)


@inlined
def replace_hits(readings: Readings, view: int, line: Array, row: int, hits: Array) -> tuple[int, int]:
    """Interpolate along the row, and clear the marks. Returns how many there were, and the highest."""
    columns = len(line)
    count = 0
    highest = 0
    start = next_marked(hits, 0)
    while start < columns:
        stop = start
        while stop < columns and hits[stop]:
            stop += 1
        left = line[start - 1] if start > 0 else line[min(stop, columns - 1)]
        right = line[stop] if stop < columns else left
        for column in range(start, stop):
            value = left + (right - left) * (column - start + 1) / (stop - start + 1)
            if hits[column] == SPOT_ROWS:  # a spot may lie across an edge, which the other views show
                before, after = _in_next_views(readings, view, row, column)
                if min(before, after) > 0:
                    value = _median(before, after, value)
            line[column] = value
            count += 1
            highest = max(highest, hits[column])
            hits[column] = 0
        start = next_marked(hits, stop)
    return count, highest


@inlined
def _exceeds(value: float, level: float, excess_in_air: float) -> bool:
    """Noise falls with the square root of the level."""
    excess = value - level
    return (excess > float32(0)) & (excess * excess > excess_in_air * excess_in_air * max(level, float32(_DARKEST)))


@inlined
def _median(first: float, second: float, third: float) -> float:
    """Any one of the three may be another hit."""
    return min(max(third, min(first, second)), max(first, second))


@inlined
def _brightest_beside(line: Array, column: int, distance: int) -> float:
    left = line[column - distance] if column >= distance else float32(0)
    right = line[column + distance] if column + distance < len(line) else float32(0)
    return max(left, right)


@inlined
def _is_zinger(image: Array, row: int, column: int, limits: Limits) -> bool:
    if column == 0 or column == image.shape[1] - 1:
        return False
    around = max(_brightest_beside(image[row], column, 1), _brightest_beside(image[:, column], row, 1))
    return bool(image[row, column] - around > float32(limits.zinger))


@inlined
def _stands_alone(image: Array, row: int, column: int, limits: Limits) -> bool:
    beyond = _brightest_beside(image[row], column, WIDEST_SPOT)
    return not _exceeds(_brightest_in_ring(image, row, column, 1), beyond, _RIM_SHARE * limits.spot)


@inlined
def _brightest_in_ring(image: Array, row: int, column: int, radius: int) -> float:
    """On the border of a square about the pixel, as far as that is on the detector."""
    rows, columns = image.shape
    brightest = float32(0)
    for other in range(max(row - radius, 0), min(row + radius + 1, rows)):
        brightest = max(brightest, _brightest_beside(image[other], column, radius))
    for other in range(max(column - radius, 0), min(column + radius + 1, columns)):
        brightest = max(brightest, _brightest_beside(image[:, other], row, radius))
    return brightest


@inlined
def _is_spot(readings: Readings, view: int, image: Array, row: int, column: int, limits: Limits) -> bool:
    value = image[row, column]
    before, after = _in_next_views(readings, view, row, column)
    if not _exceeds(value, min(before, after, float32(_BRIGHTEST_FRINGE)), limits.spot):
        return False
    within_travel = (WIDEST_SPOT, limits.travel + WIDEST_SPOT)
    if _exceeds(value, float32(1), limits.spot):  # no object gives this, but its fringes can
        nearby, _ = _brightest_in_next_views(readings, view, row, column, within_travel)
        if _exceeds(value, min(nearby, float32(_BRIGHTEST_FRINGE)), limits.spot):
            return True

    ring = float32(np.inf)
    for radius in range(2, WIDEST_SPOT + 1):  # a crack that is seen edge on crosses them all
        ring = min(ring, _brightest_in_ring(image, row, column, radius))
    if not _exceeds(value, ring, limits.spot):
        return False
    _, adjacent = _brightest_in_next_views(readings, view, row, column, (1, 1))
    if adjacent > ring * (value / ring) ** _LINGERING:
        return False
    _, nearby = _brightest_in_next_views(readings, view, row, column, within_travel)
    return _exceeds(value, nearby, limits.spot)


@inlined
def _mark_with_rim(
    readings: Readings, view: int, image: Array, row: int, column: int, limits: Limits, allowed: Array, hits: Array
) -> None:
    rows, columns = image.shape
    hits[row, column] = SPOT_ROWS
    for rim_row in range(max(row - 1, 0), min(row + 2, rows)):
        for rim_column in range(max(column - 1, 0), min(column + 2, columns)):
            before, after = _in_next_views(readings, view, rim_row, rim_column)
            usual = _median(before, after, _brightest_beside(image[rim_row], rim_column, WIDEST_SPOT))
            if allowed[rim_row] >= SPOT_ROWS and _exceeds(image[rim_row, rim_column], usual, _RIM_SHARE * limits.spot):
                hits[rim_row, rim_column] = SPOT_ROWS


@inlined
def _in_next_views(readings: Readings, view: int, row: int, column: int) -> tuple[float, float]:
    """This pixel's transmission in the view before and in the one after."""
    before, after = _next_views(readings, view)
    return _transmission(readings, before, row, column), _transmission(readings, after, row, column)


@inlined
def _brightest_in_next_views(
    readings: Readings, view: int, row: int, column: int, reach: tuple[int, int]
) -> tuple[float, float]:
    """The highest transmission within so many rows and columns: the lower of the two views', and the higher."""
    height, width = readings.gain.shape
    rows, columns = reach
    lower = float32(np.inf)
    higher = float32(0)
    for other in _next_views(readings, view):
        brightest = float32(0)
        for near_row in range(max(row - rows, 0), min(row + rows + 1, height)):
            for near in range(max(column - columns, 0), min(column + columns + 1, width)):
                brightest = max(brightest, _over_mean_flat(readings, other, near_row, near))
        brightest /= _open_beam(readings, other, row, column)
        lower = min(lower, brightest)
        higher = max(higher, brightest)
    return lower, higher


@inlined
def _next_views(readings: Readings, view: int) -> tuple[int, int]:
    """The one before and the one after. At the scan's ends, the one that there is stands for both."""
    last = len(readings.counts) - 1
    before = view - 1 if view > 0 else min(1, last)
    after = view + 1 if view < last else before
    return before, after


@inlined
def _transmission(readings: Readings, view: int, row: int, column: int) -> float:
    return _over_mean_flat(readings, view, row, column) / _open_beam(readings, view, row, column)


@inlined
def _over_mean_flat(readings: Readings, view: int, row: int, column: int) -> float:
    """It is 0 for a reading that is unusable."""
    value = (float32(readings.counts[view, row, column]) - readings.dark[row, column]) * readings.gain[row, column]
    return value if 0 < value < np.inf else float32(0)


@inlined
def _open_beam(readings: Readings, view: int, row: int, column: int) -> float:
    """As a share of the mean flat."""
    beam = float32(readings.beam[view])
    return beam * readings.changes[round(readings.times[view]), row, column] if len(readings.changes) else beam
