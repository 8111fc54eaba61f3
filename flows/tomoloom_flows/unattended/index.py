"""The page that lists all scans and their verdicts."""

from collections import Counter
from datetime import datetime
from pathlib import Path
from typing import Any

from tomoloom.engine.result import generator
from tomoloom.engine.store import write_atomically
from tomoloom.engine.sweep import printable
from tomoloom.report.templates import templates
from tomoloom_flows.unattended.ledger import Record
from tomoloom_flows.unattended.orders import INDEX

PICTURE = "slice.png"


def write_index(out: Path, records: list[Record], arriving: dict[str, list[str]], ui: str | None) -> None:
    """`ui` is Prefect's address while the service runs."""
    rows = [{"experiment": name, "title": scan, "status": "arriving"} for name in arriving for scan in arriving[name]]
    rows += [_row(record) for record in reversed(records)]
    page = (
        templates()
        .get_template(INDEX)
        .render(
            rows=rows,
            counts=Counter(row["status"] for row in rows),
            ui=ui,
            picture=PICTURE,
            generator=generator(),
            written=_clock(datetime.now()),
        )
    )
    write_atomically(out / INDEX, printable(page))


def status(record: Record) -> str:
    """A scan that could not be judged is an `error`, so that nobody takes it for a part that failed."""
    if record.replaced:
        return "replaced"
    return {"done": record.verdict or "done", "failed": "error"}.get(record.state, record.state)


def title(record: Record) -> str:
    return record.scan or record.folder.partition("/")[2]


def _row(record: Record) -> dict[str, Any]:
    earlier = f"The scan changed later. Before: {record.verdict or 'done'}. " * record.replaced
    return {
        "experiment": record.experiment,
        "title": title(record),
        "status": status(record),
        "reason": earlier + (record.reason or ""),
        "taken": _clock(datetime.fromtimestamp(record.taken)),
        "folder": record.folder if record.state == "done" else None,
        "has_picture": record.has_picture,
        "flow_run": record.flow_run,
    }


def _clock(moment: datetime) -> str:
    return moment.strftime("%Y-%m-%d %H:%M:%S")
