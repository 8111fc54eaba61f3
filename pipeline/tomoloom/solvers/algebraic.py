"""Methods with no prior, where stopping early keeps the noise out."""

from collections.abc import Iterator
from math import sqrt

import numpy as np

from tomoloom.arrays.functions import Tensor, at_least, inverse, library, pointwise
from tomoloom.operators.base import Operator
from tomoloom.solvers.driver import Solver, State
from tomoloom.solvers.problem import Problem

_GOLDEN_SECTION = (sqrt(5) - 1) / 2
_SHORTEST_RAY = 1e-3  # of the longest; a plain choice


def sart(problem: Problem, start: State, subsets: int = 1) -> Solver:
    """f <- f + C H' R (g - H f), where R and C undo H's row and column sums. With one subset it is SIRT."""
    f = start.f
    ones = 1 + problem.zeros()
    parts = [(H, g, _inverse_lengths(H(ones)), inverse(H.adjoint(1 + 0 * g))) for H, g in _subsets(problem, subsets)]
    while True:
        before = f
        for H, g, R, C in parts:
            f = problem.constraint.moved(f, C, H.adjoint(R * (g - H(f))))
        yield State.after(before, f)


def mlem(problem: Problem, start: State, subsets: int = 1) -> Solver:
    """f <- f H' (g / H f) / H' 1, from a positive start. It is Richardson-Lucy's method, or with subsets OSEM."""
    f = start.f
    parts = [(H, at_least(g, 0.0), inverse(H.adjoint(1 + 0 * g))) for H, g in _subsets(problem, subsets)]
    while True:
        before = f
        for H, g, C in parts:
            f = pointwise(_scaled_where_seen, f, C, H.adjoint(g * inverse(H(f))))
        yield State.after(before, f)


def _inverse_lengths(lengths: Tensor) -> Tensor:
    """A ray that barely clips the grid would put all its noise into one voxel, so it counts as a longer one."""
    return inverse(at_least(lengths, _SHORTEST_RAY * float(library(lengths).max(lengths))))


def _scaled_where_seen(f: Tensor, C: Tensor, back: Tensor) -> Tensor:
    return f * library(f).where(C > 0, C * back, 1.0)


def _subsets(problem: Problem, count: int) -> Iterator[tuple[Operator, Tensor]]:
    """Interleaved views, in an order in which successive subsets differ most."""
    views = problem.H.data_shape[0]
    count = min(count, views)
    for first in np.argsort(np.arange(count) * _GOLDEN_SECTION % 1):
        part = problem if count == 1 else problem.subset(np.arange(first, views, count))
        yield part.H.without_negative_weights(), part.data.g
