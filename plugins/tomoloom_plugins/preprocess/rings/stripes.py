"""Removes the stripes that uneven pixels leave in a sinogram, and that reconstruct as rings.

From one column to the next, the object's share of the step changes with the angle, and a stripe's does not.
So the median step over all views holds the stripes and a smooth trend, and hardly any of the object's edges.
"""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from tomoloom import Array, kernel
from tomoloom.operators import swap_last_axes
from tomoloom_plugins.preprocess.rings.concentric import axis_in, round_walls
from tomoloom_plugins.preprocess.rings.sums import changes_and_strays

# All are plain choices. benchmarks/corrections.py measures the accuracy that they give.
_STUCK_SHARE = 0.25  # a stuck column changes less than this share of what is usual
_STUCK_NEIGHBORS = 15
_STRAY_FACTOR = 2.5  # a flickering column strays this many times as far as is usual,
_LEAST_STRAY = 1e-4  # and further by this
_STRAY_PERCENTILE = 65
_STRAY_NEIGHBORS = 17
_LASTING_SHARE = 0.15  # of the views, in which it must stray
_LASTING_FACTOR = 1.5  # this many times as far again,
_LEAST_FAULT = 0.05  # and by this, as a pixel does that is off by 2.5%
_BESIDE_COLUMNS = 2
_MOST_LEFT = 0.4  # of its neighbors' stray, once it is interpolated
_PEAK_SHARE = 0.75  # between a faulty column's stray and that of its neighbors, which is half of it

# For telling a stripe from noise and from the object.
_SECTORS = 8  # of the turn; a stripe is alike in all
_MIDDLE = slice(2, 6)
_LEAST_SECTOR_VIEWS = 3
_MEDIAN_SQUARE = 0.455  # of a standard normal variable
_MIDDLE_RANGE = 0.945  # from the third to the sixth of 8 such variables, on average
_FINE_COLUMNS = 5  # the median that finds narrow stripes
_SHARP_BEND = 4  # the slope changes by so many times the median error
_CLEAR_STRIPE = 3  # standard errors


class Stripes(NamedTuple):
    """Of one row."""

    errors: Array
    """What each column reads too much."""
    axis: float
    """The column that the axis projects to, roughly. It is NaN if the row does not tell."""


def stripes_in(sinogram: Array, angles: Array, broken: Array, width: int) -> Stripes:
    """Of an (angle, column) sinogram, whose `broken` columns are overwritten."""
    _interpolate(sinogram, broken)
    steps, strays = _usual_steps(sinogram)
    profile = np.r_[0, np.cumsum(steps)]
    errors, slopes = _errors(profile, width)
    axis = axis_in(sinogram, angles, profile, errors)
    is_wall = round_walls(errors, axis)

    narrow, _ = _errors(profile, min(_FINE_COLUMNS, width))
    is_near_axis = np.abs(np.arange(len(errors)) - axis) < width / 2  # a cavity there must stay whole, to be found
    takes_narrow = _is_bent(slopes, errors, width) & ~is_near_axis & (np.abs(narrow) < np.abs(errors))
    errors = _trusted(np.where(takes_narrow, narrow, errors), narrow, strays, width)
    errors[is_wall] = 0
    return Stripes(errors, axis)


def remove_stripes(views: Array, stripes: Array, broken: Array) -> None:
    """In place. The last two arguments are images of the detector."""
    for row in np.flatnonzero(broken.any(axis=1)):
        _interpolate(views[:, row], broken[row])
    views -= stripes


def _usual_steps(sinogram: Array) -> tuple[Array, Array]:
    """From each column to the next; and how far the profile of each sector of the turn strays from their sum.

    In each sector the middle half of the steps is averaged, and then the middle half of the sectors.
    """
    views, columns = sinogram.shape
    steps = np.empty((columns - 1, views), np.float32)
    swap_last_axes(np.diff(sinogram)[None], steps[None])  # sorting along contiguous memory is far quicker than `median`
    if views < _SECTORS * _LEAST_SECTOR_VIEWS:
        return np.median(steps, axis=1), np.zeros((columns, _SECTORS))
    means = np.empty((columns - 1, _SECTORS))
    for number, sector in enumerate(np.array_split(steps, _SECTORS, axis=1)):
        sector.sort()
        count = sector.shape[1]
        kept = count - 2 * (count // 4)
        means[:, number] = sector[:, count // 4 : count - count // 4] @ np.full(kept, 1 / kept, np.float32)
    usual = np.sort(means)[:, _MIDDLE].mean(axis=1)
    return usual, np.pad(np.cumsum(means - usual[:, None], axis=0), ((1, 0), (0, 0)))


def _variance(strays: Array, detail: int, width: int) -> Array:
    """What noise and the object leave in errors up to `detail` columns wide, by how much the sectors disagree."""
    fine = strays - ndimage.uniform_filter1d(strays, detail, axis=0, mode="nearest")
    fine.sort()
    deviation = (fine[:, _MIDDLE.stop - 1] - fine[:, _MIDDLE.start]) / _MIDDLE_RANGE
    return np.maximum(ndimage.uniform_filter1d(deviation**2, width) / (_SECTORS / 2), 1e-20)


def _trusted(errors: Array, narrow: Array, strays: Array, width: int) -> Array:
    """By Wiener's factor. Stripes are expected to be as strong as is usual in the row, unless one is clearly stronger.

    The narrow ones are weighed apart from the rest, in which the object's outline has a share.
    """
    fine_variance = _variance(strays, _FINE_COLUMNS, width)
    usual = max(np.median(errors**2) / _MEDIAN_SQUARE - np.median(fine_variance), 0)
    trusted = np.zeros(len(errors))
    for part, variance in (narrow, fine_variance), (errors - narrow, _variance(strays, width, width)):
        expected = np.maximum(usual, part**2 - _CLEAR_STRIPE**2 * variance)
        trusted += part * expected / (expected + variance)
    return trusted


@kernel
def _interpolate(sinogram: Array, broken: Array) -> None:
    """Between the working columns to either side. At the detector's edge, the one that there is stands for both."""
    columns = len(broken)
    start = 0
    while start < columns:
        stop = start
        while stop < columns and broken[stop]:
            stop += 1
        if 0 < stop - start < columns:
            left = start - 1 if start > 0 else stop
            right = stop if stop < columns else left
            for view in range(len(sinogram)):
                line = sinogram[view]
                for column in range(start, stop):
                    share = (column - left) / max(right - left, 1)
                    line[column] = line[left] + share * (line[right] - line[left])
        start = stop + 1


def _median(values: Array, width: int) -> Array:
    return ndimage.median_filter(values, width, mode="nearest")


def broken_columns(sinogram: Array) -> Array:
    change, stray = changes_and_strays(sinogram)
    return _stuck(sinogram, change) | _flickering(sinogram, stray)


def _stuck(sinogram: Array, change: Array) -> Array:
    """Columns that hardly change from view to view."""
    is_stuck = change < _STUCK_SHARE * _median(change, _STUCK_NEIGHBORS)
    # So does one that stays within a dense core, while its edges pass the neighbors. But it has their noise.
    for column in np.flatnonzero(is_stuck).tolist():
        first = max(column - _STUCK_NEIGHBORS // 2, 0)
        nearby = np.abs(np.diff(sinogram[:, first : column + _STUCK_NEIGHBORS // 2 + 1], axis=0))
        is_stuck[column] = np.median(nearby[:, column - first]) < _STUCK_SHARE * np.median(nearby)
    return is_stuck


def _flickering(sinogram: Array, stray: Array) -> Array:
    """Columns that stray from their neighbors by ever other amounts."""
    is_peak = stray >= _PEAK_SHARE * ndimage.maximum_filter1d(stray, 3)
    usual = np.maximum(ndimage.percentile_filter(stray, _STRAY_PERCENTILE, _STRAY_NEIGHBORS), np.median(stray))
    limits = _STRAY_FACTOR * usual + _LEAST_STRAY
    suspects = is_peak & (stray > limits)
    flickers = np.zeros_like(suspects)
    for (run,) in ndimage.find_objects(ndimage.label(suspects)[0]):
        flickers[run] = _is_fault(sinogram, run, limits[run].max())
    return flickers


def _is_fault(sinogram: Array, run: slice, limit: float) -> bool:
    """The object makes columns stray too: a crack that is seen edge on, or an edge where it turns back.

    But a fault lasts, and without it the columns to both sides are smooth.
    """
    near = slice(max(run.start - _BESIDE_COLUMNS, 0), run.stop + _BESIDE_COLUMNS)
    values = sinogram[:, near].copy()
    before = _strays(values)
    is_faulty = before.max(axis=1) > max(_LASTING_FACTOR * limit, _LEAST_FAULT)
    if is_faulty.mean() < _LASTING_SHARE:
        return False
    is_suspect = np.zeros(values.shape[1], bool)
    is_suspect[run.start - near.start : run.stop - near.start] = True
    _interpolate(values, is_suspect)
    is_beside = (ndimage.binary_dilation(is_suspect) & ~is_suspect)[1:-1]
    after = _strays(values)[is_faulty][:, is_beside]
    return bool(np.median(after.sum(axis=1) / before[is_faulty][:, is_beside].sum(axis=1).clip(1e-9)) < _MOST_LEFT)


def _strays(values: Array) -> Array:
    bend = np.diff(values, 2, axis=1)
    return np.abs(bend - np.median(bend, axis=0))


def _is_bent(slopes: Array, errors: Array, width: int) -> Array:
    """Where the profile bends sharply, as at the object's outline. A wide median cuts the corner there."""
    bend = ndimage.maximum_filter1d(slopes, width) - ndimage.minimum_filter1d(slopes, width)
    return bend > _SHARP_BEND * np.median(np.abs(errors))


def _errors(profile: Array, width: int) -> tuple[Array, Array]:
    """A median leaves slopes as they are, and with them any stripe that is lower than the slope; so level first.

    It also gives those slopes.
    """
    slopes = np.r_[0, _median(np.diff(_median(profile, 3)), width)]
    level = profile - np.cumsum(slopes)
    return level - _median(level, width), slopes
