"""`find_center` sets a leaning axis upright."""

import numpy as np
import pytest

import beads
import tomoloom
from marks import slow
from simulating import simulated
from tomoloom_plugins.preprocess.find_center import FindCenter


@pytest.mark.parametrize("shift", [4, *slow(-4)])
@pytest.mark.parametrize(("beam", "stop"), [("parallel", 180), ("parallel", 360), ("cone", 360)])
def test_a_tilted_axis_is_found_at_both_ends_and_set_upright(beam, stop, shift, tmp_path):
    geometry = beads.scanner(beam, np.arange(0, stop, 1.5), rows=64, columns=112, pixel=0.4, center=58.3)
    data = beads.project(geometry, tilt_deg=np.degrees(np.arctan(shift / 63)))
    result = beads.run(tmp_path, data, {**geometry, "center": None}, "find_center", "fbp")
    assert beads.value(result, "center_first_row") == pytest.approx(58.3 - shift / 2, abs=0.25)
    assert beads.value(result, "center_last_row") == pytest.approx(58.3 + shift / 2, abs=0.25)
    beads.check(result.image, voxels_off=0.25)


@pytest.mark.parametrize("beam", ["parallel", "cone"])
@pytest.mark.parametrize("tilt", [0, 1.5])
def test_simulated_misalignment_is_recovered(beam, tilt):
    scan = {"geometry": {"beam": beam}, "axis_offset_pixels": -2.6, "axis_tilt_deg": tilt, "photons": 1e4}
    scene = simulated(FindCenter(), phantom={"kind": "casting", "slices": None}, **scan)
    assert scene["center"].value == pytest.approx(52.5 - 2.6, abs=0.15)
    assert scene["tilt_deg"].value == pytest.approx(tilt, abs=0.15) if tilt else "tilt_deg" not in scene


def test_a_tilt_that_no_scanner_has_is_refused_unless_it_is_allowed():
    scan = {"phantom": {"kind": "casting", "slices": None}, "axis_tilt_deg": 7}
    with pytest.raises(tomoloom.InputError, match="lean by 7 degrees"):
        simulated(FindCenter(), **scan)
    assert simulated(FindCenter(most_tilt_deg=10), **scan)["tilt_deg"].value == pytest.approx(7, abs=0.2)
