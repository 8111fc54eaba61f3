"""The solvers on small problems, against dense algebra and CVXPY."""

from dataclasses import replace

import array_api_strict
import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize, minimize_scalar

import beads
import tomoloom
from tomoloom.arrays.functions import pointwise
from tomoloom.solvers import algebraic, data_terms, svd
from tomoloom.solvers.algorithms import ALGORITHMS
from tomoloom.solvers.driver import State, solve
from tomoloom.solvers.noise import noise_growth, noise_level
from tomoloom.solvers.potentials import Fair, Huber, Hyperbolic, Power
from tomoloom.solvers.priors import Constraint, Penalty
from tomoloom.solvers.problem import Problem
from tomoloom.solvers.proximal import Proximal
from tomoloom.solvers.transforms import Gradient, Transform, Wavelet

SHAPE, SPACING = (3, 6, 6), (2.0, 1.0, 1.0)
H = tomoloom.projector(
    beads.scanner(angles=np.arange(5, 180, 22), rows=3, columns=8, pixel=(2, 1), grid={"shape": SHAPE}), "cpu"
)
GRADIENT, WAVELET = Gradient.on(SHAPE, SPACING), Wavelet((1, 2), 2)
RANDOM = np.random.default_rng(0)
TRUTH = np.pad(np.ones((2, 3, 4), np.float32), ((1, 0), (1, 2), (1, 1)))
G = np.abs(H(TRUTH) + RANDOM.normal(0, 0.3, H.data_shape)).astype(np.float32)
W = RANDOM.uniform(0.05, 0.3, H.data_shape).astype(np.float32)
REFERENCE, SUPPORT = RANDOM.random(SHAPE, np.float32), (RANDOM.random(SHAPE) < 0.8).astype(np.float32)


def dense(apply):
    return np.array([apply(unit.reshape(SHAPE)).ravel() for unit in np.eye(TRUTH.size, dtype=np.float32)], float).T


def differences():
    """Forward differences along z, y and x, built apart from the solvers' own."""
    eyes = [np.eye(count) for count in SHAPE]
    steps = [np.diff(eye, axis=0, append=eye[-1:]) / size for eye, size in zip(eyes, SPACING, strict=True)]
    return [np.kron(np.kron(*(factors := [*eyes[:i], steps[i], *eyes[i + 1 :]])[:2]), factors[2]) for i in range(3)]


A, D, g, w, x = dense(H), differences(), G.ravel(), W.ravel(), cp.Variable(TRUTH.size)
LEAST_SQUARES, SQUARES = data_terms.LeastSquares(G, W), w @ cp.square(A @ x - g) / 2
SLOPES, LENGTHS = np.vstack(D) @ x, cp.norm(cp.vstack([part @ x for part in D]), axis=0)
ROBUST = cp.sum(cp.huber(cp.multiply(np.sqrt(w), A @ x - g), 0.1)) / 2
TV = Penalty(Power(1), GRADIENT, 0.1, isotropic=True)
ANY, SMOOTH, PROXIMAL = (
    list(ALGORITHMS),
    [name for name in ALGORITHMS if name != "cg"],
    ["ista", "fista", "admm", "pdhg"],
)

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
        Problem(H, data_terms.Robust(G, W, 0.1), (Penalty(Power(2), GRADIENT, 0.2),)),
        ROBUST + 0.1 * cp.sum_squares(SLOPES),
        [],
        SMOOTH,
    ),
    "poisson": (
        Problem(H, data_terms.Transmission(G, W, 0.3), (TV,), Constraint(0.0)),
        w @ (cp.exp(-0.3 * (A @ x - g)) + 0.3 * A @ x) / 0.09 + 0.1 * cp.sum(LENGTHS),
        [x >= 0],
        PROXIMAL,
    ),
    "kullback-leibler": (
        Problem(H, data_terms.Emission(G * (seen := H(1 + 0 * TRUTH) > 0), W * seen), (TV,), Constraint(0.0)),
        w[seen.ravel()] @ cp.kl_div(g[seen.ravel()], A[seen.ravel()] @ x) + 0.1 * cp.sum(LENGTHS),
        [x >= 0],
        ["pdhg"],
    ),
}


def minimizer(problem, algorithm, iterations=3000):
    return solve(ALGORITHMS[algorithm](problem, State(problem.zeros())), iterations, 1e-6).state.f


@pytest.mark.parametrize(("case", "algorithm"), [(case, name) for case, (*_, names) in CASES.items() for name in names])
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


@pytest.mark.parametrize("algorithm", SMOOTH)
def test_a_linear_denoiser_is_a_quadratic_prior(algorithm):
    def denoise(f):
        return (2 * f + np.roll(f, 1, 2) + np.roll(f, -1, 2)) / 4

    problem = Problem(
        H, LEAST_SQUARES, (Penalty(Power(2), weight=0.5, denoiser=denoise), Penalty(Power(2), weight=0.1))
    )
    expected = np.linalg.solve(A.T * w @ A + 0.6 * np.eye(TRUTH.size) - 0.5 * dense(denoise), A.T @ (w * g))
    assert beads.error(minimizer(problem, algorithm).ravel(), expected) < 2e-3


class Matrix(tomoloom.Operator):
    """Any linear problem, on any array library."""

    takes_device_arrays = True

    def __init__(self, matrix, image_shape, back=None):
        self.matrix, self.back = matrix, matrix.T if back is None else back
        self.image_shape, self.data_shape, self.xp = image_shape, matrix.shape[:1], matrix.__array_namespace__()

    def _forward(self, image):
        return self.matrix @ self.xp.reshape(image, (-1,))

    def _adjoint(self, data):
        return self.xp.reshape(self.back @ data, self.image_shape)


def test_cgls_gives_the_least_squares_image_of_least_norm():
    matrix, data = RANDOM.standard_normal((30, TRUTH.size), np.float32), RANDOM.standard_normal(30, np.float32)
    problem = Problem(Matrix(matrix, SHAPE), data_terms.LeastSquares(data, np.ones(30, np.float32)))
    for algorithm in ("cg", "gradient_descent"):
        assert beads.error(minimizer(problem, algorithm).ravel(), np.linalg.pinv(matrix) @ data) < 1e-3


def test_sirt_and_mlem_follow_their_formulas():
    problem, rows, columns = Problem(H, LEAST_SQUARES), np.maximum(A.sum(axis=1), 1e-9), A.sum(axis=0)
    additive, multiplicative = np.zeros(TRUTH.size), np.ones(TRUTH.size)
    for _ in range(5):
        additive += A.T @ ((g - A @ additive) / rows) / columns
        multiplicative *= A.T @ (g / np.maximum(A @ multiplicative, 1e-9)) / columns
    assert beads.error(solve(algebraic.sart(problem, State(problem.zeros())), 5, 0).state.f.ravel(), additive) < 1e-4
    assert (
        beads.error(solve(algebraic.mlem(problem, State(1 + problem.zeros())), 5, 0).state.f.ravel(), multiplicative)
        < 1e-4
    )


@pytest.mark.parametrize("solver", [algebraic.sart, algebraic.mlem])
def test_subsets_fit_consistent_data_sooner(solver):
    problem = Problem(H, data_terms.LeastSquares(H(TRUTH), W))
    slow, fast = (
        problem.value(solve(solver(problem, State(0.3 + problem.zeros()), count), 10, 0).state.f) for count in (1, 4)
    )
    assert fast < 0.3 * slow


@pytest.mark.parametrize(("largest_dense", "rows"), [(4096, 150), (4096, 50), (10, 150)])
def test_truncated_svd(largest_dense, rows, monkeypatch):
    monkeypatch.setattr(svd, "MOST_DENSE_UNKNOWNS", largest_dense)
    matrix = RANDOM.standard_normal((rows, TRUTH.size), np.float32)
    U, s, Vh = np.linalg.svd(matrix.astype(float), full_matrices=False)
    image, _ = svd.truncated_svd(Matrix(matrix, SHAPE), g[:rows], 12)
    assert beads.error(image.ravel(), Vh[:12].T @ (U[:, :12].T @ g[:rows] / s[:12])) < 1e-3


@pytest.mark.parametrize("algorithm", ANY)
def test_iterates_stay_on_their_device(algorithm):
    """This library's second device refuses to mix with numpy or to convert to it, as a GPU's does."""

    def there(array):
        return array_api_strict.asarray(np.asarray(array, np.float32), device=array_api_strict.Device("device1"))

    penalties = (
        (Penalty(Power(2), GRADIENT, 0.3),)
        if algorithm == "cg"
        else (replace(TV, potential=Huber(0.2)), Penalty(Power(2), WAVELET, 0.1))
    )
    constraint = Constraint(None if algorithm == "cg" else 0.0)
    operator = Matrix(there(A), SHAPE)
    operator.spectrum = lambda: np.linspace(9, 3, 109)
    found = minimizer(
        Problem(operator, data_terms.LeastSquares(there(g), there(w)), penalties, constraint), algorithm, 300
    )
    assert found.device == array_api_strict.Device("device1")
    expected = minimizer(Problem(H, LEAST_SQUARES, penalties, constraint), "fista")
    assert beads.error(np.asarray(found.to_device(array_api_strict.Device("CPU_DEVICE"))), expected) < 5e-3


@pytest.mark.parametrize("potential", [Power(1), Huber(0.1), Power(2), Fair(3)])
@pytest.mark.parametrize("shape", [(1, 9, 13), (40, 41, 43)])
def test_the_fused_variation_kernel_equals_the_general_code(potential, shape):
    f, pull = np.random.default_rng(0).standard_normal((2, *shape), np.float32)
    penalty = Penalty(potential, Gradient.on(shape, (1.5, 1, 1.2)), 0.3, isotropic=True)
    problem = Problem(Matrix(np.ones((1, 1)), shape), LEAST_SQUARES, (penalty,), Constraint(-1.0, 1.2))
    expected = Proximal(problem)(f - 0.7 * pull, 0.7, 3, f)
    found, ahead = Proximal(problem).descend(f.copy(), pull, 0.7, 3, np.empty_like(f))
    np.testing.assert_allclose([found, ahead], [expected, 2 * expected - f], atol=1e-5)


@given(st.tuples(*[st.integers(1, 6)] * 3), st.booleans())
def test_the_fused_stiffness_equals_the_general_code(shape, varies):
    (f, stiffness), K = np.random.default_rng(0).random((2, *shape), np.float32), Gradient.on(shape, (1.5, 1, 1.2))
    stiffness = stiffness if varies else 0.3
    np.testing.assert_allclose(K.normal(f, stiffness), K.adjoint(stiffness * K(f)), atol=1e-5)


@pytest.mark.parametrize("shape", [(1, 401, 403), (3, 37, 41, 43)])
def test_a_formula_in_pieces_is_the_whole_one(shape):
    a, b = np.random.default_rng(0).random((2, *shape), np.float32)
    assert np.array_equal(pointwise(lambda a, b, c: a * b.sum(axis=0) + c, a, b, 2), a * b.sum(axis=0) + 2)


@given(st.sampled_from([Transform(), GRADIENT, WAVELET, Wavelet((0, 1, 2), 3)]), st.integers(0, 99))
def test_transforms_have_exact_adjoints_and_keep_to_their_norm(transform, seed):
    random = np.random.default_rng(seed)
    f = random.standard_normal(SHAPE)
    parts = random.standard_normal(transform(f).shape)
    assert np.vdot(transform(f), parts) == pytest.approx(np.vdot(f, transform.adjoint(parts)))
    assert np.linalg.norm(dense(transform), 2) ** 2 <= transform.norm_squared * 1.0001


@given(
    st.sampled_from([Power(1), Power(1.3), Power(2), Huber(0.3), Hyperbolic(0.3), Fair(0.3)]),
    st.floats(0, 5),
    st.floats(0.01, 3),
)
def test_shrinking_minimizes_what_it_should(potential, t, step):
    best = minimize_scalar(lambda s: (s - t) ** 2 / 2 + step * potential.value(np.array(s)), bounds=(0, 5)).x
    assert potential.shrink(np.array(t), step) == pytest.approx(best, abs=1e-3)


@pytest.mark.parametrize("growth", [0, 1])
def test_noise_is_estimated_from_the_data(growth):
    clean = beads.project(beads.scanner(columns=160, pixel=0.3), mu=0.15)
    noisy = clean + 0.03 * np.exp(growth * clean / 2) * np.random.default_rng(0).standard_normal(clean.shape)
    assert noise_growth(noisy) == pytest.approx(growth, abs=0.15)
    assert noise_level(noisy, np.exp(-growth * clean)) == pytest.approx(0.03, rel=0.1)


def test_divergence_is_an_error():
    problem = Problem(H, data_terms.LeastSquares(G * np.nan, W))
    with pytest.raises(tomoloom.InputError, match="diverged"):
        minimizer(problem, "gradient_descent")
