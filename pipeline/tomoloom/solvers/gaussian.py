"""The posterior of an image under Gaussian noise and a Gaussian prior: its mean, exact draws, and its variance.

Its precision is Q / v_e, with Q = H' W H + K' S K, where v_e is the variance of a datum of weight 1, and the
stiffness S is v_e over the prior variance of each coefficient of K f.
"""

from dataclasses import dataclass
from functools import cached_property

from tomoloom.arrays.functions import Tensor, add_to, dot, library, piecewise
from tomoloom.solvers.chance import Chance
from tomoloom.solvers.driver import Solver, State, solve
from tomoloom.solvers.problem import Problem
from tomoloom.solvers.transforms import Transform


@dataclass(frozen=True)
class Gaussian:
    problem: Problem
    """Only its operator and its data count."""
    K: Transform
    stiffness: Tensor
    """A number, or one for each voxel."""
    noise_variance: float
    iterations: int = 1000
    tolerance: float = 1e-4

    def Q(self, f: Tensor) -> Tensor:
        result = self.K.normal(f, self.stiffness)
        add_to(result, 1, self.problem.H.normal(self.problem.data.w)(f))
        return result

    def mean(self, start: Tensor, force: Tensor = 0.0) -> Tensor:
        """With a `force`, a draw."""
        data = self.problem.data
        return start + self.solved(self.problem.H.adjoint(data.w * data.g) + force - self.Q(start))

    def force(self, chance: Chance) -> Tensor:
        """Random, with the covariance v_e Q. So `solved` turns it into a draw's deviation from the mean."""
        data, model = self.problem.data, self.problem.zeros()
        parts = library(model).stack([chance[part + 1].normal(model) for part in range(self.K.count())])
        from_data = self.problem.H.adjoint(data.w**0.5 * chance[0].normal(data.g))
        return self.noise_variance**0.5 * (from_data + self.K.adjoint(self.stiffness**0.5 * parts))

    def solved(self, force: Tensor) -> Tensor:
        return solve(self._conjugate_gradients(force), self.iterations, self.tolerance).state.f

    def diagonal(self, chance: Chance, probes: int) -> Tensor:
        """Of Q, as the mean square of forces."""
        return sum(self.force(chance[probe]) ** 2 for probe in range(probes)) / (probes * self.noise_variance)

    @cached_property
    def _preconditioner(self) -> Tensor:
        return 1 / (self.problem.curvatures[0] + self.K.norm_squared / 2 * (self.stiffness + self.problem.zeros()))

    def _conjugate_gradients(self, force: Tensor) -> Solver:
        """For Q x = force. Its `change` is the residual's share of the force."""
        x, residual, scaling = 0 * force, 1 * force, self._preconditioner
        direction = scaling * residual
        size = first = dot(direction, residual)

        def advance(i: slice) -> float:
            x[i] += length * direction[i]
            residual[i] = left = residual[i] - length * bent[i]
            return dot(scaling[i] * left, left)

        def turn(i: slice) -> None:
            direction[i] = scaling[i] * residual[i] + size / (before or 1) * direction[i]

        while True:
            bent = self.Q(direction)
            length = size / (dot(direction, bent) or 1)
            before, size = size, sum(piecewise(advance, x))
            piecewise(turn, x)
            yield State(x, (size / (first or 1)) ** 0.5)
