"""Removes the stripes that uneven pixels leave in a sinogram, and that reconstruct as rings.

From one column to the next, the object's share of the step changes with the angle, and a stripe's does not.
So the median step over all views holds the stripes and a smooth trend, and hardly any of the object's edges.
"""

import numpy as np
from scipy import ndimage, signal

from tomoloom import Array
from tomoloom.operators import swap_last_axes


def remove_stripes(sinogram: Array, width: int, out: Array) -> int:
    """Write the clean (angle, column) sinogram to `out`; return how many columns had to be interpolated."""
    broken = _broken(np.ascontiguousarray(sinogram[:: 1 + len(sinogram) // 256]))
    out[:] = sinogram
    _interpolate(out, broken)
    steps = np.empty((out.shape[1] - 1, len(out)), np.float32)
    swap_last_axes(np.diff(out)[None], steps[None])
    steps.sort()
    middle = steps[:, [(len(out) - 1) // 2, len(out) // 2]].mean(axis=1, dtype=float)
    profile = np.r_[0, np.cumsum(middle)]
    errors = _errors(profile, width)
    errors[_concentric(profile, errors)] = 0
    out -= errors.astype(np.float32)
    return int(broken.sum())


def _interpolate(sinogram: Array, broken: Array) -> None:
    known, unknown = np.flatnonzero(~broken), np.flatnonzero(broken)
    after = np.searchsorted(known, unknown)
    left, right = known[np.maximum(after - 1, 0)], known[np.minimum(after, len(known) - 1)]
    share = (unknown - left) / np.maximum(right - left, 1)
    sinogram[:, unknown] = sinogram[:, left] + share * (sinogram[:, right] - sinogram[:, left])


def _median(values: Array, width: int) -> Array:
    return ndimage.median_filter(values, width, mode="nearest")


def _broken(sinogram: Array) -> Array:
    """Columns that hardly change from view to view, or that stray from their neighbors by ever other amounts."""
    change = np.abs(np.diff(sinogram, axis=0)).mean(axis=0)
    bend = np.diff(sinogram, 2, axis=1)
    stray = np.pad(np.abs(bend - bend.mean(axis=0)).mean(axis=0), 1)
    # A faulty column's neighbors stray half as far as it does.
    is_peak = stray >= 0.75 * ndimage.maximum_filter1d(stray, 3)
    usual = np.maximum(ndimage.percentile_filter(stray, 65, 17), np.median(stray))
    return (change < 0.25 * _median(change, 15)) | (is_peak & (stray > 2.5 * usual + 1e-4))


def _errors(profile: Array, width: int) -> Array:
    """A median leaves slopes as they are, and with them any stripe that is lower than the slope; so level first."""
    level = profile - np.r_[0, np.cumsum(_median(np.diff(_median(profile, 3)), width))]
    return level - _median(level, width)


def _concentric(profile: Array, errors: Array) -> Array:
    """Columns whose large error has a twin across the axis: a round wall about the axis, not a faulty pixel."""
    slope = np.gradient(ndimage.gaussian_filter1d(profile - errors, 1))
    symmetry = -signal.fftconvolve(slope, slope)
    if symmetry.max() <= 0.5 * slope @ slope:
        return np.zeros(len(errors), bool)
    on_edge = ndimage.maximum_filter1d(np.abs(slope), 15) > 0.02 * np.abs(errors)
    twin = np.clip(symmetry.argmax() - np.arange(len(errors)), 0, len(errors) - 1)
    high, low = ndimage.maximum_filter1d(errors, 3)[twin], ndimage.minimum_filter1d(errors, 3)[twin]
    shared = np.where(errors > 0, np.minimum(errors, high), np.minimum(-errors, -low))
    far = np.abs(twin - np.arange(len(errors))) > 2
    return ndimage.binary_dilation(
        (shared > 5 * np.median(np.abs(errors))) & (shared > 0.4 * np.abs(errors)) & far & on_edge
    )
