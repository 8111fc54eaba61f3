"""Generalized inversion: no prior, but stopping early keeps the noise out. `cg` without priors is CGLS."""

from collections.abc import Iterator
from math import prod

import numpy as np

from tomoloom.operators.base import Array, InputError, Operator
from tomoloom.solvers.arrays import Tensor, at_least, inverse, library
from tomoloom.solvers.driver import Solver, State
from tomoloom.solvers.problem import Problem

MOST_DENSE_UNKNOWNS, MOST_DENSE_ENTRIES, MOST_RANK = 4096, 2**27, 300


def sart(problem: Problem, start: State, subsets: int = 1) -> Solver:
    """f <- f + C H' R (g - H f), where R and C undo H's row and column sums. With one subset it is SIRT."""
    f, ones = start.f, 1 + problem.zeros()
    parts = [(H, g, inverse(H(ones)), inverse(H.adjoint(1 + 0 * g))) for H, g in _subsets(problem, subsets)]
    while True:
        before = f
        for H, g, R, C in parts:
            f = problem.constraint.project(f + C * H.adjoint(R * (g - H(f))))
        yield State.after(before, f)


def mlem(problem: Problem, start: State, subsets: int = 1) -> Solver:
    """f <- f H' (g / H f) / H' 1, from a positive start. With several subsets it is OSEM."""
    f = start.f
    parts = [(H, at_least(g, 0.0), inverse(H.adjoint(1 + 0 * g))) for H, g in _subsets(problem, subsets)]
    while True:
        before = f
        for H, g, C in parts:
            # A voxel that a subset does not see keeps its value.
            f = f * library(f).where(C > 0, C * H.adjoint(g * inverse(H(f))), 1.0)
        yield State.after(before, f)


def _subsets(problem: Problem, count: int) -> Iterator[tuple[Operator, Tensor]]:
    """Interleaved views, in an order in which successive subsets differ most."""
    views = problem.H.data_shape[0]
    count = min(count, views)
    for first in np.argsort(np.arange(count) * (np.sqrt(5) - 1) / 2 % 1):
        part = problem if count == 1 else problem.subset(np.arange(first, views, count))
        yield part.H, part.data.g


def require_decomposable(image_shape: tuple[int, ...], data_shape: tuple[int, ...], rank: int | None) -> bool:
    """Whether the whole decomposition is within reach. If not, a modest rank has to be given."""
    unknowns, values = prod(image_shape), prod(data_shape)
    dense = unknowns <= MOST_DENSE_UNKNOWNS and unknowns * values <= MOST_DENSE_ENTRIES
    if not dense and (rank is None or rank > min(MOST_RANK, unknowns - 1, values - 1)):
        raise InputError(
            f"with {unknowns:,} unknowns and {values:,} data, give a rank of at most {MOST_RANK}, or use cgls"
        )
    return dense


def truncated_svd(H: Operator, g: Array, rank: int | None = None) -> tuple[Array, int]:
    """f = V S^-1 U' g over the largest singular values. By default, generalized cross-validation picks how many."""
    from scipy.sparse.linalg import LinearOperator, svds

    unknowns, g = prod(H.image_shape), g.ravel()
    matrix = LinearOperator(
        (g.size, unknowns),
        lambda f: H(f.reshape(H.image_shape)).ravel(),
        lambda p: H.adjoint(p.reshape(H.data_shape)).ravel(),
        dtype=H.dtype,
    )
    if require_decomposable(H.image_shape, H.data_shape, rank):
        U, s, Vh = np.linalg.svd(matrix @ np.eye(unknowns, dtype=H.dtype), full_matrices=False)
    else:
        U, s, Vh = svds(matrix, rank, random_state=0)
    order = np.argsort(-s)[: np.count_nonzero(s > 1e-5 * s.max())]
    coefficients = (g @ U.conj())[order]
    if rank is None:
        residuals = np.maximum(
            np.sum(np.abs(g) ** 2, dtype=float) - np.cumsum(np.abs(coefficients) ** 2, dtype=float), 0
        )
        freedom = g.size - np.arange(1, len(order) + 1)
        rank = 1 + int(np.argmin(np.where(freedom >= 0.05 * g.size, residuals / np.maximum(freedom, 1) ** 2, np.inf)))
    kept = order[:rank]
    return ((coefficients[:rank] / s[kept]) @ Vh[kept].conj()).reshape(H.image_shape), len(kept)
