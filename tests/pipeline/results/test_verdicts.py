"""How the decisions and the doubts of a run come to its verdict."""

import pytest
from scipy.ndimage import median_filter

import tomoloom

CASTING = [{"phantom": {"size": 48, "voxel_mm": 0.5, "defect_size": [0.06, 0.12]}}, "scan", "normalize", "fbp"]
FAILS = {"accept": {"rules": [{"quantity": "porosity_percent", "max": 2}]}}  # the casting has 2.78%
PASSES = {"accept": {"rules": [{"quantity": "defect_count", "max": 1000}]}}


def summary_of(out, *steps):
    return tomoloom.run({"steps": list(steps)}, out).attrs["summary"]


@pytest.mark.parametrize("decisions", [(FAILS, PASSES), (PASSES, FAILS)])
def test_the_worst_of_two_decisions_counts(decisions, tmp_path):
    summary = summary_of(tmp_path, *CASTING, "threshold", "measure", *decisions)
    assert summary["verdict"] == "fail"
    assert [rule["quantity"] for rule in summary["rules"]] == ["porosity_percent", "defect_count"]
    assert "at most 1000" in (tmp_path / "report.html").read_text()


def test_a_filter_between_the_reconstruction_and_measure_hides_no_pores(tmp_path, monkeypatch):
    class Median(tomoloom.Stage):
        name = "median"

        def access(self):
            return tomoloom.Blocks("z", halo=1)

        def run(self, image):
            return {"image": median_filter(image, 3)}

    monkeypatch.setattr("tomoloom.plugin.registry._registered", {})
    tomoloom.register(Median)
    summary = summary_of(tmp_path, *CASTING, "median", "threshold", "measure", FAILS)
    porosity = summary["values"]["porosity_percent"]
    assert summary["verdict"] == "fail"
    assert porosity["low"] <= summary["values"]["true_porosity_percent"]["value"] <= porosity["high"]
