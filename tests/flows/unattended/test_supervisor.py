"""A real `tomoloom serve` whose runs hang or are killed."""

import os

import numpy as np
import psutil
import pytest

import tomoloom
from serving import Serving, statuses, wait_for
from tomoloom_flows.unattended.children import Child
from watched import VOLUMES, experiment, part

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("prefect")]
GATE = """
import pathlib, time
from tomoloom import Stage, hookimpl

class Gate(Stage):
    name = "gate"
    def run(self, image):
        while pathlib.Path("closed").exists():
            pathlib.Path("reached").touch()
            time.sleep(0.05)
        return {}

@hookimpl
def tomoloom_components():
    return [Gate]
"""


@pytest.fixture
def gated(server, tmp_path):
    """The environment of a service that has the stage `gate`."""
    info = tmp_path / "site/gate-1.dist-info"
    info.mkdir(parents=True)
    (info / "METADATA").write_text("Name: gate\nVersion: 1")
    (info / "entry_points.txt").write_text("[tomoloom]\ngate = gate")
    (tmp_path / "site/gate.py").write_text(GATE)
    path = os.pathsep.join(filter(None, [str(info.parent), os.environ.get("PYTHONPATH")]))
    return {**server.client_environment, "PYTHONPATH": path, "PREFECT_HOME": str(tmp_path)}


def test_a_scan_that_hangs_is_given_up_and_the_next_is_judged(gated, server, tmp_path):
    file = experiment(tmp_path, "hung", [VOLUMES[0], "gate"])
    np.save(tmp_path / "in/a.npy", part())
    np.save(tmp_path / "in/b.npy", part())
    (tmp_path / "closed").touch()
    with Serving(tmp_path, file, "--timeout", 0.15, **gated) as serving:
        wait_for((tmp_path / "reached").exists)
        (child,) = serving.process.children()
        psutil.wait_procs([child], 60)
        (tmp_path / "closed").unlink()
        wait_for(lambda: statuses(serving.out) == {"a.npy": "error", "b.npy": "done"})
    assert "no progress for 0.15 minutes" in (serving.out / "index.csv").read_text("utf-8")
    assert "gate.py" in (serving.out / ".tomoloom/last-hang.log").read_text()
    assert sorted(run["state_type"] for run in server.flow_runs("hung")) == ["COMPLETED", "CRASHED"]


def test_a_scan_survives_the_death_of_its_process_and_of_the_whole_service(gated, server, tmp_path):
    file = experiment(tmp_path, "killed", [VOLUMES[0], "gate"])
    reached = tmp_path / "reached"
    np.save(tmp_path / "in/a.npy", part())
    (tmp_path / "closed").touch()
    with Serving(tmp_path, file, **gated) as serving:
        wait_for(reached.exists)
        (child,) = serving.process.children()
        child.kill()
        psutil.wait_procs([child], 30)
        reached.unlink()
        wait_for(reached.exists)
        assert "the process that ran it died: Killed" in serving.log.read_text()
        serving.stop(kill=True)
    (tmp_path / "closed").unlink()
    with Serving(tmp_path, file, **gated) as serving:
        wait_for(lambda: statuses(serving.out) == {"a.npy": "done"})
        assert serving.stop() == 0
    (run,) = server.flow_runs("killed")
    assert run["state_type"] == "COMPLETED"
    assert run["run_count"] == 3
    assert [step["cached"] for step in tomoloom.open_result(serving.out / "killed/a").summary["steps"]] == [True, False]
    assert "has stopped" in (serving.out / "index.html").read_text("utf-8")


def test_a_child_that_keeps_failing_is_given_up_with_its_cause(tmp_path):
    with (tmp_path / "log").open("w") as log:
        child = Child("server_process", tmp_path / "lock", ["no port", "out", "home"], dict(os.environ), log)
        assert wait_for(child.keep_running) == 3
        child.stop()
    assert (tmp_path / "log").read_text().count("ValueError: invalid literal") == 3
