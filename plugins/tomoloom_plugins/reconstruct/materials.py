"""Finds an image's classes from its flat places, where no voxel is a mixture."""

from typing import Any

import numpy as np

from tomoloom import Array
from tomoloom.arrays import Tensor, library, on_host, otsu, piecewise
from tomoloom.operators import smoothed
from tomoloom.solvers import Classes, Gradient

MOST_FOUND = 6
_BINS = 512
_PEAK_OVER_VALLEY = 4
_LEAST_SPECKS = 8  # voxels


def find_classes(f: Tensor, count: int | None, means: list[float] | None = None) -> Classes:
    """Without a count, as many as the histogram has clear peaks, and one more for specks far above them."""
    values, weights, counts = _flat_histogram(f)
    if means:
        return Classes(tuple(means), _split(values, weights, np.convolve(means, [0.5, 0.5], "valid")).variances)
    # The root keeps a large, shaded class from being split before a small one is found.
    cuts, _ = otsu([(values[weights > 0], 100 * np.sqrt(weights[weights > 0]))], count or _peaks(weights))
    classes = _split(values, weights, cuts)
    return classes if count else _with_specks(classes, values, counts)


def _with_specks(classes: Classes, values: Array, counts: Array) -> Classes:
    """Inclusions a few voxels wide have no flat place. Most of their voxels are mixtures, so the highest count."""
    means, variances = classes.means, classes.variances
    # The bright rim of a hardened beam has too many voxels to stand above the material's usual ones.
    usual = _quantiles(values, counts * (values > (means[-2] + means[-1]) / 2), 0.97)
    above = counts * (values > usual + max((means[-1] - means[0]) / 2, 5 * variances[-1] ** 0.5))
    if above.sum() < _LEAST_SPECKS or len(means) == MOST_FOUND:
        return classes
    middle, level = _quantiles(values, above, [0.5, 0.8]).tolist()
    return Classes((*means, level), (*variances, variances[-1] + (level - middle) ** 2))


def _quantiles(values: Array, counts: Array, shares: float | list[float]) -> Array:
    return values[np.searchsorted(np.cumsum(counts), np.multiply(shares, counts.sum()))]


def _peaks(weights: Array) -> int:
    from scipy.ndimage import gaussian_filter1d
    from scipy.signal import peak_prominences

    density = gaussian_filter1d(np.pad(weights, _BINS // 10), 0.025 * _BINS)
    height = np.log(density + 1e-6 * density.max())
    tops = 1 + np.flatnonzero((height[1:-1] > height[:-2]) & (height[1:-1] >= height[2:]))
    return int(np.clip(np.sum(peak_prominences(height, tops)[0] > np.log(_PEAK_OVER_VALLEY)), 2, MOST_FOUND))


def _flat_histogram(f: Tensor) -> tuple[Array, Array, Array]:
    """Values, their weights by how flat their places are, and their plain counts."""
    xp = library(f)
    slope, span = smoothed(xp.sum(Gradient.on(f.shape)(f) ** 2, axis=0), 0.7), (float(xp.min(f)), float(xp.max(f)))
    sample = np.concatenate([on_host(slope[z, ...]).ravel() for z in range(len(f) // 8, len(f), 1 + len(f) // 4)])
    usual = float(np.median(sample)) + (0.005 * (span[1] - span[0])) ** 2 + 1e-30

    def count(i: Any) -> Array:
        flatness = (1 + on_host(slope[i]) / usual) ** -2
        bins = np.minimum((on_host(f[i]).ravel() - span[0]) * (_BINS / (span[1] - span[0] or 1)), _BINS - 1).astype(int)
        return np.array([np.bincount(bins, weights, _BINS) for weights in (flatness.ravel(), None)])

    weights, counts = np.sum(piecewise(count, f), axis=0)
    return np.linspace(*span, 2 * _BINS + 1)[1::2], weights, counts


def _split(values: Array, weights: Array, cuts: Array) -> Classes:
    member = np.searchsorted(cuts, values)
    size, first, second = (np.bincount(member, weights * values**power, len(cuts) + 1) for power in range(3))
    means = first / np.maximum(size, 1e-30)
    return Classes(tuple(means.tolist()), tuple(np.maximum(second / np.maximum(size, 1e-30) - means**2, 0).tolist()))
