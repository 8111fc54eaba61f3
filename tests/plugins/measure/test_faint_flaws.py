"""A faint flaw is not lost beside an insert, nor taken for something shorter."""

import numpy as np
import pytest
from scipy import ndimage

import drawn
import tube
from tomoloom import Scene
from tomoloom.testing import apply, block_test
from tomoloom_plugins.measure.measure import Measure
from tomoloom_plugins.preprocess.beam_hardening import BeamHardening
from tomoloom_plugins.preprocess.normalize import Normalize
from tomoloom_plugins.reconstruct.fbp import Fbp
from tomoloom_plugins.segment.threshold import Threshold
from tomoloom_plugins.simulate.phantom import Phantom
from tomoloom_plugins.simulate.scanner import Scanner

BENCH = tube.Bench()
VOXEL = 2 / BENCH.columns
VOXEL_MM = BENCH.width_mm / BENCH.columns
PIN_EDGE = 0.44


def pinned_block(*flaws):
    scene = BENCH.scene(BENCH.line_integrals([*tube.pinned("aluminum", half_height=0.35), *flaws]))
    return apply(Threshold(), apply(Fbp(), apply(BeamHardening(), scene)))


@pytest.mark.slow
def test_a_crack_flat_against_a_steel_pin_is_found_once_the_scan_is_corrected():
    crack = tube.ball("aluminum", (PIN_EDGE + 1.5 * VOXEL, 0.03, 0), VOXEL * np.array([0.25, 6, 8]), share=-1)
    cracked = pinned_block(crack)
    assert apply(Measure(), pinned_block())["largest_diameter_mm"].high < 4 * VOXEL_MM
    assert apply(Measure(), cracked)["largest_diameter_mm"].high > 10 * VOXEL_MM
    block_test(Measure(), cracked, thicknesses=(19,), tolerance=1e-3)


@pytest.mark.slow
def test_fine_sponge_between_two_steel_pins_is_found_once_the_scan_is_corrected():
    sponge = tube.ball("aluminum", (0, 0, 0), 6 * VOXEL, share=-0.2)
    assert apply(Measure(), pinned_block(sponge))["largest_diameter_mm"].high > 10 * VOXEL_MM


def test_a_short_crack_that_looks_like_a_faint_pore_may_be_longer():
    between_slices = ((drawn.X / 3.2) ** 2 + (drawn.Y / 2.2) ** 2 < 1) & (np.abs(drawn.Z) < 1 / 3)
    scene = drawn.measured(ndimage.gaussian_filter(drawn.drawn((drawn.BLOCK, 1), (between_slices, 0.5)), 0.5))
    assert drawn.kinds(scene) == ["pore"]
    assert scene["largest_diameter_mm"].high > 5


@pytest.mark.slow
@pytest.mark.parametrize(
    ("seed", "phantom"),
    [(20001, {"size": 96}), (21001, {"size": 64, "defect_size": (0.08, 0.13), "count": 3, "inclusions": 0})],
    ids=["the wall of a bore", "the rim of a large pore"],
)
def test_a_hollow_face_is_no_faint_flaw(seed, phantom):
    geometry = {"beam": "cone", "angles_deg": {"stop": 360, "count": 2 * phantom["size"]}}
    scene = apply(Phantom(voxel_mm=24 / phantom["size"], **phantom), Scene(), seed=seed)
    for stage in (Scanner(geometry=geometry), Normalize(), Fbp(), Threshold(), Measure()):
        scene = apply(stage, scene, seed=seed)
    assert scene["largest_diameter_mm"].value == pytest.approx(scene["true_largest_diameter_mm"].value, rel=0.1)
