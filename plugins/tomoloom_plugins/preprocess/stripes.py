"""Removes the stripes that uneven pixels leave in a sinogram, and that reconstruct as rings.

From one column to the next, the object's share of the step changes with the angle, and a stripe's does not.
So the median step over all views holds the stripes and a smooth trend, and hardly any of the object's edges.
"""

import numpy as np
from scipy import ndimage

from tomoloom import Array, kernel
from tomoloom.operators import swap_last_axes

# All are plain choices. benchmarks/corrections.py measures the accuracy that they give.
_STUCK_SHARE = 0.25  # a stuck column changes less than this share of what is usual
_STUCK_NEIGHBORS = 15
_STRAY_FACTOR = 2.5  # a flickering column strays this many times as far as is usual,
_LEAST_STRAY = 1e-4  # and further by this
_STRAY_PERCENTILE = 65
_STRAY_NEIGHBORS = 17
_PEAK_SHARE = 0.75  # between a faulty column's stray and that of its neighbors, which is half of it

# For round walls.
_LEAST_SYMMETRY = 0.5  # of the outline: 1 for a perfect mirror image
_EDGE_NEIGHBORS = 15
_LEAST_EDGE = 0.02  # the outline's slope nearby, over the error
_LARGE_ERROR = 5  # times the median error
_TWIN_SHARE = 0.4  # of an error, which its twin must have too
_ON_AXIS_COLUMNS = 2  # a column this near to its twin is its own


def stripes_in(sinogram: Array, broken: Array, width: int) -> Array:
    """What each column of an (angle, column) sinogram reads too much. Its `broken` columns are overwritten."""
    _interpolate(sinogram, broken)
    profile = np.r_[0, np.cumsum(_median_steps(sinogram))]
    errors = _errors(profile, width)
    errors[_concentric(profile, errors)] = 0
    return errors


def remove_stripes(views: Array, stripes: Array, broken: Array) -> None:
    """In place. The last two arguments are images of the detector."""
    for row in np.flatnonzero(broken.any(axis=1)):
        _interpolate(views[:, row], broken[row])
    views -= stripes


def _median_steps(sinogram: Array) -> Array:
    """From each column to the next. Sorting along contiguous memory is far quicker than NumPy's median."""
    views, columns = sinogram.shape
    steps = np.empty((columns - 1, views), np.float32)
    swap_last_axes(np.diff(sinogram)[None], steps[None])
    steps.sort()
    return steps[:, [(views - 1) // 2, views // 2]].mean(axis=1, dtype=float)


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
    """Columns that hardly change from view to view, or that stray from their neighbors by ever other amounts."""
    change = np.abs(np.diff(sinogram, axis=0)).mean(axis=0)
    is_stuck = change < _STUCK_SHARE * _median(change, _STUCK_NEIGHBORS)

    bend = np.diff(sinogram, 2, axis=1)
    stray = np.pad(np.abs(bend - bend.mean(axis=0)).mean(axis=0), 1)
    is_peak = stray >= _PEAK_SHARE * ndimage.maximum_filter1d(stray, 3)
    usual = np.maximum(ndimage.percentile_filter(stray, _STRAY_PERCENTILE, _STRAY_NEIGHBORS), np.median(stray))
    flickers = is_peak & (stray > _STRAY_FACTOR * usual + _LEAST_STRAY)
    return is_stuck | flickers


def _errors(profile: Array, width: int) -> Array:
    """A median leaves slopes as they are, and with them any stripe that is lower than the slope; so level first."""
    slopes = _median(np.diff(_median(profile, 3)), width)
    level = profile - np.r_[0, np.cumsum(slopes)]
    return level - _median(level, width)


def _concentric(profile: Array, errors: Array) -> Array:
    """Columns whose large error has a twin across the axis: a round wall about the axis, not a faulty pixel."""
    slope = np.gradient(ndimage.gaussian_filter1d(profile - errors, 1))
    symmetry = -np.convolve(slope, slope)  # it peaks at twice the axis' column
    if symmetry.max() <= _LEAST_SYMMETRY * slope @ slope:
        return np.zeros(len(errors), bool)
    columns = np.arange(len(errors))
    twins = np.clip(symmetry.argmax() - columns, 0, len(errors) - 1)
    twins_highest = ndimage.maximum_filter1d(errors, 3)[twins]
    twins_lowest = ndimage.minimum_filter1d(errors, 3)[twins]
    shared = np.where(errors > 0, np.minimum(errors, twins_highest), np.minimum(-errors, -twins_lowest))

    sizes = np.abs(errors)
    has_twin = (shared > _LARGE_ERROR * np.median(sizes)) & (shared > _TWIN_SHARE * sizes)
    is_off_axis = np.abs(twins - columns) > _ON_AXIS_COLUMNS
    is_on_edge = ndimage.maximum_filter1d(np.abs(slope), _EDGE_NEIGHBORS) > _LEAST_EDGE * sizes
    return ndimage.binary_dilation(has_twin & is_off_axis & is_on_edge)
