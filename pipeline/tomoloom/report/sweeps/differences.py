"""Paired differences between the choices of a sweep.

Two methods meet the same parts and the same noise. So their difference is known far better than either's mean.
"""

from collections.abc import Iterator
from itertools import combinations, product
from typing import Any

import numpy as np

from tomoloom.plugin.facts import Value
from tomoloom.plugin.findings import Table, is_repeat
from tomoloom.report.sweeps.means import mean_of, number_in, repeats_of, varied
from tomoloom.results.table import case_rows

MINUS = "minus"
"""The column with the choice whose values are subtracted."""
_MOST_FOR_ALL_PAIRS = 6  # choices; with more, each is held against the first alone. A plain choice


def differences_table(summary: dict[str, Any]) -> Table | None:
    """Between methods and other choices with names or, if there are none, between numbers. None without repeats."""
    axes = summary["sweep"]
    settings = [axis for axis, labels in axes.items() if not is_repeat(axis) and len(labels) > 1]
    if not repeats_of(summary) or not settings:
        return None
    groups: dict[tuple[Any, ...], dict[tuple[Any, ...], dict[str, Any]]] = {}
    for row in case_rows(summary):
        if not row["error"]:
            repeat = tuple(row[axis] for axis in axes if is_repeat(axis))
            groups.setdefault(tuple(row[axis] for axis in settings), {})[repeat] = row

    names = varied(summary)
    rows = []
    for compared in [axis for axis in settings if isinstance(axes[axis][0], str)] or settings:
        for setting, base in _pairs({axis: axes[axis] for axis in settings}, compared):
            ones, others = (groups.get(tuple(choices.values()), {}) for choices in (setting, base))
            pairs = [(row, others[repeat]) for repeat, row in ones.items() if repeat in others]
            means = {name: mean_of([_difference(one, other, name) for one, other in pairs]) for name in names}
            rows.append({**setting, MINUS: base[compared], "pairs": len(pairs), **means})
    alike = [name for name in names if all(row[name] in (None, Value(0)) for row in rows)]
    rows = [{name: cell for name, cell in row.items() if name not in alike} for row in rows]
    caption = (
        "Each cell is the mean of a setting's value minus that of the other choice, for the same seed and file. If the"
        " 90% interval under it includes 0, no difference has been shown."
    )
    return Table("Paired differences", rows, caption)


def _pairs(settings: dict[str, list[Any]], compared: str) -> Iterator[tuple[dict[str, Any], dict[str, Any]]]:
    """Settings that differ only on one axis, the later choice first."""
    first, *others = labels = settings[compared]
    pairs = combinations(labels, 2) if len(labels) <= _MOST_FOR_ALL_PAIRS else product([first], others)
    for (earlier, later), choices in product(pairs, product(*(settings | {compared: [None]}).values())):
        shared = dict(zip(settings, choices, strict=True))
        yield shared | {compared: later}, shared | {compared: earlier}


def _difference(one: dict[str, Any], other: dict[str, Any], name: str) -> float | None:
    if one.get(name) is None or other.get(name) is None:
        return None
    with np.errstate(invalid="ignore"):
        return float(np.subtract(number_in(one[name]), number_in(other[name])))
