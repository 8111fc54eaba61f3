from functools import cache

import numpy as np
import pytest
from scipy import ndimage, sparse

import beads
import tomoloom
from marks import slow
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


@pytest.fixture(scope="module", params=["gaussian", *slow("gauss_markov")])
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


@pytest.mark.slow
def test_intervals_cover_truths_drawn_from_the_prior(dense):
    prior, model = dense
    held = []
    for seed in range(1, 13):
        truth, _, scene = model.scan(seed)
        result = apply(Bayes(prior=prior, noise=NOISE, spread=SPREAD), scene, seed=seed)
        held.append(np.abs(result["image"].values.ravel() - truth) <= 1.645 * result["std"].values.ravel())
    assert 0.88 <= np.mean(held) <= 0.92


@pytest.mark.parametrize(
    ("method", "tolerance"), [("variational", 0.15), pytest.param("gibbs", 0.15, marks=pytest.mark.slow), ("jmap", 0.7)]
)
def test_variances_are_estimated_and_do_not_collapse(method, tolerance):
    _, _, scene = Dense("gauss_markov", 180, 48).scan(3)
    result = apply(Bayes(prior="gauss_markov", variances=method, draws=4), scene)
    assert result["noise"].value == pytest.approx(NOISE, rel=0.1)
    assert result["spread"].value == pytest.approx(SPREAD, rel=tolerance)
    if method == "gibbs":
        assert result["effective_samples"].value > 2
        assert ("unmixed" in result) == (result["r_hat"].value > 1.1)
        assert ("std" in result) == (result["spread"].low is not None) == ("unmixed" not in result)
    if method == "jmap":
        assert "std" not in result
        assert "draws" not in result


@pytest.mark.parametrize("angles", [np.arange(0, 180, 15), np.arange(0, 110, 4)])
def test_the_default_covers_the_edges_of_analytic_spheres(angles, tmp_path):
    geometry = beads.scanner(angles=angles, rows=24, columns=44)
    data = beads.project(geometry)
    result = beads.run(
        tmp_path, data + np.random.default_rng(0).normal(0, 0.005, data.shape), geometry, {"bayes": {"draws": 8}}
    )
    truth = beads.voxels([result[dim].values for dim in "zyx"])
    edges = ndimage.morphological_gradient(truth, 3) > 0.1 * beads.MU
    error = np.abs(result["image"].values - truth)[edges]
    std = result["std"].values[edges]
    assert 0.8 < np.mean(error <= 1.645 * std) < 0.98
    scatter = (result["draws"] - result["image"]).values[:, edges]
    assert np.sqrt(np.mean((scatter / std) ** 2)) == pytest.approx(1, abs=0.1)


@pytest.mark.slow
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
    from tomoloom.operators.analytic.reconstruction import fbp

    geometry = beads.scanner(angles=np.arange(0, 180, 12), rows=1, columns=44)
    built = tomoloom.projector(geometry).geometry
    data = beads.project(geometry)
    data += np.random.default_rng(0).normal(0, 0.01, data.shape)
    result = apply(Bayes(**options, draws=4), scene_of(data=data, geometry=built))
    truth = beads.voxels(built.grid.axes)
    assert beads.error(result["image"], truth) < 0.8 * beads.error(fbp(data, built), truth)
    assert "std" not in result or (result["std"].values > 0).all()


@pytest.mark.parametrize("blur", [0, *slow(0.6)])
def test_noise_std_is_how_repeated_scans_scatter(blur):
    """With a blur, neighboring pixels share their noise, as behind a scintillator."""
    geometry = beads.scanner(angles=np.arange(0, 180, 3), rows=1, columns=48)
    clean = beads.project(geometry)
    noises = ndimage.gaussian_filter(np.random.default_rng(0).normal(0, 0.01, (24, *clean.shape)), blur, axes=3)
    result = tomoloom.reconstruct(clean + noises[0], geometry, "bayes")
    weight = beads.value(result, "weight")
    repeats = [tomoloom.reconstruct(clean + noise, geometry, "tv", weight=weight).image for noise in noises]
    inside = beads.voxels([result[dim].values for dim in "zyx"]) > 0
    ratio = np.std(repeats, axis=0, ddof=1)[inside] / result.noise_std.values[inside]
    assert 0.75 < np.sqrt(np.mean(ratio**2)) < 1.3
    np.testing.assert_allclose(np.hypot(result.noise_std, result.allowance), result["std"], rtol=1e-3)


def test_the_order_of_the_views_hardly_changes_noise_std():
    angles = np.arange(0, 180, 3)
    data = beads.project(beads.scanner(angles=angles, rows=1, columns=48))
    data += np.random.default_rng(0).normal(0, 0.002, data.shape)
    in_order, shuffled = (
        tomoloom.reconstruct(data[order], beads.scanner(angles=angles[order], rows=1, columns=48), "bayes", weight=0.1)
        for order in (np.arange(60), np.random.default_rng(0).permutation(60))
    )
    assert float(shuffled.noise_std.mean()) == pytest.approx(float(in_order.noise_std.mean()), rel=0.1)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_flat_image_does_not_make_the_prior_collapse():
    random = np.random.default_rng(0)
    data = random.random(40)
    result = tomoloom.reconstruct(data, random.random((40, 9)), "bayes", image_shape=(3, 3))
    assert beads.value(result, "spread") > 0
    assert np.isfinite(result["std"]).all()
