"""The best setting of a sweep, by the values that are scores."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import isnan
from typing import Any

from tomoloom.plugin.facts import Value
from tomoloom.plugin.findings import caption
from tomoloom.report.tables import is_number
from tomoloom.results.glossary import term_of

Rows = Sequence[Mapping[str, Any]]


@dataclass(frozen=True)
class Best:
    score: str
    rows: list[int]
    """Several, if they tie."""
    rivals: int
    """How many other rows have an interval that overlaps the best one's."""

    def sentence(self, rows: Rows, axes: Sequence[str]) -> str:
        term = term_of(self.score)
        best = rows[self.rows[0]]
        setting = caption({axis: best[axis] for axis in axes if axis in best})
        text = f"{setting} has the best score: {term.title}, {term.text(_as_value(best[self.score]).value)}."
        if ties := len(self.rows) - 1:
            text += f" It ties with {_others(ties)}."
        if self.rivals:
            text += f" Its 90% interval overlaps with {_others(self.rivals)}."
        return text


def scores_among(names: Sequence[str]) -> list[str]:
    return [name for name in names if term_of(name).better]


def best_by(score: str, rows: Rows) -> Best | None:
    """None unless some rows are better than others."""
    values = {number: _as_value(row[score]) for number, row in enumerate(rows) if is_number(row.get(score))}
    values = {number: value for number, value in values.items() if not isnan(value.value)}
    if len({value.value for value in values.values()}) < 2:
        return None
    pick = max if term_of(score).better == "higher" else min
    best = pick(values.values(), key=lambda value: value.value)
    winners = [number for number, value in values.items() if value.value == best.value]
    rivals = [value for value in values.values() if value.value != best.value and _overlap(value, best)]
    return Best(score, winners, len(rivals))


def _as_value(item: Any) -> Value:
    return item if isinstance(item, Value) else Value(item)


def _overlap(one: Value, other: Value) -> bool:
    return one.ends[0] <= other.ends[1] and other.ends[0] <= one.ends[1]


def _others(count: int) -> str:
    return "one other setting" if count == 1 else f"{count} other settings"
