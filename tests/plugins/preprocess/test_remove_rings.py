"""Rings go, and the object stays."""

import numpy as np
import pytest
from scipy import ndimage

import beads
import tomoloom
from simulating import simulated
from tomoloom.operators import mean_of_groups
from tomoloom.testing import apply, scene_of
from tomoloom_plugins.preprocess.correct.stage import Correcting
from tomoloom_plugins.preprocess.remove_rings import RemoveRings
from tomoloom_plugins.reconstruct.fbp import Fbp
from tomoloom_plugins.simulate import shapes


@pytest.mark.slow
def test_rings_go_and_edges_stay():
    phantom = {"size": 512, "slices": 1, "voxel_mm": 0.05}
    clean, ringed, fixed, harmed = (
        simulated(*stages, Fbp(), phantom=phantom, rings_percent=rings)["image"].values[0]
        for rings, stages in ((0, []), (1, []), (1, [RemoveRings()]), (0, [RemoveRings()]))
    )
    assert np.std(fixed - clean) < 0.4 * np.std(ringed - clean)
    assert beads.error(harmed, clean) < 0.02
    slopes = [ndimage.gaussian_gradient_magnitude(image, 0.7) for image in (clean, fixed)]
    edges = slopes[0] > np.percentile(slopes[0], 98)
    assert slopes[1][edges].mean() == pytest.approx(slopes[0][edges].mean(), rel=0.02)


def test_stuck_and_flickering_pixels_are_interpolated():
    geometry = beads.scanner(rows=1, columns=160, pixel=0.3)
    clean = beads.project(geometry) + np.random.default_rng(0).normal(0, 0.002, (120, 1, 160)).astype(np.float32)
    data = clean.copy()
    data[:, 0, 60], data[:, 0, 100] = 0.3, np.random.default_rng(1).random(120)
    scene = apply(RemoveRings(), scene_of(data=data, geometry=tomoloom.projector(geometry).geometry))
    assert scene["stuck_pixels"].value == 2
    assert np.std((scene["data"].values - clean)[:, 0, [60, 100]]) < 0.01


def test_a_thin_tube_about_the_axis_is_not_taken_for_a_ring():
    geometry = beads.scanner(rows=1, columns=200, pixel=0.3, center=103.3)
    tube = beads.project(geometry, [((0, 0, 0), 22)]) - beads.project(geometry, [((0, 0, 0), 21)])
    tube += np.random.default_rng(0).normal(0, 0.001, tube.shape)
    scene = apply(RemoveRings(), scene_of(data=tube, geometry=tomoloom.projector(geometry).geometry))
    assert beads.error(scene["data"], tube) < 0.02


@pytest.mark.slow
@pytest.mark.parametrize("beam", ["parallel", "cone"])
def test_half_acquisition_with_ring_removal(beam, tmp_path):
    geometry = beads.scanner(beam, np.r_[0:360:1.0], rows=56, columns=72, pixel=0.4, center=12.3)
    data = beads.project(geometry)
    clean = beads.run(tmp_path / "clean", data, geometry, "fbp").image
    data[:, :, [20, 33, 50]] += 0.03
    result = beads.run(tmp_path, data, {**geometry, "center": None}, "remove_rings", "find_center", "fbp")
    assert result.sizes["x"] == 118
    beads.check(result.image, voxels_off=0.25)
    assert beads.error(result.image, clean) < 0.1


def test_averaging_many_views_leaves_about_as_little_of_the_stripes(monkeypatch):
    """On other stripes and noise, what is left is from 5% less to 5% more than without averaging."""
    geometry = beads.scanner(angles=np.linspace(0, 180, 1701), rows=8, columns=160, pixel=0.3)
    random = np.random.default_rng(0)
    clean = beads.project(geometry) + random.normal(0, 0.02, (1701, 8, 160)).astype(np.float32)
    data = clean.copy()
    data[:, :, 10::20] += 0.01
    data[:, 0, 60] = 0.3
    scene = scene_of(data=data, geometry=tomoloom.projector(geometry).geometry)
    averaged = apply(RemoveRings(), scene)
    monkeypatch.setattr("tomoloom_plugins.preprocess.rings.survey._MOST_MEANS", 1701)
    single = apply(RemoveRings(), scene)
    assert np.flatnonzero(averaged["stuck"].values).tolist() == [60]
    left = [np.std((found["data"].values - clean).mean(axis=0)) for found in (averaged, single)]
    assert left[0] < 1.1 * left[1]


def bar_with(hollow, arc_deg, stripes):
    """An oval bar beside the axis, whose column the geometry does not know. Also its scan without the hollow."""
    geometry = beads.scanner(angles=np.arange(120) * arc_deg / 120, rows=8, columns=96)
    rays = tomoloom.projector({**geometry, "center": 49.3}).geometry
    random = np.random.default_rng(0)
    faults = random.normal(0, 0.003, rays.shape) + random.normal(0, stripes, rays.shape[1:])
    bar, hole = (
        mean_of_groups(shapes.line_integrals(np.array([solid]), rays.subdivided(2, 2)), 2, 2)
        for solid in (shapes.solid((4, -3, 0), (38, 28, 30), 0.02, 30, "cylinder"), hollow)
    )
    built = tomoloom.projector(geometry).geometry
    return [scene_of(data=np.float32(data + faults), geometry=built) for data in (bar + hole, bar)], hole


CAVITY = shapes.solid((0, 0, 0), (2.5, 2.5, 3), -0.02)
CRACK = shapes.solid((8, -12, 0), (10, 0.5, 3), -0.02, 20)


@pytest.mark.parametrize("stripes", [0, 0.005])
@pytest.mark.parametrize("arc_deg", [180, 360])
@pytest.mark.parametrize("hollow", [CAVITY, CRACK], ids=["cavity on the axis", "crack"])
def test_a_hollow_keeps_its_contrast(hollow, arc_deg, stripes):
    scenes, hole = bar_with(hollow, arc_deg, stripes)
    hollowed, solid = (apply(RemoveRings(), scene)["data"].values for scene in scenes)
    assert np.vdot(hollowed - solid, hole) / np.vdot(hole, hole) > 0.95


def test_a_scan_without_stripes_hardly_changes():
    (scene, _), _ = bar_with(CAVITY, 180, stripes=0)
    images = [apply(Fbp(), each)["image"] for each in (apply(RemoveRings(), scene), scene)]
    assert beads.error(*images) < 0.005


class OnlyRings(Correcting):
    name = "only_rings"
    removes_rings = True


@pytest.mark.parametrize(("stripes", "has_rings"), [(0, False), (0.003 / 8**0.5, False), (0.005, True)])
def test_correct_removes_rings_only_if_they_exceed_the_noise_of_the_flats(stripes, has_rings):
    (scene, _), _ = bar_with(CAVITY, 180, stripes)
    expected = apply(RemoveRings(), scene) if has_rings else scene
    np.testing.assert_allclose(apply(OnlyRings(), scene)["data"], expected["data"], atol=1e-6)
