import numpy as np
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage
from skimage.measure import euler_number

import tomoloom
from beads import value
from tomoloom import Grid, Scene, volume_template
from tomoloom.testing import apply, scene_of
from tomoloom_plugins.measure.samples.network import PoreNetwork
from tomoloom_plugins.segment.threshold import Threshold


def field(shape, seed=0):
    values = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=shape), 1.5, mode="wrap")
    return values / values.std()


def measured(is_pore, **parameters):
    return apply(PoreNetwork(**parameters), scene_of(labels=np.uint8(~is_pore)), thickness=16)


@settings(max_examples=8, deadline=None, derandomize=True)
@given(st.integers(0, 99), st.floats(-1.3, -0.5))
def test_clusters_agree_with_scipy_and_scikit_image(seed, level):
    is_pore = field((33, 20, 26), seed) < level
    scene = measured(is_pore, fills_volume=True)
    clusters, count = ndimage.label(is_pore)
    assert scene["cluster_count"].value == count
    assert scene["euler_number"].value == euler_number(is_pore, connectivity=1)
    for axis, name in enumerate("zyx"):
        through = np.intersect1d(clusters.take(0, axis), clusters.take(-1, axis))
        share = np.isin(clusters[is_pore], through).mean()
        assert scene[f"percolating_{name}_percent"].value == pytest.approx(100 * share)
        assert scene[f"percolates_{name}"].value == (share > 0)


@pytest.mark.parametrize("voxel_mm", [(0.5, 0.5, 0.5), (1.0, 0.5, 0.5)])
def test_a_ball_has_its_surface(voxel_mm):
    grid = Grid((40, 40, 40), voxel_mm)
    z, y, x = np.ix_(*grid.axes)
    labels = volume_template(grid).copy(data=np.uint8((z - 0.1) ** 2 + (y - 0.2) ** 2 + x**2 > 8**2))
    scene = apply(PoreNetwork(), Scene().updated({"labels": labels}))
    assert scene["surface_area_mm2"].value == pytest.approx(4 * np.pi * 8**2, rel=0.015)


@pytest.mark.parametrize(("plug", "expected"), [(0.0, (1, 1)), (0.45, (0, 1)), (0.55, (0, 1)), (1.0, (0, 0))])
def test_percolation_through_a_gray_throat_is_in_doubt(plug, expected):
    image = np.ones((20, 12, 12), np.float32)
    image[:, 4:8, 4:8] = 0
    image[9, 4:8, 4:8] = plug
    scene = apply(PoreNetwork(), apply(Threshold(levels=0.5), scene_of(image=image)))
    assert scene["percolates_z"].ends == expected
    assert scene["percolates_x"].ends == (0, 0)


def test_a_sample_in_air_has_its_own_porosity_and_a_skin_seals_it():
    is_pore = field((60, 90, 90)) < 0
    z, y, x = np.ogrid[:60, :90, :90]
    radius = np.hypot(y - 45, x - 45)
    is_air = (radius > 32) | (np.abs(z - 30) > 24)
    scene = measured(is_air | (is_pore & (radius < 30)))
    assert scene["pore_volume_percent"].value == pytest.approx(50, abs=4)
    assert scene["percolates_z"].ends == (1, 1)
    assert scene["percolates_x"].value == 0


def test_a_slanted_leak_through_a_sample_in_air_cannot_pass():
    z, y, x = np.ogrid[:70, :90, :90]
    is_air = (np.hypot(y - 45, x - 45) > 36) | (np.abs(z - 35) > 22)
    scene = measured(is_air | (np.hypot(y - 45, x - z - 10) < 1.5))
    assert scene["percolates_z"].high == 1
    assert scene["percolates_y"].high == 0


@pytest.mark.parametrize(("norm", "radius"), [(2, 50), (2, 48.5), (np.inf, 49)])
def test_a_solid_that_grazes_the_volumes_sides_has_no_pores(norm, radius):
    is_air = np.linalg.norm(np.indices((100, 100)) - 49.5, norm, axis=0) > radius
    scene = measured(np.broadcast_to(is_air, (100, 100, 100)))
    assert scene["pore_volume_percent"].value == 0


def test_the_air_does_not_dilute_a_third_class():
    labels = np.zeros((60, 60, 60), np.uint8)
    labels[15:45, 15:45, 15:45] = 1 + (field((30, 30, 30)) > 0)
    scene = apply(PoreNetwork(label=2), scene_of(labels=labels))
    assert scene["pore_volume_percent"].value == pytest.approx(50, abs=8)


def test_fiberform_is_open_all_through(data, tmp_path):
    np.save(tmp_path / "felt.npy", tifffile.imread(data / "porous_volumes/100_fiberform.tif"))
    read = {"path": tmp_path / "felt.npy", "values": "image"}
    rules = [{"quantity": f"percolates_{axis}", "min": 1} for axis in "xyz"]
    steps = [{"read": read}, {"threshold": {"levels": 89.5}}, "pore_network", {"accept": {"rules": rules}}]
    result = tomoloom.run({"steps": steps}, tmp_path / "out")
    assert value(result, "pore_volume_percent") == pytest.approx(83.3, abs=0.05)
    assert result.attrs["summary"]["verdict"] == "pass"
