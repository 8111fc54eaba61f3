"""Pruning frees what earlier runs left, and nothing else."""

import shutil

import numpy as np
import pytest

import tomoloom
from tomoloom.store.folder import claim
from tomoloom.store.history import make_room

STEPS = [{"phantom": {"kind": "shepp_logan", "size": 32, "slices": 1}}, "scan", "normalize", "fbp", "threshold"]


def images_in(out):
    return len(list(out.glob("store/fbp-*.zarr")))


@pytest.fixture
def out(tmp_path):
    """It holds two reconstructions, and its result needs one."""
    for name in ("ramp", "hann"):
        tomoloom.run({"steps": STEPS}, tmp_path / "results/[b]old", settings=[f"fbp.filter={name}"])
    return tmp_path / "results/[b]old"


def test_prune_keeps_results_whole_and_leaves_what_is_not_ours(out, cli, tmp_path):
    sweep = {"steps": STEPS, "sweep": {"fbp.filter": ["ramp", "hann", "cosine"]}}
    tomoloom.run(sweep, swept := tmp_path / "results/deep/sweep")
    sweep["sweep"]["fbp.filter"].pop()
    before = tomoloom.run(sweep, swept).load()
    (out / "store/notes.json").write_text("mine")
    shutil.copytree(out / "store", foreign := tmp_path / "results/other/store", ignore=lambda *_: ["tomoloom.json"])

    assert "[b]old" in cli("cache", "show")[1]
    assert images_in(out) == 2
    assert images_in(swept) == 3
    assert cli("cache", "prune")[0] == 0
    assert images_in(out) == 1
    assert images_in(swept) == 2
    assert images_in(foreign.parent) == 2
    assert (out / "store/notes.json").exists()
    entries = {step["entry"] for step in tomoloom.open_result(out).summary["steps"]}
    assert {path.stem for path in out.glob("store/*-*")} - {"previous-summary", "previous-report"} == entries
    assert tomoloom.open_result(swept).equals(before)
    assert np.array_equal(tomoloom.open_result(out).load().image, before.image[1])
    assert all(step["cached"] for step in tomoloom.run(sweep, swept).attrs["summary"]["steps"])
    assert "would remove 0 B" in cli("cache", "show")[1]


def test_prune_spares_running_and_unfinished_runs_and_the_result_before_them(out, cli):
    with claim(out):
        make_room(out, list, (), ())
        assert "a run is using it" in cli("cache", "prune", "--unfinished")[1]
    assert "unfinished" in cli("cache", "prune")[1]
    assert images_in(out) == 2
    cli("cache", "prune", "--unfinished")
    assert images_in(out) == 1
    again = tomoloom.run({"steps": STEPS}, out, settings=["fbp.filter=hann"])
    assert all(step["cached"] for step in again.attrs["summary"]["steps"])


@pytest.mark.parametrize("summary", ['{"format": 1, "ste', '{"format": 99, "steps": []}', "[]"])
def test_prune_leaves_a_folder_whose_summary_it_cannot_read(summary, out, cli):
    (out / "summary.json").write_text(summary)
    assert "summary.json" in cli("cache", "prune", out, "--unfinished")[1]
    assert images_in(out) == 2
