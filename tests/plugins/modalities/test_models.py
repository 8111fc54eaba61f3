"""Every forward model goes through the same solvers, store and report."""

import json
from functools import cache
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from scipy import io, sparse

import tomoloom
from marks import slow
from modeled import after, error
from tomoloom import ForwardModel, InputError, Operator, Stage, hookimpl
from tomoloom.execution.job import Job
from tomoloom.inversion import ModelInversion
from tomoloom.operators.geometry import Grid
from tomoloom.plugin import registry
from tomoloom.plugin.model import model_of
from tomoloom.testing import dot_test

SMALL = {
    "noise": ("simulate_blur", {"size": 48, "blur": {}, "noise_percent": 10}),
    "blur": ("simulate_blur", {"size": 48, "blur": {"motion_pixels": 6, "motion_deg": 30}}),
    "acoustic": ("simulate_acoustic", {"cell_mm": 60, "sources": [{"x_mm": 120}], "microphones": 12, "seconds": 0.2}),
    "microwave": ("simulate_microwave", {"object": "rod", "cells": 14, "antennas": 10, "frequencies_ghz": [1]}),
    "eeg": ("simulate_eeg", {"voxel_mm": 30, "sensors": 48, "dipoles": [{"at_mm": (30, -30, 60)}]}),
    "meg": ("simulate_eeg", {"voxel_mm": 30, "sensors": 48, "dipoles": [{"at_mm": (30, -30, 60)}], "kind": "meg"}),
    "mri": ("simulate_mri", {"size": 32, "acceleration": 3}),
    "emission": ("simulate_emission", {"size": 32}),
    "matrix": ("simulate_matrix", {"unknowns": 64, "data": 96}),
}
SPARSE = {"acoustic", "eeg", "meg"}


@cache
def simulated(case):
    return after(None, SMALL[case][0], **SMALL[case][1])


@pytest.mark.parametrize("case", SMALL)
def test_adjoints_are_exact(case):
    scene = simulated(case)
    dot_test(model_of(scene).operator(scene))
    H = ModelInversion(scene).H
    dot_test(H)
    dot_test(H.subset(np.array([0])))


@pytest.mark.parametrize("method", ["tikhonov", "cgls", *slow("tv", "bayes")])
@pytest.mark.parametrize("case", SMALL)
def test_the_same_stages_solve_each(case, method):
    found = after(simulated(case), method, **({"draws": 4, "rounds": 3} if method == "bayes" else {}))
    image, truth = found["image"].values, found["truth"].values
    if case in SPARSE:
        assert image.argmax() == truth.argmax()
    else:
        assert error(image, truth) < 0.3
    if method == "bayes":
        assert found["draws"].shape == (4, *truth.shape)
        assert np.mean(np.abs(image - truth) <= 3 * found["std"].values) > 0.7
        assert np.median(found["std"]) < 0.5 * truth.max()


@pytest.mark.slow
@pytest.mark.parametrize("name", ["eeg", "mri", "matrix"])
def test_configs_run_without_files_and_are_cached(name, tmp_path):
    result = tomoloom.run(f"configs/{name}.yaml", tmp_path)
    page = (tmp_path / "report.html").read_text("utf-8")
    assert result.attrs["model"]["caption"] in page
    assert ("The estimate" if name == "matrix" else "Slices through") in page
    assert result.image.dims == ("z", "y", "x")
    assert all(step["cached"] for step in tomoloom.run(f"configs/{name}.yaml", tmp_path).attrs["summary"]["steps"])


def test_stages_for_other_data_say_so():
    for name in ("normalize", "find_center", "remove_rings", "crop", "bin", "beam_hardening", "fbp", "wiener"):
        with pytest.raises(InputError, match=r"for CT scans|model `blur`"):
            for phase in registry.components(Stage)[name]().phases(simulated("mri")):
                phase.describe(simulated("mri"))
                Job(phase, simulated("mri")).inputs()


def test_a_scan_replaces_a_model_and_the_reverse():
    scan = after(after(simulated("mri"), "phantom", size=16, count=0), "scan")
    assert "model" not in scan
    assert "geometry" in scan
    assert "geometry" not in after(scan, "simulate_matrix")


def test_a_problem_that_does_not_fit_is_refused(tmp_path):
    with pytest.raises(InputError, match="it needs about"):
        tomoloom.run({"steps": [{"simulate_blur": {"size": 1024}}, {"bayes": {"draws": 200}}]}, tmp_path, memory="1GB")


@pytest.mark.parametrize("form", ["npy", "npz", "mtx", "csv", "complex.npy", "complex.npz"])
def test_a_users_matrix_gives_the_ridge_solution(form, tmp_path):
    random, path = np.random.default_rng(0), tmp_path / f"matrix.{form}"
    matrix = random.normal(size=(30, 12)) * (random.random((30, 12)) < 0.5)
    matrix = matrix * np.exp(1j * random.normal(size=(30, 12))) if "complex" in form else matrix
    writers = {
        ".npy": np.save,
        ".npz": lambda path, values: sparse.save_npz(path, sparse.csr_array(values)),
        ".mtx": lambda path, values: io.mmwrite(path, sparse.coo_array(values)),
        ".csv": lambda path, values: np.savetxt(path, values, delimiter=","),
    }
    writers[path.suffix](path, matrix)
    np.save(tmp_path / "g.npy", g := random.normal(size=30))
    read = {"path": str(tmp_path / "g.npy"), "model": {"matrix": {"matrix": str(path)}}}
    result = tomoloom.run({"steps": [{"read": read}, {"tikhonov": {"weight": 0.3, "tolerance": 1e-7}}]}, tmp_path / "o")
    f = result["complex_image" if "complex" in form else "image"].values.ravel()
    # Without a shape there are no neighbors, so H' (g - H f) is a multiple of f: the weight times a mean diagonal.
    multiples = matrix.conj().T @ (g - matrix @ f) / f
    np.testing.assert_allclose(multiples, multiples.real.mean(), rtol=0.02)
    assert multiples.real.mean() == pytest.approx(0.3 * np.sum(np.abs(matrix) ** 2) / 12, rel=0.6)


class Sums(Operator):
    def __init__(self, count):
        self.image_shape = self.data_shape = (count,)

    def _forward(self, image):
        return np.cumsum(image)

    def _adjoint(self, data):
        return np.cumsum(data[::-1])[::-1]


class Integral(ForwardModel):
    name = "integral"
    step_mm: float = 1

    def read(self, path):
        data = xr.DataArray(np.loadtxt(path), dims="place")
        return {"data": data, "model": self.on(Grid((1, 1, data.size), (self.step_mm,) * 3))}

    def operator(self, scene):
        return Sums(scene["data"].size)


def test_an_outside_plugin_adds_a_model(tmp_path, monkeypatch):
    class Plugin:
        @hookimpl
        def tomoloom_components(self):
            return [Integral]

    plugins = (*registry.installed(), Plugin())
    monkeypatch.setattr(registry, "installed", lambda: plugins)
    truth = np.repeat([1, -2, 0.5], 40)
    np.savetxt(path := tmp_path / "sums.txt", np.cumsum(truth) + np.random.default_rng(0).normal(0, 0.3, 120))

    def run(step_mm, method="tv"):
        read = {"path": str(path), "model": {"integral": {"step_mm": step_mm}}}
        return tomoloom.run({"steps": [{"read": read}, method]}, tmp_path / "out")

    assert error(run(1).image.values.ravel(), truth) < 0.1
    assert run(2).x.attrs["spacing"] == 2
    monkeypatch.setattr(Integral, "version", 2)
    with pytest.raises(InputError, match="stored by version 1"):
        run(2, "tikhonov")


@pytest.mark.slow
def test_emission_counts_from_files_keep_their_scale(tmp_path):
    scene = simulated("emission")
    for name in ("data", "attenuation"):
        np.save(tmp_path / f"{name}.npy", scene[name].values)
    geometry = {"beam": "parallel", "angles_deg": {"stop": 180}, "detector": {"pixel_mm": 8}}
    model = {"emission": {"geometry": geometry, "attenuation": tmp_path / "attenuation.npy"}}
    read = after(None, "read", path=tmp_path / "data.npy", model=model)
    for name, options in {"corrected_fbp": {}, "mlem": {"subsets": 4}, "tv": {"data_term": "kullback_leibler"}}.items():
        image = after(read, name, **options)["image"].values
        assert image[0, 8:24, 8:24].sum() == pytest.approx(scene["truth"].values[0, 8:24, 8:24].sum(), rel=0.03)
        assert error(image, scene["truth"].values) < 0.3


def test_mri_predicts_held_out_samples_of_a_measured_brain(data, tmp_path):
    kspace = np.load(data / "mri_kspace/cartesian_ksp.npy")
    held = np.random.default_rng(1).random(kspace.shape[1:]) < 0.1
    held &= kspace.any(axis=0)
    np.save(tmp_path / "kspace.npy", kspace * ~held)
    found = after(
        after(None, "read", path=tmp_path / "kspace.npy", model="mri"), "tv", weight=0.01, noise=1e-3, iterations=40
    )
    assert error(found["kspace"].values[:, 0][:, held], kspace[:, held]) < 0.5


@pytest.mark.parametrize("shape", [(1, 9, 7), (4, 6, 5)])
def test_mri_with_given_sensitivities_is_numpys_centered_transform(shape, tmp_path):
    random, axes = np.random.default_rng(0), (1, 2, 3)
    maps = random.normal(size=(2, *shape)) + 1j * random.normal(size=(2, *shape))
    image = (3 + random.random(shape)) * 1j
    maps += 5
    np.save(tmp_path / "maps.npy", maps)
    np.save(
        tmp_path / "k.npy",
        np.fft.fftshift(np.fft.fftn(np.fft.ifftshift(maps * image, axes), None, axes, "ortho"), axes),
    )
    scene = after(None, "read", path=tmp_path / "k.npy", model={"mri": {"sensitivities": tmp_path / "maps.npy"}})
    assert error(after(scene, "zero_filling")["complex_image"].values, image) < 1e-4
    assert error(after(scene, "tv", weight=1e-4)["complex_image"].values, image) < 1e-2


@pytest.mark.parametrize(
    ("read", "words"),
    [
        ({"model": "mry"}, "Did you mean `mri`"),
        ({"model": "mri"}, "expected complex k-space"),
        ({"model": "matrix"}, "give `matrix`"),
        ({"model": {"matrix": {"matrix": "g.npy"}}}, "there are 36 data"),
        ({"model": "eeg"}, "give either"),
        ({"model": "microwave"}, "not UTF-8"),
        ({"blur": {"psf": "none.npy"}}, "does not exist"),
        ({"blur": {"sigma_pixels": 9}}, "larger than the picture"),
        ({"blur": {"psf": "nan.npy"}}, "NaN"),
        ({"blur": {}, "values": "counts"}, "give only one of `blur`"),
    ],
)
def test_bad_input_is_named(read, words, cli):
    np.save("g.npy", np.ones((6, 6)))
    np.save("nan.npy", np.full((3, 3), np.nan))
    Path("bad.yaml").write_text(json.dumps({"steps": [{"read": {"path": "g.npy", **read}}, "tv"]}))
    status, printed = cli("check", "bad.yaml")
    assert status == 2
    assert words in " ".join(printed.split())
