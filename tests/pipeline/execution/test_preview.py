"""A run on a few slices."""

import numpy as np
import pytest

import beads
import tomoloom


@pytest.mark.parametrize("beam", ["parallel", "cone"])
@pytest.mark.parametrize("before", [[], [{"bin": {"factor": [2, 1]}}]], ids=["", "binned"])
def test_a_preview_lies_in_the_middle_of_the_cropped_rows(beam, before, tmp_path):
    geometry = beads.scanner(beam)
    np.save(tmp_path / "scan.npy", beads.project(geometry))
    rows = [10, 18] if before else [20, 36]
    steps = [{"read": {"path": tmp_path / "scan.npy", "geometry": geometry}}, *before, {"crop": {"rows": rows}}, "fbp"]
    whole, preview = (tomoloom.run({"steps": steps}, tmp_path, preview=preview).image for preview in (False, True))
    assert preview.sizes["z"] < whole.sizes["z"]
    assert float(whole.z.mean()) > 4 * preview.z.spacing / (1 + len(before))
    assert float(preview.z.mean()) == pytest.approx(float(whole.z.mean()), abs=whole.z.spacing)
