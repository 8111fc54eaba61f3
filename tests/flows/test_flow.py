"""The flow on a real server: from the command, from Python, and deployed to a work pool."""

import errno
import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest

import tomoloom
from commands import STEPS
from serving import wait_for
from watched import PEAKS, Peak, experiment, filled, part

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("prefect")]


def named(name):
    return {"flow_runs": {"name": {"any_": [name]}}}


def finished_tasks(server, run, count):
    """The server takes them in after the run has ended."""

    def all_there():
        tasks = server.ask("task_runs/filter", {"sort": "EXPECTED_START_TIME_ASC", **named(run)})
        tasks = [task for task in tasks if task["state_type"] in ("COMPLETED", "FAILED")]
        return tasks if len(tasks) == count else None

    return wait_for(all_there)


def parents_in(tasks):
    names = {task["id"]: task["name"] for task in tasks}
    return {task["name"]: [names[link["id"]] for link in task["task_inputs"]["after"]] for task in tasks}


def await_log(server, task, words):
    def has_words():
        lines = server.ask("logs/filter", {"logs": {"task_run_id": {"any_": [task["id"]]}}})
        return any(words in line["message"] for line in lines)

    assert wait_for(has_words)


def test_the_shipped_file_deploys_the_flow_to_a_process_work_pool(client, server, tmp_path, request):
    site = tmp_path / "site"
    site.mkdir()
    shutil.copy(request.config.rootpath / "prefect.yaml", site)
    file = experiment(tmp_path, "pooled")
    np.save(tmp_path / "a.npy", part(3))
    environment = {name: value for name, value in os.environ.items() if not name.startswith("PREFECT_")}
    environment |= server.client_environment
    environment |= {"PREFECT_HOME": str(tmp_path / "home"), "DO_NOT_TRACK": "1", "no_proxy": "127.0.0.1"}

    def prefect(*words):
        line = [sys.executable, "-m", "prefect", *words]
        done = subprocess.run(line, cwd=site, env=environment, capture_output=True, text=True, timeout=300)
        assert done.returncode == 0, done.stdout + done.stderr

    server.ask("work_pools/", {"name": "tomoloom", "type": "process", "base_job_template": process_template()})
    prefect("--no-prompt", "deploy", "--all")
    deployment = server.ask("deployments/name/tomoloom/inspection")
    schema = deployment["parameter_openapi_schema"]
    assert schema["required"] == ["experiment", "out"]
    assert schema["properties"]["out"]["format"] == "path"
    parameters = {"experiment": str(file), "scan": str(tmp_path / "a.npy"), "out": str(tmp_path / "out")}
    server.ask(f"deployments/{deployment['id']}/create_flow_run", {"parameters": parameters})
    prefect("worker", "start", "--pool", "tomoloom", "--run-once")

    assert tomoloom.open_result(tmp_path / "out").attrs["summary"]["verdict"] == "fail"
    (run,) = server.flow_runs("inspection")
    assert run["name"] == "pooled: a.npy"
    assert run["state_name"] == "Fail"
    assert run["tags"] == ["fail"]
    tasks = finished_tasks(server, run["name"], 4)
    assert parents_in(tasks) == {"read": [], "threshold": ["read"], "measure": ["threshold"], "accept": ["measure"]}
    await_log(server, tasks[2], "defect_count = 3")


def process_template():
    from prefect.workers.process import ProcessWorker

    return ProcessWorker.get_default_base_job_template()


def test_each_step_is_a_task_and_the_verdict_and_a_picture_are_artifacts(client, server, cli, tmp_path):
    steps = [*STEPS, {"fbp": {"filter": "hann"}, "id": "smooth", "from": "normalize"}]
    (tmp_path / "part.yaml").write_text(json.dumps({"name": "part {7}", "steps": steps}))
    status, printed = cli("run", "part.yaml", "--prefect")
    assert status == 0, printed
    assert "Verdict: fail" in printed
    parents = parents_in(finished_tasks(server, "part {7}", len(steps)))
    assert list(parents) == ["phantom", "scan", "normalize", "fbp", "threshold", "measure", "accept", "smooth"]
    assert parents["smooth"] == parents["fbp"] == ["normalize"]
    artifacts = {item["type"]: item["data"] for item in server.ask("artifacts/filter", named("part {7}"))}
    assert artifacts["markdown"].startswith("## fail")
    assert (tmp_path / "results/part_7/report.html").as_uri() in artifacts["markdown"]
    assert artifacts["image"].startswith("data:image/png")

    status, printed = cli("run", "part.yaml", "--prefect", "--set", "threshold.levels=9", "--set", "name=empty")
    assert status == 2
    assert "no material" in printed
    failed = finished_tasks(server, "empty", 6)[-1]
    assert failed["state_type"] == "FAILED"
    await_log(server, failed, "no material")


def test_each_case_of_a_sweep_is_a_task(client, server, cli, tmp_path):
    (tmp_path / "swept.yaml").write_text(json.dumps({"steps": STEPS[:1], "sweep": {"seed": [4, 5]}}))
    assert cli("run", "swept.yaml", "--prefect")[0] == 0
    assert {task["name"] for task in finished_tasks(server, "swept", 2)} == {"001-4", "002-5"}


def test_prefect_retries_a_transient_fault_but_not_bad_input(client, server, peak, tmp_path, monkeypatch):
    from tomoloom_flows.flow import run_experiment

    faults = [OSError(errno.EIO, "Input/output error")]
    measure = Peak.run

    def flaky(self, image):
        if faults and np.max(image) == 9:  # not in the check, which has no values
            raise faults.pop()
        return measure(self, image)

    monkeypatch.setattr(Peak, "run", flaky)
    file = experiment(tmp_path, "retried", PEAKS)
    np.save(tmp_path / "a.npy", filled(9))
    flow = run_experiment.with_options(retry_delay_seconds=0)
    assert flow(file, tmp_path / "out", tmp_path / "a.npy")["verdict"] == "fail"
    with pytest.raises(tomoloom.InputError, match="does not exist"):
        flow(file, tmp_path / "out", tmp_path / "absent.npy")
    with pytest.raises(tomoloom.InputError, match="give an address among the `settings`"):
        flow(file, tmp_path / "out", "s3://bucket/a.npy")
    for name, attempts in (("retried: a.npy", 2), ("retried: absent.npy", 1)):
        (run,) = server.ask("flow_runs/filter", named(name))
        assert run["run_count"] == attempts
