"""Runs on real Dask processes."""

import os
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import dask
import numpy as np
import pytest
from distributed import Security

import beads
import tomoloom
from dask_processes import dask_cluster, wait_for
from tomoloom.cluster import admission, remote
from tomoloom.experiment.recipe import Recipe
from tomoloom.inversion import iterative
from tomoloom.runner import Run

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="uses /proc"),
    pytest.mark.xdist_group("dask"),
    pytest.mark.slow,
]
PHANTOM = {"phantom": {"size": 32, "slices": 128, "count": 3, "defect_size": [0.08, 0.1]}}
SCAN = [PHANTOM, {"scan": {"geometry": {"beam": "cone", "angles_deg": {"stop": 360, "count": 40}}}}, "normalize"]
FDK = [*SCAN, "fbp", "threshold"]
TV = [*SCAN, {"tv": {"weight": 0.2, "iterations": 4}}]
JUDGED = [*FDK, "measure", {"accept": {"rules": [{"quantity": "defect_count", "max": 0}]}}]


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """Over TLS, which a client sets up through Dask's own settings."""
    folder = tmp_path_factory.mktemp("cluster")
    keys = Security.temporary().get_tls_config_for_role("client")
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
    sizes = []
    real = remote._pickled

    def measured(bundle):
        payload = real(bundle)
        sizes.append(len(payload))
        return payload

    monkeypatch.setattr(remote, "_pickled", measured)
    found = tomoloom.run({"steps": FDK}, tmp_path, scheduler=cluster.scheduler.address)
    assert max(sizes) < found.image.nbytes / 10


def test_a_small_solve_is_one_task(cluster, tmp_path):
    expected = tomoloom.run({"steps": TV}, tmp_path / "threads")
    before = executed(cluster).sum()
    tomoloom.run({"steps": SCAN}, tmp_path / "cluster")
    found = tomoloom.run({"steps": TV}, tmp_path / "cluster", scheduler=cluster.scheduler.address)
    assert executed(cluster).sum() - before == 2  # and one that chooses the back end
    assert np.array_equal(found.image, expected.image)


def test_a_large_solve_is_spread_and_outlives_a_worker(cluster, tmp_path, monkeypatch):
    monkeypatch.setattr(iterative, "_SPREAD_FROM", 0)
    monkeypatch.setenv("TOMOLOOM_CHECKPOINT_S", "0")
    address = cluster.scheduler.address
    iterations = []
    real = remote.RemoteWorkers.__call__
    clean = tomoloom.run({"steps": TV}, tmp_path / "clean", scheduler=address)
    assert beads.error(clean.image, tomoloom.run({"steps": TV}, tmp_path / "threads").image) < 1e-4

    class Counter:
        @tomoloom.hookimpl
        def tomoloom_progress(self, step, done):
            if step == "tv" and done > 0:
                iterations.append(done)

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
    assert (tmp_path / "died").exists()
    assert iterations == [1, 2, 3, 4]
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
    here = Path("/proc/self/cwd")  # for a worker, it is another place
    address = cluster.scheduler.address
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


def test_a_run_goes_on_when_all_its_workers_have_been_restarted(tmp_path):
    died = tmp_path / "died"

    def dies_once():
        if not died.exists():
            died.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return "done"

    # The pool closes last, since only the end of the client frees a thread that waits forever.
    with (
        ThreadPoolExecutor() as pool,
        dask_cluster(tmp_path, 1) as client,
        remote.attached(client.scheduler.address, tmp_path, []) as workers,
    ):
        assert pool.submit(workers, [dies_once]).result(timeout=120) == ["done"]
    assert died.exists()


def test_workers_that_dask_keeps_paused_stop_the_run(cluster, tmp_path, monkeypatch):
    def set_paused(paused, dask_worker):
        """By the limit at which Dask itself pauses a worker."""
        dask_worker.memory_manager.memory_pause_fraction = 1e-9 if paused else 0.8

    monkeypatch.setattr(remote, "PATIENCE_S", 1)
    with remote.attached(cluster.scheduler.address, tmp_path, []) as workers:
        cluster.run(set_paused, True)
        try:
            wait_for(lambda: {item["status"] for item in cluster.scheduler_info()["workers"].values()} == {"paused"})
            with pytest.raises(ConnectionError, match="Dask has paused every worker"):
                workers([int])
        finally:
            cluster.run(set_paused, False)
