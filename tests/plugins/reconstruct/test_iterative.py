"""The iterative stages, on analytic scans and measured ones."""

import json
from functools import cache

import numpy as np
import pytest
from scipy import ndimage

import beads
import tomoloom
from marks import slow
from tomoloom.operators.cpu.projector import CpuProjector
from tomoloom.testing import apply, dot_test
from tomoloom_plugins.simulate import shapes
from trajectories import STAGES, UNUSUAL, posed

SOLIDS = np.array([shapes.solid(center, (radius,) * 3, beads.MU) for center, radius in beads.BEADS])
DEFAULTS = ["landweber", "sirt", "sart", "cgls", "mlem", "tikhonov", "tv", "regularized"]


def error(name, scene, **parameters):
    return beads.error(apply(STAGES[name](**parameters), scene)["image"], scene["truth"])


def few_noisy_views():
    return posed(beads.scanner(angles=np.arange(0, 180, 7.5), rows=12), noise=0.02)


@cache
def on_few_views(name, **parameters):
    return apply(STAGES[name](**parameters), few_noisy_views())["image"].values


def few_error(name, **parameters):
    return beads.error(on_few_views(name, **parameters), few_noisy_views()["truth"])


@pytest.mark.parametrize("name", ["sart", "cgls", "tv", *slow("landweber", "sirt", "mlem", "tikhonov", "regularized")])
@pytest.mark.parametrize("beam", ["parallel", *slow("cone")])
def test_every_method_gets_attenuation_and_position_right(name, beam, tmp_path):
    geometry = beads.scanner(beam, np.arange(0, 360, 7), rows=36, columns=56, pixel=0.75)
    if beam == "cone":
        beads.check(apply(STAGES[name](), posed(geometry))["image"])
    else:
        beads.check(beads.run(tmp_path, beads.project(geometry), geometry, name).image)


@pytest.mark.parametrize("name", DEFAULTS)
def test_every_method_beats_fbp_on_few_noisy_views(name):
    assert few_error(name) < 0.7 * few_error("fbp")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "parameters"),
    [("tv", {}), ("tv", {"weight": 0.2}), ("tikhonov", {}), ("sirt", {}), ("cgls", {}), ("mlem", {})],
)
@pytest.mark.parametrize(("length", "attenuation"), [(1e-3, 1), (1, 1000)])
def test_results_do_not_depend_on_the_units(name, parameters, length, attenuation):
    scene = few_noisy_views()
    geometry = beads.scanner(angles=np.arange(0, 180, 7.5), rows=12, pixel=length)
    other = posed(geometry, data=scene["data"].values * attenuation)
    found = apply(STAGES[name](**parameters), other)["image"].values
    assert beads.error(found * length / attenuation, on_few_views(name, **parameters)) < 2e-3


@pytest.mark.slow
@pytest.mark.parametrize(("criterion", "decibels"), [("holdout", 1), ("gcv", 2), ("lcurve", 4)])
def test_each_criterion_comes_near_the_best_weight(criterion, decibels):
    best = min(few_error("tv", weight=weight) for weight in 2.0 ** np.arange(-3, 4))
    assert 20 * np.log10(few_error("tv", criterion=criterion) / best) < decibels


def test_the_discrepancy_principle_fits_the_data_down_to_their_noise():
    scene = few_noisy_views()
    image = apply(STAGES["tv"](criterion="discrepancy", noise=0.021, data_term="least_squares"), scene)["image"].values
    assert np.std(CpuProjector(scene["geometry"])(image) - scene["data"].values) == pytest.approx(0.021, rel=0.02)


def test_early_stopping_comes_near_the_best_iteration():
    assert few_error("cgls") < 1.1 * min(few_error("cgls", iterations=count) for count in range(1, 12))
    assert few_error("cgls") < 0.6 * few_error("cgls", iterations=100)


@pytest.mark.parametrize(
    "prior",
    [
        "l2",
        "huber",
        *slow("l1", {"lp": {"on": "gradient"}}, "wavelet", "elastic_net", "tv", "hyperbolic", "fair", "denoiser"),
    ],
    ids=str,
)
def test_every_prior_works_without_a_weight(prior):
    scene = posed(beads.scanner(angles=np.arange(0, 180, 7.5), rows=1), noise=0.02)
    assert error("regularized", scene, priors=[prior]) < 0.6 * error("fbp", scene)


@pytest.mark.slow
def test_priors_from_yaml_with_files_and_bounds(cli, tmp_path):
    geometry = beads.scanner(angles=np.arange(0, 180, 30), rows=16)
    truth = posed(geometry)["truth"].values
    for name, values in (
        ("scan", beads.project(geometry)),
        ("before", truth),
        ("mask", ndimage.binary_dilation(truth > 0)),
    ):
        np.save(tmp_path / f"{name}.npy", values)
    priors = [
        "tv",
        {"l2": {"reference": "before.npy", "strength": 3}},
        {"support": {"mask": "mask.npy"}},
        {"bounds": {"max": 0.019}},
    ]
    steps = [{"read": {"path": "scan.npy", "geometry": geometry}}, {"regularized": {"priors": priors}}]
    (tmp_path / "part.yaml").write_text(json.dumps({"steps": steps}))
    assert cli("run", "part.yaml", "--out", "out")[0] == 0
    image = tomoloom.open_result(tmp_path / "out").image.values
    report = (tmp_path / "out/report.html").read_text()
    assert image.min() == 0
    assert image.max() == pytest.approx(0.019)
    assert not image[~np.load(tmp_path / "mask.npy")].any()
    assert beads.error(image, truth) < 0.08
    assert "Choice of the weight" in report
    assert "Convergence" in report

    for setting_, words in [
        ("priors.0=l1", "regularized  "),
        ("priors.0=tvv", "Did you mean `tv`"),
        ("algorithm=cg", "cg needs"),
    ]:
        printed = cli("run", "part.yaml", "--out", "out", "--set", f"regularized.{setting_}")[1]
        assert words in printed
        assert "regularized        cached" not in printed


@pytest.mark.slow
def test_the_robust_term_gives_way_to_outliers():
    scene = few_noisy_views()
    scene["data"].values[np.random.default_rng(1).random(scene["data"].shape) < 0.01] += 2
    assert error("tv", scene, data_term="robust") < 1.2 * few_error("tv")
    assert error("tv", scene) > 1.2 * few_error("tv")


@pytest.mark.slow
def test_photon_weights_help_behind_a_dense_object(tmp_path):
    geometry = beads.scanner(angles=np.arange(0, 180, 2), rows=1, columns=128, pixel=0.4)
    counts = np.random.default_rng(0).poisson(1000 * np.exp(-beads.project(geometry, mu=0.3))).astype(np.uint16)
    errors = {}
    for term in ("least_squares", "weighted", "poisson"):
        steps = {"normalize": {"white_level": 1000}}, {"tv": {"data_term": term}}
        image = beads.run(tmp_path, counts, geometry, *steps, values="counts").image
        errors[term] = beads.error(image, 15 * beads.voxels([image[dim].values for dim in "zyx"]))
    assert max(errors["weighted"], errors["poisson"]) < errors["least_squares"]


class Unmatched(CpuProjector):
    """Its back-projection is blurred and 10% too strong."""

    exact_adjoint = False

    def _adjoint(self, data):
        return 1.1 * ndimage.gaussian_filter(super()._adjoint(data), 0.5)


@pytest.mark.parametrize(
    ("name", "long_run"),
    [
        pytest.param("tv", {"tolerance": 0, "weight": 0.5}, marks=pytest.mark.slow),
        pytest.param("tikhonov", {"tolerance": 0, "weight": 1}, marks=pytest.mark.slow),
        ("sirt", None),
        ("cgls", None),
    ],
)
def test_defaults_stay_stable_with_an_inexact_adjoint(name, long_run, monkeypatch):
    scene = posed(beads.scanner("cone", np.arange(0, 360, 15), rows=10, columns=48), noise=0.02)
    matched = error(name, scene)
    matched_minimum = error(name, scene, weight=long_run["weight"], tolerance=1e-4) if long_run else None
    monkeypatch.setattr("tomoloom.inversion.scan.projector_for", lambda geometry, _: Unmatched(geometry))
    assert error(name, scene) < 1.25 * matched
    if long_run:
        assert error(name, scene, **long_run) < 1.25 * matched_minimum


@pytest.mark.slow
@pytest.mark.parametrize("geometry", UNUSUAL.values(), ids=UNUSUAL)
def test_other_trajectories(geometry, tmp_path):
    operator = tomoloom.projector(geometry, "cpu")
    data = shapes.line_integrals(SOLIDS, operator.geometry.subdivided(2, 2))
    data = data.reshape(len(data), -1, 2, operator.data_shape[2], 2).mean(axis=(2, 4))
    assert dot_test(operator) < 1e-5
    assert beads.error(operator(beads.voxels(operator.geometry.grid.axes)), data) < 0.05
    beads.check(beads.run(tmp_path, data, geometry, {"tv": {"weight": 0.1, "iterations": 30}}).image)
    if geometry is UNUSUAL["helix"]:
        beads.check(beads.run(tmp_path, data, geometry, "fbp").image)
    else:
        with pytest.raises(tomoloom.InputError, match="use an iterative stage"):
            beads.run(tmp_path, data, geometry, "fbp")
