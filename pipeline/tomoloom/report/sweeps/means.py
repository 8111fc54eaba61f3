"""What any sweep shows: its values averaged over seeds and input files, and drawn against what was varied."""

from typing import Any

import numpy as np

from tomoloom.plugin.facts import Chart, Curve, Value
from tomoloom.plugin.findings import Table, caption, is_repeat
from tomoloom.results.glossary import term_of
from tomoloom.results.table import case_rows, columns_of

_LOGARITHMIC_FROM = 20  # the ratio of an axis' ends; a plain choice


def varied(summary: dict[str, Any]) -> list[str]:
    """The values that differ between cases, and the time."""
    cases = [case["values"] for case in summary["cases"] if not case["error"]]
    names = [name for name, cells in columns_of(cases).items() if len({str(cell) for cell in cells if cell}) > 1]
    return [f"{name}_value" if name in summary["sweep"] else name for name in names] + ["seconds"]


def repeats_of(summary: dict[str, Any]) -> list[str]:
    """The axes that repeat each setting."""
    return [axis for axis, labels in summary["sweep"].items() if is_repeat(axis) and len(labels) > 1]


def means_table(summary: dict[str, Any]) -> Table | None:
    """None unless a setting is repeated."""
    repeats = repeats_of(summary)
    if not repeats:
        return None
    settings = [axis for axis in summary["sweep"] if not is_repeat(axis)]
    groups: dict[tuple[Any, ...], list[dict[str, Any]]] = {}
    for row in case_rows(summary):
        if not row["error"]:
            groups.setdefault(tuple(row[axis] for axis in settings), []).append(row)
    swapped_steps = [axis for axis in settings if "." not in axis]
    names = varied(summary) + [f"{step}.seconds" for step in swapped_steps]
    rows = []
    for setting, group in groups.items():
        means = {name: mean_of([row.get(name) for row in group]) for name in names}
        rows.append({**dict(zip(settings, setting, strict=True)), "cases": len(group), **means})
    return Table(f"Means over {' and '.join(repeats)}", rows, "Under each mean is its 90% interval.")


def number_in(cell: Any) -> Any:
    return cell.value if isinstance(cell, Value) else cell


def mean_of(cells: list[Any]) -> Value | None:
    """With Student's interval."""
    from scipy.special import stdtrit

    if all(cell is None for cell in cells):
        return None
    values = np.array([number_in(cell) for cell in cells], float)
    mean = float(values.mean())
    if not np.isfinite(values).all() or np.ptp(values) == 0:
        return Value(mean)
    standard_error = values.std(ddof=1) / np.sqrt(len(values))
    margin = float(stdtrit(len(values) - 1, 0.95) * standard_error)
    return Value(mean, mean - margin, mean + margin)


def value_charts(summary: dict[str, Any]) -> dict[str, Chart]:
    """Each value against the longest numeric axis, with a curve for each combination of the others."""
    axes = {axis: labels for axis, labels in summary["sweep"].items() if len(labels) > 1}
    settings = {axis: labels for axis, labels in axes.items() if not is_repeat(axis)}
    rows: Any = case_rows(summary)
    if settings and (means := means_table(summary)):
        axes = settings
        rows = means.rows
    if not axes:
        return {}

    numeric = [axis for axis, labels in axes.items() if not isinstance(labels[0], str)]
    along = max(numeric or axes, key=lambda axis: len(axes[axis]))
    log_x = False
    if numeric:
        rows = sorted(rows, key=lambda row: row[along])
        least = min(axes[along])
        log_x = least > 0 and max(axes[along]) >= _LOGARITHMIC_FROM * least and not is_repeat(along)
    groups: dict[str, list[Any]] = {}
    for row in rows:
        others = {axis: row[axis] for axis in axes if axis != along}
        groups.setdefault(caption(others), []).append(row)

    def chart(name: str) -> Chart:
        curves = [_curve(label, group, along, name) for label, group in groups.items()]
        return Chart(term_of(name).title, along, term_of(name).unit, curves, log_x)

    return {name: chart(name) for name in varied(summary)}


def _curve(label: str, rows: list[Any], along: str, name: str) -> Curve:
    cells = {row[along]: row[name] for row in rows if row.get(name) is not None}
    values = [cell if isinstance(cell, Value) else Value(cell) for cell in cells.values()]
    lows = [value.ends[0] for value in values]
    highs = [value.ends[1] for value in values]
    return Curve(label, list(cells), [value.value for value in values], lows, highs)
