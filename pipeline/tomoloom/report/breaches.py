"""Which defects are the cause that a rule is not met."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from tomoloom.base.types import Array
from tomoloom.plugin.facts import WORST_FIRST, Ruling, Verdict
from tomoloom.results.glossary import region_and_quantity


@dataclass(frozen=True)
class Breach:
    verdict: Verdict
    words: str


@dataclass(frozen=True)
class _Extreme:
    """A quantity that is the largest or the smallest of a column."""

    column: str
    is_largest: bool
    words: str


_EXTREMES = {
    "largest_diameter": _Extreme("largest_diameter", True, "too long"),
    "largest_inclusion": _Extreme("largest_diameter", True, "too long"),
    "largest_volume": _Extreme("volume", True, "too large"),
    "smallest_depth": _Extreme("depth", False, "too shallow"),
    "smallest_gap": _Extreme("gap", False, "too close"),
}
_COUNTS = ("defect_count", "open_count", "mismatch_count")


def breaches(columns: Mapping[str, Array], rulings: Sequence[Ruling]) -> dict[int, Breach]:
    """By row, the worst first. A rule on a sum, such as the porosity, is broken by no one defect.

    `columns` are named without their units, and `kind` and `region` hold words.
    """
    found = [item for ruling in rulings if ruling.verdict != "pass" for item in _of_rule(columns, ruling)]
    found.sort(key=lambda item: WORST_FIRST.index(item[1].verdict))
    worst: dict[int, Breach] = {}
    for row, breach in found:
        worst.setdefault(row, breach)
    return worst


def _of_rule(columns: Mapping[str, Array], ruling: Ruling) -> Iterator[tuple[int, Breach]]:
    region, quantity = region_and_quantity(ruling.quantity)
    concerned = _concerned(columns, region, quantity)
    places = [(concerned, ruling.verdict)]
    if ruling.of_bodies and "body" in columns:
        places = [(concerned & (columns["body"] == body), verdict) for body, verdict in enumerate(ruling.of_bodies, 1)]
    for is_there, verdict in places:
        rows = np.flatnonzero(is_there)
        if verdict == "pass" or not len(rows):
            continue
        if quantity in _EXTREMES:
            yield from _beyond_limit(columns, rows, ruling, _EXTREMES[quantity], verdict)
        elif quantity in _COUNTS and ruling.max == 0:
            yield from ((row, Breach(_of_row(columns, row, verdict), "none allowed")) for row in rows.tolist())


def _concerned(columns: Mapping[str, Array], region: str, quantity: str) -> Array:
    """Whether each row counts toward the quantity."""
    count = len(next(iter(columns.values()), ()))
    is_inclusion = columns["kind"] == "inclusion" if "kind" in columns else np.zeros(count, bool)
    concerned = is_inclusion if quantity == "largest_inclusion" else ~is_inclusion
    if quantity == "open_count":
        concerned = concerned & (columns.get("open", 0) > 0)
    if quantity == "mismatch_count":
        concerned = concerned & np.isin(columns.get("kind", ""), ("missing", "extra"))
    if region:
        concerned = concerned & (columns.get("region", "") == region)
    return concerned


def _beyond_limit(
    columns: Mapping[str, Array], rows: Array, ruling: Ruling, extreme: _Extreme, verdict: Verdict
) -> Iterator[tuple[int, Breach]]:
    limit = ruling.max if extreme.is_largest else ruling.min
    if limit is None or extreme.column not in columns:
        return
    values = columns[extreme.column][rows]
    excess = values - limit if extreme.is_largest else limit - values
    order = np.argsort(-excess, kind="stable")
    beyond = rows[order[excess[order] > 0]]
    for row in beyond:
        own = _of_row(columns, row, verdict)
        yield int(row), Breach(own, extreme.words if own == "fail" else f"may be {extreme.words}")
    if not len(beyond) and verdict == "review" and np.isfinite(excess[order[0]]):
        yield int(rows[order[0]]), Breach("review", "nearest the limit")


def _of_row(columns: Mapping[str, Array], row: int, verdict: Verdict) -> Verdict:
    """A defect that may be an artifact fails nothing."""
    return "review" if "unsure" in columns and columns["unsure"][row] else verdict
