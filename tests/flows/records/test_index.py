"""What the index's pages and its spreadsheet are given."""

import pandas as pd
import pytest

from serving import index_rows
from tomoloom_flows.records import index as module
from tomoloom_flows.records.index import Index, ServiceStatus
from tomoloom_flows.records.ledger import Ledger
from tomoloom_flows.records.record import Findings

NOON = 1_800_000_000
DOUBT = {"name": "dark_views", "step": "normalize", "text": "27 views are dark."}


def judged(ledger, scan, verdict="pass", values=None, doubts=(), notes=()):
    texts = [doubt["text"] for doubt in doubts]
    summary = {"name": scan, "verdict": verdict, "steps": [], "values": values or {}, "notes": [*texts, *notes]}
    record = ledger.new("line", scan, scan)
    record.state = "done"
    record.taken = NOON + len(ledger.records)
    record.verdict = verdict
    record.findings = Findings.of(summary | {"doubts": doubts})
    ledger.save(record)
    return record


@pytest.fixture
def pages(monkeypatch):
    """Those that have been rendered, with two scans to a page."""
    rendered = []
    monkeypatch.setattr(module, "PAGE_ROWS", 2)
    monkeypatch.setattr(module, "render_index", lambda page: rendered.append(page) or "")
    return rendered


def scans_on(pages):
    return [sorted(row.scan for row in page.rows) for page in pages]


def test_the_spreadsheet_has_a_numeric_column_for_each_value(tmp_path):
    ledger = Ledger(tmp_path)
    index = Index(ledger)
    judged(ledger, "a", values={"center": {"value": -0.5}})
    index.refresh(ServiceStatus())
    values = {"porosity_percent": {"value": 1.25, "low": 1.0, "high": None}, "status": {"value": 7}}
    judged(ledger, "=b", "fail", values)
    index.refresh(ServiceStatus(arriving=[("line", "c")]))
    table = pd.read_csv(tmp_path / "index.csv").set_index("scan")
    assert table.status.to_dict() == {"c": "arriving", "'=b": "fail", "a": "pass"}
    assert table.center.dropna().to_dict() == {"a": -0.5}
    assert table.porosity_percent.dropna().to_dict() == {"'=b": 1.25}
    assert table.porosity_percent_low.dropna().to_dict() == {"'=b": 1.0}
    assert table.status_value.dropna().to_dict() == {"'=b": 7}
    assert all(None not in row.values() for row in index_rows(tmp_path)), "a line is short"


@pytest.mark.parametrize("change", [{"state": "failed"}, {"state": "waiting"}, {"replaced": True}])
def test_an_outdated_pass_is_no_verdict_in_the_spreadsheet(tmp_path, change):
    ledger = Ledger(tmp_path)
    vars(judged(ledger, "outdated")).update(change)
    judged(ledger, "current")
    Index(ledger).refresh(ServiceStatus())
    rows = {row["scan"]: row for row in index_rows(tmp_path)}
    assert rows["current"]["verdict"] == "pass"
    assert rows["outdated"]["verdict"] == ""
    assert "Before: pass" in rows["outdated"]["reason"]


def test_doubts_and_notes_are_listed_and_doubts_come_first(tmp_path, pages):
    ledger = Ledger(tmp_path)
    judged(ledger, "doubted", "review", doubts=[DOUBT], notes=["One pixel was repaired."])
    judged(ledger, "close", "review")
    judged(ledger, "good")
    Index(ledger).refresh(ServiceStatus())
    assert [row.scan for row in pages[0].rows] == ["doubted", "close", "good"]
    first = index_rows(tmp_path)[-1]
    assert first["doubts"] == "dark_views: 27 views are dark."
    assert first["notes"] == "One pixel was repaired."


def test_an_older_page_is_written_only_when_one_of_its_rows_changes(tmp_path, pages):
    ledger = Ledger(tmp_path)
    index = Index(ledger)
    records = [judged(ledger, scan) for scan in "abcdef"]
    index.refresh(ServiceStatus())
    assert scans_on(pages) == [["a", "b"], ["c", "d"], ["e", "f"]]
    assert [page.older for page in pages] == [None, "index-0001.html", "index-0002.html"]

    pages.clear()
    index.refresh(ServiceStatus())
    judged(ledger, "g")
    index.refresh(ServiceStatus())
    assert scans_on(pages) == [["e", "f", "g"]]

    pages.clear()
    records[0].queued = NOON + 100
    ledger.save(records[0])
    index.refresh(ServiceStatus())
    assert scans_on(pages) == [["a", "b"], ["a", "e", "f", "g"]]
    assert len(index_rows(tmp_path)) == 7


def test_a_failure_of_the_last_day_stays_on_the_latest_page_however_many_scans_follow(tmp_path, pages):
    ledger = Ledger(tmp_path)
    judged(ledger, "a", "fail").taken -= 2 * 24 * 3600
    judged(ledger, "b", "fail")
    for scan in "cdef":
        judged(ledger, scan)
    Index(ledger).refresh(ServiceStatus())
    assert scans_on(pages)[-1] == ["b", "e", "f"]


def test_a_spreadsheet_that_cannot_be_replaced_holds_up_no_page_and_is_written_later(tmp_path, pages):
    ledger = Ledger(tmp_path)
    index = Index(ledger)
    judged(ledger, "a")
    (tmp_path / "index.csv").mkdir()
    with pytest.raises(OSError):
        index.refresh(ServiceStatus())
    assert scans_on(pages) == [["a"]]
    (tmp_path / "index.csv").rmdir()
    index.refresh(ServiceStatus())
    assert len(index_rows(tmp_path)) == 1
