import numpy as np
import pytest

import beads
from small_problem import LEAST_SQUARES, TRUTH, G, H, W, dense
from tomoloom.solvers import LeastSquares, Problem, State, mlem, sart, solve

A = dense(H)
PROBLEM = Problem(H, LEAST_SQUARES)


def test_sirt_follows_its_formula():
    f = np.zeros(TRUTH.size)
    for _ in range(5):
        f += A.T @ ((G.ravel() - A @ f) / np.maximum(A.sum(axis=1), 1e-9)) / A.sum(axis=0)
    assert beads.error(solve(sart(PROBLEM, State(PROBLEM.zeros())), 5, 0).f.ravel(), f) < 1e-4


def test_mlem_follows_its_formula():
    f = np.ones(TRUTH.size)
    for _ in range(5):
        f *= A.T @ (G.ravel() / np.maximum(A @ f, 1e-9)) / A.sum(axis=0)
    assert beads.error(solve(mlem(PROBLEM, State(1 + PROBLEM.zeros())), 5, 0).f.ravel(), f) < 1e-4


@pytest.mark.parametrize("solver", [sart, mlem])
def test_subsets_fit_consistent_data_sooner(solver):
    problem = Problem(H, LeastSquares(H(TRUTH), W))

    def misfit(subsets):
        return problem.value(solve(solver(problem, State(0.3 + problem.zeros()), subsets), 10, 0).f)

    assert misfit(4) < 0.3 * misfit(1)
