"""Priors that are Gaussian once their variances are known, and three ways to find those variances.

The coefficients of K f at voxel j have the length t_j, and are Gaussian with the variance v_f / u_j. A Gaussian
prior has the scales u = 1; laws for u with heavy tails give the double-exponential (Laplace) and Student priors.
v_e is the variance of the noise.
"""

from dataclasses import dataclass, replace
from math import prod
from typing import Any, Literal

from tomoloom.arrays.functions import Tensor, at_least, dot, library, total
from tomoloom.operators.smoothing import smoothed
from tomoloom.solvers.bayesian.gaussian import Gaussian
from tomoloom.solvers.bayesian.streams import RandomStream

Law = Literal["gaussian", "laplace", "student_t"]

# Plain choices.
_DEGREES = 3  # of freedom, of the Student prior: the fewest with a finite variance
_LEAST_SQUARE = 1e-4  # of t^2 / v_f: keeps the Laplace prior's stiffness finite
_PROBES = 4  # draws in each variational round
_PROBE_SMOOTHING = 1  # voxels; neighbors make up for the few probes
_START_SMOOTHING = 0.7  # voxels; a mode's edges are sharper than the posterior's
_LEAST_PRIOR_SHARE = 1e-6  # v_f over v_e; where the data show a flat image, it would fall to zero
_LEAST_FREEDOM = 0.02  # the share of the data that the fit is taken to leave free


@dataclass(frozen=True)
class Hierarchy:
    """An image and its variances, as each round leaves them."""

    posterior: Gaussian
    """Given the variances."""
    f: Tensor
    law: Law
    prior_variance: float
    knows_noise: bool = False
    knows_prior: bool = False
    least_noise_variance: float = 0.0
    """With far fewer data than unknowns, any data can be fitted, and the estimate would fall without end."""
    converged: bool = True
    """Whether the solves of the round that gave it did."""

    @property
    def data_count(self) -> int:
        return prod(self.posterior.problem.H.data_shape)

    @property
    def voxel_count(self) -> int:
        return prod(self.f.shape)

    @property
    def variances(self) -> list[float]:
        """v_e and v_f."""
        return [self.posterior.noise_variance, self.prior_variance]

    @property
    def unknowns(self) -> list[Any]:
        """All that the rounds change, in a form that a checkpoint can keep."""
        return [self.f, self.posterior.stiffness, *self.variances]

    def at(self, unknowns: list[Any]) -> "Hierarchy":
        f, stiffness, v_e, v_f = unknowns
        posterior = replace(self.posterior, stiffness=stiffness, noise_variance=v_e)
        return replace(self, posterior=posterior, f=f, prior_variance=v_f)

    def squares(self, f: Tensor) -> Tensor:
        """t^2."""
        return library(f).sum(abs(self.posterior.K(f)) ** 2, axis=0)

    def smoothed_squares(self) -> Tensor:
        """t^2 of its own image, averaged over near neighbors."""
        return smoothed(self.squares(self.f), _START_SMOOTHING)

    def misfit(self, f: Tensor) -> float:
        """The weighted sum of the squared residuals."""
        problem = self.posterior.problem
        return 2 * problem.data.value(problem.H(f))

    def expected_scales(self, squares: Tensor) -> Tensor:
        """The mean of u, given t^2."""
        if self.law == "laplace":
            return at_least(squares / self.prior_variance, _LEAST_SQUARE) ** -0.5
        if self.law == "student_t":
            return (_DEGREES + 1) / (_DEGREES + squares / self.prior_variance)
        return 1.0

    def drawn_scales(self, squares: Tensor, stream: RandomStream) -> Tensor:
        """A draw of u, given t^2."""
        means = self.expected_scales(squares)
        if self.law == "laplace":
            return stream.each(means, lambda random, mean: random.wald(mean.astype(float), 1))
        if self.law == "student_t":
            shape = (_DEGREES + 1) / 2
            return stream.each(means, lambda random, mean: random.gamma(shape, mean / shape))
        return 1.0

    def updated(self, f: Tensor, scales: Tensor, v_e: float, v_f: float, converged: bool = True) -> "Hierarchy":
        """With new estimates. A variance that is known stays as it is."""
        v_e = self.posterior.noise_variance if self.knows_noise else max(v_e, self.least_noise_variance)
        v_f = self.prior_variance if self.knows_prior else max(v_f, _LEAST_PRIOR_SHARE * v_e)
        return replace(self.at([f, v_e / v_f * scales, v_e, v_f]), converged=converged)

    def with_prior_variance(self, variance: float) -> "Hierarchy":
        """With this v_f, unless it is known, and with the scales that the image then suggests."""
        state = self if self.knows_prior else replace(self, prior_variance=variance)
        scales = state.expected_scales(state.smoothed_squares())
        return state.updated(state.f, scales, state.posterior.noise_variance, state.prior_variance)


def jmap(state: Hierarchy, start: Hierarchy) -> Hierarchy:
    """A step toward the joint mode of the image and the variances.

    It ignores the image's uncertainty, so a variance would fall to zero. Inverse-gamma priors at the starting values,
    worth as much as the data, prevent that.
    """
    mean = state.posterior.mean(state.f)
    squares = state.squares(mean.f)
    scales = state.expected_scales(squares)
    v_e = (start.posterior.noise_variance + state.misfit(mean.f) / state.data_count) / 2
    v_f = (start.prior_variance + total(scales * squares) / state.voxel_count) / 2
    return state.updated(mean.f, scales, v_e, v_f, mean.converged)


def variational(state: Hierarchy, random: RandomStream) -> Hierarchy:
    """Integrates the image out. A few draws give its spread, and the number of directions that the data determine.

    The updates are MacKay's, which reach the fixed point of variational Bayes in far fewer steps.
    """
    posterior = state.posterior
    problem = posterior.problem
    mean = posterior.mean(state.f)
    squares = state.squares(mean.f)
    converged = mean.converged
    determined = 0.0
    spread: Tensor = 0
    for probe in range(_PROBES):
        deviation = posterior.solve(posterior.perturbation(random[probe]))
        converged = converged and deviation.converged
        p = problem.H(deviation.f)
        determined += dot(problem.data.w * p, p) / posterior.noise_variance / _PROBES
        spread = spread + state.squares(deviation.f) / _PROBES
    scales = state.expected_scales(squares + smoothed(spread, _PROBE_SMOOTHING))
    free = max(state.data_count - determined, _LEAST_FREEDOM * state.data_count)
    v_e = state.misfit(mean.f) / free
    v_f = total(scales * squares) / determined
    return state.updated(mean.f, scales, v_e, v_f, converged)


def gibbs(state: Hierarchy, random: RandomStream) -> Hierarchy:
    """One sweep, which draws the image, the scales and the variances in turn. The last have Jeffreys' priors."""
    draw = state.posterior.mean(state.f, state.posterior.perturbation(random[0]))
    squares = state.squares(draw.f)
    scales = state.drawn_scales(squares, random[2])
    chisquare = random[1].generator.chisquare
    v_e = state.misfit(draw.f) / chisquare(state.data_count)
    v_f = total(scales * squares) / chisquare(state.voxel_count)
    return state.updated(draw.f, scales, v_e, v_f, draw.converged)
