"""The workers that a `cluster:` block starts: processes on this machine, or jobs in a queue."""

import io
import json
import logging
import os
import re
import shutil
import subprocess
import sys
from functools import partial

import dask
import numpy as np
import psutil
import pytest
from distributed.deploy.cluster import Cluster as DaskCluster

import tomoloom
from dask_processes import wait_for
from tomoloom.cluster.starting import started
from tomoloom.experiment.recipe import Recipe

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="uses /proc and shell scripts"),
    pytest.mark.xdist_group("dask"),
]
FDK = [
    {"phantom": {"size": 32, "slices": 128, "count": 3, "defect_size": [0.08, 0.1]}},
    {"scan": {"geometry": {"beam": "cone", "angles_deg": {"stop": 360, "count": 40}}}},
    "normalize",
    "fbp",
    "threshold",
]


@pytest.mark.slow
def test_a_local_cluster_keeps_to_loopback_and_leaves_nothing(tmp_path):
    """From a script with no `__main__` guard, as users write them."""
    expected = tomoloom.run({"steps": FDK}, tmp_path / "threads")
    experiment = {"cluster": {"workers": 2}, "steps": FDK}
    (tmp_path / "script.py").write_text(f"import tomoloom\ntomoloom.run({experiment}, 'out')")
    with subprocess.Popen([sys.executable, "script.py"], cwd=tmp_path, stderr=subprocess.PIPE, text=True) as run:
        wait_for(lambda: (tmp_path / "out/store").exists() or run.poll() is not None)
        family = [psutil.Process(run.pid), *psutil.Process(run.pid).children(recursive=True)]
        listening = {item.laddr.ip for member in family for item in member.net_connections() if item.status == "LISTEN"}
        _, errors = run.communicate()
    assert errors == ""
    assert run.returncode == 0
    assert listening == {"127.0.0.1"}
    assert len(family) >= 5
    assert not [member for member in family if member.is_running() and member.status() != psutil.STATUS_ZOMBIE]
    assert np.array_equal(tomoloom.open_result(tmp_path / "out").image, expected.image)


@pytest.fixture
def queue(tmp_path, monkeypatch):
    """Stand-ins for the queue's commands, which keep what they are given."""

    def command(name, body):
        (tmp_path / name).write_text(f"#!/bin/sh\n{body}\n")
        (tmp_path / name).chmod(0o700)

    for name in ("sbatch", "qsub"):
        command(name, f'cp "$1" {tmp_path}/job-$$.sh; echo $$')
    for name in ("scancel", "qdel"):
        command(name, f"touch {tmp_path}/cancelled-$1")
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    monkeypatch.setenv("HOME", str(tmp_path))
    return command


JOBS = {"workers": 2, "cores": 16, "memory": "64GiB", "queue": "gpu", "account": 4711, "gpu": True, "interface": "lo"}
HEADERS = {
    "slurm": "-p gpu|-A 4711|--cpus-per-task=16|--mem=64G|-t 04:00:00|--gres=gpu:1",
    "pbs": "-q gpu|-A 4711|-l select=1:ncpus=16:mem=65536MB:ngpus=1|-l walltime=04:00:00",
    "sge": "-q gpu|-P 4711|-pe smp 16|-l mem_free=65536M,gpu=1|-l h_rt=04:00:00",
}


@pytest.mark.parametrize("kind", HEADERS)
def test_job_scripts(kind, queue, tmp_path):
    with pytest.raises(tomoloom.InputError, match="has had no worker"):
        tomoloom.run({"cluster": {"kind": kind, "wait_minutes": 0.001, **JOBS}, "steps": FDK}, tmp_path / "out")
    scripts = [path.read_text() for path in tmp_path.glob("job-*.sh")]
    assert len(scripts) == len(list(tmp_path.glob("cancelled-*"))) == 2
    assert set(HEADERS[kind].split("|")) <= {
        line.partition(" ")[2] for line in scripts[0].splitlines() if line[:1] == "#"
    }
    for words in (" tls://127.0.0.1:", "--nthreads 16", "--tls-key", "--dashboard-address 127.0.0.1:0"):
        assert words in scripts[0]
    assert "--nworkers" not in scripts[0]
    assert not list(tmp_path.rglob("key"))


def test_the_manual_s_site_settings_reach_the_job_script(queue, tmp_path, monkeypatch, request):
    page = (request.config.rootpath / "docs/site.md").read_text("utf-8")
    experiment, site = re.findall("```ya?ml\n(.*?)```", page, re.S)
    (tmp_path / "jobqueue.yaml").write_text(site)
    (tmp_path / "part.yaml").write_text(experiment)
    monkeypatch.setattr(dask.config, "collect", partial(dask.config.collect, [tmp_path / "jobqueue.yaml"]))
    cluster = Recipe(tmp_path / "part.yaml", ["cluster.workers=1", "cluster.interface=lo"]).outline.cluster
    settings = {f"jobqueue.slurm.{key}": value for key, value in dask.config.collect()["jobqueue"]["slurm"].items()}
    with dask.config.set(settings), started(cluster):
        (script,) = (path.read_text() for path in tmp_path.glob("job-*.sh"))
    for words in ("-p compute", "-A tomography", "-t 02:00:00", "--constraint=zen4", "export NUMBA_CACHE_DIR"):
        assert words in script


def test_what_dask_logs_in_the_last_moments_of_a_cluster_is_not_shown(queue, monkeypatch, request):
    shown = io.StringIO()
    handler = logging.StreamHandler(shown)
    logging.getLogger("distributed").addHandler(handler)
    request.addfinalizer(partial(logging.getLogger("distributed").removeHandler, handler))
    closed = []
    close = DaskCluster._close

    async def noisy_close(cluster):
        logging.getLogger("distributed.core").info("Connection closed")
        closed.append(cluster)
        await close(cluster)

    monkeypatch.setattr(DaskCluster, "_close", noisy_close)
    with started(Recipe({"cluster": {"kind": "slurm", **JOBS}, "steps": FDK}).outline.cluster):
        pass
    assert closed
    assert shown.getvalue() == ""


def test_an_interface_that_the_machine_lacks(queue, tmp_path):
    with pytest.raises(tomoloom.InputError, match="has no interface ib77"):
        tomoloom.run({"cluster": {"kind": "slurm", **JOBS, "interface": "ib77"}, "steps": FDK}, tmp_path)


def test_a_queue_s_refusal_is_passed_on(queue, cli, tmp_path):
    queue("sbatch", "echo 'invalid partition specified' >&2; exit 1")
    (tmp_path / "part.yaml").write_text(json.dumps({"cluster": {"kind": "slurm", **JOBS}, "steps": FDK}))
    status, printed = cli("run", "part.yaml")
    assert status == 2
    assert printed.splitlines()[-1] == "error: the queue refused the job: invalid partition specified"


@pytest.mark.parametrize(
    ("block", "words"),
    [
        ({"kind": "slurm"}, "jobs need `cores` and `memory`"),
        ({"queue": "long"}, "give `kind` too"),
        ({**JOBS, "kind": "pbs", "queue": "a\necho b"}, "cluster.queue"),
        ({**JOBS, "kind": "pbs", "queue": "a\n"}, "cluster.queue"),
        ({**JOBS, "kind": "pbs", "memory": 64}, "write it like 64GB"),
        ({**JOBS, "kind": "slurm", "walltime": "1-00:00:00"}, "give hours, minutes and seconds"),
        ({**JOBS, "kind": "slurm", "walltime": "1:00:00\necho b"}, "give hours, minutes and seconds"),
        ({"workers": 8}, "8 local workers need over 4.4 GB"),
    ],
)
def test_bad_blocks(block, words, cli, tmp_path):
    (tmp_path / "part.yaml").write_text(json.dumps({"cluster": block, "steps": FDK}))
    status, printed = cli("check", "part.yaml", "--memory", "2GB")
    assert status == 2
    assert words in printed


@pytest.mark.skipif(bool(shutil.which("qsub")), reason="this machine has a queue")
def test_a_missing_queue(tmp_path):
    with pytest.raises(tomoloom.InputError, match="needs qsub"):
        tomoloom.run({"cluster": {"kind": "pbs", **JOBS}, "steps": FDK}, tmp_path)
