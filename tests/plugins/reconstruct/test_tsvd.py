import numpy as np
import pytest

import beads
import tomoloom
from small_problem import SHAPE, TRUTH, G, Matrix
from tomoloom.testing import apply
from tomoloom_plugins.reconstruct import tsvd
from trajectories import posed


@pytest.mark.parametrize(("largest_dense", "rows"), [(4096, 150), (4096, 50), (10, 150)])
def test_it_is_numpys_truncated_decomposition(largest_dense, rows, monkeypatch):
    monkeypatch.setattr(tsvd, "MOST_DENSE_UNKNOWNS", largest_dense)
    matrix = np.random.default_rng(0).standard_normal((rows, TRUTH.size), np.float32)
    g = G.ravel()[:rows]
    U, s, Vh = np.linalg.svd(matrix.astype(float), full_matrices=False)
    image, _ = tsvd.truncated_svd(Matrix(matrix, SHAPE), g, 12)
    assert beads.error(image.ravel(), Vh[:12].T @ (U[:, :12].T @ g / s[:12])) < 1e-3


def test_it_picks_a_rank():
    scene = posed(beads.scanner(angles=np.arange(0, 180, 5), rows=1, columns=24, pixel=2), noise=0.02)

    def error(rank):
        return beads.error(apply(tsvd.Tsvd(rank=rank), scene)["image"], scene["truth"])

    assert error("auto") < 0.5 * error(576)


def test_a_large_problem_needs_a_rank():
    with pytest.raises(tomoloom.InputError, match="give a rank"):
        apply(tsvd.Tsvd(), posed(beads.scanner(angles=np.arange(0, 180, 7.5), rows=12)))
