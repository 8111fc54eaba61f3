"""Cupping is undone."""

import numpy as np
import pytest
from scipy import ndimage

import tube
from simulating import simulated
from tomoloom.testing import apply, block_test
from tomoloom_plugins.measure.measure import Measure
from tomoloom_plugins.preprocess.beam_hardening import BeamHardening
from tomoloom_plugins.reconstruct.fbp import Fbp
from tomoloom_plugins.segment.threshold import Threshold


@pytest.mark.slow
def test_beam_hardening_is_undone():
    def unevenness(*stages):
        scene = simulated(
            *stages, Fbp(), phantom={"kind": "casting", "size": 128, "voxel_mm": 0.4}, spectrum={"kvp": 100}
        )
        metal = ndimage.binary_erosion(np.isclose(scene["truth"].values[4], 0.075), iterations=2)
        return scene["image"].values[4][metal].std() / scene["image"].values[4][metal].mean()

    assert unevenness() > 0.06
    assert unevenness(BeamHardening()) < 0.02


def test_given_hardening_coefficients():
    before, after = simulated()["data"].values, simulated(BeamHardening(coefficients=[0.2]))["data"].values
    np.testing.assert_allclose(after, before + 0.2 * before**2, atol=1e-6)


def test_a_clean_scan_is_left_as_it_is():
    clean = simulated(phantom={"kind": "casting"})
    scene = apply(BeamHardening(), clean)
    np.testing.assert_array_equal(scene["data"], clean["data"])
    assert scene["cupping_percent"].value == 0


@pytest.mark.slow
def test_the_correction_does_not_depend_on_the_blocks():
    scene = simulated(
        phantom={"kind": "casting", "size": 64, "slices": 20, "material": "Fe", "voxel_mm": 0.3},
        geometry={"beam": "cone"},
        spectrum={"kvp": 160},
        scatter_percent=3,
    )
    assert apply(BeamHardening(), scene)["scatter_percent"].value > 5
    assert block_test(BeamHardening(), scene) > 7


@pytest.mark.slow
def test_measure_does_not_correct_again():
    def measured(*stages):
        casting = {"kind": "casting", "size": 96, "slices": 12, "voxel_mm": 0.4}
        return simulated(*stages, Fbp(), Threshold(), Measure(), phantom=casting, spectrum={"kvp": 100})

    alone = measured()
    after = measured(BeamHardening())
    assert "restored" in alone
    assert "restored" not in after
    assert after["porosity_percent"].value == pytest.approx(alone["porosity_percent"].value, rel=0.05)


@pytest.mark.slow
def test_the_streaks_of_pins_that_end_are_no_sure_defects():
    bench = tube.Bench(rows=80, scatter=0.01)
    scene = bench.scene(bench.line_integrals(tube.pinned("plastic", half_height=0.5, radius=0.14)))
    for stage in (Fbp(), Threshold(), Measure()):
        scene = apply(stage, scene)
    assert scene["defect_count"].low == 0
