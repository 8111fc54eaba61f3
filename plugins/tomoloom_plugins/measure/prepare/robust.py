"""A least-squares fit that flaws do not bend."""

import numpy as np

from tomoloom import Array
from tomoloom.materials import spread

_ROUNDS = 8
_TUKEY_SPREADS = 4  # a residual of so many standard deviations counts for nothing
_LEAST_SPREAD = 0.004  # of the contrast: a smaller one would reject the shading itself
_LEAST_WEIGHT = 0.01  # before squaring. It keeps the equations solvable where all samples are far off
_RIDGE = 1e-6  # keeps the coefficients of like features finite


def robust_fit(features: Array, target: Array, weights: Array, start: Array) -> Array:
    """The coefficients of the features, which are rows. `start` is a first guess of the fitted values."""
    features = features.astype(float)
    residual = target - start
    for _ in range(_ROUNDS):
        scale = _TUKEY_SPREADS * max(spread(residual), np.median(np.abs(residual)), _LEAST_SPREAD)
        tukey = np.maximum(1 - (residual / scale) ** 2, _LEAST_WEIGHT) ** 2
        weighted = features * (weights * tukey)
        normal = weighted @ features.T
        normal += np.diag(_RIDGE * normal.diagonal() + 1e-30)
        coefficients = np.linalg.solve(normal, weighted @ target)
        residual = target - coefficients @ features
    return coefficients


def some_of(mask: Array, most: int) -> Array:
    """The flat indices of at most so many of a mask's places, evenly picked."""
    places = np.flatnonzero(mask)
    return places[np.linspace(0, len(places) - 1, min(most, len(places))).astype(int)]
