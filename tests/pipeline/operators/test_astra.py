from importlib import import_module

import numpy as np
import pytest

import beads
import tomoloom
from tomoloom.arrays import device
from tomoloom.arrays.disk import Disk
from tomoloom.execution.job import Job
from tomoloom.operators import backend
from tomoloom.operators.analytic import fbp
from tomoloom.operators.cpu.projector import CpuProjector
from tomoloom.store.checkpoints import Checkpoints
from tomoloom.testing import apply, scene_of
from tomoloom_plugins.learn.learned import Learned
from tomoloom_plugins.reconstruct.regularized import Tv

astra = pytest.importorskip("astra")
gpu = pytest.importorskip("tomoloom.operators.gpu")


def lopsided(beam, **more):
    return beads.scanner(
        beam,
        np.arange(3, 360, 20),
        **{"center": 29.2, "grid": {"shape": [40, 56, 70], "center_mm": [0, 2, -1]}, **more},
    )


@pytest.mark.parametrize(("beam", "rows", "kernel"), [("parallel", 1, "linear"), ("fan", 40, "line_fanflat")])
def test_2d_conversion_through_astras_cpu_projectors(beam, rows, kernel):
    geometry = lopsided(beam, rows=rows, grid={"shape": [rows, 56, 70], "center_mm": [0, 2, -1]})
    ours = tomoloom.projector(geometry, "cpu")
    theirs, data = gpu.AstraProjector(ours.geometry), beads.project(geometry)
    theirs.slice_projector = kernel
    assert beads.error(theirs(beads.voxels(ours.geometry.grid.axes)), data) < 0.06
    assert beads.error(ours(theirs.adjoint(data)), ours(ours.adjoint(data))) < 0.03


@pytest.mark.parametrize("beam", ["parallel", "cone"])
def test_3d_conversion_through_astras_point_projection(beam):
    geometry = lopsided(beam, pixel=(0.8, 1.0))
    built, (center, _) = tomoloom.projector(geometry, "cpu").geometry, beads.BEADS[2]
    shadow = beads.project(geometry, [(center, 3.0)])
    scan = gpu.projection_geometry(built, 3)
    volume = gpu.volume_geometry(built.grid, 3)
    handle = astra.data3d.create("-sino", scan)
    assert astra.data3d.dimensions(handle) == (40, 18, 64)
    astra.data3d.delete(handle)
    assert (volume["option"]["WindowMinX"], volume["option"]["WindowMaxY"]) == (-36, 30)
    assert astra.geom_size(volume) == (40, 56, 70)
    for view, picture in enumerate(shadow):
        column, row = import_module("astra.experimental").projectPoint(scan, *center, view)
        rows, columns = np.indices(picture.shape)
        assert np.average(columns, weights=picture) == pytest.approx(column, abs=0.05)
        assert np.average(rows, weights=picture) == pytest.approx(row, abs=0.05)


class Mirrored(CpuProjector):
    def _forward(self, image):
        return super()._forward(image[:, ::-1].copy())


class Broken(CpuProjector):
    def _adjoint(self, data):
        raise RuntimeError("out of memory")


@pytest.mark.parametrize(
    ("stand_in", "used", "note"),
    [(CpuProjector, "astra", None), (Mirrored, "cpu", "projection differs"), (Broken, "cpu", "out of memory")],
)
def test_astra_is_used_only_if_it_agrees(stand_in, used, note, monkeypatch, tmp_path):
    monkeypatch.setattr(backend, "gpu_present", lambda: True)
    monkeypatch.setattr(gpu, "AstraProjector", stand_in)
    monkeypatch.setattr("tomoloom.operators.analytic.has_room", lambda *_, **__: False)
    geometry = beads.scanner("cone")
    result = beads.run(tmp_path, beads.project(geometry), geometry, "fbp")
    summary = result.attrs["summary"]
    assert summary["steps"][1]["backend"] == used
    assert note in summary["notes"][0] if note else not summary["notes"]
    beads.check(result.image)


def test_asking_for_astra_without_a_gpu_is_an_error(monkeypatch):
    monkeypatch.setattr(backend, "gpu_present", lambda: False)
    with pytest.raises(tomoloom.InputError, match="no CUDA device"):
        tomoloom.projector(beads.scanner(), "astra")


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
    built, data = tomoloom.projector(geometry).geometry, beads.project(geometry)
    assert beads.error(fbp(data, built, backend="astra"), fbp(data, built)) < 0.03


@pytest.mark.gpu
def test_arrays_reach_the_gpu_and_return_unchanged():
    pytest.importorskip("cupy")
    values = np.random.default_rng(0).random((9, 700, 1001), np.float32)[:, ::-1]
    np.testing.assert_array_equal(device.to_host(2 * device.to_device(values)), 2 * values)


@pytest.mark.gpu
@pytest.mark.parametrize("beam", ["parallel", "cone"])
def test_tv_is_as_accurate_on_the_gpu_despite_the_inexact_adjoint(beam):
    geometry = beads.scanner(beam, np.arange(0, 360, 17))
    built, data = tomoloom.projector(geometry).geometry, beads.project(geometry)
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
    data, save, saves = beads.project(geometry), Checkpoints.save, []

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
def test_a_shipped_network_gives_the_same_image_on_the_gpu(monkeypatch):
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available():
        pytest.skip("PyTorch finds no CUDA device")
    from test_learned import ellipse_scan

    job = Job(Learned(weights="ellipses"), ellipse_scan(), backend="astra")
    found = job.whole()["image"]
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert beads.error(found, apply(job.stage, job.scene)["image"]) < 0.01


@pytest.mark.gpu
def test_tiles_on_disk_project_on_the_gpu(tmp_path):
    geometry = beads.scanner("cone", np.arange(0, 360, 11))
    built = tomoloom.projector(geometry).geometry
    scene, stage = scene_of(data=beads.project(geometry), geometry=built), Tv(weight=0.1, iterations=10)
    whole, tiled = (
        Job(stage, scene, backend="astra", disk=disk).whole()["image"] for disk in (None, Disk(tmp_path, 4_000_000))
    )
    assert beads.error(tiled, whole) < 0.01
