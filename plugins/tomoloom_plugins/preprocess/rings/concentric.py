"""What is round about the axis casts a shadow that stands still, as a stripe does. Its symmetry tells it from one."""

import numpy as np
from scipy import fft, ndimage

from tomoloom import Array
from tomoloom.arrays import spread_about_zero

# All are plain choices. benchmarks/detector.py measures what is kept, and benchmarks/corrections.py what is removed.
_LEAST_SYMMETRY = 0.5  # of two opposite views: 1 for a perfect mirror image
_LEAST_SYMMETRY_OF_TURN = 0.8  # of the profile of a whole turn, which has less noise
_OPPOSITE_RAD = np.radians(10)  # how far from half a turn apart they may be
_LEAST_WHOLE_TURN_RAD = np.radians(330)
_BLUR_SHARE = 1 / 400  # of the detector's width, over which slopes are smoothed

# For round walls.
_LARGE_ERROR = 5  # times the median error
_TWIN_SHARE = 0.4  # of an error, which its twin must have too
_ON_AXIS_COLUMNS = 2  # a column this near to its twin is its own

# For what lies on the axis.
_AXIS_ROWS = 15  # over which the axis' column is averaged
_WIDTHS = 4  # that are tried
_AXIS_ERROR = 1.5  # in columns
_STANDS_OUT = 3.5  # times the spread of like sums along the row,
_STANDS_OUT_ANYWHERE = 6  # or this many, if the axis may be anywhere
_LEAST_SHARE = 0.002  # in line integral; less is no object
_BESIDE_PEAK = 0.25  # of a sum, which must come from others than its strongest column


def axis_in(sinogram: Array, angles: Array, profile: Array, errors: Array) -> float:
    """The column about which opposite views mirror each other, or NaN. `profile` is that of all views."""
    turned = np.abs(angles - angles[0])
    opposite = np.abs(turned - np.pi).argmin()
    if turned.max() > _LEAST_WHOLE_TURN_RAD:
        pair = np.array([profile, profile])
        least = _LEAST_SYMMETRY_OF_TURN
    elif abs(turned[opposite] - np.pi) < _OPPOSITE_RAD:
        pair = sinogram[[0, opposite]]
        least = _LEAST_SYMMETRY
    else:
        return np.nan
    columns = len(errors)
    slopes = ndimage.gaussian_filter1d(pair - errors, max(1, _BLUR_SHARE * columns), order=1, mode="nearest")
    length = fft.next_fast_len(2 * columns, real=True)
    symmetry = -fft.irfft(fft.rfft(slopes, length).prod(axis=0), length)  # it peaks at twice the axis' column
    is_clear = symmetry.max() > least * np.sum(slopes**2) / 2
    return symmetry.argmax() / 2 if is_clear else np.nan


def round_walls(errors: Array, axis: float) -> Array:
    """A mask of the columns whose large error has a twin across the axis."""
    if np.isnan(axis):
        return np.zeros(len(errors), bool)
    columns = np.arange(len(errors))
    twins = np.clip(round(2 * axis) - columns, 0, len(errors) - 1)
    twins_highest = ndimage.maximum_filter1d(errors, 3)[twins]
    twins_lowest = ndimage.minimum_filter1d(errors, 3)[twins]
    shared = np.where(errors > 0, np.minimum(errors, twins_highest), np.minimum(-errors, -twins_lowest))

    sizes = np.abs(errors)
    has_twin = (shared > _LARGE_ERROR * np.median(sizes)) & (shared > _TWIN_SHARE * sizes)
    is_off_axis = np.abs(twins - columns) > 2 * _ON_AXIS_COLUMNS
    return ndimage.binary_dilation(has_twin & is_off_axis)


def on_axis(stripes: Array, axes: Array, stated_axis: float | None, width: int) -> Array:
    """A mask of the detector: what covers the axis, is two pixels wide and high, and stands out among the stripes."""
    rows, columns = stripes.shape
    widths = np.unique(np.geomspace(2, max(min(width, columns // 4), 2), _WIDTHS).round().astype(int))
    is_object = np.zeros(stripes.shape, bool)
    for row in range(max(rows - 1, 1)):
        nearby = axes[max(row - _AXIS_ROWS // 2, 0) : row + _AXIS_ROWS // 2 + 1]
        known = nearby[np.isfinite(nearby)]
        places = [float(np.median(known))] if len(known) else []
        if stated_axis is not None:
            places.append(stated_axis)
        for span in _objects_in(stripes[row : row + 2], places, widths):
            is_object[max(row - 1, 0) : row + 3, span] = True
    return is_object


def _objects_in(pair: Array, places: list[float], widths: Array) -> list[slice]:
    """In two rows. Without a place for the axis, any strong, wide dip may be a cavity."""
    line = pair.mean(axis=0)
    sums_before = np.r_[0, np.cumsum(line)]
    of_pixels = _spread(pair)
    spans = []
    for width in widths:
        sums = sums_before[width:] - sums_before[:-width]
        middles = np.arange(len(sums)) + (width - 1) / 2
        if places:
            is_there = np.abs(np.subtract.outer(places, middles)).min(axis=0) <= _AXIS_ERROR + width / 2
            heights = np.where(is_there, np.abs(sums), 0) / _STANDS_OUT
        else:
            heights = -sums / _STANDS_OUT_ANYWHERE
        if np.abs(sums[heights > 0]).max(initial=0) < _LEAST_SHARE:
            continue
        start = int(heights.argmax())
        if heights[start] <= of_pixels * np.sqrt(width / len(pair)) or heights[start] <= _spread(sums):
            continue
        box = np.sign(sums[start]) * pair[:, start : start + width]
        is_wide = box.sum() - box.sum(axis=0).max() > _BESIDE_PEAK * box.sum()
        is_high = box.sum(axis=1).min() > _BESIDE_PEAK * box.sum()
        if is_wide and is_high:
            margin = 1 + width // 2
            spans.append(slice(max(start - margin, 0), start + width + margin))
    return spans


def _spread(values: Array) -> float:
    """Their standard deviation about 0. A median would read low, since a median filter has left many at 0."""
    return spread_about_zero(values, quantile=0.75)
