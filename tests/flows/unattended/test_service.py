"""The service, taken round by round against a real server."""

import errno
import json
import re
import shlex
import shutil
from datetime import UTC, datetime, timedelta
from unittest.mock import Mock

import numpy as np
import pytest

import beads
import tomoloom
from scan_files import WHITE, write_slice, write_tiffs
from serving import WEBHOOK_SECRET, index_rows, statuses, wait_for, webhook
from tomoloom_plugins.read import copying
from watched import PEAKS, SETTLE_S, VOLUMES, Peak, drain, experiment, filled, notice, part

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("prefect"), pytest.mark.usefixtures("peak")]
ATTEMPT = "tomoloom_flows.unattended.attempt"


def reasons(service):
    return {row["scan"]: row["reason"] for row in index_rows(service.options.out)}


def states(server, deployment):
    return sorted(run["state_type"] for run in server.flow_runs(deployment))


def test_a_scan_is_judged_once_and_again_only_if_its_bytes_change(start, server, tmp_path):
    file = experiment(tmp_path, "once", PEAKS)
    incoming = tmp_path / "in"
    np.save(incoming / "good.npy", filled(1))
    np.save(incoming / "Good.npy", filled(9))
    (incoming / "broken.npy").write_bytes((incoming / "good.npy").read_bytes()[:300])
    service = start(file)
    assert drain(service) == {"good.npy": "pass", "Good.npy": "fail", "broken.npy": "error"}
    assert "broken.npy: it is truncated" in reasons(service)["broken.npy"]

    np.save(incoming / "Good.npy", filled(9))
    service = start(file)
    assert drain(service)["broken.npy"] == "error"
    runs = {run["name"]: (run["state_name"], run["run_count"]) for run in server.flow_runs("once")}
    assert runs == {"good.npy": ("Pass", 1), "Good.npy": ("Fail", 1), "broken.npy": ("Failed", 1)}

    np.save(incoming / "broken.npy", filled(2))
    np.save(incoming / "Good.npy", filled(2))
    assert set(drain(service).values()) == {"pass"}
    out = service.options.out
    assert ("Good.npy", "replaced") in [(row["scan"], row["status"]) for row in index_rows(out)]
    verdicts = {path.parent.name: json.loads(path.read_text())["verdict"] for path in out.rglob("summary.json")}
    assert verdicts == {"broken": "pass", "Good": "fail", "good-2": "pass", "Good-3": "pass"}


@pytest.mark.parametrize(("images", "first"), [(16, "error"), ("any", "pass"), (None, "error")])
def test_a_copy_that_stalls_is_judged_once_it_is_whole(images, first, start, tmp_path):
    service = start(experiment(tmp_path, "stalled", pattern="*", images=images))
    volume = part(3)
    write_tiffs(tmp_path / "in/a", "{}.tif", volume[:5])
    assert drain(service) == {"a": first}
    if images is None:
        assert not list(service.options.out.rglob("summary.json"))
        return
    write_tiffs(tmp_path / "in/a", "{}.tif", volume[5:], first=5)
    wait_for(service.round)
    assert drain(service) == {"a": "fail"}
    assert [tomoloom.open_result(folder).image.shape for folder in service.options.out.glob("stalled/*")] == [
        volume.shape
    ]


def test_transient_faults_are_retried_and_a_scan_that_changes_while_read_gets_no_verdict(start, tmp_path, monkeypatch):
    file = experiment(tmp_path, "faults", PEAKS)
    scan = tmp_path / "in/a.npy"
    copy = copying.CopyFrames.run
    faults = [OSError(errno.EIO, "Input/output error")] * 3

    def flaky(self, block, rows):
        with copying.reading(self.path):
            if faults:
                raise faults.pop()
        outputs = copy(self, block, rows)
        if np.array_equal(np.load(scan), filled(1)):
            np.save(scan, filled(9))
        return outputs

    monkeypatch.setattr(copying.CopyFrames, "run", flaky)
    monkeypatch.setattr(f"{ATTEMPT}.RETRY_AFTER_S", (0,))
    np.save(scan, filled(1))
    service = start(file)
    assert drain(service) == {"a.npy": "error"}
    assert "tried 2 times" in reasons(service)["a.npy"]
    service = start(file)
    service.round()
    service.round()
    assert faults == []
    assert list(service.options.out.rglob("summary.json")) == []
    assert drain(service) == {"a.npy": "fail"}


def test_other_scans_go_on_while_one_waits_for_its_retry_and_that_can_be_cancelled(
    start, server, tmp_path, monkeypatch
):
    measure = Peak.run

    def out_of_reach(self, image):
        if np.max(image) == 9:
            raise ConnectionError("the share is away")
        return measure(self, image)

    monkeypatch.setattr(Peak, "run", out_of_reach)
    monkeypatch.setattr(f"{ATTEMPT}.RETRY_AFTER_S", (3600,))
    file = experiment(tmp_path, "patient", PEAKS)
    np.save(tmp_path / "in/a.npy", filled(9))
    np.save(tmp_path / "in/b.npy", filled(1))
    service = start(file)
    assert drain(service) == {"a.npy": "waiting", "b.npy": "pass"}
    assert "the share is away; next try in 3600 s" in reasons(service)["a.npy"]
    (waiting,) = [run for run in server.flow_runs("patient") if run["state_name"] == "AwaitingRetry"]
    server.ask(f"flow_runs/{waiting['id']}/set_state", {"state": {"type": "CANCELLING"}})
    assert drain(service)["a.npy"] == "error"


def test_scans_are_taken_again_on_request_and_when_the_experiment_is_mended(start, server, client, tmp_path):
    file = experiment(tmp_path, "mended", [VOLUMES[0], "measure"])
    np.save(tmp_path / "in/a.npy", filled(1))
    service = start(file)
    assert drain(service) == {"a.npy": "error"}
    for scan in ("a.npy", "../mended.yaml"):
        client.create_flow_run_from_deployment(service.queue.ids["mended"], parameters={"scan": scan})
    drain(service)
    assert states(server, "mended") == ["CANCELLED", "FAILED", "FAILED"]
    service = start(experiment(tmp_path, "mended", PEAKS))
    assert drain(service) == {"a.npy": "pass"}

    (passed,) = [run for run in server.flow_runs("mended") if run["state_name"] == "Pass"]
    retry = {"state": {"type": "SCHEDULED", "name": "AwaitingRetry"}}
    server.ask(f"flow_runs/{passed['id']}/set_state", retry)
    assert drain(service) == {"a.npy": "pass"}
    assert server.ask(f"flow_runs/{passed['id']}")["run_count"] == 2
    (tmp_path / "in/a.npy").unlink()
    server.ask(f"flow_runs/{passed['id']}/set_state", retry)
    assert drain(service) == {"a.npy": "pass"}


def test_a_run_can_be_cancelled_and_one_that_was_stopped_as_it_finished_is_kept(start, server, tmp_path, monkeypatch):
    measure = Peak.run

    def cancelling(self, image):
        if np.max(image) == 2:
            (run,) = [run for run in server.flow_runs("late") if run["state_type"] == "RUNNING"]
            server.ask(f"flow_runs/{run['id']}/set_state", {"state": {"type": "CANCELLING"}})
        return measure(self, image)

    file = experiment(tmp_path, "late", PEAKS)
    np.save(tmp_path / "in/a.npy", filled(2))
    np.save(tmp_path / "in/b.npy", filled(1))
    monkeypatch.setattr(Peak, "run", cancelling)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(f"{ATTEMPT}._ASK_EVERY_S", 0)
        patch.setattr(f"{ATTEMPT}.picture_of", Mock(side_effect=KeyboardInterrupt))
        drain(start(file))
    written = (tmp_path / "results/late/b/summary.json").read_text()
    assert drain(start(file)) == {"a.npy": "error", "b.npy": "pass"}
    assert (tmp_path / "results/late/b/summary.json").read_text() == written
    assert states(server, "late") == ["CANCELLED", "COMPLETED"]


def test_a_deleted_deployment_is_made_again_with_the_runs_that_waited(start, server, client, tmp_path, monkeypatch):
    service = start(experiment(tmp_path, "deleted", PEAKS))
    for name in "ab":
        np.save(tmp_path / f"in/{name}.npy", filled(9))
    notice(service.backlog)
    assert service.round()
    client.delete_deployment(service.queue.ids["deleted"])
    monkeypatch.setattr("tomoloom_flows.unattended.queue._INSPECT_EVERY_S", 0)
    wait_for(service.round)
    assert drain(service) == {"a.npy": "fail", "b.npy": "fail"}
    assert [run["name"] for run in server.flow_runs("deleted")] == ["b.npy"]


def test_a_scan_that_arrives_after_its_deployment_was_deleted_is_judged(start, client, tmp_path):
    service = start(experiment(tmp_path, "gone", PEAKS))
    client.delete_deployment(service.queue.ids["gone"])
    np.save(tmp_path / "in/a.npy", filled(9))
    notice(service.backlog)
    assert not service.round()
    assert drain(service) == {"a.npy": "fail"}


def test_a_schedule_fires_and_its_runs_share_what_is_unchanged(start, client, tmp_path):
    np.save(tmp_path / "a.npy", filled(1))
    steps = [{"read": {"path": "a.npy", "values": "image"}}, *PEAKS[1:]]
    service = start(experiment(tmp_path, "often", steps, watch=None, schedule={"interval_s": 2}))
    out = service.options.out
    wait_for(lambda: service.round() and len(list(out.rglob("summary.json"))) == 2)
    client.delete_deployment(service.queue.ids["often"])
    first, second = sorted((out / "often").iterdir())
    shutil.rmtree(first)
    result = tomoloom.open_result(second)
    assert all(step["cached"] for step in result.attrs["summary"]["steps"])
    assert np.array_equal(result.image, filled(1))


def test_a_schedule_that_is_paused_in_the_ui_is_shown_in_the_index(start, server, client, tmp_path):
    service = start(experiment(tmp_path, "paused", PEAKS, schedule={"cron": "0 2 * * *"}))
    server.ask(f"deployments/{service.queue.ids['paused']}/pause_deployment", {})
    service.queue.inspect_deployments()
    service.round()
    client.delete_deployment(service.queue.ids["paused"])
    assert "has been stopped in Prefect" in (service.options.out / "index.html").read_text("utf-8")


def test_of_more_missed_runs_than_a_page_holds_only_the_last_is_made_up(start, client, tmp_path, monkeypatch):
    service = start(experiment(tmp_path, "missed", [{"phantom": {}}], watch=None, schedule={"cron": "0 0 1 1 *"}))
    deployment = service.queue.ids["missed"]
    client.delete_deployment(deployment)
    first = datetime(2020, 1, 1, tzinfo=UTC)
    ours = {"deployment_id": deployment, "auto_scheduled": True, "run_count": 0, "parameters": {}}
    due = {day: Mock(id=day, expected_start_time=first + timedelta(day), **ours) for day in range(450)}
    paged = Mock()
    paged.read_flow_runs = lambda **_: list(due.values())[:200]
    paged.set_flow_run_state = lambda id, state: due.pop(id)
    monkeypatch.setattr(service.queue, "client", paged)
    _, flow_run = service.queue.next()
    assert flow_run.id == 449
    assert list(due) == [449]


def test_fail_review_error_and_a_filling_disk_are_told_once(start, server, tmp_path, capsys):
    file = experiment(tmp_path, "told", PEAKS)
    for name, value in (("good", 1), ("close", 5), ("bad", 9)):
        np.save(tmp_path / f"in/{name}.npy", filled(value))
    (tmp_path / "in/broken.npy").write_text("no array")
    with webhook() as chat:
        (tmp_path / "notify.txt").write_text(f"# the night shift\n{chat.address}\n")
        drain(start(file, notify=tmp_path / "notify.txt"))
        service = start(file, notify=tmp_path / "notify.txt", least_free_percent=100)
        service.round()
        service.round()
    assert [message["title"] for message in chat.received] == [
        "fail: bad.npy (told)",
        "error: broken.npy (told)",
        "review: close.npy (told)",
        "tomoloom needs attention: the disk",
    ]
    assert str(tmp_path / "results/told/bad/report.html") in chat.received[0]["message"]
    assert "it is filling up" in (tmp_path / "results/index.html").read_text("utf-8")
    assert WEBHOOK_SECRET not in "".join(capsys.readouterr())
    files = [path for path in (tmp_path / "results").rglob("*") if path.is_file()]
    assert not any(WEBHOOK_SECRET.encode() in path.read_bytes() for path in files)


def test_a_patient_s_name_reaches_no_file_log_message_or_flow_run(start, server, tmp_path, capsys, monkeypatch):
    measure = Peak.run

    def careless(self, image):
        if np.max(image) == 7:
            raise RuntimeError(f"cannot go on with {tmp_path / 'in/ZEBEDEE_crashes/ZEBEDEE_0.dcm'}")
        return measure(self, image)

    monkeypatch.setattr(Peak, "run", careless)
    monkeypatch.setattr(f"{ATTEMPT}.RETRY_AFTER_S", ())
    file = experiment(tmp_path, "clinic", PEAKS, "*/", images=4)
    for name, volume in (("whole", filled(9)), ("half", filled(9, 2)), ("cut", filled(9)), ("crashes", filled(7))):
        for z, image in enumerate(volume):
            write_slice(tmp_path / f"in/ZEBEDEE_{name}/ZEBEDEE_{z}.dcm", image, z)
    cut = tmp_path / "in/ZEBEDEE_cut/ZEBEDEE_2.dcm"
    cut.write_bytes(cut.read_bytes()[:-20])
    with webhook() as chat:
        (tmp_path / "notify.txt").write_text(chat.address)
        service = start(file, notify=tmp_path / "notify.txt")
        assert sorted(drain(service).values()) == ["error", "error", "error", "fail"]
    assert len(chat.received) == 4

    runs = server.flow_runs("clinic")
    ids = {"any_": [run["id"] for run in runs]}

    def whole_log():
        lines = json.dumps(server.ask("logs/filter", {"logs": {"flow_run_id": ids}}))
        return lines if lines.count("Finished in state") >= 4 + 3 + 2 else None  # the runs, and their tasks

    log = wait_for(whole_log)
    assert "cannot go on with" in log
    shown = [runs, server.ask("task_runs/filter", {"flow_runs": {"id": ids}}), chat.received, capsys.readouterr()]
    shown.append(server.ask("artifacts/filter", {"flow_runs": {"id": ids}}))
    assert "ZEBEDEE" not in json.dumps(shown) + log
    for path in (tmp_path / "results").rglob("*"):
        assert "ZEBEDEE" not in str(path)
        assert path.is_dir() or b"ZEBEDEE" not in path.read_bytes(), path


@pytest.mark.parametrize("kind", ["projections", "slices"])
def test_the_inspection_page(kind, start, client, cli, tmp_path, request):
    page = (request.config.rootpath / "docs/inspection.md").read_text("utf-8")
    texts = dict(zip(["projections", "slices"], re.findall("```yaml\n(.*?)```", page, re.S), strict=True))
    (tmp_path / "castings.yaml").write_text(texts[kind].replace("watch: {", f"watch: {{settle_s: {SETTLE_S}, "))
    ball = [((0, 0, 0), 1.3)]
    geometry = beads.scanner("cone", range(360), 32, 40, 0.1)
    for name, radius in (("part 001", 0.2), ("part 002", 0.45)):  # 0.4% and 4%
        folder = tmp_path / "incoming" / name
        pore = [((0.4, 0.2, 0), radius)]
        if kind == "slices":
            axes = [np.arange(-1.55, 1.6, 0.1)] * 3
            write_tiffs(folder, "{}.tif", beads.voxels(axes, ball) - beads.voxels(axes, pore))
        else:
            passed = np.exp(beads.project(geometry, pore, mu=0.3) - beads.project(geometry, ball, mu=0.3))
            write_tiffs(folder, "proj_{:04}.tif", np.uint16(100 + WHITE * passed))
            write_tiffs(folder, "flat_{}.tif", np.full((1, 32, 40), 100 + WHITE, np.uint16))
            write_tiffs(folder, "dark_{}.tif", np.full((1, 32, 40), 100, np.uint16))
        (folder / "Thumbs.db").write_bytes(b"\xd0\xcf\x11\xe0")
    check, run, serve = (shlex.split(line) for line in re.findall("^tomoloom (.*castings.yaml.*)", page, re.M))
    assert cli(*check)[0] == 0
    assert "Verdict: pass" in cli(*run)[1]
    assert serve[:2] == ["serve", "castings.yaml"]

    service = start(tmp_path / "castings.yaml")
    if kind == "projections":
        assert set(drain(service).values()) == {"held"}
        client.create_flow_run_from_deployment(service.queue.ids["castings"])
    drain(service)
    client.delete_deployment(service.queue.ids["castings"])
    assert statuses(service.options.out) == {"part 002": "fail", "part 001": "pass"}
