"""`tomoloom serve` and Prefect flows, against one real server: the one that `serve` starts."""

import csv
import errno
import json
import os
import re
import shlex
import shutil
import socket
import time
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import psutil
import pytest

import beads
import tomoloom
from commands import STEPS, command
from scan_files import WHITE, parallel_counts, write_nikon, write_tiffs
from serving import Serving, addresses, ask, flow_runs, index_rows, statuses, wait_for
from tomoloom.experiment.triggers import Watch
from tomoloom.store.folder import claim
from tomoloom_flows.flow import configure, require_server
from tomoloom_flows.unattended import attempt, service
from tomoloom_flows.unattended.arrivals import Arrivals
from tomoloom_flows.unattended.orders import Orders
from tomoloom_plugins.read import copying

pytestmark = pytest.mark.xdist_group("prefect")
SETTLE_S = 0.05
VOLUMES = [
    {"read": {"values": "image"}},
    "threshold",
    "measure",
    {"accept": {"rules": [{"quantity": "defect_count", "max": 1.5}]}},
]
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


def part(pores=0):
    """It passes with up to one pore."""
    volume = np.zeros((16, 24, 40), np.float32)
    volume[2:-2, 2:-2, 2:-2] = 1
    for pore in range(pores):
        volume[6:10, 10:14, 6 + 10 * pore :][:, :, :4] = 0
    return volume


def experiment(folder, name, steps=VOLUMES, pattern="*.npy", images=None, **more):
    (folder / "in").mkdir(exist_ok=True)
    watch = {"folder": "in", "pattern": pattern, "settle_s": SETTLE_S, "images": images}
    (folder / f"{name}.yaml").write_text(json.dumps({"steps": steps, "watch": watch, **more}))
    return folder / f"{name}.yaml"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    steps = [
        {"read": {"geometry": {"angles_deg": {"stop": 180}, "detector": {"pixel_mm": 1}}}},
        {"normalize": {"white_level": WHITE}},
        "fbp",
    ]
    with socket.socket() as proxy:  # it takes no calls, so all fails if they go through it
        proxy.bind(("127.0.0.1", 0))
        address = f"http://127.0.0.1:{proxy.getsockname()[1]}"
        with Serving(folder, experiment(folder, "stacks", steps, "*"), http_proxy=address, no_proxy="") as serving:
            assert serving.api
            yield serving
            serving.stop(kill=True)


@pytest.fixture
def start(server, tmp_path, monkeypatch):
    """Starts a service in this process, so that a test can take it round by round."""
    monkeypatch.setattr(os, "environ", {**os.environ, "PREFECT_HOME": str(server.out / "client")})
    configure()
    from prefect import get_client
    from prefect.settings import PREFECT_API_URL, temporary_settings

    with temporary_settings({PREFECT_API_URL: server.api}), get_client(sync_client=True) as client:
        yield lambda file: service.Service(Orders([file], tmp_path / "results"), client)


def drain(running):
    running.round()
    time.sleep(2 * SETTLE_S)
    while running.round():
        pass
    return statuses(running.out)


def test_a_folder_of_tiffs_is_reconstructed_and_no_socket_leaves_loopback(server):
    folder = server.out.parent / "in"
    write_tiffs(folder / ".copying", "view_{}.tif", parallel_counts())
    (folder / ".copying").rename(folder / "<b>part {1} & $HOME")
    wait_for(lambda: {"done", "error"} & set(statuses(server.out).values()))
    assert statuses(server.out) == {"<b>part {1} & $HOME": "done"}
    assert "<b>" not in (server.out / "index.html").read_text("utf-8")
    beads.check(tomoloom.open_result(server.out / "stacks/b_part_1_HOME").image)
    sockets = [link for child in server.process.children(recursive=True) for link in child.net_connections()]
    assert {end.ip for link in sockets for end in (link.laddr, link.raddr) if end} == {"127.0.0.1"}
    assert addresses(server.trace) == ({"127.0.0.1"} if server.tracer else set())

    done = command("serve", folder.with_name("stacks.yaml"), "--out", server.out)
    assert (done.returncode, "another `tomoloom serve`" in done.stderr) == (2, True)


def test_each_step_is_a_task_and_the_verdict_and_a_picture_are_artifacts(start, server, cli, tmp_path):
    (tmp_path / "part.yaml").write_text(json.dumps({"name": "part {7}", "steps": STEPS}))
    status, printed = cli("run", "part.yaml", "--prefect")
    assert (status, "Verdict: fail" in printed) == (0, True)
    ours = {"flow_runs": {"name": {"any_": ["part {7}"]}}}

    def completed():
        tasks = ask(f"{server.api}/task_runs/filter", {"sort": "EXPECTED_START_TIME_ASC", **ours})
        names = [task["name"] for task in tasks if task["state_type"] == "COMPLETED"]
        return names if len(names) == len(STEPS) else None

    assert wait_for(completed) == ["phantom", "scan", "normalize", "fbp", "threshold", "measure", "accept"]
    artifacts = {item["type"]: item["data"] for item in ask(f"{server.api}/artifacts/filter", ours)}
    assert artifacts["markdown"].startswith("## fail")
    assert artifacts["image"].startswith("data:image/png")
    status, printed = cli("run", "part.yaml", "--prefect", "--set", "threshold.levels=9")
    assert (status, "no material" in printed) == (2, True)

    (tmp_path / "swept.yaml").write_text(json.dumps({"steps": STEPS[:1], "sweep": {"seed": [4, 5]}}))
    assert cli("run", "swept.yaml", "--prefect")[0] == 0
    swept = {"flow_runs": {"name": {"any_": ["swept"]}}}
    wait_for(lambda: {task["name"] for task in ask(f"{server.api}/task_runs/filter", swept)} == {"001-4", "002-5"})


def test_a_scan_is_judged_once_and_again_only_if_its_bytes_change(start, server, tmp_path):
    file, incoming = experiment(tmp_path, "once"), tmp_path / "in"
    np.save(incoming / "good.npy", part())
    np.save(incoming / "Good.npy", part(3))
    (incoming / "broken.npy").write_bytes((incoming / "good.npy").read_bytes()[:999])
    assert drain(start(file)) == {"good.npy": "pass", "Good.npy": "fail", "broken.npy": "error"}
    assert "broken.npy: it is truncated" in dict(row[::2] for row in index_rows(tmp_path / "results"))["broken.npy"]

    np.save(incoming / "Good.npy", part(3))
    running = start(file)
    assert drain(running)["broken.npy"] == "error"
    assert [run["run_count"] for run in flow_runs(server.api, "once")] == [1, 1, 1]

    np.save(incoming / "broken.npy", part(1))
    np.save(incoming / "Good.npy", part(1))
    assert set(drain(running).values()) == {"pass"}
    assert ("Good.npy", "replaced") in [row[:2] for row in index_rows(running.out)]
    verdicts = {path.parent.name: json.loads(path.read_text())["verdict"] for path in running.out.rglob("summary.json")}
    assert verdicts == {"broken": "pass", "Good": "fail", "good-2": "pass", "Good-3": "pass"}


@pytest.mark.parametrize(("images", "first"), [(16, "error"), ("any", "pass")])
def test_a_copy_that_stalls_is_judged_once_it_is_whole(images, first, start, tmp_path):
    running, volume = start(experiment(tmp_path, "stalled", pattern="*", images=images)), part(3)
    write_tiffs(tmp_path / "in/a", "{}.tif", volume[:5])
    assert drain(running) == {"a": first}
    write_tiffs(tmp_path / "in/a", "{}.tif", volume[5:], first=5)
    wait_for(lambda: running.round())
    assert drain(running) == {"a": "fail"}
    assert [tomoloom.open_result(folder).image.shape for folder in running.out.glob("stalled/*")] == [volume.shape]


@pytest.mark.parametrize(
    ("read", "is_refused"),
    [
        ({"values": "image"}, True),
        ({"geometry": {"angles_deg": {"stop": 180}}}, True),
        ({"geometry": {"angles_deg": {"stop": 180, "count": 16}}}, False),
        ({"geometry": {"angles_deg": list(range(0, 176, 11))}}, False),
    ],
)
def test_a_stack_gets_no_verdict_unless_something_counts_its_images(read, is_refused, cli, tmp_path):
    steps = [{"read": {"values": "line_integrals", **read}}, *["fbp"] * ("geometry" in read), *VOLUMES[1:]]
    file = experiment(tmp_path, "line", steps, "*")
    write_tiffs(tmp_path / "in/a", "{}.tif", part())
    assert ("has 16 images, but nothing says that those are all" in cli("check", file)[1]) == is_refused
    assert cli("check", file, "--set", "watch.images=16")[0] == 0
    assert "has 16 images, but `watch.images` is 20" in cli("check", file, "--set", "watch.images=20")[1]


def test_passing_faults_are_retried_and_a_scan_that_changes_while_read_gets_no_verdict(start, tmp_path, monkeypatch):
    file, scan, copy = experiment(tmp_path, "faults"), tmp_path / "in/a.npy", copying.CopyFrames.run
    faults = [OSError(errno.EIO, "Input/output error")] * 3

    def flaky(self, block):
        with copying.reading(self.path):
            if faults:
                raise faults.pop()
        outputs = copy(self, block)
        if np.array_equal(np.load(scan), part()):
            np.save(scan, part(3))
        return outputs

    monkeypatch.setattr(copying.CopyFrames, "run", flaky)
    monkeypatch.setattr(service, "RETRY_AFTER_S", (0,))
    np.save(scan, part())
    assert drain(start(file)) == {"a.npy": "error"}
    assert "tried 2 times" in index_rows(tmp_path / "results")[0][2]
    running = start(file)
    running.round(), running.round()
    assert (faults, list(running.out.rglob("summary.json"))) == ([], [])
    assert drain(running) == {"a.npy": "fail"}


def test_failed_scans_are_retried_on_request_and_when_the_experiment_is_mended(start, server, tmp_path):
    file = experiment(tmp_path, "mended", [VOLUMES[0], "measure"])
    np.save(tmp_path / "in/a.npy", part())
    running = start(file)
    assert drain(running) == {"a.npy": "error"}
    for scan in ("a.npy", "../mended.yaml"):
        running.prefect.client.create_flow_run_from_deployment(running.prefect.ids["mended"], parameters={"scan": scan})
    drain(running)
    assert sorted(run["state_type"] for run in flow_runs(server.api, "mended")) == ["CANCELLED", "FAILED", "FAILED"]
    assert drain(start(experiment(tmp_path, "mended"))) == {"a.npy": "pass"}


def test_a_run_can_be_cancelled_and_one_that_was_stopped_as_it_finished_is_kept(start, server, tmp_path, monkeypatch):
    def cancelling(kind, name, work):
        (run,) = [run for run in flow_runs(server.api, "late") if run["state_type"] == "RUNNING"]
        if run["name"] == "a.npy":
            ask(f"{server.api}/flow_runs/{run['id']}/set_state", {"state": {"type": "CANCELLING"}})
        return work()

    for name in "ab":
        np.save(experiment(tmp_path, "late").with_name("in") / f"{name}.npy", part())
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(attempt, "as_task", cancelling)
        patch.setattr(attempt, "_ASK_EVERY_S", 0)
        patch.setattr(attempt, "picture_of", Mock(side_effect=KeyboardInterrupt))
        drain(start(tmp_path / "late.yaml"))
    written = (tmp_path / "results/late/b/summary.json").read_text()
    running = start(tmp_path / "late.yaml")
    wait_for(running.round)
    assert drain(running) == {"a.npy": "error", "b.npy": "pass"}
    assert (tmp_path / "results/late/b/summary.json").read_text() == written
    assert sorted(run["state_type"] for run in flow_runs(server.api, "late")) == ["CANCELLED", "COMPLETED"]


@pytest.mark.parametrize("kind", ["projections", "slices"])
def test_the_inspection_page(kind, start, cli, tmp_path, request):
    page = (request.config.rootpath / "docs/inspection.md").read_text("utf-8")
    texts = dict(zip(["projections", "slices"], re.findall("```yaml\n(.*?)```", page, re.S), strict=True))
    (tmp_path / "castings.yaml").write_text(texts[kind].replace("watch: {", f"watch: {{settle_s: {SETTLE_S}, "))
    ball, geometry = [((0, 0, 0), 1.3)], beads.scanner("cone", range(360), 32, 40, 0.1)
    for name, radius in (("part 001", 0.2), ("part 002", 0.45)):  # 0.4% and 4%
        folder, pore = tmp_path / "incoming" / name, [((0.4, 0.2, 0), radius)]
        if kind == "slices":
            axes = [np.arange(-1.55, 1.6, 0.1)] * 3
            write_tiffs(folder, "{}.tif", beads.voxels(axes, ball) - beads.voxels(axes, pore))
        else:
            passed = np.exp(beads.project(geometry, pore, mu=0.3) - beads.project(geometry, ball, mu=0.3))
            write_tiffs(folder, "proj_{:04}.tif", np.uint16(100 + WHITE * passed))
            write_tiffs(folder, "flat_{}.tif", np.full((1, 32, 40), 100 + WHITE, np.uint16))
            write_tiffs(folder, "dark_{}.tif", np.full((1, 32, 40), 100, np.uint16))
        (folder / "Thumbs.db").write_bytes(b"\xd0\xcf\x11\xe0")
    check, run, serve = (shlex.split(line) for line in re.findall("^tomoloom (.*)", page, re.M))
    assert (cli(*check)[0], "Verdict: pass" in cli(*run)[1], serve[:2]) == (0, True, ["serve", "castings.yaml"])

    running = start(tmp_path / "castings.yaml")
    if kind == "projections":
        assert set(drain(running).values()) == {"held"}
        running.prefect.client.create_flow_run_from_deployment(running.prefect.ids["castings"])
    drain(running)
    running.prefect.client.delete_deployment(running.prefect.ids["castings"])
    with (running.out / "index.csv").open(encoding="utf-8-sig") as file:
        listed = {row["scan"]: row["status"] for row in csv.DictReader(file)}
    assert listed == statuses(running.out) == {"part 002": "fail", "part 001": "pass"}


def test_a_schedule_fires_and_its_runs_share_what_is_unchanged(start, server, tmp_path):
    np.save(tmp_path / "a.npy", part())
    steps = [{"read": {"path": "a.npy", "values": "image"}}, *VOLUMES[1:]]
    running = start(experiment(tmp_path, "often", steps, watch=None, schedule={"interval_s": 2}))
    wait_for(lambda: running.round() and len(list(running.out.rglob("summary.json"))) == 2)
    running.prefect.client.delete_deployment(running.prefect.ids["often"])
    first, second = sorted((running.out / "often").iterdir())
    shutil.rmtree(first)
    result = tomoloom.open_result(second)
    assert all(step["cached"] for step in result.attrs["summary"]["steps"])
    assert np.array_equal(result.image, part())


@pytest.fixture
def gated(server, tmp_path):
    """The environment of a service that has the stage `gate`."""
    (info := tmp_path / "site/gate-1.dist-info").mkdir(parents=True)
    (info / "METADATA").write_text("Name: gate\nVersion: 1")
    (info / "entry_points.txt").write_text("[tomoloom]\ngate = gate")
    (tmp_path / "site/gate.py").write_text(GATE)
    path = os.pathsep.join(filter(None, [str(info.parent), os.environ.get("PYTHONPATH")]))
    return {"PREFECT_API_URL": server.api, "PYTHONPATH": path, "PREFECT_HOME": str(tmp_path)}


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
    assert sorted(run["state_type"] for run in flow_runs(server.api, "hung")) == ["COMPLETED", "CRASHED"]


def test_a_scan_survives_the_death_of_its_process_and_of_the_whole_service(gated, server, tmp_path):
    file, reached = experiment(tmp_path, "killed", [VOLUMES[0], "gate"]), tmp_path / "reached"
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
    assert [(run["state_type"], run["run_count"]) for run in flow_runs(server.api, "killed")] == [("COMPLETED", 3)]
    assert [step["cached"] for step in tomoloom.open_result(serving.out / "killed/a").summary["steps"]] == [True, False]
    assert "has stopped" in (serving.out / "index.html").read_text("utf-8")


def test_a_full_disk_and_a_busy_folder_pass_but_a_missing_file_does_not(tmp_path, monkeypatch):
    def passes(steps=STEPS[:1], **options):
        with pytest.raises(tomoloom.InputError) as caught:
            tomoloom.run({"steps": steps}, tmp_path, **options)
        return attempt.is_passing(caught.value)

    assert not passes([{"read": {"path": tmp_path / "absent.h5"}}])
    assert not passes(memory="1MB")
    with claim(tmp_path):
        assert passes()
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=0))
    assert passes()


def test_a_server_that_wants_a_password_is_explained(start):
    from prefect.exceptions import PrefectHTTPStatusError

    refusal = PrefectHTTPStatusError("Unauthorized", request=Mock(), response=Mock(status_code=401))
    client = Mock(api_healthcheck=lambda: None, api_version=Mock(side_effect=refusal))
    with pytest.raises(tomoloom.InputError, match="PREFECT_API_AUTH_STRING"):
        require_server(client)


def arrived(arrivals, meanwhile=lambda: None):
    arrivals.look({})
    meanwhile()
    time.sleep(2 * SETTLE_S)
    return list(arrivals.look({}))


def test_a_scan_arrives_when_it_and_its_companions_rest(tmp_path):
    for name in ("a1.h5", "a10.h5", "a10.ang", ".a2.h5", "a3.h5.part", "Thumbs.db", "results/index.html"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("start")
    os.mkfifo(tmp_path / "pipe.h5")
    ours = [tmp_path / "results/index.html"]
    assert arrived(Arrivals(Watch(folder=tmp_path, settle_s=SETTLE_S), ours)) == ["a1.h5", "a10.ang", "a10.h5"]
    arrivals = Arrivals(Watch(folder=tmp_path, pattern="*.h5", settle_s=SETTLE_S), ours)
    assert arrived(arrivals, lambda: (tmp_path / "a10.ang").write_text("and more")) == ["a1.h5"]
    with (tmp_path / "a1.h5").open("a"):
        assert arrived(arrivals) == ["a10.h5"]


def test_a_settings_file_waits_for_the_images_in_its_folder(tmp_path):
    write_nikon(tmp_path / "part 1")
    image = next(tmp_path.rglob("*.tif"))
    arrivals = Arrivals(Watch(folder=tmp_path, pattern="*/*.xtekct", settle_s=SETTLE_S), [])
    assert arrived(arrivals, lambda: shutil.copy2(image, image.with_name("one more.tif"))) == []
    assert [Path(name).parent.name for name in arrived(arrivals)] == ["part 1"]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("steps: [read]", "needs `schedule:` or `watch:`"),
        ("steps: [read]\nwatch: {folder: nowhere}", "there is no folder"),
        ("steps: [phantom]\nwatch: {folder: .}", "needs a `read` step"),
        ("steps: [read, {fbp: {filter: han}}]\nwatch: {folder: .}", "Did you mean `hann`?"),
        ("steps: [read, {export: {path: all.tif}}]\nwatch: {folder: .}", "one path"),
        ("steps: [read]\nwatch: {folder: ., pattern: *.h5}", "in quotes"),
        ("steps: [read]\nwatch: {folder: ., pattern: ../*}", "inside `folder`"),
        ("steps: [phantom]\nschedule:\n  cron: * * * * *", "in quotes"),
        ("steps: [phantom]\nschedule: {cron: 0 25 * * *}", "bad hour"),
        ("steps: [phantom]\nschedule: {cron: 0 2 * *}", "number of fields"),
        ("steps: [phantom]\nschedule: {cron: 0 2 * * *, timezone: Europe/Olso}", "Europe/Oslo"),
        ("steps: [phantom]\nschedule: {}", "either `cron` or `interval_s`"),
    ],
)
def test_bad_orders_are_refused_before_anything_starts(text, words, cli, tmp_path):
    (tmp_path / "a.yaml").write_text(text)
    status, printed = cli("serve", "a.yaml")
    assert (status, words in printed) == (2, True), printed
    assert not (tmp_path / "results").exists()


def test_check_plans_a_watch_with_a_scan_that_is_there(cli, tmp_path):
    file = experiment(tmp_path, "line")
    assert "has valid steps" in cli("check", file)[1]
    (tmp_path / "in/a.npy").write_text("broken")
    np.save(tmp_path / "in/b.npy", part())
    assert "image 16 x 24 x 40" in cli("check", file)[1]
    assert "tomoloom serve" in cli("run", file)[1]
    assert cli("run", file, "--set", "read.path=in/b.npy")[0] == 0
