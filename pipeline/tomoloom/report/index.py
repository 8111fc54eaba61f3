"""A page of the index of `tomoloom serve`. It is written several times for each scan, so its cells are made cheaply."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date
from typing import get_args

from markupsafe import Markup

from tomoloom.base.text import number, printable
from tomoloom.plugin.facts import WORST_FIRST
from tomoloom.report.templates import script, templates
from tomoloom.report.trends import trends
from tomoloom.results.glossary import Term, term_of
from tomoloom.results.listing import IndexPage, IndexRow, Status

_STATUSES = get_args(Status)
_MEANINGS = {
    "fail": "A rule is broken",
    "review": "Someone has to look at the result, and decide",
    "error": "The scan could not be judged, which says nothing of the part",
    "running": "It is being judged",
    "waiting": "It waits its turn",
    "held": "It waits for the scheduled time",
    "arriving": "It is still being copied",
    "pass": "Every rule is met",
    "done": "The experiment has no rules",
    "replaced": "The scan has changed since, and is listed again",
}


@dataclass(frozen=True)
class _Quantity:
    name: str
    term: Term
    is_extra: bool
    """No rule names it, so it is shown only on request."""


def render_index(page: IndexPage) -> str:
    days: dict[date, list[IndexRow]] = {}
    for row in page.rows:
        days.setdefault(row.time.date(), []).append(row)
    quantities = _quantities(page.rows)
    template = templates().get_template("index.html")
    html = template.render(
        page=page,
        days=days,
        quantities=quantities,
        trends=trends(page.rows),
        has_several_experiments=len({row.experiment for row in page.rows}) > 1,
        meanings=_MEANINGS,
        counts=_counts,
        urgency=_STATUSES.index,
        beyond_doubts=_reason_beyond_doubts,
        value_cells=lambda row: _value_cells(row, quantities),
        script=script("index.js"),
    )
    return printable(html)


def _quantities(rows: list[IndexRow]) -> list[_Quantity]:
    """The ruled ones come first."""
    ruled = sorted({rule.quantity for row in rows for rule in row.rules})
    names = dict.fromkeys([*ruled, *(name for row in rows for name in row.values)])
    return [_Quantity(name, term_of(name), is_extra=bool(ruled) and name not in ruled) for name in names]


def _counts(rows: Iterable[IndexRow]) -> dict[str, int]:
    counts = Counter(row.status for row in rows)
    return {status: counts[status] for status in _STATUSES if status in counts}


def _reason_beyond_doubts(row: IndexRow) -> str:
    """The reason for a `review` may repeat a doubt, which the row has shown already."""
    reason = row.reason
    for doubt in row.doubts[:1]:
        text = doubt.text.removesuffix(".")
        reason = reason.replace(f"{text}. ", "").removesuffix(text)
    return reason


def _value_cells(row: IndexRow, quantities: list[_Quantity]) -> Markup:
    """There are thousands, so no template makes them. They hold only numbers and our own words, so no user's text."""
    unmet = {rule.quantity: rule.verdict for rule in reversed(row.rules) if rule.verdict in WORST_FIRST[:-1]}
    cells = []
    for quantity in quantities:
        style = "number extra" if quantity.is_extra else "number"
        if quantity.name in unmet:
            style += f" beyond {unmet[quantity.name]}"
        item = row.values.get(quantity.name)
        if item is None:
            cells.append(f'<td class="{style}"></td>')
            continue
        order = "" if item.value is None else f' data-order="{item.value:.9g}"'
        text = quantity.term.in_place_of(item.value) or number(item.value)
        cells.append(f'<td class="{style}"{order}>{text}</td>')
    return Markup("".join(cells))
