"""Otsu's thresholds for any number of classes, from histograms that blocks can make on their own."""

import numpy as np

from tomoloom.base.errors import InputError
from tomoloom.base.types import Array

_DROPPED_BITS = 12
_BINS = 512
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
    if len(values) >= classes:
        # A few wild voxels must not become a class, nor squeeze the others into one bin.
        low, high = values[np.searchsorted(np.cumsum(counts), np.array([1e-5, 1 - 1e-5]) * counts.sum())]
        values = np.clip(values, low, high) if high > low else values
        bins = np.unique(((values - values[0]) / np.ptp(values) * _BINS).astype(int), return_inverse=True)[1]
    if len(values) < classes or bins.max() + 1 < classes:
        raise InputError(f"the image has too few distinct values for {classes} classes")
    mean = np.average(values, weights=counts)
    weight, moment = (np.r_[0, np.cumsum(np.bincount(bins, w))] for w in (counts, counts * (values - mean)))

    def gain(first: Array | int, end: Array | int) -> Array:
        """The variance between the classes that these bins contribute as one class."""
        size = weight[end] - weight[first]
        return np.where(size > 0, (moment[end] - moment[first]) ** 2 / np.maximum(size, 1), -np.inf)

    every = np.arange(len(weight))
    best, choices = gain(0, every), []
    for ends in [every] * (classes - 2) + [every[-1:]]:
        totals = best[:, None] + gain(every[:, None], ends)
        best = totals.max(axis=0)
        choices.append(totals.argmax(axis=0))
    edges = [-1]
    for choice in reversed(choices):
        edges.insert(0, choice[edges[0]])
    means = mean + np.diff(moment[[0, *edges]]) / np.diff(weight[[0, *edges]])
    return (means[:-1] + means[1:]) / 2, float(best[-1] / np.sum(counts * (values - mean) ** 2))


def classify(image: Array, thresholds: Array) -> Array:
    labels = (image > np.float32(thresholds[0])).view(np.uint8)
    for threshold in thresholds[1:]:
        labels += image > np.float32(threshold)
    return labels
