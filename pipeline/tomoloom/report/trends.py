"""How each ruled quantity has run from scan to scan, against its limits."""

from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

import numpy as np

from tomoloom.report.drawing import Axis
from tomoloom.results.glossary import Term, term_of
from tomoloom.results.listing import IndexRow, ListedRule, ListedValue

_FEWEST_SCANS = 2
_MOST_TRENDS = 24  # a plain choice, which bounds the time to write a page


class _Reading(NamedTuple):
    row: IndexRow
    rule: ListedRule
    measured: ListedValue


class Dot(NamedTuple):
    x: float
    y: float
    verdict: str
    row: IndexRow
    text: str


class Limit(NamedTuple):
    """It spans the scans that were held to it, since a limit may have been changed."""

    left: float
    right: float
    y: float
    text: str


@dataclass(frozen=True)
class Trend:
    """Positions are in percent, with y downward. The scans lie evenly along x, the oldest first."""

    experiment: str
    term: Term
    dots: list[Dot]
    limits: list[Limit]
    ticks: list[tuple[float, str]]


def trends(rows: list[IndexRow]) -> tuple[list[Trend], int]:
    """Those that are drawn, and how many more there are."""
    series: dict[tuple[str, str], list[_Reading]] = {}
    for row in sorted(rows, key=lambda row: row.time):
        worst_rules = {rule.quantity: rule for rule in reversed(row.rules)}
        for quantity, rule in worst_rules.items():
            measured = row.values.get(quantity)
            if measured and measured.value is not None:
                series.setdefault((row.experiment, quantity), []).append(_Reading(row, rule, measured))
    keys = sorted(key for key, readings in series.items() if len(readings) >= _FEWEST_SCANS)
    return [_trend(*key, series[key]) for key in keys[:_MOST_TRENDS]], len(keys[_MOST_TRENDS:])


def _trend(experiment: str, quantity: str, readings: list[_Reading]) -> Trend:
    term = term_of(quantity)
    values = np.array([reading.measured.value for reading in readings], float)
    limits_of_each = [_limits_of(reading.row, quantity) for reading in readings]
    up = Axis.around(np.r_[values, list(set().union(*limits_of_each))], 100, downward=True)
    edges = np.linspace(0, 100, len(readings) + 1)
    across = ((edges[:-1] + edges[1:]) / 2).round(2)
    dots = [
        Dot(x, y, reading.rule.verdict, reading.row, term.text(reading.measured.value))
        for x, y, reading in zip(across.tolist(), up.at(values).tolist(), readings, strict=True)
    ]

    lines = []
    first = 0
    for limits, run in groupby(limits_of_each):
        last = first + len(list(run))
        left, right = edges[[first, last]].round(2).tolist()
        lines += [Limit(left, right, up.at(limit), term.with_unit(f"{limit:g}")) for limit in sorted(limits)]
        first = last
    return Trend(experiment, term, dots, lines, up.ticks())


def _limits_of(row: IndexRow, quantity: str) -> set[float]:
    limits = [limit for rule in row.rules if rule.quantity == quantity for limit in (rule.min, rule.max)]
    return {limit for limit in limits if limit is not None and np.isfinite(limit)}
