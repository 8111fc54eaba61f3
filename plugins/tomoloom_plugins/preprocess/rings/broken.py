"""Finds the columns of a sinogram whose pixel sticks, flickers or responds wrongly, and interpolates them."""

import numpy as np
from scipy import ndimage

from tomoloom import Array, kernel
from tomoloom_plugins.preprocess.rings.sums import changes_and_strays

# Plain choices. They find the three faulty pixels of a measured neutron sinogram, and none in benchmarks/detector.py.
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


def broken_columns(sinogram: Array) -> Array:
    change, stray = changes_and_strays(sinogram)
    return _stuck(sinogram, change) | _flickering(sinogram, stray)


def _stuck(sinogram: Array, change: Array) -> Array:
    """Columns that hardly change from view to view."""
    is_stuck = change < _STUCK_SHARE * ndimage.median_filter(change, _STUCK_NEIGHBORS, mode="nearest")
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
    interpolate(values, is_suspect)
    is_beside = (ndimage.binary_dilation(is_suspect) & ~is_suspect)[1:-1]
    after = _strays(values)[is_faulty][:, is_beside]
    return bool(np.median(after.sum(axis=1) / before[is_faulty][:, is_beside].sum(axis=1).clip(1e-9)) < _MOST_LEFT)


def _strays(values: Array) -> Array:
    bend = np.diff(values, 2, axis=1)
    return np.abs(bend - np.median(bend, axis=0))


@kernel
def interpolate(sinogram: Array, broken: Array) -> None:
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
