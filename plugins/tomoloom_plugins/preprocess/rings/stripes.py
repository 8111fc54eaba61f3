"""Removes the stripes that uneven pixels leave in a sinogram, and that reconstruct as rings.

From one column to the next, the object's share of the step changes with the angle, and a stripe's does not.
So the usual step over all views holds the stripes and a smooth trend, and hardly any of the object's edges.
"""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from tomoloom import Array
from tomoloom.arrays import spread_about_zero
from tomoloom.operators import swap_last_axes
from tomoloom_plugins.preprocess.rings.broken import interpolate
from tomoloom_plugins.preprocess.rings.concentric import axis_in, round_walls

# All are plain choices. benchmarks/corrections.py measures the accuracy that they give.
_SECTORS = 8  # of the turn; a stripe is alike in all
_MIDDLE = slice(2, 6)
_LEAST_SECTOR_VIEWS = 3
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
    interpolate(sinogram, broken)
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
        interpolate(views[:, row], broken[row])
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
    usual = max(spread_about_zero(errors) ** 2 - np.median(fine_variance), 0)
    trusted = np.zeros(len(errors))
    for part, variance in (narrow, fine_variance), (errors - narrow, _variance(strays, width, width)):
        expected = np.maximum(usual, part**2 - _CLEAR_STRIPE**2 * variance)
        trusted += part * expected / (expected + variance)
    return trusted


def _median(values: Array, width: int) -> Array:
    return ndimage.median_filter(values, width, mode="nearest")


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
