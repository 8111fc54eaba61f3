"""Kills, a full disk, lost chunks and rival runs: each ends in the right result or a clear error."""

import errno
import json
import shutil
import subprocess
import sys
from itertools import count
from pathlib import Path

import numpy as np
import psutil
import pytest

import beads
import tomoloom
from dask_processes import wait_for
from tomoloom.arrays import plane_files
from tomoloom.execution import budget, plan
from tomoloom.operators.analytic import reconstruction
from tomoloom.store import chunks

GEOMETRY = beads.scanner("cone", np.arange(0, 360, 12), rows=36, columns=32, pixel=1.5)
TIGHT = budget.PROGRAM_BYTES + 2_000_000  # `tv` then works on disk


@pytest.fixture(scope="module")
def steps(tmp_path_factory):
    np.save(path := tmp_path_factory.mktemp("scan") / "scan.npy", beads.project(GEOMETRY))
    return [{"read": {"path": str(path), "geometry": GEOMETRY}}, "fbp", {"tv": {"weight": 0.1, "iterations": 8}}]


@pytest.fixture(scope="module")
def clean(steps, tmp_path_factory):
    return tomoloom.run({"steps": steps}, tmp_path_factory.mktemp("clean"), memory=TIGHT).image.values


def computed(result):
    return [step["id"] for step in result.attrs["summary"]["steps"] if not step["cached"]]


@pytest.mark.slow
def test_a_killed_run_resumes_and_keeps_a_rival_out(steps, clean, tmp_path, monkeypatch):
    monkeypatch.setenv("TOMOLOOM_CHECKPOINT_S", "0")
    (file := tmp_path / "part.yaml").write_text(json.dumps({"steps": steps}))
    command = [sys.executable, "-m", "tomoloom_flows", "run", file, "--out", tmp_path, "--memory", str(TIGHT)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        try:
            wait_for(lambda: list(tmp_path.glob("store/tv-*.blocks/checkpoints-0/solver/content.json")))
            psutil.Process(process.pid).suspend()
            with pytest.raises(tomoloom.InputError, match="another run is using"):
                tomoloom.run(file, tmp_path)
        finally:
            process.kill()
    assert list(tmp_path.glob("store/tv-*.blocks/scratch/*"))
    with pytest.raises(tomoloom.InputError, match="has not finished"):
        tomoloom.open_result(tmp_path)
    monkeypatch.delattr(reconstruction, "fbp")  # which only a solve that starts afresh needs
    result = tomoloom.run(file, tmp_path, memory=TIGHT)
    assert computed(result) == ["tv"]
    assert np.array_equal(result.image, clean)
    assert not list(tmp_path.glob("store/*.blocks"))


@pytest.mark.parametrize(("module", "writes", "kept"), [(chunks, 3, 0), (chunks, 12, 1), (plane_files, 200, 2)])
def test_a_disk_that_fills(module, writes, kept, steps, clean, tmp_path, monkeypatch):
    real = module.overwriting
    counter = count()

    def filling(path):
        if next(counter) < writes:
            return real(path)
        Path(path).write_bytes(b"half")
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(OSError, match="Free some space and run it again"):
        patch.setattr(module, "overwriting", filling)
        tomoloom.run({"steps": steps}, tmp_path, memory=TIGHT)
    with pytest.raises(tomoloom.InputError, match="has not finished"):
        tomoloom.open_result(tmp_path)
    result = tomoloom.run({"steps": steps}, tmp_path, memory=TIGHT)
    assert computed(result) == ["read", "fbp", "tv"][kept:]
    assert np.array_equal(result.image, clean)


def test_a_run_that_the_disk_cannot_hold_is_refused_and_harms_nothing(steps, cli, tmp_path, monkeypatch):
    (tmp_path / "part.yaml").write_text(json.dumps({"steps": steps}))
    before = tomoloom.run({"steps": steps[:2]}, "out").image.values
    usage = shutil.disk_usage(tmp_path)._replace(free=100_000)
    monkeypatch.setattr(plan.shutil, "disk_usage", lambda _: usage)
    status, printed = cli("run", "part.yaml", "--out", "out", "--memory", TIGHT)
    assert status == 2
    assert "of disk, but" in printed
    assert "100 KB free" in printed
    assert np.array_equal(tomoloom.open_result("out").image, before)
    assert computed(tomoloom.run({"steps": steps[:2]}, "out")) == []


def test_damage_in_two_steps_is_restored_in_one_run(steps, tmp_path):
    expected = tomoloom.run({"steps": [*steps[:2], "threshold"]}, tmp_path / "clean").labels.values
    tomoloom.run({"steps": steps[:2]}, tmp_path)
    for chunk in (*tmp_path.glob("store/*.zarr/image/c.1.0.0"), *tmp_path.glob("store/*.zarr/data/c.1.0.0")):
        content = bytearray(chunk.read_bytes())
        content[77] ^= 4
        chunk.write_bytes(content)
    assert np.array_equal(tomoloom.run({"steps": [*steps[:2], "threshold"]}, tmp_path).labels, expected)


def test_a_chunk_lost_from_an_unfinished_step_is_noticed(steps, tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("tomoloom.store.entry.Entry.finish", interrupt)
        tomoloom.run({"steps": steps[:1]}, tmp_path)
    next(tmp_path.glob("store/*.zarr/data/c.0.2.0")).unlink()
    assert np.array_equal(tomoloom.run({"steps": steps[:1]}, tmp_path).data, beads.project(GEOMETRY))
