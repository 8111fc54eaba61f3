"""A folder's earlier results survive new runs, and its small files heal."""

import shutil
from datetime import datetime
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import tomoloom
from tomoloom.base.files import DRAFT
from tomoloom.store.entry import Entry
from tomoloom.store.exports import Destination
from tomoloom.store.pruning import survey

JUDGE = ["threshold", "measure", {"accept": {"rules": [{"quantity": "defect_count", "max": 0}]}}]
CSV = {"export": {"format": "csv"}}


@pytest.fixture
def read(tmp_path, monkeypatch):
    """Makes a block with so many pores, and gives the step that reads it."""
    monkeypatch.chdir(tmp_path)

    def read(pores, name="part.npy"):
        block = np.pad(np.ones((20, 20, 30), np.float32), 4)
        for number in range(pores):
            block[12:16, 12:16, 9 + 9 * number : 13 + 9 * number] = 0
        np.save(name, block)
        return {"read": {"path": name, "values": "image"}}

    return read


def run(*steps, out="out", **more):
    return tomoloom.run({"steps": list(steps), **more}, out).attrs["summary"]


def count_in(folder):
    return tomoloom.open_result(folder).sizes["defect"]


def test_each_other_scan_keeps_its_result_and_its_exports(read):
    for pores in (0, 1, 2):
        summary = run(read(pores), *JUDGE, CSV)
    list(survey(Path("out"), prune=True))
    earlier = sorted(Path("out/earlier").iterdir(), key=count_in)
    assert [count_in(folder) for folder in (*earlier, "out")] == [0, 1, 2]
    assert f"earlier/{earlier[1].name}" in summary["notes"][-1]
    for pores, folder in enumerate(earlier):
        assert (tomoloom.open_result(folder).labels == 0).sum() == 28 * 28 * 38 - 12000 + 64 * pores
        assert len((folder / "defects.csv").read_text().splitlines()) == 1 + pores
        assert (folder / "report.html").exists()


def test_the_same_scan_under_another_rule_is_simply_replaced(read):
    step = read(1)
    run(step, *JUDGE, CSV)
    assert run(step, "threshold", "measure", CSV)["notes"] == []
    assert not Path("out/earlier").exists()


def test_a_result_survives_a_failed_run_and_then_another_scan(read):
    run(read(1), *JUDGE)
    with pytest.raises(tomoloom.InputError, match="no material"):
        run(read(1), {"threshold": {"levels": 9}}, "measure")
    run(read(2), *JUDGE)
    assert [count_in(folder) for folder in Path("out/earlier").iterdir()] == [1]


def test_no_old_export_lies_beside_a_new_report(read):
    run(read(1), *JUDGE, CSV, {"export": {"format": "tiff"}})
    Path("out/defects.csv").write_text("edited")
    notes = run(read(1), *JUDGE)["notes"]
    assert not Path("out/image.tif").exists()
    assert len(list(Path().glob("out/earlier/*/image.tif"))) == 1
    assert Path("out/defects.csv").read_text() == "edited"
    assert notes[0].startswith("defects.csv is from an earlier run")


def test_a_sweep_of_another_scan_keeps_its_table_and_its_cases(read):
    for pores in (1, 2):
        run(read(pores), *JUDGE, sweep={"threshold.levels": [0.4, 0.6]})
    (earlier,) = Path("out/earlier").iterdir()
    assert (earlier / "table.csv").exists()
    assert tomoloom.open_result(earlier).defect_count.values.tolist() == [1, 1]
    assert tomoloom.open_result(earlier).image.max() == 1
    assert [count_in(case) for case in earlier.glob("cases/*")] == [1, 1]


def test_a_copy_of_a_result_knows_its_exports(read):
    step = read(1)
    run(step, *JUDGE, CSV)
    shutil.copytree("out", "copy", copy_function=shutil.copy)
    assert all(step["cached"] for step in run(step, *JUDGE, CSV, out="copy")["steps"])


def test_drafts_of_a_killed_run_are_cleared(read):
    run(step := read(1), *JUDGE)
    for place in ("out", "out/store"):
        Path(place, f"{DRAFT}1").write_text("half")
    run(step, *JUDGE)
    assert not list(Path("out").rglob(f"{DRAFT}*"))


def flip_a_bit(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 2
    path.write_bytes(content)


@pytest.mark.parametrize("harm", [flip_a_bit, lambda path: path.write_bytes(b"")], ids=["a flipped bit", "a power cut"])
@pytest.mark.parametrize(
    "files", ["*-*.json", "*.views", "exports/*", "digests/*", "*.zarr/zarr.json", "*/*/zarr.json"]
)
@pytest.mark.slow
def test_small_files_heal(files, harm, read):
    steps = [read(2), *JUDGE, CSV]
    expected = run(*steps)
    report = Path("out/report.html").read_text()
    paths = list(Path("out/store").glob(files))
    assert paths
    for path in paths:
        harm(path)
    healed = run(*steps)
    assert healed["values"] == expected["values"]
    assert healed["verdict"] == "fail"
    assert report.partition("<h2>Steps")[0] == Path("out/report.html").read_text().partition("<h2>Steps")[0]
    assert xr.open_zarr(Path("out", healed["variables"]["labels"]), consolidated=False).labels.sum() == 12000 - 128


def test_a_damaged_marker_and_an_empty_summary_heal(read, monkeypatch):
    def killed(*_):
        raise KeyboardInterrupt

    steps = [read(2), *JUDGE]
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Entry, "finish", killed)
        run(*steps)
    for path in [*Path().glob("out/store/*.blocks/0-*"), Path("out/summary.json")]:
        path.write_bytes(b"")
    assert run(*steps)["values"]["defect_count"]["value"] == 2


def test_an_export_whose_record_is_damaged_is_not_lost(read):
    steps = [read(1), *JUDGE, CSV]
    run(*steps)
    Path("out/defects.csv").write_text("edited")
    next(Path("out/store/exports").iterdir()).write_bytes(b"")
    run(*steps)
    assert [path.read_text() for path in Path().glob("out/store/rescued/*/defects.csv")] == ["edited"]


@pytest.mark.parametrize("files", ["read-*.zarr/image/c.0.0.0", "read-*.zarr/zarr.json", "read-*.json"])
def test_opening_a_damaged_result_raises_and_writes_nothing(files, read):
    def listing():
        return {path: path.stat().st_mtime_ns for path in Path("out").rglob("*")}

    run(read(1))
    flip_a_bit(next(Path("out/store").glob(files)))
    before = listing()
    with pytest.raises(tomoloom.InputError, match="missing or damaged"):
        tomoloom.open_result("out").load()
    assert listing() == before


def test_a_result_says_what_made_it_and_when(read):
    summary = run(read(0))
    assert summary["software"]["numpy"] == version("numpy")
    assert summary["software"]["tomoloom"] == version("tomoloom")
    assert abs(datetime.fromisoformat(summary["date"]).timestamp() - datetime.now().timestamp()) < 600


def test_an_earlier_result_lists_its_own_exports(read):
    for pores in (1, 2):
        run(read(pores), *JUDGE, CSV)
    (earlier,) = Path("out/earlier").iterdir()
    assert tomoloom.open_result(earlier).attrs["summary"]["exports"] == [str(earlier.absolute() / "defects.csv")]


def test_the_exports_of_runs_that_failed_lie_beside_no_report(read):
    for pores in (1, 2):
        run(read(pores), *JUDGE)
        with pytest.raises(tomoloom.InputError, match="no material"):
            run(read(3), "threshold", "measure", CSV, {"threshold": {"levels": 9}}, "measure")
    notes = run(read(0), *JUDGE)["notes"]
    assert not [path for path in Path("out").rglob("defects.csv") if path.with_name("report.html").exists()]
    assert len(list(Path().glob("out/earlier/exports-*/defects.csv"))) == 1
    assert "belong to no result" in notes[-1]


def test_a_case_that_fails_keeps_no_export_of_an_earlier_run(read, register):
    @register
    class Picky(tomoloom.Stage):
        name = "picky"
        refused: int = -1

        def run(self, seed):
            if seed == self.refused:
                raise tomoloom.InputError("not this seed")
            return {}

    step = read(1)
    run(step, "picky", *JUDGE, CSV, sweep={"seed": [0, 1]})
    with pytest.raises(tomoloom.InputError, match="1 of 2 cases failed"):
        run(step, {"picky": {"refused": 1}}, *JUDGE, CSV, sweep={"seed": [0, 1]})
    assert [path.parent.name for path in Path().glob("out/cases/*/defects.csv")] == ["001-0"]


def test_the_result_before_a_failed_export_still_opens(read, monkeypatch):
    def full(*_):
        raise OSError("the disk is full")

    steps = [read(1), "threshold", "measure", CSV, JUDGE[-1]]
    run(*steps)
    Path("out/defects.csv").unlink()
    monkeypatch.setattr(Destination, "_replace", full)
    with pytest.raises(OSError, match="the disk is full"):
        run(*steps)
    assert tomoloom.open_result("out", previous=True).sizes["defect"] == 1


def test_a_sweep_with_damaged_metadata_does_not_open(read):
    run(read(1), sweep={"seed": [0, 1]})
    listing = next(Path().glob("out/store/read-*.zarr/zarr.json"))
    listing.write_text(listing.read_text().replace('"spacing": 1.0', '"spacing": 3.0'))
    with pytest.raises(tomoloom.InputError, match="missing or damaged"):
        tomoloom.open_result("out")


def test_a_store_of_a_later_format_is_left_alone(read):
    run(step := read(1))
    Path("out/store/tomoloom.json").write_text('{"format": 99}')
    with pytest.raises(tomoloom.InputError, match="needs a newer tomoloom"):
        run(step)
    assert Path("out/summary.json").exists()
