"""The noise of data, estimated from the data: an object is smooth at the finest scale in most places."""

import numpy as np

from tomoloom.base.types import Array

_MOST_SAMPLES, _BINS = 2**20, 8
_MEDIAN_OF_NORMAL = 0.6745


def noise_level(g: Array, w: Array) -> float:
    """The standard deviation of a datum whose weight is 1."""
    detail, _, weights = _details(g, w)
    return float(np.median(detail * np.sqrt(weights)) / _MEDIAN_OF_NORMAL)


def noise_growth(g: Array) -> float:
    """The b in variance = exp(a + b g). It is 1 for line integrals of photon counts, and 0 for uniform noise."""
    detail, level, _ = _details(g, g)
    span = np.ptp(level)
    bins = ((level - level.min()) / (span or 1) * _BINS).astype(int)
    points = [
        (level[bins == i].mean(), np.median(detail[bins == i]), np.sum(bins == i))
        for i in range(_BINS)
        if np.sum(bins == i) >= 100
    ]
    if len(points) < 3 or min(spread for _, spread, _ in points) <= 0:
        return 0.0
    levels, spreads, counts = np.transpose(points)
    slope = np.polyfit(levels, 2 * np.log(spreads), 1, w=np.sqrt(np.minimum(counts, 2000)))[0]
    return float(np.clip(slope, 0, 6 / span))


def _details(g: Array, w: Array) -> tuple[Array, Array, Array]:
    """The size of the fourth difference along the last axis, scaled to the noise, with the level and weight there."""
    step = 1 + g.size // _MOST_SAMPLES
    g, w = _lines(g, step), _lines(w, step)
    if g.shape[1] < 5:
        return np.zeros(1), np.zeros(1), np.ones(1)
    level = (g[:, :-4] + g[:, 4:] + g[:, 1:-3] + g[:, 3:-1] + g[:, 2:-2]) / 5
    return np.abs(np.diff(g, 4)).ravel() / np.sqrt(70), level.ravel(), w[:, 2:-2].ravel()


def _lines(values: Array, step: int) -> Array:
    """One line in so many."""
    if isinstance(values, np.ndarray):
        return values.reshape(-1, values.shape[-1])[::step]
    rows = values.shape[1]
    return np.concatenate([values[view, -view * rows % step :: step] for view in range(len(values))])
