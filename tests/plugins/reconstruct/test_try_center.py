"""One slice at many centers."""

import json

import numpy as np
import pytest
from typer.testing import CliRunner

import beads
import tomoloom
from tomoloom import InputError
from tomoloom.testing import apply, block_test, scene_of
from tomoloom_flows.cli import app
from tomoloom_plugins.reconstruct.fbp import Fbp
from tomoloom_plugins.reconstruct.try_center import TryCenter


def scanned(beam, stated_center=None):
    geometry = beads.scanner(beam, rows=9, center=33)
    return scene_of(
        data=beads.project(geometry), geometry=tomoloom.projector(geometry | {"center": stated_center}).geometry
    )


@pytest.mark.parametrize("beam", ["parallel", "fan", "cone"])
def test_each_slice_is_what_fbp_gives_with_its_center(beam):
    image = apply(TryCenter(center=32, count=7, step=1), scanned(beam))["image"]
    np.testing.assert_allclose(image.z, np.arange(29, 36))
    for center, tolerance in (30, 0.03), (33, 0.005):  # in a whole turn, the weights go with the center too
        expected = apply(Fbp(filter="shepp-logan"), scanned(beam, center))["image"][4]
        assert beads.error(image.sel(z=center)[11:-11, 11:-11], expected[11:-11, 11:-11]) < tolerance


def test_centers_beyond_the_detector_are_refused():
    with pytest.raises(InputError, match="leave the columns 0 to 63"):
        apply(TryCenter(center=2), scanned("parallel"))


def test_it_does_not_depend_on_the_blocks():
    assert block_test(TryCenter(count=9), scanned("parallel"), (2,)) > 4


@pytest.mark.slow
def test_from_the_command_line(tmp_path):
    geometry = beads.scanner(center=33)
    np.save(tmp_path / "scan.npy", beads.project(geometry))
    (tmp_path / "geometry.yaml").write_text(json.dumps(beads.scanner()))
    options = ["--geometry", tmp_path / "geometry.yaml", "--center", 32, "--count", 5, "--out", tmp_path / "out"]
    done = CliRunner().invoke(app, list(map(str, ["try-center", tmp_path / "scan.npy", *options])))
    assert done.exit_code == 0
    image = tomoloom.open_result(tmp_path / "out").image.compute()
    assert float(abs(image).sum(["y", "x"]).idxmin()) == 33
    assert "A detail at each center" in (tmp_path / "out/report.html").read_text()
