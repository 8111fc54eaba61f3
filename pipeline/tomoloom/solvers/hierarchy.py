"""Priors that are Gaussian once their variances are known, and three ways to find those variances.

The coefficients of K f at voxel j have the length t_j, and are Gaussian with the variance v_f / u_j. A Gaussian
prior has u = 1; laws for u with heavy tails give the double-exponential (Laplace) and Student priors.
"""

from dataclasses import dataclass, replace
from math import prod
from typing import Any, Literal

import numpy as np

from tomoloom.arrays.functions import Tensor, at_least, dot, library, total
from tomoloom.base.types import Array
from tomoloom.operators.smoothing import smoothed
from tomoloom.solvers.chance import Chance
from tomoloom.solvers.gaussian import Gaussian

Law = Literal["gaussian", "laplace", "student_t"]
_DEGREES = 3  # of freedom, of the Student prior
_LEAST_SQUARE = 1e-4  # of t^2 / v_f: keeps the Laplace prior's stiffness finite
_PROBES = 4


@dataclass(frozen=True)
class Hierarchy:
    posterior: Gaussian
    """Given the variances."""
    f: Tensor
    law: Law
    prior_variance: float
    knows_noise: bool = False
    knows_prior: bool = False
    least_noise_variance: float = 0.0
    """With far fewer data than unknowns, any data can be fitted, and the estimate would fall without end."""

    def squares(self, f: Tensor) -> Tensor:
        """t^2."""
        return library(f).sum(abs(self.posterior.K(f)) ** 2, axis=0)

    def misfit(self, f: Tensor) -> float:
        return 2 * self.posterior.problem.data.value(self.posterior.problem.H(f))

    def expected_scales(self, squares: Tensor) -> Tensor:
        """The mean of u, given t^2."""
        if self.law == "laplace":
            return at_least(squares / self.prior_variance, _LEAST_SQUARE) ** -0.5
        return (_DEGREES + 1) / (_DEGREES + squares / self.prior_variance) if self.law == "student_t" else 1.0

    def drawn_scales(self, squares: Tensor, chance: Chance) -> Tensor:
        if self.law == "gaussian":
            return 1.0
        if self.law == "laplace":
            return chance.each(self.expected_scales(squares), lambda random, mean: random.wald(mean.astype(float), 1))
        shape = (_DEGREES + 1) / 2
        return chance.each(self.expected_scales(squares), lambda random, mean: random.gamma(shape, mean / shape))

    def updated(self, f: Tensor, scales: Tensor, noise_variance: float, prior_variance: float) -> "Hierarchy":
        v_e = self.posterior.noise_variance if self.knows_noise else max(noise_variance, self.least_noise_variance)
        v_f = self.prior_variance if self.knows_prior else prior_variance
        return self.at([f, v_e / v_f * scales, v_e, v_f])

    def with_prior_variance(self, variance: float) -> "Hierarchy":
        """Unless it is known."""
        state = self if self.knows_prior else replace(self, prior_variance=variance)
        scales = state.expected_scales(smoothed(state.squares(self.f), 0.7))
        return state.updated(self.f, scales, self.posterior.noise_variance, state.prior_variance)

    @property
    def unknowns(self) -> list[Any]:
        """All that the rounds change."""
        return [self.f, self.posterior.stiffness, self.posterior.noise_variance, self.prior_variance]

    def at(self, unknowns: list[Any]) -> "Hierarchy":
        f, stiffness, v_e, v_f = unknowns
        posterior = replace(self.posterior, stiffness=stiffness, noise_variance=v_e)
        return replace(self, posterior=posterior, f=f, prior_variance=v_f)

    @property
    def counts(self) -> tuple[int, int]:
        """Of the data and of the unknowns."""
        return prod(self.posterior.problem.H.data_shape), prod(self.f.shape)


def jmap(state: Hierarchy, start: Hierarchy) -> Hierarchy:
    """A step toward the joint mode of the image and the variances.

    It ignores the image's uncertainty, so a variance would fall to zero. Inverse-gamma priors at the starting values,
    worth as much as the data, prevent that.
    """
    (M, N), v_e, v_f = state.counts, start.posterior.noise_variance, start.prior_variance
    squares = state.squares(f := state.posterior.mean(state.f))
    scales = state.expected_scales(squares)
    return state.updated(f, scales, (v_e + state.misfit(f) / M) / 2, (v_f + total(scales * squares) / N) / 2)


def variational(state: Hierarchy, chance: Chance) -> Hierarchy:
    """Integrates the image out. A few draws give its spread, and the number k of directions that the data determine.

    The updates are MacKay's, which reach the fixed point of variational Bayes in far fewer steps.
    """
    M, problem = state.counts[0], state.posterior.problem
    posterior, spread, k = state.posterior, 0, 0.0
    squares = state.squares(f := posterior.mean(state.f))
    for probe in range(_PROBES):
        p = problem.H(deviation := posterior.solved(posterior.force(chance[probe])))
        k += dot(problem.data.w * p, p) / posterior.noise_variance / _PROBES
        spread = spread + state.squares(deviation) / _PROBES
    scales = state.expected_scales(squares + smoothed(spread, 1))
    return state.updated(f, scales, state.misfit(f) / max(M - k, 0.02 * M), total(scales * squares) / k)


def gibbs(state: Hierarchy, chance: Chance) -> Hierarchy:
    """One sweep, which draws the image, the scales and the variances in turn. The last have Jeffreys' priors."""
    M, N = state.counts
    f = state.posterior.mean(state.f, state.posterior.force(chance[0]))
    squares, random = state.squares(f), chance[1].generator
    scales = state.drawn_scales(squares, chance[2])
    return state.updated(
        f, scales, state.misfit(f) / random.chisquare(M), total(scales * squares) / random.chisquare(N)
    )


def mixing(chains: Array) -> tuple[float, float]:
    """Split R-hat and the effective sample size of one quantity, from its values by chain and sweep (Gelman et al.)."""
    n = chains.shape[1] // 2
    halves = np.concatenate([chains[:, :n], chains[:, n : 2 * n]])
    within = halves.var(axis=1, ddof=1).mean()
    pooled = (n - 1) / n * within + halves.mean(axis=1).var(ddof=1)
    correlation = np.array(
        [1 - np.mean((halves[:, lag:] - halves[:, : n - lag]) ** 2) / (2 * pooled) for lag in range(n)]
    )
    pairs = correlation[: n - n % 2].reshape(-1, 2).sum(axis=1)
    time = 2 * pairs[np.logical_and.accumulate(pairs > 0)].sum() - 1
    return float(np.sqrt(pooled / within)), float(halves.size / max(time, 1))
