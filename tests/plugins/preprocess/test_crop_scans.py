"""A scan that is cropped or binned keeps its place."""

import numpy as np
import pytest

import beads
import tomoloom


@pytest.mark.parametrize("beam", ["parallel", "fan", "cone"])
def test_uneven_crop_then_binning_leaves_the_beads_where_they_are(beam, tmp_path):
    geometry = beads.scanner(beam, rows=80, columns=128, pixel=0.5, center=66.2)
    steps = {"crop": {"rows": [15, 72], "columns": [9, 122]}}, "bin", "fbp"
    result = beads.run(tmp_path, beads.project(geometry), geometry, *steps)
    assert result.image.shape == (28, 56, 56)
    assert result.x.spacing == pytest.approx(1)
    beads.check(result.image)


def test_counts_are_cropped_with_their_flats(tmp_path):
    flat = 1000 + 300 * np.random.default_rng(0).random((40, 64))
    np.savez(tmp_path / "scan.npz", data=flat * np.exp(-beads.project(beads.scanner())), flat=flat)
    read = {"path": tmp_path / "scan.npz", "geometry": beads.scanner()}
    steps = [{"read": read}, {"crop": {"columns": [3, 60], "every": 2}}, "normalize", "fbp"]
    result = tomoloom.run({"steps": steps}, tmp_path / "out")
    assert result.data.shape == (60, 40, 57)
    beads.check(result.image)
