"""What any sweep shows: its values averaged over seeds and input files, and drawn against what was varied."""

from typing import Any

import numpy as np

from tomoloom.plugin.facts import Chart, Curve, Value
from tomoloom.plugin.findings import Table, caption, is_repeat
from tomoloom.results.table import case_rows, columns_of

_MOST_CHARTS, _MOST_CURVES = 12, 10


def varied(summary: dict[str, Any]) -> list[str]:
    """The values that differ between cases, and the time."""
    cases = [case["values"] for case in summary["cases"] if not case["error"]]
    names = [name for name, cells in columns_of(cases).items() if len({str(cell) for cell in cells if cell}) > 1]
    return [f"{name}_value" if name in summary["sweep"] else name for name in names] + ["seconds"]


def means_table(summary: dict[str, Any]) -> Table | None:
    """None unless a setting is repeated."""
    repeats = [axis for axis, labels in summary["sweep"].items() if is_repeat(axis) and labels[1:]]
    if not repeats:
        return None
    settings = [axis for axis in summary["sweep"] if not is_repeat(axis)]
    groups: dict[tuple[Any, ...], list[dict[str, Any]]] = {}
    for row in case_rows(summary):
        if not row["error"]:
            groups.setdefault(tuple(row[axis] for axis in settings), []).append(row)
    names = varied(summary) + [f"{axis}.seconds" for axis in settings if "." not in axis]
    rows = [
        dict(zip(settings, setting, strict=True))
        | {"cases": len(group)}
        | {name: _mean([row.get(name) for row in group]) for name in names}
        for setting, group in groups.items()
    ]
    return Table(f"Means over {' and '.join(repeats)}", rows, "In brackets: the 90% interval of the mean.")


def _mean(cells: list[Any]) -> Value | None:
    from scipy.special import stdtrit

    if all(cell is None for cell in cells):
        return None
    values = np.array([cell.value if isinstance(cell, Value) else cell for cell in cells], float)
    if not np.isfinite(values).all() or np.ptp(values) == 0:
        return Value(float(values.mean()))
    margin = stdtrit(len(values) - 1, 0.95) * values.std(ddof=1) / np.sqrt(len(values))
    return Value(float(values.mean()), float(values.mean() - margin), float(values.mean() + margin))


def value_charts(summary: dict[str, Any]) -> list[Chart]:
    """Each value against the longest numeric axis, with a curve for each combination of the others."""
    axes = {axis: labels for axis, labels in summary["sweep"].items() if labels[1:]}
    rows: Any = case_rows(summary)
    if (means := means_table(summary)) and (settings := {a: axes[a] for a in axes if not is_repeat(a)}):
        axes, rows = settings, means.rows
    if not axes:
        return []
    along = max(axes, key=lambda axis: (not isinstance(axes[axis][0], str), len(axes[axis])))
    numeric = not isinstance(axes[along][0], str)
    groups: dict[str, list[Any]] = {}
    for row in sorted(rows, key=lambda row: row[along]) if numeric else rows:
        groups.setdefault(caption({axis: row[axis] for axis in axes if axis != along}), []).append(row)
    log_x = numeric and min(axes[along]) > 0 and max(axes[along]) >= 20 * min(axes[along]) and not is_repeat(along)
    shown = f" (the first {_MOST_CURVES} of {len(groups)} curves)" if len(groups) > _MOST_CURVES else ""
    names = varied(summary)
    return [
        Chart(
            name + shown,
            along,
            "",
            [_curve(label, group, along, name) for label, group in list(groups.items())[:_MOST_CURVES]],
            log_x,
        )
        for name in [*names[:-1][: _MOST_CHARTS - 1], names[-1]]
    ]


def _curve(label: str, rows: list[Any], along: str, name: str) -> Curve:
    cells = {row[along]: row[name] for row in rows if row.get(name) is not None}
    values = [cell if isinstance(cell, Value) else Value(cell) for cell in cells.values()]
    y, low, high = (np.array([getattr(item, part) for item in values], float) for part in ("value", "low", "high"))
    return Curve(label, list(cells), y.tolist(), low.tolist(), high.tolist())
