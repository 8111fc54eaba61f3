"""What the report of a run says, and its size for any result."""

import re
import shutil
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import tomoloom
from reports import FILE_NAME, IMAGE, MARKUP, parsed, report_of, texts, volume
from tomoloom import Chart, Decision, Ruling, Value
from tomoloom.base.memory import PROGRAM_BYTES
from tomoloom.results.opening import stored_scene
from tomoloom.store import chunks
from tomoloom.store.folder import read_summary
from tomoloom.store.sealed import read_sealed, write_sealed


@pytest.fixture(scope="module")
def page(part):
    return parsed(part.whole / "report.html")


def test_the_report_gives_the_reason_of_the_summary(page, part):
    assert texts(page, "#verdict strong") == ["fail"]
    assert texts(page, "#verdict .headline") == ["1 of 2 rules is broken."]
    assert texts(page, "#verdict .reason") == [read_summary(part.whole)["reason"] + "."]


def test_values_are_named_in_words(page):
    assert texts(page, ".rules .subject") == ["Longest defect", "Porosity"]
    assert texts(page, "[title=largest_inclusion_mm] dd")[0] == "none found"
    assert not [text for text in texts(page, ".values dt, .rules .subject, #defects th") if "_" in text]


def test_the_head_says_what_is_known_of_the_part_and_the_scan(page):
    details = dict(zip(texts(page, ".details dt"), texts(page, ".details dd"), strict=True))
    assert details["Serial number"] == "007"
    assert details["Scan file"] == FILE_NAME
    assert details["Voxel size"] == "0.4 \N{MULTIPLICATION SIGN} 0.4 \N{MULTIPLICATION SIGN} 0.5 mm"
    assert details[MARKUP] == MARKUP
    assert "Operator" not in details


def test_a_sound_part_has_no_defects_and_no_infinite_depth(tmp_path):
    np.save(tmp_path / "sound.npy", np.pad(np.ones((12, 12, 12), np.float32), 4))
    read = {"path": tmp_path / "sound.npy", "values": "image", "geometry": {"grid": {"voxel_mm": 1}}}
    accept = {"rules": [{"quantity": "smallest_depth_mm", "min": 1}]}
    tomoloom.run({"steps": [{"read": read}, "threshold", "measure", {"accept": accept}]}, tmp_path / "out")
    page = parsed(tmp_path / "out/report.html")
    assert texts(page, ".rules [data-heading=Measured]") == ["no defects found near a surface"]
    assert texts(page, ".bench h2") == ["Slices No defects found."]
    assert not re.search(r"\b(inf|nan|not finite)\b", " ".join(texts(page, "#verdict, .rules, .values")))


def test_each_class_has_its_key_whatever_the_labels_state(tmp_path):
    labels = volume(np.digitize(IMAGE, [0.02, 0.05, 0.052]).astype(np.uint8))
    page = parsed(report_of(tmp_path, {"image": volume(IMAGE), "labels": labels}))
    assert texts(page, "#key .key") == [f"Outline of class {number}" for number in range(3)]


def test_dense_inserts_do_not_make_the_part_dark(tmp_path):
    image = IMAGE.copy()
    image[10:20, 20:30, 25:35] = 0.4
    np.save(tmp_path / "pinned.npy", image)
    tomoloom.run(
        {"steps": [{"read": {"path": tmp_path / "pinned.npy", "values": "image"}}, "threshold"]}, tmp_path / "out"
    )
    (views,) = (tmp_path / "out/store").glob("*.views")
    assert 0.05 < read_sealed(views)["viewer"]["shown"]["image"]["window"][1] < 0.1


def test_a_repeated_run_reads_no_volume(part, tmp_path, monkeypatch):
    out = shutil.copytree(part.whole, tmp_path / "out")
    read = chunks.ChunkedArray.read
    monkeypatch.setattr(chunks.ChunkedArray, "read", lambda self, key: read(self, key) if len(key) < 3 else 1 / 0)
    tomoloom.run(part.experiment, out, settings=["accept.rules=[{quantity: defect_count, max: 9}]"])
    before, after = (parsed(folder / "report.html") for folder in (part.whole, out))
    assert texts(after, "#verdict strong") == ["pass"]
    assert not after.select(".breach")
    assert before.select_one("#volume").string == after.select_one("#volume").string


def test_stored_views_of_an_earlier_version_are_made_again(part, page, tmp_path):
    out = shutil.copytree(part.whole, tmp_path / "out")
    (views,) = (out / "store").glob("*.views")
    write_sealed(views, {"bins": 10**9, "defects": {}, "viewer": {}})
    tomoloom.run(part.experiment, out)
    assert parsed(out / "report.html").select_one("#volume").string == page.select_one("#volume").string


def test_a_result_of_format_1_renders(tmp_path):
    folder = Path(__file__).parents[2] / "fixtures/format_1"
    summary = read_summary(folder)
    scene = stored_scene(folder, summary)
    page = parsed(report_of(tmp_path, dict(scene.variables), **summary))
    assert texts(page, "#verdict strong") == [summary["verdict"]]
    assert texts(page, "#verdict .headline") == [f"{summary['reason']}."]
    assert len(page.select("#defects tbody tr")) == scene["defect_x_mm"].size > 0
    assert "Porosity" in texts(page, ".values dt")


def incompressible(shape):
    """Every layer, with long tails that use all 16 bits; four more volumes; and 100,000 defects."""
    rng = np.random.default_rng(1)
    gray = rng.standard_normal(shape, np.float32) / (0.01 + rng.random(shape, np.float32))
    classes = volume(rng.integers(0, 256, shape, np.uint8), classes=256, names=["\N{ROCKET}" * 999] * 255)
    columns = {
        f"defect_{dim}_mm": rng.uniform(-size / 2, size / 2, 10**5) for dim, size in zip("zyx", shape, strict=True)
    }
    variables = {name: xr.DataArray(column, dims="defect") for name, column in columns.items()}
    variables |= dict.fromkeys(["image", "truth", "std"], volume(gray, units='"' * 9999))
    return variables | dict.fromkeys(["labels", "regions"], classes) | dict.fromkeys("abcde", volume(gray, title="t"))


@pytest.mark.slow
@pytest.mark.parametrize("shape", [(165, 165, 165), (1, 2300, 2300)])
def test_no_result_reaches_10_mb(shape, tmp_path):
    text = '"' * 5000
    many = range(5000)
    chart = Chart.line(text, text, text, list(many), list(many))
    ruling = Ruling(text, Value(1, 0, 2), 0, 1, "review")
    summary = {
        "name": text,
        "verdict": None,
        "about": {f"{text}{number}": text for number in many},
        "notes": [text] * 5000,
        "steps": [{"id": text, "cached": True, "entry": text, "parameters": {"x": text}}] * 5000,
        "values": {f"{text}{number}": {"value": 1e300} for number in many},
    }
    page = report_of(tmp_path, incompressible(shape), [chart, Decision([ruling] * 5000)], **summary)
    assert 5e6 < len(page.encode()) < 10e6
    assert "of 5000 values; summary.json has all" in page


@pytest.mark.slow
def test_a_small_memory_bounds_the_report(tmp_path):
    variables = incompressible((40, 300, 300))
    report_of(tmp_path, {"image": volume(IMAGE)})  # to import
    tracemalloc.start()
    try:
        report_of(tmp_path, variables, memory=PROGRAM_BYTES + 50_000_000)
        assert tracemalloc.get_traced_memory()[1] < 50_000_000
    finally:
        tracemalloc.stop()


def test_a_line_is_a_curve_that_keeps_its_peak(tmp_path):
    page = report_of(tmp_path, {"image": volume(np.eye(1, 10**6, 777_777, np.float32)[None])})
    heights = {point.partition(",")[2] for point in re.search(r'points="(.*?) "', page)[1].split()}
    assert len(heights) == 2
    assert len(page) < 100_000
    assert "<script" not in page
