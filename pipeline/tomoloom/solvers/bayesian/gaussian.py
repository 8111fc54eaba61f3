"""The posterior of an image under Gaussian noise and a Gaussian prior: its mean, exact draws, and its variance.

Its precision is Q / v_e, with Q = H' W H + K' S K, where v_e is the variance of a datum of weight 1, and the
stiffness S is v_e over the prior variance of each coefficient of K f.
"""

from dataclasses import dataclass, replace
from functools import cached_property

from tomoloom.arrays.functions import Tensor, add_to, library
from tomoloom.solvers.bayesian.streams import RandomStream
from tomoloom.solvers.conjugate_gradients import solve_linear
from tomoloom.solvers.driver import Solution, State
from tomoloom.solvers.problem import Problem
from tomoloom.solvers.transforms import Transform

_TOLERANCE = 1e-4  # of the residual; a plain choice, and a test holds the mean and the variance to dense algebra


@dataclass(frozen=True)
class Gaussian:
    problem: Problem
    """Only its operator and its data count."""
    K: Transform
    stiffness: Tensor
    """A number, or one for each voxel."""
    noise_variance: float
    iterations: int = 1000
    """The most for one solve."""

    def Q(self, f: Tensor) -> Tensor:
        result = self.K.normal(f, self.stiffness)
        add_to(result, 1, self.problem.H.normal(self.problem.data.w)(f))
        return result

    def solve(self, right_side: Tensor) -> Solution:
        """Q f = right_side."""
        return solve_linear(self.Q, right_side, self.iterations, _TOLERANCE, self._preconditioner)

    def mean(self, start: Tensor, perturbation: Tensor = 0.0) -> Solution:
        """From a first estimate. With a `perturbation`, it is a draw from the posterior."""
        data = self.problem.data
        correction = self.solve(self.problem.H.adjoint(data.w * data.g) + perturbation - self.Q(start))
        return replace(correction, state=State(start + correction.f))

    def perturbation(self, random: RandomStream) -> Tensor:
        """Random, with the covariance v_e Q. So `solve` turns it into a draw's deviation from the mean."""
        data = self.problem.data
        model = self.problem.zeros()
        parts = library(model).stack([random[part + 1].normal(model) for part in range(self.K.count())])
        from_data = self.problem.H.adjoint(data.w**0.5 * random[0].normal(data.g))
        return self.noise_variance**0.5 * (from_data + self.K.adjoint(self.stiffness**0.5 * parts))

    def diagonal(self, random: RandomStream, probes: int) -> Tensor:
        """Of Q, as the mean square of so many perturbations."""
        return sum(self.perturbation(random[probe]) ** 2 for probe in range(probes)) / (probes * self.noise_variance)

    @cached_property
    def _preconditioner(self) -> Tensor:
        """Roughly the inverse of Q's diagonal. That of K' K is half its norm, for the gradient."""
        stiffness = self.stiffness + self.problem.zeros()
        return 1 / (self.problem.curvatures.weighted + self.K.norm_squared / 2 * stiffness)
