from importlib import import_module

import numpy as np
import pytest

import beads
import tomoloom
from tomoloom.operators import backend
from tomoloom.operators.analytic import fbp
from tomoloom.operators.cpu.projector import CpuProjector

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
    operator = tomoloom.projector(geometry)
    assert isinstance(operator, gpu.AstraProjector)
    assert beads.error(operator(beads.voxels(operator.geometry.grid.axes)), beads.project(geometry)) < 0.06


@pytest.mark.gpu
def test_gpu_fdk_matches_the_cpu():
    geometry = beads.scanner("cone", np.arange(0, 215), center=30.7)
    built, data = tomoloom.projector(geometry).geometry, beads.project(geometry)
    assert beads.error(fbp(data, built, backend="astra"), fbp(data, built)) < 0.03
