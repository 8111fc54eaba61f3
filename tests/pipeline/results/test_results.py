"""Result folders outlive the code that wrote them."""

import json
import shutil
from hashlib import sha256
from pathlib import Path

import pytest
import xarray as xr

import tomoloom
from tomoloom.store.pruning import survey

FIXTURE = Path(__file__).parents[2] / "fixtures/format_1"
"""One slice of a casting, through bayes, threshold, measure and accept. Never write it again."""
DIGESTS = {
    "data": ("float32", (20, 1, 26), "d2c2ce811312"),
    "image": ("float32", (1, 24, 24), "7fdb3aa4e1ae"),
    "std": ("float32", (1, 24, 24), "153ea4e20e85"),
    "draws": ("float32", (2, 1, 24, 24), "6d008ce1f41b"),
    "labels": ("uint8", (1, 24, 24), "5c948cb830e1"),
    "truth": ("float32", (1, 24, 24), "097026336c92"),
    "defect_volume_mm3": ("float64", (2,), "ab663edd8a57"),
}


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(FIXTURE, tmp_path / "result")


def test_format_1_opens_whole(folder):
    result = tomoloom.open_result(folder)
    summary = json.loads((folder / "summary.json").read_bytes())
    assert result.attrs["summary"] == summary
    assert summary["format"] == 1
    assert summary["verdict"] == "fail"
    assert summary["values"]["porosity_percent"] == pytest.approx(
        {"value": 12.455, "low": 10.601, "high": 14.357}, 1e-4
    )
    assert len(result) == 33
    assert set(result) == set(summary["variables"])
    for name, store in summary["variables"].items():
        xr.testing.assert_equal(xr.open_zarr(folder / store)[name], result[name])
    for name, known in DIGESTS.items():
        assert (result[name].dtype, result[name].shape, sha256(result[name].values).hexdigest()[:12]) == known
    assert result.image.sel(z=0, y=0.5, x=-5.5) == pytest.approx(0.07676852)
    assert result.image.units == "1/mm"
    assert result.x.units == "mm"
    assert result.attrs["geometry"]["beam"] == "parallel"
    assert result.defect_x_mm.values.tolist() == [0, 2.5]
    assert result.defect_y_mm.values.tolist() == [0, 3.5]


@pytest.mark.parametrize(
    ("summary", "words"),
    [('{"generator": "tomoloom 9", "format": 2}', "format 2, which needs a newer tomoloom"), ('{"gen', "is damaged")],
)
def test_what_cannot_be_read_is_refused(summary, words, folder):
    (folder / "summary.json").write_text(summary)
    with pytest.raises(tomoloom.InputError, match=words):
        tomoloom.open_result(folder)


def test_a_run_that_fails_leaves_the_one_before_it_within_reach(folder):
    expected = tomoloom.open_result(folder).load()
    steps = [
        {"read": {"path": folder / "store/bayes-d5a8223887acae4c9785.zarr"}},
        {"threshold": {"levels": 9}},
        "measure",
    ]
    for _ in range(2):
        with pytest.raises(tomoloom.InputError, match="there is no material"):
            tomoloom.run({"steps": steps}, folder)
    with pytest.raises(tomoloom.InputError, match=r"has not finished.*previous=True"):
        tomoloom.open_result(folder)
    xr.testing.assert_identical(tomoloom.open_result(folder, previous=True), expected)


def test_a_result_of_format_1_outlasts_pruning_and_a_new_run(folder):
    expected = tomoloom.open_result(folder).load()
    list(survey(folder, prune=True))
    summary = tomoloom.run({"steps": [{"phantom": {"kind": "shepp_logan", "size": 16}}]}, folder).attrs["summary"]
    list(survey(folder, prune=True))
    (earlier,) = (folder / "earlier").iterdir()
    xr.testing.assert_equal(tomoloom.open_result(earlier), expected)
    assert "did not record its scan" in summary["notes"][0]


def test_format_2_opens_whole():
    """One slice through fbp and threshold, and then a `tv` that retires the labels. Never write it again."""
    folder = FIXTURE.with_name("format_2")
    result = tomoloom.open_result(folder)
    assert result.attrs["summary"]["verdict"] == "review"
    assert [doubt["name"] for doubt in result.attrs["summary"]["doubts"]] == ["unconverged"]
    assert set(result) == {"truth_levels", "image", "data", "solids", "truth"}
    assert sha256(result.image.values).hexdigest()[:12] == "884e2d78634a"
    assert result.attrs["geometry"]["beam"] == "parallel"
    labels = tomoloom.open_result(folder, step="threshold").labels
    assert sha256(labels.values).hexdigest()[:12] == "377ad1eaf451"


def test_format_3_opens_without_its_scan():
    """One slice, whose scan was read in place and whose labels are compressed. Never write it again."""
    result = tomoloom.open_result(FIXTURE.with_name("format_3"))
    assert sha256(result.image.values).hexdigest()[:12] == "6cfec4f4803f"
    assert sha256(result.labels.values).hexdigest()[:12] == "77d4c93d1b62"
    assert result.data.sizes == {"angle": 18, "row": 1, "column": 16}
    with pytest.raises(tomoloom.InputError, match=r"does not keep `data`.*slice\.npy does not exist"):
        result.data.compute()
