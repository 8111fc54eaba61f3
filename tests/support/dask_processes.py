"""Real `dask scheduler` and `dask worker` processes on loopback."""

import json
import subprocess
import sys
import time
from contextlib import contextmanager, suppress

import psutil
from distributed import Client

LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


def wait_for(attempt, seconds=90):
    deadline = time.monotonic() + seconds
    while not (found := attempt()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return found


def kill_all(process):
    with suppress(psutil.NoSuchProcess):
        for member in [psutil.Process(process.pid), *psutil.Process(process.pid).children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                member.kill()
    process.wait()


@contextmanager
def dask_cluster(folder, workers, options=()):
    """Gives a client. Its workers have one thread each, and are restarted when they die."""
    file, processes = folder / "scheduler.json", []

    def start(*arguments):
        command = [sys.executable, "-m", "dask", *arguments, *LOOPBACK, *options]
        processes.append(subprocess.Popen(command, cwd=folder, stderr=subprocess.DEVNULL))

    try:
        start("scheduler", "--port", "0", "--scheduler-file", file)
        address = json.loads(wait_for(lambda: file.exists() and file.read_text()))["address"]
        for _ in range(workers):
            start("worker", address, "--nthreads", "1", "--local-directory", folder)
        with Client(address, set_as_default=False) as client:
            client.wait_for_workers(workers, 90) if workers else None
            yield client
    finally:
        for process in processes:
            kill_all(process)
