"""Runs and solvers keep within the memory that they are given, or say that they cannot."""

import json
import shutil
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest

import beads
import tomoloom
from commands import PEAK
from tomoloom.arrays import functions as arrays
from tomoloom.execution import budget
from tomoloom.execution.job import Job
from tomoloom.operators.analytic import reconstruction
from tomoloom.plugin.registry import components
from tomoloom.solvers import noise
from tomoloom.testing import scene_of

BUDGET = 600_000_000


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak from /proc")
def test_data_four_times_the_budget_stay_under_it(tmp_path):
    views = 1200
    rows = 2000
    columns = 256
    scan = np.lib.format.open_memmap(tmp_path / "scan.npy", "w+", np.float32, (views, rows, columns))
    assert scan.nbytes > 4 * BUDGET
    scan[:, 900:1100] = 0.04 * np.sqrt(np.maximum(80**2 - (np.arange(columns) - 127.5) ** 2, 0))
    scan.flush()
    read = {"path": "scan.npy", "values": "line_integrals", "geometry": {"angles_deg": {"stop": 180}}}
    (tmp_path / "large.yaml").write_text(
        json.dumps({"steps": [{"read": read}, "fbp", "threshold", "measure", "export"]})
    )
    command = [sys.executable, "-c", PEAK, "run", "large.yaml", "--out", "out", "--memory", str(BUDGET)]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert int(done.stdout.split()[-2]) * 1024 < BUDGET
    assert float(tomoloom.open_result(tmp_path / "out").image[1000, 128, 128]) == pytest.approx(0.02, rel=0.02)
    shutil.rmtree(tmp_path)


def test_check_tells_the_working_space_and_refuses_what_cannot_fit(cli, tmp_path):
    steps = [{"phantom": {"size": 512}}, {"scan": {"geometry": {"beam": "cone"}}}, "normalize", "tv"]
    (tmp_path / "large.yaml").write_text(json.dumps({"steps": steps}))
    assert "while it runs" not in cli("check", "large.yaml", "--memory", "100GB")[1]
    status, printed = cli("check", "large.yaml", "--memory", "1GB")
    assert status == 0
    assert "while it runs" in " ".join(printed.split())
    assert "1 GB of memory" in printed
    status, printed = cli("check", "large.yaml", "--memory", "450MB")
    assert status == 2
    assert "raise --memory" in printed


def test_blocks_too_thick_for_the_memory_are_made_in_pieces(tmp_path, monkeypatch):
    steps = [{"phantom": {"size": 64, "slices": 24}}, {"scan": {"zingers_percent": 0.1}}, "normalize", "fbp"]
    expected = tomoloom.run({"steps": steps}, tmp_path / "roomy")
    tomoloom.run({"steps": steps[:2]}, tmp_path / "tight")
    real = reconstruction.fbp
    images = []
    monkeypatch.setattr(tomoloom.operators, "fbp", lambda *given: images.append(real(*given)) or images[-1])
    monkeypatch.setattr("tomoloom.execution.plan.divide", lambda job, outputs, _: budget.divide(job, outputs, 10**10))
    found = tomoloom.run({"steps": steps}, tmp_path / "tight", memory=budget.PROGRAM_BYTES + 1_000_000)
    assert max(map(len, images)) < 16
    assert beads.error(found.image, expected.image) < 1e-5
    assert found.attrs["summary"]["values"] == expected.attrs["summary"]["values"]


SOLVES = [
    *((name, {}) for name in ("landweber", "sirt", "sart", "cgls", "mlem")),
    ("tv", {"weight": 0.1}),
    ("tv", {"weight": 0.1, "algorithm": "admm"}),
    ("tv", {"weight": 0.1, "algorithm": "fista", "data_term": "poisson"}),
    ("tikhonov", {"weight": 0.1}),
    ("regularized", {"weight": 0.1, "priors": ["wavelet", "tv"]}),
    ("bayes", {"weight": 0.1, "draws": 2}),
    ("bayes", {"weight": 0.1, "draws": 2, "variances": "variational", "rounds": 2}),
    ("potts", {"weight": 0.1, "rounds": 2, "classes": 3}),
]


@pytest.mark.slow
@pytest.mark.parametrize(("name", "parameters"), SOLVES)
@pytest.mark.parametrize(("views", "size"), [(8, 32), (200, 8)])
def test_solvers_hold_no_more_than_they_forecast(name, parameters, views, size, monkeypatch):
    for module, piece in ((arrays, "CACHED_VALUES"), (reconstruction, "SAMPLES_PER_TASK"), (noise, "_MOST_SAMPLES")):
        monkeypatch.setattr(module, piece, 2**10)  # as with large arrays, work of a fixed size is a small share
    geometry = beads.scanner(angles=np.linspace(0, 180, views, endpoint=False), rows=64, columns=size, pixel=64 / size)
    scene = scene_of(data=beads.project(geometry), geometry=tomoloom.projector(geometry).geometry)
    stage = components(tomoloom.Stage)[name](iterations=3, **parameters).phases(scene)[0]
    Job(stage, scene).whole()  # to compile, and to import
    tracemalloc.start()
    try:
        Job(stage, scene).whole()
        peak = tracemalloc.get_traced_memory()[1] + scene["data"].nbytes
    finally:
        tracemalloc.stop()
    assert peak < stage.memory(scene, 0, 0)
