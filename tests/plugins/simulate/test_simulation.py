import numpy as np
import pytest

import beads
import tomoloom
from tomoloom import Scene
from tomoloom.testing import apply
from tomoloom_plugins.preprocess.normalize import Normalize
from tomoloom_plugins.simulate import shapes
from tomoloom_plugins.simulate.phantom import Phantom
from tomoloom_plugins.simulate.scanner import Scanner


@pytest.mark.parametrize("beam", ["parallel", "fan", "cone"])
def test_solids_project_as_the_conventions_say(beam):
    geometry = beads.scanner(beam, [0, 33, 140, 250], center=30.2)
    solids = np.array([shapes.solid(center, (radius,) * 3, beads.MU) for center, radius in beads.BEADS])
    rays = shapes.line_integrals(solids, tomoloom.projector(geometry).geometry.subdivided(2, 2))
    assert beads.error(rays.reshape(4, 40, 2, 64, 2).mean(axis=(2, 4)), beads.project(geometry)) < 1e-4


@pytest.mark.parametrize("kind", ["casting", "shepp_logan", "ellipsoids"])
@pytest.mark.parametrize("beam", ["parallel", "cone"])
def test_the_truth_is_what_was_scanned(kind, beam):
    scene = apply(Phantom(kind=kind, size=64), Scene())
    scene = apply(Scanner(photons=None, geometry={"beam": beam, "angles_deg": [0, 50, 210]}), scene)
    operator = tomoloom.operators.backend.projector_for(scene["geometry"], "cpu")
    assert beads.error(operator(scene["truth"].values), scene["data"]) < 0.05


def test_the_noise_is_poisson_plus_electronic():
    scene = apply(Phantom(kind="ellipsoids", count=0, size=48), Scene())
    scene = apply(Scanner(photons=400, electronic_noise=15, dark_level=50), scene)
    assert scene["data"].values.mean() == pytest.approx(450, rel=0.002)
    assert scene["data"].values.var() == pytest.approx(400 + 15**2, rel=0.02)
    assert scene["flat"].values.var() == pytest.approx((400 + 15**2) / 40, rel=0.1)
    assert abs(apply(Normalize(), scene)["data"].values.mean()) < 0.003


def test_a_volume_file_is_not_scanned_with_the_operator_that_reconstructs_it(tmp_path):
    geometry = beads.scanner(angles=[0, 30, 77])
    operator = tomoloom.projector(geometry)
    np.save(tmp_path / "beads.npy", volume := beads.voxels(operator.geometry.grid.axes))
    steps = [
        {"phantom": {"path": tmp_path / "beads.npy", "voxel_mm": 1}},
        {"scan": {"photons": None, "geometry": geometry}},
    ]
    data = tomoloom.run({"steps": steps}, tmp_path / "out").data
    assert beads.error(data, beads.project(geometry)) < 0.05
    assert beads.error(data, operator(volume)) > 0.002


@pytest.mark.slow
def test_the_demo_finds_the_truth(cli, tmp_path):
    status, printed = cli("demo")
    result = tomoloom.open_result(tmp_path / "results/demo")
    assert status == 0
    assert result.attrs["summary"]["verdict"] == "pass"
    assert "Verdict: pass" in printed
    assert beads.value(result, "porosity_percent") == pytest.approx(
        beads.value(result, "true_porosity_percent"), rel=0.1
    )
    assert beads.value(result, "center") == pytest.approx((result.sizes["column"] - 1) / 2 + 3.4, abs=0.1)
    assert beads.value(result, "matthews") > 0.98
