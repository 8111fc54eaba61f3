"""The page and the spreadsheet that list all scans and their verdicts: the last day first, and its worst first."""

from datetime import date, datetime
from pathlib import Path
from typing import Any

from tomoloom.base.files import write_atomically
from tomoloom.base.text import printable
from tomoloom.report.templates import templates
from tomoloom.results.table import write_csv
from tomoloom_flows.unattended.ledger import Record
from tomoloom_flows.unattended.orders import INDEX, LIST, STATE

PICTURE = "slice.png"
_ORDER = ["fail", "review", "error", "running", "waiting", "held", "arriving", "pass", "done", "replaced"]
_COLUMNS = ["day", "scan", "status", "reason", "experiment", "arrived", "folder"]


def write_index(out: Path, records: list[Record], arriving: dict[str, list[str]], ui: str | None) -> None:
    """`ui` is Prefect's address while the service runs."""
    now = datetime.now()
    coming = {"day": str(now.date()), "status": "arriving"}
    rows: list[dict[str, Any]] = [
        {"experiment": name, "scan": scan, **coming} for name in arriving for scan in arriving[name]
    ]
    rows = [row | {"rank": _ORDER.index(row["status"])} for row in rows + [_row(item) for item in reversed(records)]]
    rows.sort(key=lambda row: (row["day"], -row["rank"]), reverse=True)
    days: dict[str, list[dict[str, Any]]] = {}
    for row in rows:
        days.setdefault(row["day"], []).append(row)
    page = templates().get_template(INDEX).render(days=days, ui=ui, written=_clock(now), picture=PICTURE, list=LIST)
    write_atomically(out / INDEX, printable(page))
    write_csv([{name: printable(row.get(name) or "") for name in _COLUMNS} for row in rows], out / STATE / LIST)
    (out / STATE / LIST).replace(out / LIST)


def _row(record: Record) -> dict[str, Any]:
    earlier = f"The scan changed later. Before: {record.verdict or 'done'}. " * record.replaced
    return {
        "day": str(date.fromtimestamp(record.due or record.taken)),
        "experiment": record.experiment,
        "scan": record.title,
        "status": record.status,
        "reason": earlier + (record.reason or ""),
        "arrived": _clock(datetime.fromtimestamp(record.taken)),
        "folder": record.folder if record.state == "done" else None,
        "has_picture": record.has_picture,
        "flow_run": record.flow_run,
    }


def _clock(moment: datetime) -> str:
    return moment.strftime("%Y-%m-%d %H:%M")
