"""Arrays on disk, the tiled projector and the solvers on top of them, against the same in memory."""

import gc
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import count
from unittest.mock import patch

import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

import beads
import tomoloom
from tomoloom.arrays.disk import Disk, DiskArray, slabwise
from tomoloom.arrays.functions import dot, library, noise_like, total
from tomoloom.execution.job import Job
from tomoloom.inversion.iterative import Iterative
from tomoloom.inversion.posed_scan import PosedScan
from tomoloom.operators import tiled
from tomoloom.operators.backend import projector_for
from tomoloom.solvers.transforms import Gradient, Transform, Wavelet
from tomoloom.store.checkpoints import Checkpoints
from tomoloom.testing import dot_test
from trajectories import STAGES, UNUSUAL, posed

SHAPE = (21, 7, 5)
A, B = np.random.default_rng(0).normal(size=(2, *SHAPE)).astype(np.float32)


def stored(disk, values, band=None):
    array = DiskArray(disk, values.shape, values.dtype, band)
    array[...] = values
    return array


@pytest.fixture(scope="module")
def disk(tmp_path_factory):
    return Disk(tmp_path_factory.mktemp("scratch"), 10**6, workers=3)


@given(st.tuples(*(st.slices(size) | st.integers(-size, size - 1) for size in SHAPE)), st.none() | st.integers(1, 7))
def test_any_selection_reads_back(disk, key, band):
    assert np.array_equal(stored(disk, A, band)[key], A[key])


FORMULAS = {
    "arithmetic": lambda a, b: 2 * a - b / (1 + abs(a) ** 0.5),
    "comparison": lambda a, b: library(a).where(a > b, a, 0.0),
    "shared plane": lambda a, b: np.maximum(a, B[3]) * B[:, :1, :1],
    "parts": lambda a, b: np.sum(np.stack([a, b]) ** 2, axis=0, keepdims=True) * a,
    "take": lambda a, b: np.take(a, np.array([20, 3, 3, 9]), axis=0),
    "in place": lambda a, b: (c := a + 0).__iadd__(b) + c,
    "halo": lambda a, b: slabwise(partial(ndimage.uniform_filter, size=5), a, halo=2),
    "noise": lambda a, b: noise_like(a, 3),
    **{
        type(K).__name__: lambda a, b, K=K: K.adjoint(K(a) * b)
        for K in (Transform(), Gradient((0.5, 1, 1)), Wavelet((0, 1, 2), 2))
    },
}


@pytest.mark.parametrize("formula", FORMULAS.values(), ids=FORMULAS)
def test_formulas_give_numpys_bits(disk, formula):
    found, expected = formula(stored(disk, A), stored(disk, B)), formula(A, B)
    assert (type(found), found.dtype) == (DiskArray, expected.dtype)
    assert np.array_equal(found[...], expected)


def test_sums_do_not_depend_on_the_workers(disk):
    sums = {
        (dot(a := stored(place, A), stored(place, B)), total(a), float(np.max(a)))
        for place in (disk, Disk(disk.folder, 10**6))
    }
    assert list(sums) == [pytest.approx((np.vdot(A.astype(float), B), A.sum(dtype=float), A.max()), rel=1e-5)]


def test_files_go_with_their_array_and_nothing_large_is_read(tmp_path):
    array = 1 + stored(Disk(tmp_path, A.nbytes - 1), A)
    with pytest.raises(tomoloom.InputError, match="raise --memory"):
        np.asarray(array)
    assert len(list(tmp_path.iterdir())) == 1
    del array
    gc.collect()
    assert not list(tmp_path.iterdir())


CONE = beads.scanner("cone", np.arange(0, 360, 9), rows=50, columns=24, pixel=1.5, source_to_axis_mm=60)
GEOMETRIES = {
    "cone": CONE,
    "cone, fine voxels": CONE | {"grid": {"shape": [70, 20, 20], "voxel_mm": 0.2}},
    "cone, tall grid": CONE | {"grid": {"shape": [90, 12, 12], "voxel_mm": 1.0}},
    "parallel": beads.scanner(angles=np.arange(0, 180, 9), rows=44, columns=20),
    "fan, thin slices": beads.scanner("fan", np.arange(20), 20, 20, grid={"shape": [50, 20, 20], "voxel_mm": 0.37}),
    "parallel, thick slices": beads.scanner(
        "parallel", np.arange(20), 60, 20, grid={"shape": [26, 9, 9], "voxel_mm": 2.2}
    ),
    **UNUSUAL,
}


@pytest.mark.parametrize("geometry", GEOMETRIES.values(), ids=GEOMETRIES)
def test_tiles_add_up_to_the_whole_projector(geometry, tmp_path, monkeypatch):
    monkeypatch.setattr(tiled, "_THICKEST", 16)
    whole = tomoloom.projector(geometry, "cpu")
    disk = Disk(tmp_path, 2 * tiled.least_memory(whole.geometry), workers=16)
    H = tiled.TiledProjector(whole.geometry, partial(projector_for, backend="cpu"), disk)
    assert min(map(len, (H.slabs, H.bands, H.tiles))) > 1
    image, data = (np.random.default_rng(0).normal(size=shape) for shape in (H.image_shape, H.data_shape))
    assert beads.error(H(image)[...], whole(image)) < 2e-5
    assert beads.error(H.adjoint(data)[...], whole.adjoint(data)) < 2e-5


def test_the_tiled_adjoint_is_exact(tmp_path):
    class OnHost(tiled.TiledProjector):
        def _forward(self, image):
            return super()._forward(image)[...]

        def _adjoint(self, data):
            return super()._adjoint(data)[...]

    geometry = tomoloom.projector(CONE).geometry
    dot_test(OnHost(geometry, partial(projector_for, backend="cpu"), Disk(tmp_path, tiled.least_memory(geometry))))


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
def test_stages_agree_on_disk(name, parameters, tmp_path, monkeypatch):
    stage, scene = STAGES[name](**parameters), posed(SMALL, noise=0.01)
    monkeypatch.delattr(DiskArray, "__array__")
    expected, found = (Job(stage, scene, disk=disk).whole() for disk in (None, Disk(tmp_path, 10**7)))
    assert type(found["image"]) is DiskArray
    assert beads.error(found["image"][...], expected["image"]) < 1e-4


@pytest.mark.parametrize(
    "geometry",
    [beads.scanner("fan", np.arange(0, 360, 9), 20, 30), SMALL | {"helix_pitch_mm": 9}],
    ids=["fan", "helix"],
)
def test_a_reference_and_a_support_on_disk(geometry, tmp_path):
    scene = posed(geometry, data=(A := tomoloom.projector(geometry))(beads.voxels(A.geometry.grid.axes)))
    np.save(tmp_path / "before.npy", scene["truth"].values)
    priors = ["tv", {"l2": {"reference": tmp_path / "before.npy"}}, {"support": {"mask": tmp_path / "before.npy"}}]
    stage = STAGES["regularized"](priors=priors, **FEW)
    expected, found = (Job(stage, scene, disk=disk).whole() for disk in (None, Disk(tmp_path, 3_000_000)))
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


@pytest.mark.parametrize(("name", "parameters"), POSTERIORS.values(), ids=POSTERIORS)
def test_posteriors_agree_on_disk(name, parameters, tmp_path, monkeypatch):
    monkeypatch.delattr(DiskArray, "__array__")
    expected, found = (posterior_job(name, parameters, disk=disk).whole() for disk in (None, Disk(tmp_path, 10**7)))
    assert not any(isinstance(getattr(item, "data", item), np.ndarray | memoryview) for item in found.values())
    for variable, values in arrays_of(expected).items():
        assert beads.error(arrays_of(found)[variable].astype(float), values) < 1e-4, variable


@pytest.mark.parametrize(("name", "parameters"), POSTERIORS.values(), ids=POSTERIORS)
def test_posteriors_resume_to_the_same_bits(name, parameters, tmp_path, monkeypatch):
    """Each attempt is stopped after a few iterations, rounds or draws."""
    monkeypatch.setenv("TOMOLOOM_CHECKPOINT_S", "0")
    found, attempts = None, 0
    while not found:
        attempts, calls = attempts + 1, count(1)
        assert attempts < 20
        with suppress(KeyboardInterrupt):
            stop = stop_at(2 if parameters.get("source") else 3)
            job = posterior_job(name, parameters, progress=lambda *_, stop=stop, calls=calls: stop(next(calls), 0))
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
    data, geometry = scene["data"].values, scene["geometry"]
    expected, found = (
        PosedScan(values, np.exp(-values), geometry, "cpu").sample().problem.data
        for values in (data, stored(Disk(tmp_path, 500_000), data))
    )
    assert type(found.g) is DiskArray
    assert max(beads.error(found.g, expected.g), beads.error(found.w, expected.w)) < 1e-5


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
    disk, counts = Disk(tmp_path, 10**7) if on_disk else None, []
    job = partial(Job, STAGES[name](**parameters), scene, disk=disk)
    with pytest.raises(KeyboardInterrupt):
        job(checkpoint=Checkpoints(tmp_path / "saved", disk), progress=stop_at(3)).whole()
    found = job(checkpoint=Checkpoints(tmp_path / "saved", disk), progress=lambda done, _: counts.append(done)).whole()
    expected = job().whole()
    assert counts == [3, 4]
    assert np.array_equal(found.pop("image")[...], expected.pop("image")[...])
    assert found == expected


@pytest.mark.parametrize("file", ["*/*/c.2.0.0", "content.json"])
def test_a_damaged_checkpoint_counts_as_none(file, tmp_path):
    saved = Checkpoints(tmp_path)
    saved.save("solver", {"f": A, "trust": 0.625})
    assert np.array_equal(saved.load("solver")["f"], A)
    path = next(tmp_path.glob(f"solver/{file}"))
    content = bytearray(path.read_bytes())
    content[max(content.find(b"0.625") + 2, 0)] ^= 1
    path.write_bytes(content)
    assert saved.load("solver") is None
