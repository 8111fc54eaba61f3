"""The proximal map of all priors together, by a few steps on its dual that carry over from call to call."""

import numpy as np

from tomoloom.solvers.arrays import Tensor, library
from tomoloom.solvers.potentials import Huber, Power
from tomoloom.solvers.problem import Problem
from tomoloom.solvers.transforms import Gradient


class Proximal:
    """argmin over f of |f - v|^2 / (2 step) + the penalties, subject to the constraint."""

    def __init__(self, problem: Problem, duals: list[Tensor] | None = None) -> None:
        self.penalties, self.constraint = problem.penalties, problem.constraint
        self.duals = duals or [term.transform(problem.zeros()) for term in self.penalties]

    def __call__(self, v: Tensor, step: float, repeats: int, latest: Tensor) -> Tensor:
        """`latest` is the current estimate, which a denoiser takes its reference from."""
        penalties = [term.at(latest) for term in self.penalties]
        ascent = 1 / (step * sum(term.transform.norm_squared for term in penalties) or 1)

        def image() -> Tensor:
            pulls = (term.transform.adjoint(dual) for term, dual in zip(penalties, self.duals, strict=True))
            return self.constraint.project(v - step * sum(pulls))

        for _ in range(repeats):
            f = image()
            for index, term in enumerate(penalties):
                moved = self.duals[index] + ascent * term.coefficients(f)
                self.duals[index] = moved - ascent * term.shrink(moved / ascent, 1 / ascent)
        return image()

    def descend(self, f: Tensor, pull: Tensor, step: float, repeats: int, ahead: Tensor) -> tuple[Tensor, Tensor]:
        """The map at f - step * pull, and a point as far again beyond it. `f` and `ahead` may be overwritten."""
        if self._is_plain_variation(f):
            from tomoloom.solvers.variation import descend

            return descend(self.penalties[0], self.constraint, self.duals[0], f, pull, step, repeats, ahead)
        after = self(f - step * pull, step, repeats, f)
        return after, 2 * after - f

    def _is_plain_variation(self, f: Tensor) -> bool:
        if len(self.penalties) != 1 or library(f) is not np or f.ndim != 3 or f.dtype != np.float32:
            return False
        (term,) = self.penalties
        is_variation = type(term.transform) is Gradient and (
            term.potential == Power(1) or type(term.potential) is Huber
        )
        return (
            is_variation
            and term.isotropic
            and term.reference is None
            and not term.denoiser
            and self.constraint.support is None
        )
