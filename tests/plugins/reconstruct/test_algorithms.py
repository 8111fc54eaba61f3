"""The built-in algorithms on small problems, against dense algebra and CVXPY."""

from dataclasses import replace
from functools import reduce

import array_api_strict
import cvxpy as cp
import numpy as np
import pytest
from scipy.optimize import minimize

import beads
import tomoloom
from marks import slow
from small_problem import (
    GRADIENT,
    LEAST_SQUARES,
    REFERENCE,
    SHAPE,
    SPACING,
    SUPPORT,
    TRUTH,
    WAVELET,
    G,
    H,
    Matrix,
    W,
    dense,
)
from tomoloom.plugin.registry import components
from tomoloom.prior import Constraint, Huber, Penalty, Power
from tomoloom.solvers import LeastSquares, Problem, State, solve
from tomoloom_plugins.reconstruct.data_terms import KullbackLeibler, Robust, Transmission
from tomoloom_plugins.reconstruct.potentials import Fair, Hyperbolic


def differences():
    """Forward differences along z, y and x, built apart from the solvers' own."""
    matrices = []
    for axis, size in enumerate(SPACING):
        factors = [np.eye(count) for count in SHAPE]
        factors[axis] = np.diff(factors[axis], axis=0, append=factors[axis][-1:]) / size
        matrices.append(reduce(np.kron, factors))
    return matrices


A = dense(H)
D = differences()
g = G.ravel()
w = W.ravel()
x = cp.Variable(TRUTH.size)
SQUARES = w @ cp.square(A @ x - g) / 2
SLOPES = np.vstack(D) @ x
LENGTHS = cp.norm(cp.vstack([part @ x for part in D]), axis=0)
ROBUST = cp.sum(cp.huber(cp.multiply(np.sqrt(w), A @ x - g), 0.1)) / 2
TV = Penalty(Power(1), GRADIENT, 0.1, isotropic=True)
SEEN = H(np.ones(SHAPE)) > 0
PROXIMAL = ["ista", "fista", "admm", "pdhg"]
SMOOTH = ["gradient_descent", *PROXIMAL]
ANY = ["cg", *SMOOTH]

# name: our problem, the same in CVXPY, its constraints, and the algorithms that take it
CASES = {
    "tikhonov": (
        Problem(H, LEAST_SQUARES, (Penalty(Power(2), GRADIENT, 0.3),)),
        SQUARES + 0.15 * cp.sum_squares(SLOPES),
        [],
        ANY,
    ),
    "reference and support": (
        Problem(H, LEAST_SQUARES, (Penalty(Power(2), weight=0.4, reference=REFERENCE),), Constraint(support=SUPPORT)),
        SQUARES + 0.2 * cp.sum_squares(x - REFERENCE.ravel()),
        [x[SUPPORT.ravel() == 0] == 0],
        ANY,
    ),
    "tv in bounds": (
        Problem(H, LEAST_SQUARES, (TV,), Constraint(0.0, 0.9)),
        SQUARES + 0.1 * cp.sum(LENGTHS),
        [x >= 0, x <= 0.9],
        PROXIMAL,
    ),
    "huber": (
        Problem(H, LEAST_SQUARES, (replace(TV, potential=Huber(0.2)),), Constraint(0.0)),
        SQUARES + 0.1 * cp.sum(cp.huber(LENGTHS, 0.2)) / 0.4,
        [x >= 0],
        SMOOTH,
    ),
    "elastic net": (
        Problem(H, LEAST_SQUARES, (Penalty(Power(1), weight=0.1), Penalty(Power(2), weight=0.1))),
        SQUARES + 0.1 * cp.norm1(x) + 0.05 * cp.sum_squares(x),
        [],
        PROXIMAL,
    ),
    "lp": (
        Problem(H, LEAST_SQUARES, (Penalty(Power(1.5), GRADIENT, 0.2),)),
        SQUARES + 0.2 * cp.sum(cp.abs(SLOPES) ** 1.5) / 1.5,
        [],
        PROXIMAL,
    ),
    "wavelets and tv": (
        Problem(H, LEAST_SQUARES, (Penalty(Power(1), WAVELET, 0.05), TV)),
        SQUARES + 0.05 * cp.norm1(dense(WAVELET) @ x) + 0.1 * cp.sum(LENGTHS),
        [],
        PROXIMAL,
    ),
    "robust": (
        Problem(H, Robust(G, W, 0.1), (Penalty(Power(2), GRADIENT, 0.2),)),
        ROBUST + 0.1 * cp.sum_squares(SLOPES),
        [],
        SMOOTH,
    ),
    "poisson": (
        Problem(H, Transmission(G, W, 0.3), (TV,), Constraint(0.0)),
        w @ (cp.exp(-0.3 * (A @ x - g)) + 0.3 * A @ x) / 0.09 + 0.1 * cp.sum(LENGTHS),
        [x >= 0],
        PROXIMAL,
    ),
    "kullback-leibler": (
        Problem(H, KullbackLeibler(G * SEEN, W * SEEN), (TV,), Constraint(0.0)),
        w[SEEN.ravel()] @ cp.kl_div(g[SEEN.ravel()], A[SEEN.ravel()] @ x) + 0.1 * cp.sum(LENGTHS),
        [x >= 0],
        ["pdhg"],
    ),
}
SLOW_CASES = {"elastic net", "wavelets and tv", "kullback-leibler"}


def minimizer(problem, name, iterations=3000):
    algorithm = components(tomoloom.Algorithm)[name]()
    algorithm.check(problem)
    return solve(algorithm.iterate(problem, State(problem.zeros())), iterations, 1e-6).f


@pytest.mark.parametrize(
    ("case", "algorithm"),
    [
        pytest.param(case, name, marks=[pytest.mark.slow] if case in SLOW_CASES else [])
        for case, (*_, names) in CASES.items()
        for name in names
    ],
)
@pytest.mark.slow
def test_each_algorithm_reaches_cvxpys_minimizer(case, algorithm):
    problem, objective, constraints, _ = CASES[case]
    cp.Problem(cp.Minimize(objective), constraints).solve(cp.CLARABEL)
    assert beads.error(minimizer(problem, algorithm).ravel(), x.value) < 2e-3


@pytest.mark.parametrize("potential", [Hyperbolic(0.1), Fair(0.1)])
@pytest.mark.parametrize("algorithm", ["gradient_descent", "pdhg"])
def test_other_potentials_reach_scipys_minimizer(potential, algorithm):
    def objective(f):
        t = np.linalg.norm([part @ f for part in D], axis=0)
        prior = np.hypot(t, 0.1) if isinstance(potential, Hyperbolic) else t - 0.1 * np.log1p(t / 0.1)
        return w @ (A @ f - g) ** 2 / 2 + 0.1 * prior.sum()

    problem = Problem(H, LEAST_SQUARES, (replace(TV, potential=potential),))
    assert beads.error(minimizer(problem, algorithm).ravel(), minimize(objective, TRUTH.ravel().astype(float)).x) < 2e-3


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", SMOOTH)
def test_a_linear_denoiser_is_a_quadratic_prior(algorithm):
    def denoise(f):
        return (2 * f + np.roll(f, 1, 2) + np.roll(f, -1, 2)) / 4

    problem = Problem(
        H, LEAST_SQUARES, (Penalty(Power(2), weight=0.5, denoiser=denoise), Penalty(Power(2), weight=0.1))
    )
    expected = np.linalg.solve(A.T * w @ A + 0.6 * np.eye(TRUTH.size) - 0.5 * dense(denoise), A.T @ (w * g))
    assert beads.error(minimizer(problem, algorithm).ravel(), expected) < 2e-3


def test_cgls_gives_the_least_squares_image_of_least_norm():
    random = np.random.default_rng(0)
    matrix = random.standard_normal((30, TRUTH.size), np.float32)
    data = random.standard_normal(30, np.float32)
    problem = Problem(Matrix(matrix, SHAPE), LeastSquares(data, np.ones(30, np.float32)))
    for algorithm in ("cg", "gradient_descent"):
        assert beads.error(minimizer(problem, algorithm).ravel(), np.linalg.pinv(matrix) @ data) < 1e-3


@pytest.mark.parametrize("algorithm", ["cg", "gradient_descent", "pdhg", *slow("ista", "fista", "admm")])
def test_iterates_stay_on_their_device(algorithm):
    """This library's second device refuses to mix with numpy or to convert to it, as a GPU's does."""

    def there(array):
        return array_api_strict.asarray(np.asarray(array, np.float32), device=array_api_strict.Device("device1"))

    if algorithm == "cg":
        penalties = (Penalty(Power(2), GRADIENT, 0.3),)
        constraint = Constraint()
    else:
        penalties = (replace(TV, potential=Huber(0.2)), Penalty(Power(2), WAVELET, 0.1))
        constraint = Constraint(0.0)
    operator = Matrix(there(A), SHAPE)
    operator.spectrum = lambda: np.linspace(9, 3, 109)
    found = minimizer(Problem(operator, LeastSquares(there(g), there(w)), penalties, constraint), algorithm, 300)
    assert found.device == array_api_strict.Device("device1")
    expected = minimizer(Problem(H, LEAST_SQUARES, penalties, constraint), "fista")
    assert beads.error(np.asarray(found.to_device(array_api_strict.Device("CPU_DEVICE"))), expected) < 5e-3


def test_divergence_is_an_error():
    problem = Problem(H, LeastSquares(G * np.nan, W))
    with pytest.raises(tomoloom.InputError, match="diverged"):
        minimizer(problem, "gradient_descent")
