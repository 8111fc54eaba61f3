"""Real Prefect and Dask servers on loopback, and a plugin that is really installed."""

import json
import os
import socket
import subprocess
import sys
import time
from pathlib import Path
from urllib.request import ProxyHandler, Request, build_opener

import numpy as np
import pytest
from scipy.ndimage import median_filter

import tomoloom
from tomoloom_flows.flow import PRIVATE

STEPS = [
    {"phantom": {"size": 40, "count": 3, "defect_size": [0.08, 0.1]}},
    {"scan": {"geometry": {"beam": "cone"}}},
    "normalize",
    "fbp",
    "threshold",
    "measure",
    {"accept": {"rules": [{"quantity": "defect_count", "max": 0}]}},
]


def command(*arguments, **environment):
    return subprocess.run(
        [sys.executable, "-m", "tomoloom_flows", *map(str, arguments)],
        env={**os.environ, **environment},
        capture_output=True,
        text=True,
    )


def wait_for(attempt, seconds=120):
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        try:
            if found := attempt():
                return found
        except OSError:
            pass
        time.sleep(0.3)
    raise TimeoutError


def ask(url, query=None):
    request = Request(url, None if query is None else json.dumps(query).encode(), {"Content-Type": "application/json"})
    return json.load(build_opener(ProxyHandler({})).open(request, timeout=10))


@pytest.fixture
def prefect_server(tmp_path):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    environment = {
        **PRIVATE,
        "PREFECT_HOME": str(tmp_path / "prefect"),
        "PREFECT_API_URL": f"http://127.0.0.1:{port}/api",
    }
    start = [sys.executable, "-m", "prefect", "server", "start", "--host", "127.0.0.1", "--port", str(port), "--no-ui"]
    with subprocess.Popen(start, env={**os.environ, **environment}, stdout=subprocess.DEVNULL) as server:
        try:
            wait_for(lambda: ask(f"{environment['PREFECT_API_URL']}/health"))
            yield environment
        finally:
            server.terminate()


def test_each_step_is_a_prefect_task(prefect_server, tmp_path):
    (tmp_path / "part.yaml").write_text(json.dumps({"name": "part {7}", "steps": STEPS}))
    done = command("run", tmp_path / "part.yaml", "--out", tmp_path / "out", **prefect_server)
    assert done.returncode == 0, done.stderr
    assert "Verdict: fail" in done.stdout

    def completed():
        tasks = ask(f"{prefect_server['PREFECT_API_URL']}/task_runs/filter", {"sort": "EXPECTED_START_TIME_ASC"})
        names = [task["name"] for task in tasks if task["state_type"] == "COMPLETED"]
        return names if len(names) == len(STEPS) else None

    assert wait_for(completed) == ["phantom", "scan", "normalize", "fbp", "threshold", "measure", "accept"]
    (flow,) = ask(f"{prefect_server['PREFECT_API_URL']}/flow_runs/filter", {})
    assert (flow["name"], flow["state_type"]) == ("part {7}", "COMPLETED")

    done = command(
        "run", tmp_path / "part.yaml", "--out", tmp_path / "out", "--set", "threshold.levels=9", **prefect_server
    )
    assert done.returncode == 2
    assert "no material" in done.stderr
    assert "Traceback" not in done.stderr


def test_a_dask_cluster_gives_the_same_bits(tmp_path):
    from distributed import LocalCluster

    expected = tomoloom.run({"steps": STEPS}, tmp_path / "threads")
    with LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0") as cluster:
        found = tomoloom.run({"steps": STEPS}, tmp_path / "cluster", scheduler=cluster.scheduler_address)
        assert cluster.scheduler.n_tasks > 0
    assert np.array_equal(found.image, expected.image)
    assert found.attrs["summary"]["values"] == expected.attrs["summary"]["values"]


def test_an_installed_plugin_runs_from_yaml(tmp_path):
    site, package = tmp_path / "site", Path(__file__).with_name("example_plugin")
    install = [
        sys.executable,
        "-m",
        "pip",
        "install",
        "--no-deps",
        "--no-index",
        "--no-build-isolation",
        "--target",
        site,
        package,
    ]
    subprocess.run(install, check=True, capture_output=True)
    (tmp_path / "part.yaml").write_text(json.dumps({"steps": [*STEPS[:4], {"median": {"radius": 2}}, *STEPS[4:]]}))
    done = command("run", tmp_path / "part.yaml", "--out", tmp_path / "out", PYTHONPATH=str(site))
    assert done.returncode == 0, done.stderr
    before = tomoloom.run({"steps": STEPS[:4]}, tmp_path / "plain").image.values
    assert np.array_equal(tomoloom.open_result(tmp_path / "out").image, median_filter(before, 5))

    source = (site / "tomoloom_median.py").read_text()
    (site / "tomoloom_median.py").write_text(source.replace('"median"', '"fbp"'))
    done = command("stages", PYTHONPATH=str(site))
    assert (done.returncode, "both register `fbp`" in done.stderr) == (2, True)

    (site / "tomoloom_median.py").write_text("import a_library_that_is_missing")
    done = command("stages", PYTHONPATH=str(site))
    assert (done.returncode, "fbp" in done.stdout, "tomoloom_median failed to load" in done.stderr) == (0, True, True)
