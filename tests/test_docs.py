"""The examples in the docs run, and the shipped configs give what they promise."""

import re
from pathlib import Path

import numpy as np
import pytest
from scipy import ndimage
from scipy.io import loadmat

import beads
import tomoloom

PAGES = [Path("README.md"), *sorted(Path("docs").glob("*.md"))]


def examples(language):
    found = [
        (page, code) for page in PAGES for code in re.findall(f"```{language}\n(.*?)```", page.read_text("utf-8"), re.S)
    ]
    return [pytest.param(code, id=page.stem) for page, code in found if language == "python" or "phantom:" in code]


@pytest.mark.parametrize("code", examples("python"))
def test_python_examples_run(code, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "example"}
    exec(code, names)
    assert names.keys() & {"result", "back", "Median", "Boxcar", "RunningSum"}


@pytest.mark.parametrize("code", examples("yaml"))
def test_simulated_examples_run(code, tmp_path):
    (tmp_path / "example.yaml").write_text(code)
    assert beads.value(tomoloom.run(tmp_path / "example.yaml", tmp_path / "out"), "psnr_db") > 20


def test_links_lead_somewhere():
    links = [page.parent / target for page in PAGES for target in re.findall(r"\]\(([^)#]+)", page.read_text("utf-8"))]
    assert [link for link in links if not link.exists()] == []


@pytest.mark.parametrize("disc", ["solid_disc", "ta", "tb", "tc", "td"])
def test_helsinki_discs_match_the_organizers_masks(disc, data, tmp_path):
    scan = data / f"htc2022/htc2022_{disc}_full.mat"
    labels = tomoloom.run("configs/htc2022.yaml", tmp_path, settings=[f"read.path={scan}"]).labels.values[0]
    mask = loadmat(scan.with_name(f"{scan.stem}_recon_fbp_seg.mat"))["reconFullFbpSeg"]
    assert np.corrcoef(labels[::-1].ravel(), mask.ravel())[0, 1] >= 0.98


def test_the_neutron_scan_loses_its_stripes(data, tmp_path):
    result = tomoloom.run("configs/neutron.yaml", tmp_path)
    assert beads.value(result, "center") == pytest.approx(244.7, abs=0.5)
    profile = result.data.values.mean(axis=(0, 1))
    assert np.abs(profile - ndimage.median_filter(profile, 5)).max() < 0.01
