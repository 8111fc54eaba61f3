"""Keeps the index's pages and its spreadsheet in step with the ledger. `tomoloom.results.listing` describes them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any, get_args

from filelock import FileLock

from tomoloom.base.files import write_atomically
from tomoloom.report.index import render_index
from tomoloom.results.listing import IndexPage, IndexRow, Status
from tomoloom_flows.records.ledger import Ledger
from tomoloom_flows.records.record import Record
from tomoloom_flows.records.spreadsheet import Spreadsheet
from tomoloom_flows.records.state import STATE

INDEX = "index.html"
SPREADSHEET = "index.csv"
PICTURE = "slice.png"
PAGE_ROWS = 100  # a plain choice; benchmarks/unattended.py shows that it keeps a new scan's cost flat
_DAY_S = 24 * 3600
_URGENCY = {status: -rank for rank, status in enumerate(get_args(Status))}


@dataclass(frozen=True)
class ServiceStatus:
    """What the index says of the service, beside the ledger."""

    ui: str | None = None
    """Prefect's address while the service runs."""
    arriving: list[tuple[str, str]] = field(default_factory=list)
    """The experiment and the title of each scan that is still being copied."""
    warnings: list[str] = field(default_factory=list)


def index_lock(out: Path) -> FileLock:
    """The service and `tomoloom sign` both write the index. Neither must write over a newer one."""
    return FileLock(out / STATE / "index.lock")


class Index:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._out = ledger.out
        self._spreadsheet = Spreadsheet()
        self._order: dict[Any, Any] = {}
        self._shown: ServiceStatus | None = None
        self._older_pages = 0
        self._is_spreadsheet_stale = False

    def refresh(self, service: ServiceStatus) -> None:
        """Writes what has changed."""
        self._ledger.read_new_signatures()
        if self._ledger.changed or service != self._shown:
            self._write_pages(service)
        if self._is_spreadsheet_stale:  # Windows cannot replace a file that Excel has open, so this may have to wait
            keys = [*self._ledger.records, *service.arriving]
            keys.sort(key=self._order.__getitem__, reverse=True)
            write_atomically(self._out / SPREADSHEET, self._spreadsheet.content(keys))
            self._is_spreadsheet_stale = False

    def _write_pages(self, service: ServiceStatus) -> None:
        records = self._ledger.records
        now = datetime.now()
        arriving = {key: IndexRow(*key, "arriving", now) for key in service.arriving}
        changed = {record: self._row(record) for record in records if record in self._ledger.changed}
        self._spreadsheet.update({**changed, **arriving})
        self._order |= {key: _importance(row) for key, row in [*changed.items(), *arriving.items()]}
        self._is_spreadsheet_stale = True

        older_pages = max(len(records) // PAGE_ROWS - 1, 0)
        for number in range(1, older_pages + 1):
            on_page = records[(number - 1) * PAGE_ROWS : number * PAGE_ROWS]
            if number > self._older_pages or not self._ledger.changed.isdisjoint(on_page):
                page = IndexPage(self._rows(on_page), now, SPREADSHEET, is_latest=False, older=_file_of(number - 1))
                write_atomically(self._out / f"{_file_of(number)}", render_index(page))

        latest = records[older_pages * PAGE_ROWS :]
        current = [record for record in records[: older_pages * PAGE_ROWS] if _is_current(record, latest)]
        current.sort(key=self._order.__getitem__, reverse=True)
        rows = self._rows([*current[:PAGE_ROWS], *latest], list(arriving.values())[:PAGE_ROWS])
        page = IndexPage(rows, now, SPREADSHEET, ui=service.ui, warnings=service.warnings, older=_file_of(older_pages))
        write_atomically(self._out / INDEX, render_index(page))
        self._older_pages = older_pages
        self._shown = service
        self._ledger.changed.clear()

    def _rows(self, records: Sequence[Record], others: Sequence[IndexRow] = ()) -> list[IndexRow]:
        return sorted([*map(self._row, records), *others], key=_importance, reverse=True)

    def _row(self, record: Record) -> IndexRow:
        reason = record.reason or ""
        if record.replaced:
            reason = f"The scan changed later. Before: {record.verdict or 'done'}. {reason}"
        elif record.verdict and record.state != "done":
            reason = f"Before: {record.verdict}. {reason}"
        folder = record.folder if record.state == "done" else None
        return IndexRow(
            record.experiment,
            record.title,
            record.status,
            datetime.fromtimestamp(record.time),
            reason=reason,
            doubts=record.findings.doubts,
            notes=record.findings.notes,
            values=record.findings.values,
            rules=record.findings.rules,
            signatures=self._ledger.signatures_of(record),
            folder=folder,
            picture=f"{folder}/{PICTURE}" if folder and record.has_picture else None,
            flow_run=record.flow_run,
        )


def _is_current(record: Record, latest: list[Record]) -> bool:
    """Whether one from an older page also belongs on the latest: it was taken again, or needs attention."""
    if record.queued > latest[0].taken:
        return True
    return record.time > latest[-1].taken - _DAY_S and record.status in ("fail", "review", "error", "running")


def _importance(row: IndexRow) -> tuple[Any, ...]:
    return row.time.date(), _URGENCY[row.status], bool(row.doubts), row.time


def _file_of(number: int) -> str | None:
    return f"index-{number:04}.html" if number else None
