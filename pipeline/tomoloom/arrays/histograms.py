"""Otsu's thresholds for any number of classes, from histograms that blocks can make on their own."""

import numpy as np

from tomoloom.base.errors import InputError
from tomoloom.base.types import Array

# These are plain choices.
_DROPPED_BITS = 12  # of float32's 23, so that a bin is at most a 2,048th of its value wide
_BINS = 512  # between which the thresholds are sought
_WILD_SHARE = 1e-5  # of the voxels, at each end
HISTOGRAM_BYTES = 12 * 2 ** (32 - _DROPPED_BITS)
Histogram = tuple[Array, Array]


def histogram(image: Array) -> Histogram:
    """Values and their counts. The bins are float32's leading bits, so no range need be known beforehand."""
    from tomoloom.arrays.counting import tally

    bits = np.ascontiguousarray(image, np.float32).reshape(-1).view(np.uint32)
    counts = tally(bits, _DROPPED_BITS, np.zeros(2 ** (32 - _DROPPED_BITS), np.int64))
    used = np.flatnonzero(counts > 0)
    values = ((used.astype(np.uint32) << _DROPPED_BITS) + np.uint32(2 ** (_DROPPED_BITS - 1))).view(np.float32)
    finite = np.isfinite(values)
    return values[finite].astype(float), counts[used][finite]


def otsu(parts: list[Histogram], classes: int) -> tuple[Array, float]:
    """The thresholds, and the share of the variance that lies between the classes."""
    values, position = np.unique(np.concatenate([values for values, _ in parts]), return_inverse=True)
    counts = np.bincount(position, np.concatenate([counts for _, counts in parts]))
    too_few = InputError(f"the image has too few distinct values for {classes} classes")
    if len(values) < classes:
        raise too_few
    values = _without_wild_values(values, counts)
    _, bins = np.unique(((values - values[0]) / np.ptp(values) * _BINS).astype(int), return_inverse=True)
    if bins.max() + 1 < classes:
        raise too_few

    mean = np.average(values, weights=counts)
    count_below = np.r_[0, np.cumsum(np.bincount(bins, counts))]
    moment_below = np.r_[0, np.cumsum(np.bincount(bins, counts * (values - mean)))]
    edges, between = _best_edges(count_below, moment_below, classes)
    means = mean + np.diff(moment_below[edges]) / np.diff(count_below[edges])
    total = np.sum(counts * (values - mean) ** 2)
    return (means[:-1] + means[1:]) / 2, float(between / total)


def _without_wild_values(values: Array, counts: Array) -> Array:
    """A few wild voxels must not become a class, nor squeeze the others into one bin."""
    ranks = np.array([_WILD_SHARE, 1 - _WILD_SHARE]) * counts.sum()
    low, high = values[np.searchsorted(np.cumsum(counts), ranks)]
    return np.clip(values, low, high) if high > low else values


def _best_edges(count_below: Array, moment_below: Array, classes: int) -> tuple[list[int], float]:
    """The bins' edges that bound the classes, and the sum of squares between those, by dynamic programming."""

    def gain(first: Array | int, end: Array | int) -> Array:
        """What the bins between these edges add to that sum as one class."""
        size = count_below[end] - count_below[first]
        moment = moment_below[end] - moment_below[first]
        return np.where(size > 0, moment**2 / np.maximum(size, 1), -np.inf)

    every = np.arange(len(count_below))
    best = gain(0, every)  # of the classes so far, by the edge at which the last one ends
    best_starts = []
    for ends in [every] * (classes - 2) + [every[-1:]]:
        totals = best[:, None] + gain(every[:, None], ends)
        best = totals.max(axis=0)
        best_starts.append(totals.argmax(axis=0))
    edges = [-1]
    for starts in reversed(best_starts):
        edges.insert(0, starts[edges[0]])
    return [0, *edges], best[-1]


def classify(image: Array, thresholds: Array) -> Array:
    labels = (image > np.float32(thresholds[0])).view(np.uint8)
    for threshold in thresholds[1:]:
        labels += image > np.float32(threshold)
    return labels
