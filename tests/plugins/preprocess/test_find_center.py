import numpy as np
import pytest

import beads
import tomoloom
from marks import slow


def found_center(folder, geometry, spheres=beads.BEADS, noise=0.005):
    data = beads.project(geometry, spheres)
    data += np.random.default_rng(0).normal(0, noise, data.shape)
    return beads.value(beads.run(folder, data, {**geometry, "center": None}, "find_center"), "center")


@pytest.mark.parametrize("center", [47.2, 69.37, *slow(49.5, 29.81)])
@pytest.mark.parametrize(
    ("beam", "angles"),
    [
        ("parallel", np.r_[0:180:1.0]),
        ("parallel", np.r_[0:181:3.0]),
        ("parallel", np.r_[90:-90:-2.0]),
        ("parallel", np.r_[0:60:0.7, 60:180:1.3]),
        ("parallel", np.r_[0:360:2.3]),
        ("fan", np.r_[0:360:2.0]),
        ("cone", np.r_[0:-361:-2.0]),
        ("cone", np.r_[20:235:1.0]),
    ],
    ids=["half", "sparse", "descending", "uneven", "full", "fan", "cone", "short"],
)
def test_the_axis_is_found_up_to_a_fifth_off_center(beam, angles, center, tmp_path):
    assert found_center(tmp_path, beads.scanner(beam, angles, columns=100, center=center)) == pytest.approx(
        center, abs=0.25
    )


@pytest.mark.parametrize("beam", ["parallel", "cone"])
def test_half_acquisition(beam, tmp_path):
    geometry = beads.scanner(beam, np.r_[0:360:2], columns=72, pixel=0.5, center=11.4)
    assert found_center(tmp_path, geometry) == pytest.approx(11.4, abs=0.25)


def test_an_offset_scan_of_a_round_part_that_fills_the_doubled_field(tmp_path):
    geometry = beads.scanner("cone", rows=8, columns=96, pixel=0.4, center=76.3)
    spheres = [((0.8, -0.4, 0), 27), ((12, 5, 0), 1.2), ((-4, 2, 0), 1.2)]
    assert found_center(tmp_path, geometry, spheres) == pytest.approx(76.3, abs=0.25)


def test_an_object_wider_than_the_detector(tmp_path):
    geometry = beads.scanner(angles=np.r_[0:180:0.75], columns=128, pixel=0.4, center=70.6)
    assert found_center(tmp_path, geometry, [*beads.BEADS, ((4, 3, 0), 40)]) == pytest.approx(70.6, abs=0.25)


def test_a_wide_detector(tmp_path):
    geometry = beads.scanner(angles=np.r_[0:180:0.5], rows=2, columns=1100, pixel=0.05, center=511.3)
    assert found_center(tmp_path, geometry) == pytest.approx(511.3, abs=0.25)


def test_a_cone_scan_with_nothing_in_the_sources_plane(tmp_path):
    spheres = [((9, -5, 11), 5), ((-8, 4, -12), 4)]
    assert found_center(tmp_path, beads.scanner("cone", center=35.3), spheres) == pytest.approx(35.3, abs=0.25)


@pytest.mark.parametrize("beam", ["parallel", "cone"])
@pytest.mark.parametrize("noise", [0, 0.02])
def test_an_empty_scan_is_a_clear_failure(beam, noise, tmp_path):
    with pytest.raises(tomoloom.InputError, match=r"cannot tell where the axis is.*geometry\.center"):
        found_center(tmp_path, beads.scanner(beam), [((0, 0, 500), 1)], noise)


def test_limited_angles_are_a_clear_failure(tmp_path):
    with pytest.raises(tomoloom.InputError, match="cover 120 degrees"):
        found_center(tmp_path, beads.scanner(angles=np.r_[0:120]))


def test_the_wrong_sense_of_rotation_is_caught(data, tmp_path):
    with pytest.raises(tomoloom.InputError, match="negate the angles"):
        tomoloom.run("configs/walnut.yaml", tmp_path, settings=["read.geometry.angles_deg.stop=-361.5"])
