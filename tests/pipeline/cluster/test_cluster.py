"""Runs on real Dask processes, and the scripts that start them in a queue."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
from functools import partial
from pathlib import Path

import dask
import numpy as np
import psutil
import pytest
from distributed import Security

import beads
import tomoloom
from dask_processes import dask_cluster, wait_for
from tomoloom.cluster import admission, remote
from tomoloom.cluster.starting import started
from tomoloom.experiment.recipe import Recipe
from tomoloom.inversion import iterative
from tomoloom.runner import Run

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="uses /proc and shell scripts"),
    pytest.mark.xdist_group("dask"),
]
PHANTOM = {"phantom": {"size": 32, "slices": 128, "count": 3, "defect_size": [0.08, 0.1]}}
SCAN = [PHANTOM, {"scan": {"geometry": {"beam": "cone", "angles_deg": {"stop": 360, "count": 40}}}}, "normalize"]
FDK, TV = [*SCAN, "fbp", "threshold"], [*SCAN, {"tv": {"weight": 0.2, "iterations": 4}}]
JUDGED = [*FDK, "measure", {"accept": {"rules": [{"quantity": "defect_count", "max": 0}]}}]


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """Over TLS, which a client sets up through Dask's own settings."""
    folder, keys = tmp_path_factory.mktemp("cluster"), Security.temporary().get_tls_config_for_role("client")
    files = {name: folder / name for name in ("ca_file", "cert", "key")}
    for name, path in files.items():
        path.write_text(keys[name])
    options = [f"--tls-{name.replace('_', '-')}={path}" for name, path in files.items()]
    tls = {"ca-file": str(files["ca_file"]), "client.cert": str(files["cert"]), "client.key": str(files["key"])}
    settings = {f"distributed.comm.tls.{name}": path for name, path in tls.items()}
    with dask.config.set(settings), dask_cluster(folder, 2, options) as client:
        yield client


@pytest.fixture(scope="module")
def expected(tmp_path_factory):
    return tomoloom.run({"steps": JUDGED}, tmp_path_factory.mktemp("threads")).load()


def executed(client):
    return np.array(list(client.run(lambda dask_worker: dask_worker.state.executed_count).values()))


def test_a_scheduler_gives_the_same_bits(cluster, expected, tmp_path):
    before = executed(cluster)
    found = tomoloom.run({"steps": JUDGED}, tmp_path, scheduler=cluster.scheduler.address)
    assert cluster.scheduler.address.startswith("tls://")
    assert (executed(cluster) > before).all()
    assert np.array_equal(found.image, expected.image)
    assert found.attrs["summary"]["values"] == expected.attrs["summary"]["values"]
    assert sorted(path.name for path in tmp_path.iterdir()) == [
        "experiment.yaml",
        "report.html",
        "store",
        "summary.json",
    ]


def test_a_task_holds_no_values(cluster, tmp_path, monkeypatch):
    sizes, real = [], remote._pickled
    monkeypatch.setattr(remote, "_pickled", lambda bundle: sizes.append(len(payload := real(bundle))) or payload)
    found = tomoloom.run({"steps": FDK}, tmp_path, scheduler=cluster.scheduler.address)
    assert max(sizes) < found.image.nbytes / 10


def test_a_small_solve_is_one_task(cluster, tmp_path):
    expected, before = tomoloom.run({"steps": TV}, tmp_path / "threads"), executed(cluster).sum()
    tomoloom.run({"steps": SCAN}, tmp_path / "cluster")
    found = tomoloom.run({"steps": TV}, tmp_path / "cluster", scheduler=cluster.scheduler.address)
    assert executed(cluster).sum() - before == 2  # and one that chooses the back end
    assert np.array_equal(found.image, expected.image)


def test_a_large_solve_is_spread_and_outlives_a_worker(cluster, tmp_path, monkeypatch):
    monkeypatch.setattr(iterative, "_SPREAD_FROM", 0)
    monkeypatch.setenv("TOMOLOOM_CHECKPOINT_S", "0")
    address, iterations, real = cluster.scheduler.address, [], remote.RemoteWorkers.__call__
    clean = tomoloom.run({"steps": TV}, tmp_path / "clean", scheduler=address)
    assert beads.error(clean.image, tomoloom.run({"steps": TV}, tmp_path / "threads").image) < 1e-4

    class Counter:
        @tomoloom.hookimpl
        def tomoloom_progress(self, step, done):
            iterations.extend([done] * (step == "tv" and done > 0))

    def with_a_death(self, tasks, *rest):
        """In the third iteration, a worker is killed just as it has added to an array in place."""
        if (
            iterations == [1, 2]
            and b"add_to" in remote.cloudpickle.dumps(tasks[0])
            and not (tmp_path / "died").exists()
        ):
            (tmp_path / "died").touch()
            tasks = [lambda first=tasks[0]: (first(), os.kill(os.getpid(), signal.SIGKILL)), *tasks[1:]]
        return real(self, tasks, *rest)

    monkeypatch.setattr(remote.RemoteWorkers, "__call__", with_a_death)
    Run(Recipe({"steps": TV}), tmp_path / "hit", scheduler=address).execute([Counter()])
    assert ((tmp_path / "died").exists(), iterations) == (True, [1, 2, 3, 4])
    assert np.array_equal(tomoloom.open_result(tmp_path / "hit").image, clean.image)
    assert not list(tmp_path.glob("hit/store/*.blocks"))
    cluster.wait_for_workers(2, 90)


def test_a_result_that_is_lost_before_it_is_fetched_does_not_hang_the_run(cluster, tmp_path, monkeypatch):
    async def fails_the_second_time(*_, **__):
        raise ConnectionError("the task failed when it was run again")

    with remote.attached(cluster.scheduler.address, tmp_path, []) as workers:
        monkeypatch.setattr(workers.client, "_gather", fails_the_second_time)
        with pytest.raises(ConnectionError, match="run again"):
            workers([int])


def test_a_chunk_that_a_worker_finds_damaged_is_restored(cluster, expected, tmp_path):
    tomoloom.run({"steps": SCAN}, tmp_path)
    next(tmp_path.glob("store/normalize-*.zarr/data/c.1.0.0")).write_bytes(b"cut short")
    found = tomoloom.run({"steps": FDK}, tmp_path, scheduler=cluster.scheduler.address)
    assert np.array_equal(found.image, expected.image)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"the plugin tomoloom_median": "0"}, "lacks the plugin tomoloom_median"),
        ({"tomoloom": "0"}, "has another version of tomoloom"),
        ({"numpy": "1.0"}, r"has another version of numpy \(.*, not 1.0\)"),
    ],
)
def test_other_software_is_reported_before_any_work(change, words, cluster, tmp_path, monkeypatch):
    ours = admission._software()
    monkeypatch.setattr(admission, "_software", lambda: ours | change)
    with pytest.raises(tomoloom.InputError, match=f"the worker tls://127.0.0.1:.* {words}"):
        tomoloom.run({"steps": FDK}, tmp_path, scheduler=cluster.scheduler.address)
    assert not list(tmp_path.iterdir())


def test_files_that_a_worker_cannot_see_are_reported(cluster, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("scan.npy", np.zeros((8, 2, 8)))
    here, address = Path("/proc/self/cwd"), cluster.scheduler.address  # for a worker, it is another place
    with pytest.raises(tomoloom.InputError, match=r"cannot write to /proc/self/cwd/out .*shared disk"):
        tomoloom.run({"steps": FDK}, here / "out", scheduler=address)
    read = {"path": here / "scan.npy", "values": "line_integrals", "geometry": {"angles_deg": {"stop": 180}}}
    with pytest.raises(tomoloom.InputError, match=r"cannot see /proc/self/cwd/scan\.npy"):
        tomoloom.run({"steps": [{"read": read}]}, tmp_path / "out", scheduler=address)


def test_tls_without_keys_is_explained(cluster, tmp_path):
    no_keys = dask.config.set({"distributed.comm.tls.ca-file": None, "distributed.comm.tls.client.cert": None})
    with no_keys, pytest.raises(tomoloom.InputError, match="TLS needs Dask's settings"):
        tomoloom.run({"steps": FDK}, tmp_path, scheduler=cluster.scheduler.address)


def test_a_scheduler_without_workers_is_not_waited_on_forever(tmp_path, monkeypatch):
    monkeypatch.setattr(remote, "PATIENCE_S", 0.2)
    with dask_cluster(tmp_path, 0) as client, pytest.raises(tomoloom.InputError, match="has had no worker"):
        tomoloom.run({"steps": FDK}, tmp_path / "out", scheduler=client.scheduler.address)


def test_a_local_cluster_keeps_to_loopback_and_leaves_nothing(expected, tmp_path):
    """From a script with no `__main__` guard, as users write them."""
    experiment = {"cluster": {"workers": 2}, "steps": FDK}
    (tmp_path / "script.py").write_text(f"import tomoloom\ntomoloom.run({experiment}, 'out')")
    with subprocess.Popen([sys.executable, "script.py"], cwd=tmp_path, stderr=subprocess.PIPE, text=True) as run:
        wait_for(lambda: (tmp_path / "out/store").exists() or run.poll() is not None)
        family = [psutil.Process(run.pid), *psutil.Process(run.pid).children(recursive=True)]
        listening = {item.laddr.ip for member in family for item in member.net_connections() if item.status == "LISTEN"}
        assert (run.communicate()[1], run.returncode) == ("", 0)
    assert (listening, len(family) >= 5) == ({"127.0.0.1"}, True)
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
    page = (request.config.rootpath / "docs/clusters.md").read_text("utf-8")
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


def test_an_interface_that_the_machine_lacks(queue, tmp_path):
    with pytest.raises(tomoloom.InputError, match="has no interface ib77"):
        tomoloom.run({"cluster": {"kind": "slurm", **JOBS, "interface": "ib77"}, "steps": FDK}, tmp_path)


def test_a_queue_s_refusal_is_passed_on(queue, cli, tmp_path):
    queue("sbatch", "echo 'invalid partition specified' >&2; exit 1")
    (tmp_path / "part.yaml").write_text(json.dumps({"cluster": {"kind": "slurm", **JOBS}, "steps": FDK}))
    status, printed = cli("run", "part.yaml")
    assert (status, printed.splitlines()[-1]) == (2, "error: the queue refused the job: invalid partition specified")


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
    assert (status, words in printed) == (2, True), printed


@pytest.mark.skipif(bool(shutil.which("qsub")), reason="this machine has a queue")
def test_a_missing_queue(tmp_path):
    with pytest.raises(tomoloom.InputError, match="needs qsub"):
        tomoloom.run({"cluster": {"kind": "pbs", **JOBS}, "steps": FDK}, tmp_path)
