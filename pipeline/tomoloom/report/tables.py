"""Tables as the pages draw them: with words in their headings, and with numbers to sort by."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from math import isfinite
from numbers import Real
from typing import Any

from tomoloom.base.text import number, text_of
from tomoloom.plugin.facts import WORST_FIRST, Ruling, Value
from tomoloom.results.glossary import Term, term_of
from tomoloom.results.wording import interval

_VALUES_OF_A_PART = 4  # that are shown where no rule names any; a plain choice


@dataclass(frozen=True)
class Cell:
    text: str = ""
    order: float | None = None
    """What it is sorted by, if not by its text."""
    remark: str = ""
    """Small print under the text."""
    style: str = ""
    """A class of page.css."""
    link: str = ""


@dataclass(frozen=True)
class Column:
    term: Term
    is_numeric: bool = True
    name: str = ""
    """The key in summary.json and in CSV files."""


@dataclass(frozen=True)
class Row:
    cells: list[Cell]
    style: str = ""


@dataclass(frozen=True)
class Sheet:
    columns: list[Column]
    rows: list[Row] = field(default_factory=list)


def is_number(item: Any) -> bool:
    return isinstance(item, Value | Real) and not isinstance(item, bool)


def cell_of(item: Any, term: Term, style: str = "") -> Cell:
    """For text, a number, a Value or None. The unit is left to the column's heading."""
    if item is None:
        return Cell()
    if not is_number(item):
        return Cell(text_of(item), style=style)
    measured = item if isinstance(item, Value) else Value(item)
    value = float(measured.value)
    text = term.in_place_of(value) or number(value)
    return Cell(text, value if isfinite(value) else None, interval("", *measured.ends), style)


def verdict_cell(verdict: Any) -> Cell:
    if verdict not in WORST_FIRST:
        return Cell()
    return Cell(verdict, WORST_FIRST.index(verdict), style=f"badge {verdict}")


def parts_table(parts: list[dict[str, Any]], rulings: Sequence[Ruling]) -> Sheet | None:
    """The separate parts of a scan, each with its verdict and the values that were ruled on. None for a single part."""
    if len(parts) < 2:
        return None
    values = parts[0]["values"]
    ruled = dict.fromkeys(ruling.quantity for ruling in rulings if ruling.quantity in values)
    names = list(ruled) or list(values)[:_VALUES_OF_A_PART]
    columns = [Column(Term("Part"), is_numeric=False), Column(Term("Verdict"), is_numeric=False)]
    columns += [Column(term_of(name), name=name) for name in (*names, *parts[0]["position"])]
    rows = []
    for index, part in enumerate(parts):
        cells = [Cell(str(index + 1), index), verdict_cell(part["verdict"])]
        cells += [_value_of_part(name, part["values"][name], _worst(name, index, rulings)) for name in names]
        cells += [Cell(number(round(place, 2)), place) for place in part["position"].values()]
        rows.append(Row(cells))
    return Sheet(columns, rows)


def _worst(quantity: str, body: int, rulings: Sequence[Ruling]) -> str:
    verdicts = [ruling.of_bodies[body] for ruling in rulings if ruling.quantity == quantity and ruling.of_bodies[body:]]
    return min(verdicts, key=WORST_FIRST.index, default="pass")


def _value_of_part(name: str, item: dict[str, float | None], verdict: str) -> Cell:
    value = item["value"]
    text = term_of(name).in_place_of(value) or number(value)
    ends = interval("", item.get("low"), item.get("high"))
    return Cell(text, value, ends, "" if verdict == "pass" else f"beyond {verdict}")
