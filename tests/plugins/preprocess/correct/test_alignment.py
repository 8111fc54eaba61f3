"""The geometry and the motion that `correct` finds, on exact line integrals through balls."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import lab
from lab import Setup
from tomoloom import InputError, Pictures
from tomoloom.operators import mean_of_groups
from tomoloom.testing import apply, block_test, scene_of
from tomoloom_plugins.preprocess.correct.correct import CorrectAxis, CorrectMotion
from tomoloom_plugins.preprocess.correct.stage import Correcting
from tomoloom_plugins.preprocess.find_center import FindCenter
from tomoloom_plugins.preprocess.pose import Pose
from tomoloom_plugins.preprocess.projections import Projections
from tomoloom_plugins.simulate import shapes

SLOW = pytest.mark.slow
CONE = Setup(columns=56, rows=40, views=84, column_offset=1.3)
SCANNERS = {
    "cone": CONE,
    "short scan": replace(CONE, arc_deg=210, views=56),
    "half turn": replace(CONE, beam="parallel", arc_deg=180, views=48),
    "offset detector": replace(CONE, columns=40, width_mm=30 * 40 / 56, column_offset=10.4),
    "one slice": replace(CONE, beam="fan", rows=1),
    "many views": replace(CONE, beam="parallel", rows=16, views=200),
}


class Align(Correcting):
    name = "align_only"
    aligns = ("axis", "motion")


@cache
def part():
    random = np.random.default_rng(0)
    pores = [shapes.solid(at, [1.2] * 3, -0.05) for at in random.uniform(-1, 1, (14, 3)) * (5.5, 4, 3)]
    return np.array([shapes.solid((0.5, 0, 0), (11, 9, 7.5), 0.05), *pores])


def beads():
    places = np.random.default_rng(0).uniform(-1, 1, (20, 3)) * (9, 9, 7)
    return np.array([shapes.solid(at, [1.5] * 3, 0.1) for at in places])


def scanned(setup, noise=0.004, solids=part):
    rays = setup.true_geometry().subdivided(3, 3)
    data = mean_of_groups(shapes.line_integrals(solids(), rays), 3, 3)
    data += np.random.default_rng(1).normal(0, noise, data.shape)
    return scene_of(data=data, geometry=setup.geometry())


def shaken(setup, size=1.5):
    path = np.random.default_rng(2).normal(0, size, (setup.views, 3))
    return replace(setup, path=path * [1, 1, setup.rows > 16])


def shift_errors(scene, setup):
    """Up and across, as root mean squares in pixels. Where the part stands on average cannot be known."""
    angles = setup.geometry().angles
    up = scene["view_shifts"].values[:, 0] - setup.path[:, 2]
    across = scene["view_shifts"].values[:, 1] - setup.path[:, 0] * np.cos(angles) - setup.path[:, 1] * np.sin(angles)
    across += scene["center"].value - (setup.columns - 1) / 2 - setup.column_offset
    standing = np.c_[np.cos(angles), np.sin(angles)]
    across -= standing @ np.linalg.lstsq(standing, across)[0]
    return up.std(), np.sqrt(np.mean(across**2))


def error_of_geometry(scene):
    """How far the data are from what the beads give in the scene's geometry."""
    expected = mean_of_groups(shapes.line_integrals(beads(), scene["geometry"].subdivided(3, 3)), 3, 3)
    return np.std(scene["data"].values - expected)


def each_scanner(quick):
    return pytest.mark.parametrize(
        "name", [name if name in quick else pytest.param(name, marks=SLOW) for name in SCANNERS]
    )


@each_scanner(quick=["half turn"])
def test_a_sound_scan_keeps_its_values_and_gets_its_center(name):
    setup = SCANNERS[name]
    before = scanned(setup)
    scene = apply(Align(), before)
    np.testing.assert_array_equal(scene["data"], before["data"])
    assert scene["center"].value == pytest.approx((setup.columns - 1) / 2 + setup.column_offset, abs=0.1)
    assert "lean_deg" not in scene
    assert lab.doubts_in(scene) == {}


@each_scanner(quick=["half turn", "one slice"])
def test_jitter_is_recovered(name):
    setup = shaken(SCANNERS[name])
    scene = apply(Align(), scanned(setup))
    assert max(shift_errors(scene, setup)) < 0.15
    assert scene["jitter_pixels"].value == pytest.approx(1.5, abs=0.35)
    assert lab.doubts_in(scene) == {}


@SLOW
def test_a_part_that_drifted_is_sharp_again_and_no_longer_doubted():
    setup = replace(CONE, path=np.outer(np.linspace(-0.5, 0.5, CONE.views), [2, 1, 2]))
    before = scanned(setup, noise=0)
    scene = apply(CorrectMotion(), before)
    assert max(shift_errors(scene, setup)) < 0.05
    assert "jitter_pixels" not in scene
    assert isinstance(scene["motion_pictures"], Pictures)
    assert "motion" in lab.judged(before, "find_center", "fbp")
    assert lab.judged(scene, "fbp") == {}


@SLOW
@pytest.mark.parametrize("beam", ["cone", "parallel"])
def test_roll_and_lean_are_found_and_undone(beam):
    before = scanned(replace(CONE, beam=beam, roll_deg=-1.5, lean_deg=2), noise=0, solids=beads)
    scene = apply(CorrectAxis(), before)
    assert scene["roll_deg"].value == pytest.approx(-1.5, abs=0.1)
    assert scene["lean_deg"].value == pytest.approx(2, abs=0.1)
    assert scene["geometry"].is_circular  # so that `measure` keeps its checks
    assert lab.judged(scene, "fbp") == {}
    assert error_of_geometry(scene) < error_of_geometry(apply(FindCenter(tilt=False), before)) / 3


@SLOW
def test_a_raised_detector_gives_the_row_of_the_source():
    scene = apply(CorrectAxis(), scanned(replace(CONE, row_offset=5)))
    assert scene["source_row"].value == pytest.approx(19.5 - 5, abs=0.5)


@pytest.mark.parametrize(("error", "expected"), [(0.1, 0.1), (2, 0)])
def test_a_stated_center_gives_way_only_if_it_is_wrong(error, expected):
    scene = scanned(SCANNERS["one slice"])
    true = 27.5 + CONE.column_offset
    scene = apply(Align(), scene.updated({"geometry": scene["geometry"].with_center(true + error)}))
    assert scene["center"].value == pytest.approx(true + expected, abs=0.05)


def test_stretched_angles_are_doubted_and_not_taken_for_drift():
    scene = apply(Align(), scanned(replace(SCANNERS["one slice"], true_arc_deg=370)))
    assert "farther than the angles say" in scene["inconsistent"].text


def test_an_interior_scan_gets_no_drift_and_keeps_its_center():
    scene = scanned(replace(SCANNERS["half turn"], width_mm=12, rows=12), solids=beads)
    result = apply(Align(), scene.updated({"geometry": scene["geometry"].with_center(28.8)}))
    assert "view_shifts" not in result
    assert result["center"].value == pytest.approx(28.8, abs=0.3)


def test_a_limited_angle_passes_with_a_stated_center_and_is_refused_without():
    scene = scanned(replace(SCANNERS["one slice"], arc_deg=90))
    with pytest.raises(InputError, match="cover 90 degrees"):
        apply(Align(), scene)
    stated = scene.updated({"geometry": scene["geometry"].with_center(28.8)})
    np.testing.assert_array_equal(apply(Align(), stated)["data"], scene["data"])


def test_blocks_do_not_matter():
    assert block_test(CorrectMotion(), scanned(shaken(SCANNERS["one slice"])), (7,)) > 7


@settings(max_examples=10, deadline=None, derandomize=True)
@given(roll=st.floats(-0.1, 0.1), first=st.integers(0, 39), count=st.integers(1, 12))
def test_some_rows_are_corrected_as_they_are_among_all(roll, first, count):
    geometry = CONE.geometry().views(slice(0, 3))
    random = np.random.default_rng(0)
    data = random.random(geometry.shape, np.float32)
    corrected = Pose(random.normal(0, 1, (3, 2)), roll=roll).applied(Projections(geometry, lambda *index: data[index]))
    rows = slice(first, first + count)
    np.testing.assert_allclose(corrected[:, rows], corrected[:, :][:, rows], atol=1e-4)
