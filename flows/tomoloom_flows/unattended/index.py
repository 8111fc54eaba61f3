"""The page and the spreadsheet that list all scans and their verdicts: the last day first, and its worst first."""

from datetime import datetime
from pathlib import Path
from typing import Any, get_args

from tomoloom.base.files import write_atomically
from tomoloom.base.text import printable
from tomoloom.report.index import render_index
from tomoloom.results.listing import IndexPage, IndexRow, Status
from tomoloom.results.table import write_csv
from tomoloom_flows.unattended.ledger import Record
from tomoloom_flows.unattended.orders import INDEX, LIST, STATE

PICTURE = "slice.png"


def write_index(out: Path, records: list[Record], arriving: dict[str, list[str]], ui: str | None) -> None:
    """`ui` is Prefect's address while the service runs."""
    now = datetime.now()
    rows = [IndexRow(name, scan, "arriving", now) for name in arriving for scan in arriving[name]]
    rows += map(_row, reversed(records))
    rows.sort(key=lambda row: (row.time.date(), -get_args(Status).index(row.status)), reverse=True)
    write_atomically(out / INDEX, render_index(IndexPage(rows, now, LIST, ui=ui)))
    write_csv([_cells(row) for row in rows], out / STATE / LIST)
    (out / STATE / LIST).replace(out / LIST)


def _row(record: Record) -> IndexRow:
    earlier = f"The scan changed later. Before: {record.verdict or 'done'}. " if record.replaced else ""
    folder = record.folder if record.state == "done" else None
    status: Any = record.status
    return IndexRow(
        record.experiment,
        record.title,
        status,
        datetime.fromtimestamp(record.due or record.taken),
        verdict=record.verdict,
        reason=earlier + (record.reason or ""),
        folder=folder,
        picture=f"{folder}/{PICTURE}" if folder and record.has_picture else None,
        flow_run=record.flow_run,
    )


def _cells(row: IndexRow) -> dict[str, str]:
    return {
        "day": str(row.time.date()),
        "scan": printable(row.scan),
        "status": row.status,
        "reason": printable(row.reason),
        "experiment": row.experiment,
        "arrived": f"{row.time:%Y-%m-%d %H:%M}",
        "folder": row.folder or "",
    }
