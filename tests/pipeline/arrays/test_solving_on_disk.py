"""The solvers on arrays on disk, against the same in memory, and resumed from their checkpoints."""

from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import count
from unittest.mock import patch

import numpy as np
import pytest
import xarray as xr

import beads
import tomoloom
from tomoloom.arrays.disk import Disk, DiskArray
from tomoloom.execution.job import Job
from tomoloom.inversion.iterative import Iterative
from tomoloom.inversion.scan import ScanInversion
from tomoloom.store.checkpoints import Checkpoints
from trajectories import STAGES, posed

SMALL = beads.scanner("cone", np.arange(0, 360, 15), rows=20, columns=24, pixel=1.7)
FEW = {"iterations": 4, "weight": 0.3}
SOLVES = {
    "tv": ("tv", FEW),
    "tv, weight chosen": ("tv", {"iterations": 4}),
    "tikhonov": ("tikhonov", FEW),
    **{name: (name, {"iterations": 4}) for name in ("landweber", "sirt", "sart", "cgls", "mlem")},
    "ista": ("regularized", FEW | {"algorithm": "ista", "data_term": "poisson", "priors": ["l1"]}),
    "fista": ("tv", FEW | {"algorithm": "fista", "data_term": "robust"}),
    "admm": ("regularized", FEW | {"algorithm": "admm", "priors": ["wavelet", "l1", {"bounds": {"max": 0.015}}]}),
    "denoiser": ("regularized", FEW | {"priors": ["denoiser"]}),
}


@pytest.mark.parametrize(("name", "parameters"), SOLVES.values(), ids=SOLVES)
@pytest.mark.slow
def test_stages_agree_on_disk(name, parameters, tmp_path, monkeypatch):
    stage = STAGES[name](**parameters)
    scene = posed(SMALL, noise=0.01)
    monkeypatch.delattr(DiskArray, "__array__")
    expected = Job(stage, scene).whole()
    found = Job(stage, scene, disk=Disk(tmp_path, 10**7)).whole()
    assert type(found["image"]) is DiskArray
    assert beads.error(found["image"][...], expected["image"]) < 1e-4


@pytest.mark.parametrize(
    "geometry",
    [beads.scanner("fan", np.arange(0, 360, 9), 20, 30), SMALL | {"helix_pitch_mm": 9}],
    ids=["fan", "helix"],
)
@pytest.mark.slow
def test_a_reference_and_a_support_on_disk(geometry, tmp_path):
    H = tomoloom.projector(geometry)
    scene = posed(geometry, data=H(beads.voxels(H.geometry.grid.axes)))
    np.save(tmp_path / "before.npy", scene["truth"].values)
    priors = ["tv", {"l2": {"reference": tmp_path / "before.npy"}}, {"support": {"mask": tmp_path / "before.npy"}}]
    stage = STAGES["regularized"](priors=priors, **FEW)
    expected = Job(stage, scene).whole()
    found = Job(stage, scene, disk=Disk(tmp_path, 3_000_000)).whole()
    assert beads.error(found["image"][...], expected["image"]) < 1e-4


THREE = FEW | {"draws": 3}
POSTERIORS = {
    "bayes": ("bayes", THREE),
    "jmap": ("bayes", THREE | {"variances": "jmap", "rounds": 3, "prior": "gauss_markov", "iterations": 3}),
    "variational": ("bayes", THREE | {"prior": "student_t", "rounds": 2, "draws": 2, "iterations": 3}),
    "gibbs": ("bayes", THREE | {"variances": "gibbs", "rounds": 8, "iterations": 2, "prior": "gaussian"}),
    "potts": ("potts", FEW | {"rounds": 4}),
    "markov": ("potts", FEW | {"rounds": 4, "within": "markov", "classes": 2}),
    "segment": ("potts", {"rounds": 4, "source": "image"}),
}


def posterior_job(name, parameters, **more):
    scene = posed(beads.scanner("cone", np.arange(0, 360, 15), rows=10, columns=24, pixel=1.7), noise=0.01)
    scene = scene.updated({"image": scene["truth"]})
    return Job(STAGES[name](**parameters).phases(scene)[0], scene, **more)


def arrays_of(outputs):
    arrays = {name: item.data if isinstance(item, xr.DataArray) else item for name, item in outputs.items()}
    return {name: item[...] for name, item in arrays.items() if isinstance(item, np.ndarray | DiskArray)}


@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        pytest.param(*case, id=label, marks=[pytest.mark.slow] if label in ("gibbs", "variational") else [])
        for label, case in POSTERIORS.items()
    ],
)
@pytest.mark.slow
def test_posteriors_agree_on_disk(name, parameters, tmp_path, monkeypatch):
    monkeypatch.delattr(DiskArray, "__array__")
    expected = posterior_job(name, parameters).whole()
    found = posterior_job(name, parameters, disk=Disk(tmp_path, 10**7)).whole()
    assert not any(isinstance(getattr(item, "data", item), np.ndarray | memoryview) for item in found.values())
    for variable, values in arrays_of(expected).items():
        assert beads.error(arrays_of(found)[variable].astype(float), values) < 1e-4, variable


def stop_after_calls(last):
    calls = count(1)

    def progress(*_):
        if next(calls) == last:
            raise KeyboardInterrupt

    return progress


@pytest.mark.parametrize(("name", "parameters"), POSTERIORS.values(), ids=POSTERIORS)
def test_posteriors_resume_to_the_same_bits(name, parameters, tmp_path, monkeypatch):
    """Each attempt is stopped after a few iterations, rounds or draws."""
    monkeypatch.setenv("TOMOLOOM_CHECKPOINT_S", "0")
    found = None
    attempts = 0
    while not found:
        attempts += 1
        assert attempts < 20
        with suppress(KeyboardInterrupt):
            job = posterior_job(name, parameters, progress=stop_after_calls(2 if parameters.get("source") else 3))
            found = replace(job, checkpoint=Checkpoints(tmp_path)).whole()
    assert attempts > 2
    np.testing.assert_equal(arrays_of(found), arrays_of(posterior_job(name, parameters).whole()))


def test_stacks_of_volumes_go_from_disk_to_the_store(tmp_path):
    steps = {"bayes": THREE}, {"potts": FEW | {"rounds": 2}}
    np.save(tmp_path / "scan.npy", beads.project(SMALL))
    experiment = {"steps": [{"read": {"path": tmp_path / "scan.npy", "geometry": SMALL}}, *steps]}
    expected = tomoloom.run(experiment, tmp_path / "roomy")
    with patch.object(Iterative, "fits", lambda *_: False):
        found = tomoloom.run(experiment, tmp_path / "tight")
    for name in ("probabilities", "labels"):
        assert beads.error(found[name].astype(float), expected[name]) < 1e-4
    draws = [tomoloom.open_result(tmp_path / out, step="bayes").draws for out in ("tight", "roomy")]
    assert beads.error(*draws) < 1e-4


def test_a_sample_that_does_not_fit_stays_on_disk(tmp_path):
    scene = posed(SMALL)
    data = scene["data"].values

    def sample_of(values):
        return ScanInversion(values, np.exp(-values), scene["geometry"], "cpu").sample().problem.data

    expected = sample_of(data)
    found = sample_of(Disk(tmp_path, 500_000).assemble(data.shape, data.dtype, lambda views: data[views]))
    assert type(found.g) is DiskArray
    assert beads.error(found.g, expected.g) < 1e-5
    assert beads.error(found.w, expected.w) < 1e-5


def stop_at(last):
    def progress(done, total):
        if done == last:
            raise KeyboardInterrupt

    return progress


@pytest.mark.parametrize(
    ("name", "parameters", "on_disk"),
    [*((*solve, False) for solve in SOLVES.values()), (*SOLVES["tv"], True), (*SOLVES["cgls"], True)],
    ids=[*SOLVES, "tv on disk", "cgls on disk"],
)
def test_a_solve_resumes_to_the_same_bits(name, parameters, on_disk, tmp_path, monkeypatch):
    monkeypatch.setenv("TOMOLOOM_CHECKPOINT_S", "0")
    scene = posed(beads.scanner("cone", np.arange(0, 360, 15), rows=12, columns=24, pixel=1.7), noise=0.01)
    disk = Disk(tmp_path, 10**7) if on_disk else None
    counts = []
    job = partial(Job, STAGES[name](**parameters), scene, disk=disk)
    with pytest.raises(KeyboardInterrupt):
        job(checkpoint=Checkpoints(tmp_path / "saved", disk), progress=stop_at(3)).whole()
    found = job(checkpoint=Checkpoints(tmp_path / "saved", disk), progress=lambda done, _: counts.append(done)).whole()
    expected = job().whole()
    assert counts == [3, 4]
    assert np.array_equal(found.pop("image")[...], expected.pop("image")[...])
    assert found == expected
