"""ASTRA's projectors. Its CPU code checks our conversion of the geometry; the other tests need a GPU."""

from importlib import import_module

import numpy as np
import pytest

import beads
import tomoloom
from tomoloom.arrays.disk import Disk
from tomoloom.execution.job import Job
from tomoloom.operators.analytic.reconstruction import fbp
from tomoloom.store.checkpoints import Checkpoints
from tomoloom.testing import scene_of
from tomoloom_plugins.reconstruct.regularized import Tv

astra = pytest.importorskip("astra")
gpu = pytest.importorskip("tomoloom.operators.gpu")


def lopsided(beam, **more):
    return beads.scanner(
        beam,
        np.arange(3, 360, 20),
        **{"center": 29.2, "grid": {"shape": [40, 56, 70], "center_mm": [0, 2, -1]}, **more},
    )


@pytest.mark.slow
@pytest.mark.parametrize(("beam", "rows", "kernel"), [("parallel", 1, "linear"), ("fan", 40, "line_fanflat")])
def test_2d_conversion_through_astras_cpu_projectors(beam, rows, kernel):
    geometry = lopsided(beam, rows=rows, grid={"shape": [rows, 56, 70], "center_mm": [0, 2, -1]})
    ours = tomoloom.projector(geometry, "cpu")
    theirs = gpu.AstraProjector(ours.geometry)
    theirs.slice_projector = kernel
    data = beads.project(geometry)
    assert beads.error(theirs(beads.voxels(ours.geometry.grid.axes)), data) < 0.06
    assert beads.error(ours(theirs.adjoint(data)), ours(ours.adjoint(data))) < 0.03


@pytest.mark.parametrize("beam", ["parallel", "cone"])
def test_3d_conversion_through_astras_point_projection(beam):
    geometry = lopsided(beam, pixel=(0.8, 1.0))
    built = tomoloom.projector(geometry, "cpu").geometry
    center, _ = beads.BEADS[2]
    shadow = beads.project(geometry, [(center, 3.0)])
    scan = gpu.projection_geometry(built, 3)
    volume = gpu.volume_geometry(built.grid, 3)
    handle = astra.data3d.create("-sino", scan)
    assert astra.data3d.dimensions(handle) == (40, 18, 64)
    astra.data3d.delete(handle)
    assert volume["option"]["WindowMinX"] == -36
    assert volume["option"]["WindowMaxY"] == 30
    assert astra.geom_size(volume) == (40, 56, 70)
    for view, picture in enumerate(shadow):
        column, row = import_module("astra.experimental").projectPoint(scan, *center, view)
        rows, columns = np.indices(picture.shape)
        assert np.average(columns, weights=picture) == pytest.approx(column, abs=0.05)
        assert np.average(rows, weights=picture) == pytest.approx(row, abs=0.05)


@pytest.mark.gpu
@pytest.mark.parametrize(("beam", "rows"), [("parallel", 1), ("parallel", 40), ("fan", 40), ("cone", 40)])
def test_the_gpu_projects_analytic_spheres(beam, rows):
    geometry = beads.scanner(beam, rows=rows, center=29.2)
    operator = tomoloom.projector(geometry, "astra")
    assert isinstance(operator, gpu.AstraProjector)
    assert beads.error(operator(beads.voxels(operator.geometry.grid.axes)), beads.project(geometry)) < 0.06


@pytest.mark.gpu
def test_gpu_fdk_matches_the_cpu():
    geometry = beads.scanner("cone", np.arange(0, 215), center=30.7)
    built = tomoloom.projector(geometry).geometry
    data = beads.project(geometry)
    assert beads.error(fbp(data, built, backend="astra"), fbp(data, built)) < 0.03


@pytest.mark.gpu
@pytest.mark.parametrize("beam", ["parallel", "cone"])
def test_tv_is_as_accurate_on_the_gpu_despite_the_inexact_adjoint(beam):
    geometry = beads.scanner(beam, np.arange(0, 360, 17))
    built = tomoloom.projector(geometry).geometry
    data = beads.project(geometry)
    scene = scene_of(data=data + np.random.default_rng(0).normal(0, 0.01, data.shape).astype("f4"), geometry=built)
    cpu, astra = (
        beads.error(Job(Tv(), scene, backend=name).whole()["image"], beads.voxels(built.grid.axes))
        for name in ("cpu", "astra")
    )
    assert astra < 1.1 * cpu


@pytest.mark.gpu
@pytest.mark.parametrize(
    "step",
    [
        {"bayes": {"weight": 0.2, "draws": 2}},
        {"bayes": {"prior": "student_t", "weight": 0.2, "draws": 2, "rounds": 1, "iterations": 30}},
        {"potts": {"weight": 0.2}},
    ],
)
def test_bayesian_stages_run_on_the_gpu(step, tmp_path):
    geometry = beads.scanner("cone", np.arange(0, 360, 11))
    data = beads.project(geometry)
    result = beads.run(tmp_path, data + np.random.default_rng(0).normal(0, 0.003, data.shape), geometry, step)
    assert result.attrs["summary"]["steps"][1]["backend"] == "astra"
    assert beads.error(result["image"], beads.voxels([result[dim].values for dim in "zyx"])) < 0.2
    assert 0 < result["std"].values.mean() < 0.2 * beads.MU


@pytest.mark.gpu
@pytest.mark.parametrize("step", [{"tv": {"weight": 0.1, "iterations": 8}}, {"cgls": {"iterations": 8}}], ids=str)
def test_a_solve_on_the_gpu_resumes_from_its_checkpoint(step, tmp_path, monkeypatch):
    geometry = beads.scanner("cone", np.arange(0, 360, 11))
    data = beads.project(geometry)
    save = Checkpoints.save
    saves = []

    def save_and_stop(*arguments):
        saves.append(save(*arguments))
        if len(saves) == 4:
            raise KeyboardInterrupt

    (tmp_path / "clean").mkdir()
    expected = beads.run(tmp_path / "clean", data, geometry, step).image
    monkeypatch.setenv("TOMOLOOM_CHECKPOINT_S", "0")
    monkeypatch.setattr(Checkpoints, "save", save_and_stop)
    with pytest.raises(KeyboardInterrupt):
        beads.run(tmp_path, data, geometry, step)
    assert beads.error(beads.run(tmp_path, data, geometry, step).image, expected) < 1e-4
    assert len(saves) <= 9


@pytest.mark.gpu
def test_a_shipped_network_gives_the_same_image_on_the_gpu(tmp_path, monkeypatch):
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available():
        pytest.skip("PyTorch finds no CUDA device")
    geometry = beads.scanner(angles=np.arange(0, 180, 6), rows=1, columns=183, grid={"shape": [1, 128, 128]})
    data = beads.project(geometry, [((0, 0, 0), 48), ((20, 12, 0), 12), ((-25, -6, 0), 8)])
    data += np.random.default_rng(0).normal(0, 0.025 * data.mean(), data.shape)
    step = {"learned": {"weights": "ellipses"}}
    found = beads.run(tmp_path / "gpu", data, geometry, step).image
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr("tomoloom.operators.backend.gpu_present", lambda: False)
    assert beads.error(found, beads.run(tmp_path / "cpu", data, geometry, step).image) < 0.01


@pytest.mark.gpu
def test_tiles_on_disk_project_on_the_gpu(tmp_path):
    geometry = beads.scanner("cone", np.arange(0, 360, 11))
    built = tomoloom.projector(geometry).geometry
    scene = scene_of(data=beads.project(geometry), geometry=built)
    stage = Tv(weight=0.1, iterations=10)
    whole = Job(stage, scene, backend="astra").whole()["image"]
    tiled = Job(stage, scene, backend="astra", disk=Disk(tmp_path, 4_000_000)).whole()["image"]
    assert beads.error(tiled, whole) < 0.01
