"""Experiment files, and what the command line says about faulty ones."""

import json
from pathlib import Path

import numpy as np
import pytest

import beads
import oversized
import tomoloom
from tomoloom.experiment.recipe import load

START = "name: trial\nsteps:\n  - phantom: {size: 32, count: 0, inclusions: 0}\n  - scan\n"


@pytest.mark.parametrize(
    ("rest", "line", "words"),
    [
        ("  - normalise", 5, ["no stage `normalise`", "Did you mean `normalize`?"]),
        ("  - normalize\n  - fbp:\n      cutoff: 1\n      filtre: hann", 8, ["`filtre`", "Did you mean `filter`?"]),
        ("  - normalize\n  - fbp: {filter: han}", 6, ["cannot be 'han'", "Did you mean `hann`?"]),
        ("  - normalize\n  - fbp: {cutoff: true}", 6, ["expected a number"]),
        ("  - normalize\n  - fbp: {cutoff: 0,5}", 6, ["decimal point"]),
        ("  - normalize\n  - fbp:\n      cutoff: 0,5", 7, ["decimal point"]),
        ("  - normalize\n  - fbp:\n    filter: hann", 6, ["indent parameters"]),
        ("  - normalize\n  - fbp: hann", 6, ["{filter: hann}"]),
        ("  - normalize\n\t- fbp", 6, ["tabs"]),
        ("  - normalize\nseed:\N{NO-BREAK SPACE}1\nbackend: cpu", 7, ["no-break space"]),
        ("  - fbp", 5, ["normalize them first"]),
        ("  - normalize\n  - fbp\n  - measure", 7, ["needs `labels`", "a step before it that segments"]),
        ("  - normalize: {from: scna}", 5, ["Did you mean `scan`?"]),
        ("  - normalize: {id: scan}", 5, ["two steps have the id"]),
        ("  - accept", 5, ["`rules` is required"]),
        (
            "  - normalize\n  - fbp\n  - threshold\n  - measure\n  - accept: {rules: [{quantity: porosity, max: 1}]}",
            9,
            ["`porosity_percent`"],
        ),
        ("  - scan: {geometry: {angles_deg: {start: 0, stpo: 3}}}", 5, ["Did you mean `stop`?"]),
        ("  - scan: {geometry: {detector: {pixel_mm: -1}}}", 5, ["pixel_mm", "greater than 0"]),
        ("  - scan: {geometry: {angles_deg: {stop: 3.1416}}}", 5, ["angles_rad"]),
        ("  - scan: {geometry: {angles_rad: {stop: 180, count: 1800}}}", 5, ["angles_deg"]),
        ("  - scan: {geometry: {beam: cone, source_to_axis_mm: 2}}", 5, ["reaches the source"]),
        ("  - read: {path: $NOT_SET_ANYWHERE/scan.h5}", 5, ["$NOT_SET_ANYWHERE", "not set"]),
        ("  - read: {path: trail.yaml}", 5, ["does not exist", "`trial.yaml`"]),
        ("  - !!python/object/apply:os.getcwd []", 5, ["no stage"]),
        ("  - scan: {geometry: {beam: cone, source_to_axis_mm: 0.1}}", 5, ["are all lengths in mm?"]),
        ("  - scan: {geometry: {detector: {pixel_um: 200}}}", 5, ["Convert it to millimeters", "`pixel_mm`"]),
        ("  - scan: {geometry: {pixel_mm: 0.2}}", 5, ["belongs under `detector`"]),
        ("  - scan: {geometry: cone}", 5, ["takes names with values"]),
        ("  - scan: {geometry: {source_to_axis_mm: 100 mm}}", 5, ["write the bare number"]),
        ("  - accept: {rules: [{quantity: porosity_percent, max: 1%}]}", 5, ["write the bare number"]),
        ("  - huber", 5, ["It is a prior", "{priors: [huber]}"]),
        ("sead: 3", 5, ["Did you mean `seed`?"]),
        ("name: again", 5, ["duplicate key"]),
    ],
)
def test_faults_give_the_line_the_cause_and_a_suggestion(rest, line, words, cli, tmp_path):
    (tmp_path / "trial.yaml").write_text(START + rest, "utf-8")
    status, printed = cli("run", "trial.yaml")
    assert status == 2
    assert f"trial.yaml, line {line}:" in printed
    assert all(word in printed for word in words), printed
    assert not (tmp_path / "results").exists()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_files_as_windows_saves_and_people_type_them(encoding, tmp_path):
    text = START.replace("- scan", "- scan: {photons: 1e4, flats: 1e1, geometry: }  # 50 µm")
    (tmp_path / "trial.yaml").write_text(text, encoding=encoding, newline="\r\n")
    scan = load(tmp_path / "trial.yaml").steps[1].stage
    assert scan.photons == 10_000
    assert scan.flats == 10


def test_a_name_in_the_code_page_of_windows_is_read(cli, tmp_path):
    (tmp_path / "trial.yaml").write_text(START + "  - read: {path: Gehäuse}", "cp1252")
    status, printed = cli("run", "trial.yaml")
    assert status == 2
    assert "line 5" in printed
    assert "Gehäuse does not exist" in " ".join(printed.split())


@pytest.mark.parametrize("name", oversized.CASES)
def test_what_is_past_a_limit_is_refused(name, cli, tmp_path):
    write, words = oversized.CASES[name]
    (tmp_path / "trial.yaml").write_text(write(tmp_path))
    status, printed = cli("run", "trial.yaml")
    assert status == 2
    assert words in printed
    assert not (tmp_path / "results").exists()


def test_paths_start_at_the_file_or_for_set_at_the_working_directory(tmp_path, monkeypatch):
    (tmp_path / "deep").mkdir()
    (tmp_path / "deep/trial.yaml").write_text(
        "steps: [{read: {path: scan.npy, flats: ~/flat.npy, darks: $WHERE/dark.npy}}]"
    )
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("WHERE", "/data")
    read = load("deep/trial.yaml").steps[0].stage
    assert read.path == tmp_path / "deep/scan.npy"
    assert read.flats == Path.home() / "flat.npy"
    assert read.darks == Path("/data/dark.npy")
    assert load("deep/trial.yaml", ["read.path=007"]).steps[0].stage.path == tmp_path / "007"


def test_set_reaches_into_steps(cli, tmp_path):
    (tmp_path / "trial.yaml").write_text(START + "  - accept: {rules: [{quantity: x, max: 1}]}")
    experiment = load(
        tmp_path / "trial.yaml", ["seed=3", "scan.photons=null", "scan.geometry.beam=fan", "accept.rules.0.max=2"]
    )
    _, scan, accept = (step.stage for step in experiment.steps)
    assert experiment.seed == 3
    assert scan.photons is None
    assert scan.geometry.beam == "fan"
    assert accept.rules[0].max == 2
    assert cli("check", "trial.yaml", "--set", "sacn.photons=1") == (
        2,
        "error: --set sacn.photons: there is no step `sacn`. Did you mean `scan`?\n",
    )


def test_branches_share_a_scan(tmp_path):
    steps = [
        {"phantom": {"size": 32, "count": 0, "inclusions": 0}},
        {"scan": {"photons": 300}},
        "normalize",
        {"fbp": {"id": "sharp"}},
        "compare",
        {"fbp": {"filter": "hann"}, "id": "smooth", "from": "normalize"},
        "compare",
    ]
    result = tomoloom.run({"steps": steps}, tmp_path)
    steps = {step["id"]: step for step in result.attrs["summary"]["steps"]}
    assert steps["smooth"]["from"] == "normalize"
    assert steps["compare_2"]["values"]["psnr_db"] != steps["compare"]["values"]["psnr_db"]
    assert result.attrs["summary"]["values"]["psnr_db"] == steps["compare_2"]["values"]["psnr_db"]


def test_check_prints_the_plan_and_computes_nothing(cli, tmp_path):
    (tmp_path / "trial.yaml").write_text(START.replace("32", "1024") + "  - normalize\n  - fbp")
    status, printed = cli("check", "trial.yaml", "--memory", "8GB")
    assert status == 0
    assert "image 1024 x 1024 x 1024" in printed
    assert "4.29 GB" in printed
    assert "Parallel beam, 1126 views that span 180 degrees. The field is 204.8 mm wide" in printed
    assert [path.name for path in tmp_path.iterdir()] == ["trial.yaml"]
    status, printed = cli("check", "trial.yaml", "--memory", "450MB")
    assert status == 2
    assert "raise --memory" in printed


def test_reconstruct_takes_a_geometry_file_and_trusts_a_given_center(cli, tmp_path):

    geometry = beads.scanner("cone", center=33.2)
    np.save(tmp_path / "scan.npy", beads.project(geometry))
    for center, steps in ((33.2, 3), (None, 4)):
        (tmp_path / "geometry.yaml").write_text(json.dumps({**geometry, "center": center}))
        assert cli("reconstruct", "scan.npy", "--geometry", "geometry.yaml")[0] == 0
        result = tomoloom.open_result(tmp_path / "results/scan")
        assert len(result.attrs["summary"]["steps"]) == steps
        beads.check(result.image)
