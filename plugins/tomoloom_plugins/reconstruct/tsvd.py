"""The truncated singular value decomposition of a small, real operator."""

from math import prod
from typing import Literal

import numpy as np
from pydantic import PositiveInt

from tomoloom import Array, Geometry, InputError, Operator, Outputs, Scene, Stage, Value, volume_template
from tomoloom.operators import projector_for

# Plain choices.
MOST_DENSE_UNKNOWNS = 4096
_MOST_DENSE_ENTRIES = 2**27  # 1 GiB of float64
_MOST_RANK = 300
_LEAST_SHARE = 1e-5  # of the largest singular value
_LEAST_FREEDOM = 0.05  # the share of the data that a rank has to leave free, for its score to count
_TINY = 1e-30

# Allowances for each vector of the decomposition.
_BYTES_PER_DATUM = 20
_BYTES_PER_UNKNOWN = 44


class Tsvd(Stage):
    """The truncated singular value decomposition. It is for small problems: 4,096 voxels, or a low rank."""

    name = "tsvd"
    rank: PositiveInt | Literal["auto"] = "auto"
    """How many singular values to keep. `auto` is by generalized cross-validation."""

    def describe(self, scene: Scene) -> Outputs:
        scene.line_integrals()
        geometry = scene["geometry"]
        unknowns = prod(geometry.grid.shape)
        values = prod(geometry.shape)
        has_low_rank = self.rank != "auto" and self.rank <= min(_MOST_RANK, unknowns - 1, values - 1)
        if not _can_be_dense(unknowns, values) and not has_low_rank:
            raise InputError(
                f"with {unknowns:,} unknowns and {values:,} data, give a rank of at most {_MOST_RANK}, or use cgls"
            )
        return {"image": volume_template(geometry.grid, geometry.unit), "rank": Value()}

    def memory(self, scene: Scene, block_bytes: int, thickness: int) -> int:
        unknowns = prod(scene["geometry"].grid.shape)
        values = scene["data"].size
        vectors = unknowns if self.rank == "auto" or _can_be_dense(unknowns, values) else self.rank
        return (_BYTES_PER_DATUM * values + _BYTES_PER_UNKNOWN * unknowns) * vectors

    def run(self, data: Array, geometry: Geometry) -> Outputs:
        H = projector_for(geometry, "cpu")
        image, rank = truncated_svd(H, data, None if self.rank == "auto" else self.rank)
        return {"image": image, "rank": Value(rank)}


def truncated_svd(H: Operator, g: Array, rank: int | None = None) -> tuple[Array, int]:
    """f = V S^-1 U' g over the largest singular values, and how many those are."""
    from scipy.sparse.linalg import LinearOperator, svds

    unknowns = prod(H.image_shape)
    g = g.ravel().astype(float)
    if _can_be_dense(unknowns, g.size):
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
    rank = rank or _best_rank(g, coefficients)
    kept = order[:rank]
    f = V[:, kept] @ (coefficients[:rank] / s[kept])
    return f.reshape(H.image_shape).astype(np.float32), len(kept)


def _can_be_dense(unknowns: int, values: int) -> bool:
    return unknowns <= MOST_DENSE_UNKNOWNS and unknowns * values <= _MOST_DENSE_ENTRIES


def _right_vectors(matrix: Array) -> tuple[Array, Array]:
    """The singular values and V. They come from the smaller of H' H and H H', which is quicker than the SVD."""
    is_tall = len(matrix) >= matrix.shape[1]
    squares, vectors = np.linalg.eigh(matrix.T @ matrix if is_tall else matrix @ matrix.T)
    s = np.sqrt(np.maximum(squares, _TINY))
    V = vectors if is_tall else matrix.T @ vectors / s
    return s, V


def _best_rank(g: Array, coefficients: Array) -> int:
    """By generalized cross-validation."""
    residuals = np.maximum(g @ g - np.cumsum(coefficients**2), 0)
    freedom = g.size - np.arange(1, len(coefficients) + 1)
    scores = np.where(freedom >= _LEAST_FREEDOM * g.size, residuals / np.maximum(freedom, 1) ** 2, np.inf)
    return 1 + int(np.argmin(scores))
