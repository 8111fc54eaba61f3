"""`tomoloom inspect`."""

import json

import numpy as np
import pytest
import yaml

import beads
from drawn import BLOCK, ball, drawn, sheet

IN_MM = ("--set", "read.values=image", "--set", "read.geometry.grid.voxel_mm=0.1")


@pytest.fixture
def inspect(cli, tmp_path):
    def run(volume, *options):
        np.save(tmp_path / "part.npy", volume)
        status, printed = cli("inspect", tmp_path / "part.npy", "--out", tmp_path / "out", *options)
        summary = tmp_path / "out/summary.json"
        return json.loads(summary.read_text()) if status == 0 else printed

    return run


@pytest.mark.parametrize(
    ("flaw", "verdict"),
    [((ball(2), 0), "pass"), ((ball(7) & sheet(0.5), 0), "fail"), ((ball(3.5), 4), "fail")],
    ids=["small pore", "crack", "inclusion"],
)
def test_a_volume_gets_its_verdict(inspect, flaw, verdict):
    assert inspect(drawn((BLOCK, 1), flaw), *IN_MM, "--max-porosity", 1, "--max-defect-mm", 0.55)["verdict"] == verdict


def test_it_leaves_an_experiment_that_runs_again(inspect, cli, tmp_path):
    first = inspect(drawn((BLOCK, 1), (ball(6), 0)), *IN_MM, "--max-porosity", 1)
    assert cli("run", tmp_path / "out/experiment.yaml", "--out", tmp_path / "again")[0] == 0
    again = json.loads((tmp_path / "again/summary.json").read_text())
    assert again["verdict"] == first["verdict"] == "fail"
    assert again["values"] == first["values"]


def test_a_scan_is_reconstructed_first_and_no_limit_gives_no_verdict(inspect, tmp_path):
    scanner = beads.scanner()
    (tmp_path / "geometry.yaml").write_text(yaml.safe_dump({"values": "line_integrals", **scanner}))
    summary = inspect(beads.project(scanner), "--geometry", tmp_path / "geometry.yaml")
    assert [step["stage"] for step in summary["steps"]][-3:] == ["fbp", "threshold", "measure"]
    assert summary["verdict"] is None


def test_a_limit_in_mm_needs_a_voxel_size(inspect):
    assert "needs a pixel size" in inspect(drawn((BLOCK, 1)), "--set", "read.values=image", "--max-defect-mm", 1)


@pytest.mark.parametrize("limit", ["-1", "nan"])
def test_a_limit_must_be_a_size(inspect, limit):
    assert "0 or more" in inspect(np.zeros((4, 4, 4)), "--max-porosity", limit)
