"""A result folder repeats its run, from anywhere."""

import json
import os
import sys
from pathlib import Path

import numpy as np
import pytest

import tomoloom
from tomoloom import DetectorSpec, GeometrySpec
from tomoloom.experiment import document

READ = "read: {path: a.npy, values: image}"


@pytest.fixture
def lab(tmp_path, monkeypatch):
    """A folder with two volumes, whose means are 1 and 2. Its name and one of theirs look like variables."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("LOT", "elsewhere")
    folder = tmp_path / "$LOT [1]"
    folder.mkdir()
    for level, name in enumerate(["a.npy", "b$LOT.npy"], 1):
        np.save(folder / name, np.full((20, 8, 8), level, np.float32))
    return folder


def run(lab, text, *settings, **options):
    (lab / "e.yaml").write_text(text)
    result = tomoloom.run(lab / "e.yaml", lab.parent / "out", settings=settings, **options)
    (lab / "e.yaml").unlink()
    return result


def entries(result):
    return [step.get("entries") or step["entry"] for step in result.attrs["summary"]["steps"]]


@pytest.mark.parametrize(
    "sweep",
    ["", "sweep: {read.path: '*.npy', seed: {count: 2}}", "sweep: {threshold: [threshold, threshold: {classes: 2}]}"],
)
def test_the_same_steps_run_with_the_same_settings(sweep, lab, monkeypatch):
    for name in ("a.npy", "b$LOT.npy"):
        np.save(lab / name, np.pad(np.ones((9, 9, 9), np.float32), 3))
    steps = f"steps: [{READ}, threshold, measure: {{id: pores}}, clean: {{from: threshold}}]"
    first = run(lab, f"{steps}\n{sweep}", "pores.subvoxel=false", "threshold.levels=0.3", "name=007")
    monkeypatch.chdir(lab)
    again = tomoloom.run(lab.parent / "out", "again")
    assert again.attrs["summary"]["name"] == "007"
    assert entries(again) == entries(first)


def test_a_users_own_experiment_file_is_left_alone(lab, monkeypatch):
    monkeypatch.chdir(lab)
    text = f"steps: [{READ}]  # mine"
    Path("experiment.yaml").write_text(text)
    tomoloom.run("experiment.yaml", ".", settings=["seed=4"])
    assert Path("experiment.yaml").read_text() == text
    assert tomoloom.run(".", "again").attrs["summary"]["seed"] == 4


def test_a_pattern_stands_for_the_files_that_it_found(lab):
    run(lab, f"steps: [{READ}]\nsweep: {{read.path: '*.npy'}}")
    np.save(lab / "c.npy", np.zeros((20, 8, 8), np.float32))
    assert tomoloom.run("out", "again").image.mean(("z", "y", "x")).values.tolist() == [1, 2]


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such a name")
def test_a_name_that_no_summary_could_hold_is_refused(lab):
    (lab / "a.npy").rename(lab / os.fsdecode(b"caf\xe9.npy"))
    with pytest.raises(tomoloom.InputError, match="is not UTF-8 text: rename the file"):
        run(lab, f"steps: [{READ}]\nsweep: {{read.path: 'caf*'}}")


def test_the_same_text_in_the_file_and_in_a_setting_names_two_files(lab):
    np.save("a.npy", np.full((20, 8, 8), 3, np.float32))
    run(lab, f"steps: [{READ}, {READ}]", "read.path=a.npy")
    assert tomoloom.run("out", "again").image.mean() == 1
    assert tomoloom.open_result("again", step="read").image.mean() == 3


def test_a_setting_inside_a_group_that_the_sweep_chooses(lab):
    steps = "steps: [phantom: {kind: shepp_logan, size: 16, slices: 1}, scan]"
    run(lab, f"{steps}\nsweep: {{scan.geometry: [{{beam: fan}}]}}", "scan.geometry.angles_deg={stop: 360, count: 7}")
    assert tomoloom.run("out", "again").sizes["angle"] == 7


def test_a_preview_repeats_as_a_preview(lab, cli):
    run(lab, f"steps: [{READ}]", preview=True)
    assert cli("run", "out/preview", "--out", "again")[0] == 0
    assert tomoloom.open_result("again/preview").sizes["z"] == 8
    assert not Path("again/summary.json").exists()
    assert tomoloom.run("out/preview", "whole", settings=["preview=false"]).sizes["z"] == 20


def test_a_preview_is_not_served(lab):
    with pytest.raises(tomoloom.InputError, match="takes no `schedule` or `watch`"):
        run(lab, f"steps: [{READ}]\npreview: true\nschedule: {{interval_s: 60}}")


def test_each_case_of_a_sweep_repeats_alone(lab):
    sweep = "sweep: {read.path: '*.npy', seed: [3, 4], threshold: [threshold]}"
    run(lab, f"steps: [{READ}, threshold]\n{sweep}", "threshold.levels=0.5")
    cases = sorted(Path("out/cases").iterdir())
    assert len(cases) == 4
    for case in cases:
        first = tomoloom.open_result(case)
        again = tomoloom.run(case)
        assert entries(again) == entries(first)
        assert again.attrs["summary"]["seed"] == first.attrs["summary"]["seed"]
    assert len(list(Path("results").iterdir())) == 4


def test_a_case_of_an_edited_sweep_is_refused(lab):
    run(lab, f"steps: [{READ}]\nsweep: {{seed: [3, 4]}}")
    kept = Path("out/experiment.yaml")
    kept.write_text(kept.read_text().replace("[3, 4]", "[4]"))
    with pytest.raises(tomoloom.InputError, match="has been edited"):
        tomoloom.run("out/cases/001-3")


@pytest.mark.parametrize("views", [300, pytest.param(20_000, marks=pytest.mark.slow)])
def test_more_angles_than_an_experiment_file_may_hold(views, lab, monkeypatch):
    monkeypatch.setattr(document, "MOST_VALUES", min(document.MOST_VALUES, views // 2))
    np.save("scan.npy", np.zeros((views, 1, 4), np.float32))
    angles = np.sort(np.random.default_rng(0).uniform(0, 180, views))
    read = {"path": "scan.npy", "values": "line_integrals", "geometry": {"angles_deg": angles}}
    first = tomoloom.run({"steps": [{"read": read}]}, "out")
    assert entries(tomoloom.run("out", "again")) == entries(first)


def test_parameters_that_were_given_as_objects(lab, monkeypatch):
    np.save("scan.npy", np.zeros((3, 1, 4), np.float32))
    Path("angles.txt").write_text("0\n50\n100\n")
    geometry = GeometrySpec(angles_deg=Path("angles.txt"), detector=DetectorSpec(pixel_mm=0.5))
    tomoloom.run({"steps": [{"read": {"path": "scan.npy", "values": "line_integrals", "geometry": geometry}}]}, "out")
    monkeypatch.chdir(lab)
    assert tomoloom.run(lab.parent / "out", "again").angle.values.tolist() == [0, 50, 100]


def test_a_scan_that_has_been_replaced_since_is_pointed_out(lab):
    run(lab, f"steps: [{READ}]")
    assert tomoloom.run("out", "same").attrs["summary"]["notes"] == []
    np.save(lab / "a.npy", np.zeros((20, 8, 8), np.float32))
    tomoloom.run("out", "again")
    assert "another scan" in json.loads(Path("again/summary.json").read_text())["notes"][0]
