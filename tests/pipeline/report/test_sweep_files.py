"""The paired differences and the figures that a sweep saves."""

from xml.etree import ElementTree

import pandas as pd
import pytest
from PIL import Image
from scipy import stats

import tomoloom

STEPS = [{"phantom": {"size": 24, "slices": 1}}, "scan", "normalize", "fbp", "compare"]
SWEEP = {"fbp.filter": ["ramp", "cosine", "hann"], "scan.photons": [300, 3000], "seed": {"count": 3}}


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    out = tmp_path_factory.mktemp("sweep")
    return out, tomoloom.run({"steps": STEPS, "sweep": SWEEP}, out)


def test_the_differences_have_the_interval_of_a_paired_t_test(swept):
    out, result = swept
    table = pd.read_csv(out / "differences.csv").set_index(["fbp.filter", "minus", "scan.photons"])
    assert len(table) == 6
    hann, cosine = (result.psnr_db.sel({"fbp.filter": name, "scan.photons": 300}) for name in ("hann", "cosine"))
    row = table.loc["hann", "cosine", 300]
    assert (row.psnr_db_low, row.psnr_db_high) == pytest.approx(stats.ttest_rel(hann, cosine).confidence_interval(0.9))


def test_the_figures_are_files_that_open(swept):
    out, _ = swept
    texts = [item.text for item in ElementTree.parse(out / "figures/psnr_db.svg").iterfind(".//{*}text")]
    assert {"PSNR", "scan.photons", "ramp", "hann"} <= set(texts)
    with Image.open(out / "figures/001-ramp-300-0.png") as picture:
        assert picture.size == (24, 24)
