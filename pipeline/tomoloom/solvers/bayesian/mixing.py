"""How well Markov chains have mixed, as in Gelman et al., Bayesian Data Analysis."""

from typing import NamedTuple

import numpy as np

from tomoloom.base.types import Array


class Mixing(NamedTuple):
    r_hat: float
    """Split R-hat, which is near 1 where the chains agree."""
    effective_samples: float


def mixing(chains: Array) -> Mixing:
    """Of one quantity, from its values by chain and sweep."""
    n = chains.shape[1] // 2
    halves = np.concatenate([chains[:, :n], chains[:, n : 2 * n]])
    within = halves.var(axis=1, ddof=1).mean()
    between = halves.mean(axis=1).var(ddof=1)
    pooled = (n - 1) / n * within + between

    variogram = np.array([np.mean((halves[:, lag:] - halves[:, : n - lag]) ** 2) for lag in range(n)])
    correlation = 1 - variogram / (2 * pooled)
    pairs = correlation[: n - n % 2].reshape(-1, 2).sum(axis=1)
    before_first_negative = np.logical_and.accumulate(pairs > 0)
    correlation_time = 2 * pairs[before_first_negative].sum() - 1
    return Mixing(float(np.sqrt(pooled / within)), float(halves.size / max(correlation_time, 1)))
