"""Finds an image's classes from its flat places, where no voxel is a mixture."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from tomoloom.arrays.functions import TINY, Tensor, library, on_host, piecewise
from tomoloom.arrays.histograms import otsu
from tomoloom.base.types import Array
from tomoloom.operators.smoothing import smoothed
from tomoloom.solvers.transforms import Gradient

MOST_FOUND = 6
"""The most classes that are counted without being asked for. A plain choice."""

# Plain choices.
_BINS = 512
_LEAST_GAP = 1e-3  # as a share of the range of the means
_SLOPE_SMOOTHING = 0.7  # voxels
_LEAST_SLOPE = 0.005  # of the image's range; in a clean image, the usual slope would be 0
_SAMPLED_SLICES = 4
_COUNT_SCALE = 100  # `otsu` takes counts, and would neglect weights below 1

# Plain choices for counting classes. benchmarks/materials.py prints how many are found with them.
_PEAK_WIDTH = 0.025  # of the image's range: the smoothing of the histogram
_PEAK_OVER_VALLEY = 4
_LEAST_DENSITY = 1e-6  # as a share of the highest
_USUAL_QUANTILE = 0.97  # of the densest class; the bright rim of a hardened beam has too many voxels to lie above it
_SPECK_SIGMAS = 5  # how far above that a speck lies, at least
_LEAST_SPECKS = 8  # voxels
_SPECK_QUANTILE = 0.8  # most voxels of a speck are mixtures, so its value is among the highest


@dataclass(frozen=True)
class Classes:
    """The mean and the variance of each, by rising mean."""

    means: tuple[float, ...]
    variances: tuple[float, ...]

    @property
    def gap(self) -> float:
        """Between the two nearest means."""
        nearest = min(high - low for low, high in pairwise(self.means))
        return max(nearest, _LEAST_GAP * (self.means[-1] - self.means[0]))


class _Histogram(NamedTuple):
    values: Array
    flat_counts: Array
    """Each voxel counts by how flat the image is around it."""
    counts: Array


def find_classes(f: Tensor, count: int | None, means: list[float] | None = None) -> Classes:
    """With neither a count nor rising means, as many as the histogram has clear peaks, and one for dense specks."""
    histogram = _histogram(f)
    if means:
        midpoints = np.convolve(means, [0.5, 0.5], "valid")
        return Classes(tuple(means), _split(histogram, midpoints).variances)
    # The root keeps a large, shaded class from being split before a small one is found.
    used = histogram.flat_counts > 0
    weights = _COUNT_SCALE * np.sqrt(histogram.flat_counts[used])
    cuts, _ = otsu([(histogram.values[used], weights)], count or _count_peaks(histogram.flat_counts))
    classes = _split(histogram, cuts)
    return classes if count else _with_specks(classes, histogram)


def _with_specks(classes: Classes, histogram: _Histogram) -> Classes:
    """Inclusions a few voxels wide have no flat place, and so no peak."""
    means = classes.means
    variances = classes.variances
    densest = (means[-2] + means[-1]) / 2
    usual = _quantile_above(histogram, densest, _USUAL_QUANTILE)
    floor = usual + max((means[-1] - means[0]) / 2, _SPECK_SIGMAS * variances[-1] ** 0.5)
    if histogram.counts[histogram.values > floor].sum() < _LEAST_SPECKS or len(means) == MOST_FOUND:
        return classes
    level = _quantile_above(histogram, floor, _SPECK_QUANTILE)
    median = _quantile_above(histogram, floor, 0.5)
    return Classes((*means, level), (*variances, variances[-1] + (level - median) ** 2))


def _quantile_above(histogram: _Histogram, floor: float, share: float) -> float:
    cumulative = np.cumsum(np.where(histogram.values > floor, histogram.counts, 0))
    return float(histogram.values[np.searchsorted(cumulative, share * cumulative[-1])])


def _count_peaks(counts: Array) -> int:
    from scipy.ndimage import gaussian_filter1d
    from scipy.signal import peak_prominences

    padded = np.pad(counts, int(4 * _PEAK_WIDTH * _BINS))  # so that a peak at either end has two sides
    density = gaussian_filter1d(padded, _PEAK_WIDTH * _BINS)
    height = np.log(density + _LEAST_DENSITY * density.max())
    is_top = (height[1:-1] > height[:-2]) & (height[1:-1] >= height[2:])
    prominences, _, _ = peak_prominences(height, 1 + np.flatnonzero(is_top))
    peaks = np.count_nonzero(prominences > np.log(_PEAK_OVER_VALLEY))
    return int(np.clip(peaks, 2, MOST_FOUND))


def _histogram(f: Tensor) -> _Histogram:
    xp = library(f)
    low = float(xp.min(f))
    high = float(xp.max(f))
    squared_slope = smoothed(xp.sum(Gradient.on(f.shape)(f) ** 2, axis=0), _SLOPE_SMOOTHING)
    slices = range(len(f) // (2 * _SAMPLED_SLICES), len(f), 1 + len(f) // _SAMPLED_SLICES)
    sample = np.concatenate([on_host(squared_slope[z, ...]).ravel() for z in slices])
    usual = float(np.median(sample)) + (_LEAST_SLOPE * (high - low)) ** 2 + TINY

    def count(piece: Any) -> Array:
        flatness = (1 + on_host(squared_slope[piece]).ravel() / usual) ** -2
        places = (on_host(f[piece]).ravel() - low) * (_BINS / (high - low or 1))
        bins = np.minimum(places, _BINS - 1).astype(int)
        return np.array([np.bincount(bins, flatness, _BINS), np.bincount(bins, None, _BINS)])

    flat_counts, counts = np.sum(piecewise(count, f), axis=0)
    centers = np.linspace(low, high, 2 * _BINS + 1)[1::2]
    return _Histogram(centers, flat_counts, counts)


def _split(histogram: _Histogram, cuts: Array) -> Classes:
    member = np.searchsorted(cuts, histogram.values)

    def moment(power: int) -> Array:
        return np.bincount(member, histogram.flat_counts * histogram.values**power, len(cuts) + 1)

    sizes = np.maximum(moment(0), TINY)
    means = moment(1) / sizes
    variances = np.maximum(moment(2) / sizes - means**2, 0)
    return Classes(tuple(means.tolist()), tuple(variances.tolist()))
