"""The proximal map of all priors together, by a few steps on its dual that carry over from call to call."""

from functools import partial

import numpy as np

from tomoloom.arrays.disk import DiskArray
from tomoloom.arrays.functions import Tensor, pointwise, slabwise
from tomoloom.solvers.priors import Penalty
from tomoloom.solvers.problem import Problem

_REPEATS = 10  # a plain choice: the duals start from the last call's, so a few steps keep up with the estimate
_FUSED_COPIES = 6  # of a slab: the three duals, f, the pull and the point ahead


class Proximal:
    """The f that minimizes |f - v|^2 / (2 step) + a problem's penalties, subject to its constraint."""

    def __init__(self, problem: Problem, duals: list[Tensor] | None = None) -> None:
        """With the `duals` of an earlier one, it goes on where that one stopped."""
        self.penalties = problem.penalties
        self.constraint = problem.constraint
        self.duals = duals or [term.transform(problem.zeros()) for term in self.penalties]
        self._is_plain_variation = problem.is_plain_variation

    def __call__(self, v: Tensor, step: float, latest: Tensor, repeats: int = _REPEATS) -> Tensor:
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
        is_cpu_volume = isinstance(f, np.ndarray | DiskArray) and f.ndim == 3 and f.dtype == np.float32
        if self._is_plain_variation and is_cpu_volume:
            return self._descend_fused(f, pull, step, repeats, ahead)
        after = self(f - step * pull, step, f, repeats)
        return after, 2 * after - f

    def _descend_fused(
        self, f: Tensor, pull: Tensor, step: float, repeats: int, ahead: Tensor
    ) -> tuple[Tensor, Tensor]:
        from tomoloom.solvers.variation import descend

        (term,) = self.penalties
        constraint = self.constraint

        def fused(dual: Tensor, f: Tensor, pull: Tensor, out: Tensor | None) -> tuple[Tensor, ...]:
            out = np.empty_like(f) if out is None else out
            return dual, *descend(term, constraint, dual, f, pull, step, repeats, out)

        spare = None if isinstance(ahead, DiskArray) else ahead  # it is only written, so it is not worth reading
        self.duals[0], f, ahead = slabwise(fused, self.duals[0], f, pull, spare, halo=repeats + 1, copies=_FUSED_COPIES)
        return f, ahead


def _ascended(term: Penalty, ascent: float, dual: Tensor, coefficients: Tensor) -> Tensor:
    """A step on a penalty's dual. Moreau's identity gives the proximal map of the conjugate from the penalty's own."""
    moved = dual / ascent + coefficients
    return ascent * (moved - term.shrink(moved, 1 / ascent))
