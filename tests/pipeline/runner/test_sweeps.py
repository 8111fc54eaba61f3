"""Sweeps: their cases equal single runs, share what they can, and come together in a table and a report."""

import csv
import json
import threading
import time

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import beads
import tomoloom
from tomoloom import Chart, Curve, InputError, Note, Scene, Stage, Table, Value, by_setting, hookimpl
from tomoloom.base.memory import PROGRAM_BYTES
from tomoloom.plugin import registry
from tomoloom.report.drawing import HEIGHT, WIDTH, layout
from tomoloom.results.table import write_csv

STEPS = [
    {"phantom": {"kind": "shepp_logan", "size": 32, "slices": 1}},
    {"scan": {"photons": 3000}},
    "normalize",
    "fbp",
    "compare",
]
CALLS = []
RUNNING = []


class Square(Stage):
    """A stage that tells how often and with what company it runs."""

    name = "square"
    x: float = 1
    pause_s: float = 0

    def describe(self, scene: Scene):
        return {"square": Value()}

    def memory(self, scene, block_bytes, thickness):
        return 10**9

    def run(self):
        RUNNING.append(threading.get_ident())
        time.sleep(self.pause_s)
        CALLS.append((self.x, len(RUNNING)))
        RUNNING.pop()
        if self.x < 0:
            raise InputError("x is <negative>")
        return {"square": Value(self.x**2)}


class Jitter(Stage):
    name = "jitter"

    def describe(self, scene: Scene):
        return {"jittered": Value()}

    def run(self, square, seed):
        return {"jittered": Value(square.value + seed), "said": Note(f"It added {seed}." if seed else "It rested.")}

    def summarize(self, cases):
        sums = {
            setting["square.x"]: sum(case.scene["jittered"].value for case in group)
            for setting, group in by_setting(cases)
        }
        return {
            "sums": Table(
                "Sums <i>", [{"x": x, "sum": Value(total, total - 1, total + 1)} for x, total in sums.items()]
            ),
            "curve": Chart("Sums drawn", "x", "sum", [Curve("all", list(sums), list(sums.values()))]),
            "total": Value(sum(sums.values())),
        }


@pytest.fixture
def toys(monkeypatch):
    class Plugin:
        @hookimpl
        def tomoloom_components(self):
            return [Square, Jitter]

    plugins = (*registry.installed(), Plugin())
    monkeypatch.setattr(registry, "installed", lambda: plugins)
    CALLS.clear()


def rows_of(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def computed(result):
    return {step["id"]: step["computed"] for step in result.attrs["summary"]["steps"]}


def test_each_case_equals_a_single_run_and_shared_steps_run_once(tmp_path):
    experiment = {"steps": STEPS, "sweep": {"fbp.filter": ["ramp", "hann"], "scan.photons": [1e3, 1e5]}}
    result = tomoloom.run(experiment, tmp_path / "sweep")
    assert computed(result) == {"phantom": 1, "scan": 2, "normalize": 2, "fbp": 4, "compare": 4}
    assert result.image.dims == ("fbp.filter", "scan.photons", "z", "y", "x")

    single = tomoloom.run({"steps": STEPS}, tmp_path / "single", settings=["fbp.filter=hann", "scan.photons=1000"])
    chosen = result.sel({"fbp.filter": "hann", "scan.photons": 1000})
    assert np.array_equal(chosen.image, single.image)
    assert np.array_equal(result.image.values[1, 0], single.image)
    assert np.array_equal(tomoloom.open_result(tmp_path / "sweep/cases" / chosen.case.item()).image, single.image)
    row = rows_of(tmp_path / "sweep/table.csv")[2]
    assert row["fbp.filter"] == "hann"
    assert float(row["scan.photons"]) == 1000
    assert float(row["psnr_db"]) == chosen.psnr_db == beads.value(single, "psnr_db")
    page = (tmp_path / "sweep/report.html").read_text("utf-8")
    assert page.count("<img") == 5
    assert "<polyline" in page

    experiment["sweep"] |= {"fbp.filter": ["hann", "cosine"]}
    again = tomoloom.run(experiment, tmp_path / "sweep")
    assert computed(again) == {"phantom": 0, "scan": 0, "normalize": 0, "fbp": 2, "compare": 2}
    assert again["fbp.seconds"][0, 0] == chosen["fbp.seconds"] > 0
    assert sorted(path.name for path in (tmp_path / "sweep/cases").iterdir()) == sorted(again.case.values.ravel())


def test_whole_stages_are_swapped_chained_and_left_out(tmp_path):
    steps = [*STEPS[:3], "remove_rings", {"fbp": {"id": "solver", "filter": "hann"}}, "export"]
    choices = ["fbp", {"cgls": {"iterations": 3}}, [{"bin": {"id": "twice"}}, {"fbp": {"filter": "ramp"}}]]
    sweep = {"remove_rings": [None, "remove_rings"], "solver": choices}
    result = tomoloom.run({"steps": steps, "sweep": sweep}, tmp_path)
    assert result["solver"].values.tolist() == ["fbp", "cgls (iterations 3)", "twice"]
    assert "image" in result  # binning changes the detector
    assert "data" not in result
    cases = [tomoloom.open_result(tmp_path / "cases" / name) for name in result.case.sel(remove_rings="none").values]
    ran = [case.attrs["summary"]["steps"][3:-1] for case in cases]
    assert [[step["stage"] for step in steps] for steps in ran] == [["fbp"], ["cgls"], ["bin", "fbp"]]
    assert ran[0][0]["parameters"]["filter"] == "hann"
    assert cases[2].data.sizes["column"] == cases[0].data.sizes["column"] // 2
    assert len(list(tmp_path.glob("cases/*/image.ome.zarr"))) == 6
    read = {"path": tmp_path / "cases" / result.case.values[0, 1]}
    assert np.array_equal(tomoloom.run({"steps": [{"read": read}]}, tmp_path / "again").image, cases[1].image)


def test_an_axis_that_sel_would_pass_over_is_warned_of(toys, tmp_path):
    with pytest.warns(UserWarning, match="selects nothing"):
        tomoloom.run({"steps": [{"square": {"id": "method"}}], "sweep": {"method": ["square"]}}, tmp_path)


def test_files_come_from_patterns_and_keep_their_names(tmp_path, cli):
    (folder := tmp_path / "lab [1]/scans").mkdir(parents=True)
    names = ["=cmd() <b>$HOME.npy", "scan 2.npy", "scan 10.npy"]
    for level, name in enumerate([*names, ".hidden.npy"], 1):
        np.save(folder / name, np.full((2, 8, 8), level, np.float32))
    (file := folder / "volumes.yaml").write_text("steps: [{read: {values: image}}]\nsweep:\n  read.path: '*.npy'")
    assert cli("run", file, "--out", "out")[0] == 0
    result = tomoloom.open_result("out")
    assert result["read.path"].values.tolist() == names
    assert result.image.mean(("z", "y", "x")).values.tolist() == [1, 2, 3]
    assert rows_of(tmp_path / "out/table.csv")[0]["read.path"] == f"'{names[0]}"
    assert "<b>" not in (tmp_path / "out/report.html").read_text("utf-8")


def test_stages_summarize_over_seeds(toys, tmp_path):
    result = tomoloom.run(
        {"steps": ["square", "jitter"], "sweep": {"seed": {"count": 4}, "square.x": np.array([2, 3])}}, tmp_path
    )
    assert sorted(x for x, _ in CALLS) == [2, 3]
    assert result.jittered.values.tolist() == [[4, 9], [5, 10], [6, 11], [7, 12]]
    assert result.attrs["summary"]["values"] == {"total": {"value": 64}}
    assert result.attrs["summary"]["notes"] == [
        "In 6 cases, such as (seed 1, x 2): It added 1.",
        "In 2 cases, such as (seed 0, x 2): It rested.",
    ]
    assert result.attrs["summary"]["tables"]["sums"][1] == {"x": 3, "sum": 42, "sum_low": 41, "sum_high": 43}
    assert float(rows_of(tmp_path / "sums.csv")[0]["sum"]) == 22
    mean = rows_of(tmp_path / "means.csv")[0]
    interval = stats.ttest_1samp([4, 5, 6, 7], 0).confidence_interval(0.9)
    assert (float(mean["jittered_low"]), float(mean["jittered_high"])) == pytest.approx(interval)
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "Sums &lt;i&gt;" in page
    assert "Sums drawn" in page
    tomoloom.run({"steps": ["square"], "sweep": {"square.x": [1, 2]}}, tmp_path)
    assert [path.name for path in tmp_path.glob("*.csv")] == ["table.csv"]


@pytest.mark.parametrize(("gigabytes", "together"), [(1.5, 1), (2.5, 2), (9, 3)])
def test_cases_run_together_as_far_as_memory_allows(gigabytes, together, toys, tmp_path):
    experiment = {"steps": [{"square": {"pause_s": 0.2}}], "sweep": {"square.x": [1, 2, 3, 4]}, "parallel_cases": 3}
    tomoloom.run(experiment, tmp_path, memory=PROGRAM_BYTES + int(gigabytes * 1e9))
    assert max(company for _, company in CALLS) == together


def test_more_cases_than_the_memory_can_remember_are_refused_with_that_cause(tmp_path):
    with pytest.raises(InputError, match="200 cases need over 430 MB of memory"):
        tomoloom.run({"steps": STEPS, "sweep": {"seed": {"count": 200}}}, tmp_path, memory="410MB")


def test_a_case_that_fails_leaves_the_others_and_never_passes(toys, tmp_path):
    steps = ["square", {"accept": {"rules": [{"quantity": "square", "max": 5}]}}]
    with pytest.raises(InputError, match=r"2 of 4 cases failed.*\(x -1, seed 0\): x is <negative>"):
        tomoloom.run({"steps": steps, "sweep": {"square.x": [-1, 2], "seed": [0, 1]}}, tmp_path)
    result = tomoloom.open_result(tmp_path)
    assert len(CALLS) == 2
    assert result.verdict.values.tolist() == [["", ""], ["pass", "pass"]]
    assert result.square.isnull().values.tolist() == [[True, True], [False, False]]
    assert result.attrs["summary"]["verdict"] == "review"
    assert "x is &lt;negative&gt;" in (tmp_path / "report.html").read_text("utf-8")


def test_a_table_that_the_user_changed_is_not_replaced(toys, tmp_path):
    experiment = {"steps": ["square"], "sweep": {"square.x": [1, 2]}}
    tomoloom.run(experiment, tmp_path)
    (tmp_path / "table.csv").write_text("my notes")
    with pytest.raises(InputError, match=r"table\.csv exists"):
        tomoloom.run(experiment, tmp_path)
    assert (tmp_path / "table.csv").read_text() == "my notes"
    assert tomoloom.open_result(tmp_path).square.values.tolist() == [1, 4]


def test_check_counts_the_runs_and_set_narrows_an_axis(cli, tmp_path):
    (tmp_path / "a.yaml").write_text(json.dumps({"steps": STEPS, "sweep": {"seed": [1, 2, 3], "fbp.cutoff": [0.5, 1]}}))
    printed = cli("check", "a.yaml")[1]
    assert "6 cases" in printed
    assert [line.split()[:2] for line in printed.splitlines()[3:5]] == [["normalize", "3"], ["fbp", "6"]]
    assert "2 cases" in cli("check", "a.yaml", "--set", "seed=7")[1]
    assert (
        "8 cases" in cli("check", "a.yaml", "--set", "sweep.fbp.cutoff=[0.2,0.4]", "--set", "sweep.seed={count: 4}")[1]
    )


@pytest.mark.parametrize(
    ("sweep", "line", "words"),
    [
        ("fbp.filter:\n    - ramp\n    - han", 5, "Did you mean `hann`?"),
        ("fbp.filtre: [ramp]", 3, "Did you mean `filter`?"),
        ("fpb.filter: [ramp]", 3, "Did you mean `fbp`?"),
        ("seeds: [1, 2]", 3, "Did you mean `seed`?"),
        ("seed: [1, -2]", 3, "greater than or equal to 0"),
        ("fbp: [fbp, sirtt]", 3, "Did you mean `sirt`?"),
        ("fbp: [fbp, threshold]", 3, "case (threshold): it needs `image`"),
        ("fbp.filter: ramp, hann", 3, "[ramp, hann]"),
        ("fbp: {filter: [ramp, hann]}", 3, "`fbp.filter: [ramp, hann]`"),
        ("fbp.filter: []", 3, "no choices"),
        ("fbp.cutoff: [1, 1.0]", 3, "twice"),
        ("phantom.path: nowhere/*.nii", 3, "no file matches"),
        ("phantom.path: $NO_SUCH_SCANS/*.nii", 3, "$NO_SUCH_SCANS, which is not set"),
        ("export.path: [a.tif]\n  seed: [1, 2]", 1, "each case has its own"),
        ("seed: {count: 1000}\n  scan.photons: {start: 1, count: 1000}", 2, "more than 10,000 cases"),
        ("seed: {count: 1000000000000}", 2, "more than 10,000 cases"),
    ],
)
def test_faults_are_found_before_any_work(sweep, line, words, cli, tmp_path):
    (tmp_path / "a.yaml").write_text(f"steps: {json.dumps([*STEPS, 'export'])}\nsweep:\n  {sweep}")
    status, printed = cli("run", "a.yaml")
    assert status == 2
    assert f"line {line}:" in printed
    assert words in printed
    assert not (tmp_path / "results").exists()


@given(st.text(st.characters(codec="utf-8", exclude_characters="\0"), min_size=1), st.floats(allow_nan=False))
def test_cells_come_back_from_csv_and_are_never_formulas(tmp_path_factory, text, number):
    write_csv([{"text": text, "number": number, "more": 1}], path := tmp_path_factory.getbasetemp() / "cells.csv")
    (row,) = rows_of(path)
    assert row["text"] in (text, f"'{text}")
    assert not row["text"].lstrip().startswith(("=", "+", "-", "@"))
    assert float(row["number"]) == number if np.isfinite(number) else "number" not in row


@given(st.lists(st.tuples(st.floats(width=32), st.floats(width=32)), max_size=5), st.booleans())
def test_any_curve_stays_inside_its_chart(points, log_x):
    box = layout(Chart("", "", "", [Curve("", [x for x, _ in points], [y for _, y in points])], log_x))
    drawn = box["curves"][0]["points"] if box else []
    assert len(drawn) == sum(np.isfinite([x, y]).all() and (x > 0 or not log_x) for x, y in points)
    assert all(0 <= x <= WIDTH and 0 <= y <= HEIGHT for x, y, _, _ in drawn)
