"""`tomoloom sign` on a result of the service."""

import numpy as np

import tomoloom
from serving import index_rows
from tomoloom_flows.records.index import Index, ServiceStatus
from tomoloom_flows.records.retention import Retention
from watched import PEAKS, backlog_of, experiment, filled, work_off


def test_a_signature_shows_in_the_report_and_the_index_and_outlasts_retention_and_a_new_run(peak, cli, tmp_path):
    backlog = backlog_of(experiment(tmp_path, "line", PEAKS))
    np.save(tmp_path / "in/close.npy", filled(5))
    work_off(backlog)
    out = tmp_path / "results"
    folder = out / "line/close"
    index = Index(backlog.ledger)
    index.refresh(ServiceStatus())

    status, printed = cli("sign", folder, "pass", "--by", "Åse <Lie>", "--reason", "=a streak")
    assert status == 0, printed
    (row,) = index_rows(out)
    assert row["status"] == "review"
    assert row["signed_verdict"] == "pass"
    assert row["signed_by"] == "Åse <Lie>"
    assert row["signed_reason"] == "'=a streak"
    assert "Åse &lt;Lie&gt;" in (folder / "report.html").read_text("utf-8")
    index.refresh(ServiceStatus(ui="http://127.0.0.1:4200"))  # as the running service does
    assert index_rows(out) == [row]

    Retention(keep_passed_days=0).apply(backlog.ledger)
    assert not list(folder.glob("store/*.zarr"))
    assert cli("sign", folder, "fail", "--reason", "sectioned")[0] == 0
    assert index_rows(out)[0]["signed_verdict"] == "fail"
    tomoloom.run(folder, folder)
    report = (folder / "report.html").read_text("utf-8")
    assert "=a streak" in report
    assert "sectioned" in report


def test_a_folder_without_a_result_is_refused(cli, tmp_path):
    status, printed = cli("sign", tmp_path, "pass", "--reason", "fine")
    assert status == 2
    assert "holds no tomoloom result" in printed
