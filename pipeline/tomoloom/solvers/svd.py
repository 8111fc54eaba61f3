"""The truncated singular value decomposition of a small, real operator."""

from math import prod

import numpy as np

from tomoloom.base.errors import InputError
from tomoloom.base.types import Array
from tomoloom.operators.base import Operator

MOST_DENSE_UNKNOWNS, MOST_DENSE_ENTRIES, MOST_RANK = 4096, 2**27, 300
_LEAST_SHARE = 1e-5  # of the largest singular value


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

    unknowns, g = prod(H.image_shape), g.ravel().astype(float)
    if require_decomposable(H.image_shape, H.data_shape, rank):
        units = np.eye(unknowns, dtype=np.float32).reshape(-1, *H.image_shape)
        matrix = np.array([H(unit).ravel() for unit in units], float).T
        s, V = _right_vectors(matrix)
    else:
        matrix = LinearOperator(
            (g.size, unknowns),
            lambda f: H(f.reshape(H.image_shape)).ravel(),
            lambda p: H.adjoint(p.reshape(H.data_shape)).ravel(),
            dtype=H.dtype,
        )
        _, s, Vh = svds(matrix, rank, random_state=0)
        V = Vh.T
    order = np.argsort(-s)[: np.count_nonzero(s > _LEAST_SHARE * s.max())]
    coefficients = (matrix.T @ g @ V)[order] / s[order]  # U' g
    if rank is None:
        residuals, freedom = np.maximum(g @ g - np.cumsum(coefficients**2), 0), g.size - np.arange(1, len(order) + 1)
        rank = 1 + int(np.argmin(np.where(freedom >= 0.05 * g.size, residuals / np.maximum(freedom, 1) ** 2, np.inf)))
    kept = order[:rank]
    return (V[:, kept] @ (coefficients[:rank] / s[kept])).reshape(H.image_shape).astype(np.float32), len(kept)


def _right_vectors(matrix: Array) -> tuple[Array, Array]:
    """With their singular values, from the smaller of the matrix' two squares, which is quicker than its SVD."""
    is_tall = len(matrix) >= matrix.shape[1]
    squares, vectors = np.linalg.eigh(matrix.T @ matrix if is_tall else matrix @ matrix.T)
    s = np.sqrt(np.maximum(squares, 1e-30))
    return s, vectors if is_tall else matrix.T @ vectors / s
