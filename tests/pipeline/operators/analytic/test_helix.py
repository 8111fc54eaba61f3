"""Katsevich's formula, against analytic balls and discs."""

import numpy as np
import pytest

import beads
import tomoloom
from tomoloom.inversion import covered_slices
from tomoloom.operators import fbp
from tomoloom_plugins.simulate import shapes
from trajectories import as_vectors, built, project, tilted

ANGLES = np.arange(0, 720, 4.0)


def helix(angles=ANGLES, pitch=24.0, **more):
    return built("cone", angles, **{"rows": 20, "columns": 48, "helix_pitch_mm": pitch} | more)


def doubts(result):
    return [doubt["name"] for doubt in result.attrs["summary"]["doubts"]]


def test_the_stage_gives_the_beads(tmp_path):
    scan = beads.scanner("cone", ANGLES, rows=20, columns=48, helix_pitch_mm=24.0)
    result = beads.run(tmp_path, project(helix()), scan, "fbp")
    beads.check(result.image)
    assert not doubts(result)


@pytest.mark.slow
@pytest.mark.parametrize(
    "scan",
    [
        lambda: helix(pitch=-24.0),
        lambda: helix(-ANGLES),
        lambda: helix(pitch=35.0),
        lambda: helix(np.arange(0, 2160, 4.0), pitch=6.0),
        lambda: helix(np.r_[0:300:2.0, 300:720:5.0]),
        lambda: helix(center=25.3, columns=49, center_row=11.0),
        lambda: helix(source_to_axis_mm=50.0),
        lambda: helix(pixel=(0.6, 1.0), rows=34, grid={"voxel_mm": 0.7}),
        lambda: tilted(helix(), 2, -3, 4),
    ],
    ids=["down", "backward", "steep", "flat", "uneven", "off center", "wide fan", "oblong pixels", "tilted"],
)
def test_any_helix_gives_the_beads(scan, tmp_path):
    geometry = scan()
    beads.check(beads.run(tmp_path, project(geometry), as_vectors(geometry), "fbp").image)


@pytest.mark.slow
def test_flat_discs_come_out_right_in_a_wide_cone():
    """These are what a circular scan cannot give. The cone is 15 degrees to each side."""
    geometry = helix(np.arange(0, 900, 2.0), pitch=50.0, rows=48, columns=64, source_to_axis_mm=90.0)
    heights = np.arange(-24, 25, 12)
    discs = np.array([shapes.solid((0, 0, height), (24, 24, 3), 1, form="cylinder") for height in heights])
    data = shapes.line_integrals(discs, geometry.subdivided(4, 1)).reshape(-1, 48, 4, 64).mean(axis=2)
    profile = fbp(data, geometry)[:, 22:42, 22:42].mean(axis=(1, 2))
    z = geometry.grid.axes[0]
    np.testing.assert_allclose(np.interp(heights, z, profile), 1, atol=0.02)
    np.testing.assert_allclose(np.interp(heights + 6, z, profile), 0, atol=0.02)


def test_slabs_add_up_to_the_whole():
    geometry = helix()
    data = np.random.default_rng(0).standard_normal(geometry.shape, np.float32)
    whole = fbp(data, geometry)
    slabs = [fbp(data, geometry, slices=slice(*ends)) for ends in ((0, 3), (3, 20), (20, None))]
    np.testing.assert_allclose(np.concatenate(slabs), whole, atol=1e-5 * np.abs(whole).max())


def test_an_object_that_passes_the_ends_is_right_up_to_them_and_raises_a_doubt(tmp_path):
    geometry = helix()
    result = beads.run(tmp_path, project(geometry, [((0.0, 0.0, 0.0), 21.0)]), as_vectors(geometry), "fbp")
    is_covered = covered_slices(geometry)
    on_axis = result.image.values[:, 24, 24]
    np.testing.assert_allclose(on_axis[is_covered], beads.MU, rtol=0.02)
    assert not on_axis[~is_covered].any()
    assert doubts(result) == ["short_helix"]


@pytest.mark.parametrize(
    ("scan", "cause"),
    [
        (lambda: helix(pitch=40.0), "rises 40 mm a turn, and it needs 4 to 36"),
        (lambda: helix(pitch=3.0), "rises 3 mm a turn"),
        (lambda: helix(center=8.0), "axis to project to the detector's middle"),
        (lambda: helix(np.r_[0:300:4.0, 330:720:4.0]), "gap of 34 degrees"),
        (lambda: helix(np.arange(0, 200, 4.0)), "too short"),
        (lambda: built("parallel", ANGLES, helix_pitch_mm=9.0), "a cone beam's helix"),
    ],
)
def test_a_helix_that_lacks_rays_is_refused_with_the_cause(scan, cause):
    with pytest.raises(tomoloom.InputError, match=f"{cause}.*use an iterative stage"):
        covered_slices(scan())
