"""The proximal map of all priors together, by a few steps on its dual that carry over from call to call."""

from functools import partial

import numpy as np

from tomoloom.arrays.disk import DiskArray
from tomoloom.arrays.functions import Tensor, pointwise, slabwise
from tomoloom.solvers.potentials import Power
from tomoloom.solvers.priors import Penalty
from tomoloom.solvers.problem import Problem
from tomoloom.solvers.transforms import Gradient


class Proximal:
    """argmin over f of |f - v|^2 / (2 step) + the penalties, subject to the constraint."""

    def __init__(self, problem: Problem, duals: list[Tensor] | None = None) -> None:
        self.penalties, self.constraint = problem.penalties, problem.constraint
        self._can_fuse = is_plain_variation(problem)
        self.duals = duals or [term.transform(problem.zeros()) for term in self.penalties]

    def __call__(self, v: Tensor, step: float, repeats: int, latest: Tensor) -> Tensor:
        """`latest` is the current estimate, which a denoiser takes its reference from."""
        penalties = [term.at(latest) for term in self.penalties]
        ascent = 1 / (step * sum(term.transform.norm_squared for term in penalties) or 1)

        def image() -> Tensor:
            pulls = (term.transform.adjoint(dual) for term, dual in zip(penalties, self.duals, strict=True))
            return self.constraint.moved(v, -step, sum(pulls))

        for _ in range(repeats):
            f = image()
            for index, term in enumerate(penalties):
                self.duals[index] = pointwise(partial(_ascended, term, ascent), self.duals[index], term.coefficients(f))
        return image()

    def descend(self, f: Tensor, pull: Tensor, step: float, repeats: int, ahead: Tensor) -> tuple[Tensor, Tensor]:
        """The map at f - step * pull, and a point as far again beyond it. `f` and `ahead` may be overwritten."""
        if self._can_fuse and isinstance(f, np.ndarray | DiskArray) and (f.ndim, f.dtype) == (3, np.float32):
            from tomoloom.solvers.variation import descend

            term, constraint = self.penalties[0], self.constraint

            def fused(dual: Tensor, f: Tensor, pull: Tensor, out: Tensor | None) -> tuple[Tensor, ...]:
                out = np.empty_like(f) if out is None else out
                return dual, *descend(term, constraint, dual, f, pull, step, repeats, out)

            spare = None if isinstance(ahead, DiskArray) else ahead
            self.duals[0], f, ahead = slabwise(fused, self.duals[0], f, pull, spare, halo=repeats + 1, copies=6)
            return f, ahead
        after = self(f - step * pull, step, repeats, f)
        return after, 2 * after - f


def _ascended(term: Penalty, ascent: float, dual: Tensor, coefficients: Tensor) -> Tensor:
    """By Moreau's identity."""
    moved = dual / ascent + coefficients
    return ascent * (moved - term.shrink(moved, 1 / ascent))


def is_plain_variation(problem: Problem) -> bool:
    """Whether the only prior is a function of the gradient's length."""
    if len(problem.penalties) != 1 or problem.constraint.support is not None:
        return False
    (term,) = problem.penalties
    is_variation = type(term.transform) is Gradient and (term.isotropic or term.potential == Power(2))
    return is_variation and term.reference is None and not term.denoiser
