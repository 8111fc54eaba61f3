"""The size of noise among values of which a few are wild."""

from statistics import NormalDist

import numpy as np

from tomoloom.base.types import Array


def spread_about_zero(values: Array, quantile: float = 0.5) -> float:
    """The standard deviation of the normal noise whose sizes have this quantile too. It is 0 for no values."""
    if not values.size:
        return 0.0
    rank = int(quantile * values.size)
    size = np.partition(np.abs(values), rank, axis=None)[rank]
    return float(size / NormalDist().inv_cdf((1 + quantile) / 2))
