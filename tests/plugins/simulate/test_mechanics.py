"""A scanner that is misaligned, and a part that moves."""

import numpy as np
import pytest

from simulating import simulated
from tomoloom import Geometry, InputError, Scene
from tomoloom.testing import apply, block_test
from tomoloom_plugins.simulate.mechanics import Mechanics
from tomoloom_plugins.simulate.phantom import Phantom
from tomoloom_plugins.simulate.scanner import Scanner

MIDDLE = 50
TOP = (0, 0, 10)


def shadow_of(point, beam="parallel", views=4, **faults):
    """The rows and the columns, counted from the detector's middle."""
    angles = np.linspace(0, 2 * np.pi, views, endpoint=False)
    nominal = Geometry.circular(beam, angles, (101, 101), (1, 1), source_to_axis_mm=100, source_to_detector_mm=200)
    rows, columns = Mechanics(**faults).actual(nominal).project(np.array([point], float))
    return rows[:, 0] - MIDDLE, columns[:, 0] - MIDDLE


def test_a_tilted_axis_leans_toward_higher_columns():
    _, columns = shadow_of(TOP, axis_tilt_deg=3, axis_offset_pixels=2)
    np.testing.assert_allclose(columns, 2 + 10 * np.sin(np.radians(3)))


def test_a_leaning_axis_takes_its_top_away_from_the_source():
    rows, _ = shadow_of(TOP, "cone", axis_lean_deg=30)
    np.testing.assert_allclose(rows, 10 * np.cos(np.radians(30)) * 200 / (100 + 5))


def test_a_higher_detector_has_the_shadow_lower():
    rows, _ = shadow_of((0, 0, 0), "cone", detector_height_pixels=3)
    np.testing.assert_allclose(rows, -3)


def test_the_side_of_the_detector_that_is_turned_away_magnifies_more():
    angle = np.radians(10)
    expected = 20 / (np.cos(angle) - 0.1 * np.sin(angle))
    assert shadow_of((10, 0, 0), "cone", detector_yaw_deg=10)[1][0] == pytest.approx(expected)
    assert shadow_of(TOP, "cone", detector_pitch_deg=10)[0][0] == pytest.approx(expected)


def test_drift_moves_the_part_on_its_table():
    rows, columns = shadow_of((0, 0, 0), part_drift_voxels=(6, 0, 3))
    np.testing.assert_allclose(rows, [-1.5, -0.5, 0.5, 1.5])
    np.testing.assert_allclose(columns, [-3, 0, -1, 0], atol=1e-9)


def test_jitter_has_the_stated_spread():
    np.testing.assert_allclose(np.std(shadow_of(TOP, views=2000, jitter_pixels=1.5), axis=1), 1.5, rtol=0.05)


def test_later_steps_are_not_told():
    faulty = simulated(photons=None, jitter_pixels=1, axis_lean_deg=2, part_drift_voxels=(1, 2, 3))
    np.testing.assert_array_equal(faulty["geometry"].matrices(), simulated(photons=None)["geometry"].matrices())


def test_motion_and_scatter_do_not_depend_on_the_blocks():
    scanner = Scanner(photons=None, jitter_pixels=1, part_drift_voxels=(1, 2, 3), scatter_percent=5)
    block_test(scanner, apply(Phantom(kind="ellipsoids", size=48, slices=8), Scene()))


def test_a_fan_cannot_lean():
    with pytest.raises(InputError, match="axis_lean_deg takes a parallel or cone beam"):
        simulated(geometry={"beam": "fan"}, axis_lean_deg=1)
