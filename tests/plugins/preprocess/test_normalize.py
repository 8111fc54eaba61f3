"""What `normalize` repairs."""

import numpy as np
import pytest

import beads
import tomoloom
from simulating import simulated


def from_counts(folder, counts, flat, dark, *steps):
    np.savez(folder / "scan.npz", data=counts, flat=flat, dark=dark)
    read = {"path": folder / "scan.npz", "geometry": beads.scanner()}
    return tomoloom.run({"steps": [{"read": read}, "normalize", *steps]}, folder / "out")


def test_a_clean_scan_is_left_alone():
    scene = simulated(photons=2000)
    assert scene["dead_pixels"].value == 0
    assert scene["pixels_repaired"].value == 0
    assert scene["zingers_removed"].value == 0
    assert "beam_drift_percent" not in scene


@pytest.mark.parametrize(
    ("fault", "count", "expected"),
    [
        ({"dead_pixels_percent": 3}, "dead_pixels", 0.03 * 8 * 106),
        ({"zingers_percent": 0.1}, "zingers_removed", 0.001 * 8 * 106 * 106),
        ({"drift_percent": 20}, "beam_drift_percent", 22),
    ],
)
def test_detector_faults_are_repaired_and_counted(fault, count, expected):
    scene, clean = simulated(**fault), simulated()["data"].values
    assert scene[count].value == pytest.approx(expected, rel=0.35)
    assert beads.error(scene["data"], clean) < 0.015


def test_zero_negative_and_missing_values_give_a_finite_image(tmp_path):
    counts = 100 + 1000 * np.exp(-beads.project(beads.scanner()))
    counts[3, 20, 30], counts[4, 20, 31], counts[5, 20, 0], counts[6, 20, 63] = 0, -5, np.nan, np.inf
    result = from_counts(tmp_path, counts, np.full((40, 64), 1100), np.full((40, 64), 100), "fbp")
    beads.check(result.image)
    assert beads.value(result, "pixels_repaired") == 4
    assert "pixels_repaired" in (tmp_path / "out/report.html").read_text()


def test_counts_below_the_dark_level_do_not_wrap_around(tmp_path):
    counts = (100 + 1000 * np.exp(-beads.project(beads.scanner(), mu=0.7))).astype(np.uint16) - 3
    data = from_counts(
        tmp_path, counts, np.full((40, 64), 1097, np.uint16), np.full((40, 64), 100, np.uint16)
    ).data.values
    assert data[counts < 100].min() > 1
    assert np.isfinite(data).all()


def test_line_integrals_that_are_not_numbers_are_refused_or_repaired(tmp_path):
    data = beads.project(beads.scanner())
    data[7, 20, 30:32] = np.nan
    with pytest.raises(tomoloom.InputError, match="normalize them first"):
        beads.run(tmp_path, data, beads.scanner(), "fbp")
    beads.check(beads.run(tmp_path, data, beads.scanner(), "normalize", "fbp").image)


def test_an_overhanging_object_is_not_taken_for_drift(tmp_path):
    data = beads.project(beads.scanner(), [((10, 0, 0), 60)], mu=0.002)
    result = beads.run(tmp_path, np.exp(-data), beads.scanner(), "normalize", values="transmission")
    np.testing.assert_allclose(result.data, data, atol=1e-5)
