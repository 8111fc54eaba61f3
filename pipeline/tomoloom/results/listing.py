"""What the index of `tomoloom serve` shows: a row for each scan, on pages of a bounded length.

A new scan must cost no more with 10,000 old ones than with none, so the index is split. `index.html` has the latest 100
to 200 scans, and up to 100 older ones that have been taken again, or are of the last day and did not pass. All older
ones are on pages of 100, such as `index-0001.html`, which lie beside it and are written again only when one of their
rows changes. A filter or a trend therefore covers one page; `index.csv` has all rows.

`tomoloom.report.index.render_index` gives a page its HTML. It is called about three times for each scan, so it should
take no more than some tens of milliseconds.
"""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

from tomoloom.results.signatures import Signature

Status = Literal["fail", "review", "error", "running", "waiting", "held", "arriving", "pass", "done", "replaced"]
"""The most urgent first. `error` is a scan that could not be judged, and `done` a run without a decision step."""


@dataclass(frozen=True, slots=True)
class ListedValue:
    """A number that is not finite, or not known, is None. `low` and `high` bound a 90% interval."""

    value: float | None
    low: float | None = None
    high: float | None = None
    unit: str = ""


@dataclass(frozen=True, slots=True)
class ListedRule:
    quantity: str
    min: float | None
    max: float | None
    verdict: str


@dataclass(frozen=True, slots=True)
class ListedDoubt:
    name: str
    text: str


@dataclass(frozen=True)
class IndexRow:
    """One scan, or one firing of a schedule. All text may be a user's, and is not yet escaped."""

    experiment: str
    scan: str
    """Its name, or its alias where the name may be a patient's."""
    status: Status
    time: datetime
    """When it was last taken, in local time."""
    reason: str = ""
    """For the verdict, the error or the wait."""
    doubts: list[ListedDoubt] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    """The summary's, without the doubts."""
    values: dict[str, ListedValue] = field(default_factory=dict)
    rules: list[ListedRule] = field(default_factory=list)
    """The worst first. A rule's quantity is usually among the `values`."""
    signatures: list[Signature] = field(default_factory=list)
    """The oldest first. The last one counts."""
    folder: str | None = None
    """The way from the index to a finished result, with `/` and not yet quoted. It holds `report.html`."""
    picture: str | None = None
    """The way to a PNG of the central slice, likewise."""
    flow_run: str | None = None
    """Its id in Prefect, whose UI shows it at /runs/flow-run/ID."""


@dataclass(frozen=True)
class IndexPage:
    rows: list[IndexRow]
    """The last day first. Within a day they are in the order of `Status`, those with doubts first, then the latest."""
    written: datetime
    spreadsheet: str
    """The file name of index.csv."""
    is_latest: bool = True
    """Only the latest page reloads itself, and says whether the service runs."""
    ui: str | None = None
    """Prefect's address while the service runs. Only the latest page has it."""
    warnings: list[str] = field(default_factory=list)
    """What troubles the service itself, such as a filling disk or a folder that is gone."""
    latest: str = "index.html"
    """The file name of the latest page."""
    older: str | None = None
    """That of the page before this one."""
