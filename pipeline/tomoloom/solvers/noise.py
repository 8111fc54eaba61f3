"""The noise of data, estimated from the data: an object is smooth at the finest scale in most places."""

from math import comb, sqrt

import numpy as np

from tomoloom.base.types import Array

_ORDER = 4  # of the difference that takes the object out
_GAIN = sqrt(comb(2 * _ORDER, _ORDER))  # of that difference, for white noise
_MEDIAN_OF_NORMAL = 0.6745  # the median of |x| for a standard normal x

# Plain choices.
_MOST_SAMPLES = 2**20
_BINS = 8  # of the data's level
_LEAST_BINS = 3
_LEAST_IN_BIN = 100
_MOST_COUNTED = 2000  # of a bin's samples, so that the air does not outweigh the object
_MOST_LOG_RANGE = 6  # of the variance, over all levels


def noise_level(g: Array, w: Array) -> float:
    """The standard deviation of a datum whose weight is 1, for data `g` with weights `w`."""
    detail, _, weights = _details(g, w)
    return float(np.median(detail * np.sqrt(weights)) / _MEDIAN_OF_NORMAL)


def noise_growth(g: Array) -> float:
    """The b in variance = exp(a + b g). It is 1 for line integrals of photon counts, and 0 for uniform noise."""
    detail, level, _ = _details(g, g)
    span = np.ptp(level)
    bins = ((level - level.min()) / (span or 1) * _BINS).astype(int)
    members = [bins == number for number in range(_BINS)]
    members = [member for member in members if member.sum() >= _LEAST_IN_BIN]
    spreads = np.array([np.median(detail[member]) for member in members], float)
    if len(members) < _LEAST_BINS or spreads.min() <= 0:
        return 0.0
    levels = np.array([level[member].mean() for member in members], float)
    counts = np.array([min(member.sum(), _MOST_COUNTED) for member in members])
    slope, _ = np.polyfit(levels, 2 * np.log(spreads), 1, w=np.sqrt(counts))
    return float(np.clip(slope, 0, _MOST_LOG_RANGE / span))


def _details(g: Array, w: Array) -> tuple[Array, Array, Array]:
    """The size of the fourth difference along the last axis, scaled to the noise, with the level and weight there."""
    step = 1 + g.size // _MOST_SAMPLES
    g = _lines(g, step)
    w = _lines(w, step)
    if g.shape[1] <= _ORDER:
        return np.zeros(1), np.zeros(1), np.ones(1)
    detail = np.abs(np.diff(g, _ORDER)) / np.float64(_GAIN)
    level = (g[:, :-4] + g[:, 4:] + g[:, 1:-3] + g[:, 3:-1] + g[:, 2:-2]) / 5
    return detail.ravel(), level.ravel(), w[:, 2:-2].ravel()


def _lines(values: Array, step: int) -> Array:
    """Every `step`-th line along the last axis. An array on disk is read one view at a time."""
    if isinstance(values, np.ndarray):
        return values.reshape(-1, values.shape[-1])[::step]
    views, rows, _ = values.shape
    first_rows = [-view * rows % step for view in range(views)]
    return np.concatenate([values[view, first::step] for view, first in enumerate(first_rows)])
