from functools import cache
from itertools import accumulate

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage, sparse

import beads
import tomoloom
from tomoloom.operators.smoothing import smoothed
from tomoloom.solvers import hierarchy
from tomoloom.solvers.chance import Chance
from tomoloom.solvers.data_terms import LeastSquares
from tomoloom.solvers.gaussian import Gaussian
from tomoloom.solvers.problem import Problem
from tomoloom.solvers.transforms import Transform
from tomoloom.testing import apply, scene_of
from tomoloom_plugins.reconstruct.bayes import Bayes

NOISE, SPREAD = 0.02, 0.002


@cache
class Dense:
    """A 32 x 32 slice with its matrices, and truths drawn from a Gaussian prior."""

    def __init__(self, prior, stop_deg=120, views=14):
        detector = {"rows": 1, "columns": 46, "pixel_mm": 1}
        self.operator = tomoloom.projector(
            {"angles_deg": {"stop": stop_deg, "count": views}, "detector": detector, "grid": {"shape": [1, 32, 32]}},
            "cpu",
        )
        self.H = np.stack([self.operator(unit.reshape(1, 32, 32)).ravel() for unit in np.eye(1024)], 1).astype(float)
        step = sparse.eye(31, 32, 1) - sparse.eye(31, 32)
        differences = sparse.vstack([sparse.kron(step, sparse.eye(32)), sparse.kron(sparse.eye(32), step)])
        self.D = np.eye(1024) if prior == "gaussian" else differences.toarray()
        self.covariance = np.linalg.inv(self.H.T @ self.H / NOISE**2 + self.D.T @ self.D / SPREAD**2)
        self.root = SPREAD * np.linalg.solve(self.D.T @ self.D + 1e-9 * np.eye(1024), self.D.T)

    def scan(self, seed):
        random = np.random.default_rng(seed)
        truth = self.root @ random.standard_normal(len(self.D))
        g = self.H @ truth + NOISE * random.standard_normal(len(self.H))
        return (
            truth,
            g,
            scene_of(data=g.reshape(self.operator.data_shape).astype("f4"), geometry=self.operator.geometry),
        )


@pytest.fixture(scope="module", params=["gaussian", "gauss_markov"])
def dense(request):
    return request.param, Dense(request.param)


def test_mean_and_variance_match_dense_algebra(dense):
    prior, model = dense
    _, g, scene = model.scan(0)
    result = apply(Bayes(prior=prior, noise=NOISE, spread=SPREAD, draws=128), scene)
    assert beads.error(result["image"].values.ravel(), model.covariance @ model.H.T @ g / NOISE**2) < 0.01
    exact = np.sqrt(np.diag(model.covariance))
    assert beads.error(result["std"].values.ravel(), exact) < 0.06
    assert np.mean(result["std"].values.ravel() / exact) == pytest.approx(1, abs=0.015)
    patch = np.zeros((32, 32))
    patch[8:16, 10:22] = 1
    sums = result["draws"].values.reshape(128, -1) @ patch.ravel()
    assert sums.std() == pytest.approx(np.sqrt(patch.ravel() @ model.covariance @ patch.ravel()), rel=0.2)


def test_intervals_cover_truths_drawn_from_the_prior(dense):
    (prior, model), held = dense, []
    for seed in range(1, 13):
        truth, _, scene = model.scan(seed)
        result = apply(Bayes(prior=prior, noise=NOISE, spread=SPREAD), scene, seed=seed)
        held.append(np.abs(result["image"].values.ravel() - truth) <= 1.645 * result["std"].values.ravel())
    assert 0.88 <= np.mean(held) <= 0.92


@pytest.mark.parametrize(("method", "tolerance"), [("variational", 0.15), ("gibbs", 0.15), ("jmap", 0.7)])
def test_variances_are_estimated_and_do_not_collapse(method, tolerance):
    _, _, scene = Dense("gauss_markov", 180, 48).scan(3)
    result = apply(Bayes(prior="gauss_markov", variances=method, draws=4), scene)
    assert result["noise"].value == pytest.approx(NOISE, rel=0.1)
    assert result["spread"].value == pytest.approx(SPREAD, rel=tolerance)
    if method == "gibbs":
        assert result["spread"].low < result["spread"].value < result["spread"].high
        assert result["effective_samples"].value > 2
        assert ("unmixed" in result) == (result["r_hat"].value > 1.1)


class Identity(tomoloom.Operator):
    image_shape = data_shape = (1, 40, 50)

    def _forward(self, image):
        return image.copy()

    _adjoint = _forward


@pytest.mark.parametrize(
    ("law", "log_prior"), [("laplace", lambda t: -np.abs(t)), ("student_t", lambda t: -2 * np.log1p(t**2 / 3))]
)
def test_gibbs_samples_the_heavy_tailed_posterior_of_any_operator(law, log_prior):
    g = np.full(Identity.data_shape, 2.5, "f4")
    gaussian = Gaussian(Problem(Identity(), LeastSquares(g, 1 + 0 * g)), Transform(), 4.0, 1.0)
    start = hierarchy.Hierarchy(gaussian, 0 * g, law, 0.25, knows_noise=True, knows_prior=True)
    states = accumulate((Chance((0,))[sweep] for sweep in range(40)), hierarchy.gibbs, initial=start)
    draws = np.array([state.f for state in states][21:])
    f = np.linspace(-10, 10, 4001)
    density = np.exp(log_prior(f / 0.5) - (f - 2.5) ** 2 / 2)
    mean = np.average(f, weights=density)
    assert draws.mean() == pytest.approx(mean, abs=0.03)
    assert draws.var() == pytest.approx(np.average((f - mean) ** 2, weights=density), rel=0.06)


def test_mixing_of_chains_with_known_correlation():
    from scipy.signal import lfilter

    chains = lfilter([1], [1, -0.6], np.random.default_rng(0).standard_normal((4, 1000)))
    r_hat, size = hierarchy.mixing(chains)
    assert r_hat < 1.01
    assert size == pytest.approx(4000 * 0.4 / 1.6, rel=0.25)
    assert hierarchy.mixing(chains + np.arange(4)[:, None])[0] > 1.3


@pytest.mark.parametrize("angles", [np.arange(0, 180, 15), np.arange(0, 110, 4)])
def test_the_default_covers_the_edges_of_analytic_spheres(angles, tmp_path):
    geometry = beads.scanner(angles=angles, rows=24, columns=44)
    data = beads.project(geometry)
    result = beads.run(
        tmp_path, data + np.random.default_rng(0).normal(0, 0.005, data.shape), geometry, {"bayes": {"draws": 8}}
    )
    truth = beads.voxels([result[dim].values for dim in "zyx"])
    edges = ndimage.morphological_gradient(truth, 3) > 0.1 * beads.MU
    error, std = np.abs(result["image"].values - truth)[edges], result["std"].values[edges]
    assert 0.8 < np.mean(error <= 1.645 * std) < 0.98
    scatter = (result["draws"] - result["image"]).values[:, edges]
    assert np.sqrt(np.mean((scatter / std) ** 2)) == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize(
    "options",
    [
        {"prior": "student_t"},
        {"variances": "jmap", "on": "wavelet"},
        {"variances": "gibbs", "rounds": 24},
        {"prior": "gauss_markov"},
    ],
)
def test_other_priors_beat_filtered_back_projection(options):
    from tomoloom.operators.analytic import fbp

    geometry = beads.scanner(angles=np.arange(0, 180, 12), rows=1, columns=44)
    built, data = tomoloom.projector(geometry).geometry, beads.project(geometry)
    data += np.random.default_rng(0).normal(0, 0.01, data.shape)
    result, truth = apply(Bayes(**options, draws=4), scene_of(data=data, geometry=built)), beads.voxels(built.grid.axes)
    assert beads.error(result["image"], truth) < 0.8 * beads.error(fbp(data, built), truth)
    assert (result["std"].values > 0).all()


@given(st.tuples(*[st.integers(1, 9)] * 3), st.sampled_from([0.5, 1.1, 4.0]))
def test_smoothing_is_scipys(shape, sigma):
    values = np.random.default_rng(0).random(shape, np.float32)
    expected = ndimage.gaussian_filter(values, sigma, mode="nearest", radius=round(2.5 * sigma))
    np.testing.assert_allclose(smoothed(values, sigma), expected, atol=1e-5)
