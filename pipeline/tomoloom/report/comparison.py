"""The report of a sweep."""

from numbers import Real
from typing import Any

import numpy as np

from tomoloom.base.text import folder_name, number
from tomoloom.plugin.facts import Chart, Value
from tomoloom.plugin.findings import Findings, Table, caption, is_repeat
from tomoloom.report.means import value_charts, varied
from tomoloom.report.pictures import data_url, window_of
from tomoloom.report.templates import fitted
from tomoloom.report.thumbnails import as_png, central_slice
from tomoloom.results.comparison import Trial
from tomoloom.results.table import case_rows, columns_of

_MOST_PICTURES = 36  # of noise, they take 5 MB


def render_comparison(summary: dict[str, Any], trials: list[Trial], findings: Findings, linked: bool) -> str:
    """`linked` says whether each case has a report of its own."""
    shown = [*summary["sweep"], "verdict", *varied(summary), "error"]
    return fitted(
        "comparison.html",
        summary=summary,
        tables={folder_name(name): item for name, item in findings.items() if isinstance(item, Table)},
        findings=[item for item in findings.values() if isinstance(item, Chart)],
        charts=value_charts(summary),
        gallery=_gallery(summary["sweep"], trials),
        rows=[{name: row.get(name) for name in shown} for row in case_rows(summary)],
        links=[f"{case['folder']}/report.html" if linked and not case["error"] else "" for case in summary["cases"]],
        cell_of=_cell,
        columns_of=columns_of,
    )


def _gallery(axes: dict[str, list[Any]], trials: list[Trial]) -> dict[str, Any] | None:
    """A row for each seed or input file, as far as there is room, and in it a picture for each setting."""
    rows: dict[str, list[tuple[str, Any]]] = {}
    for trial in trials:
        chosen = {axis: label for axis, label in trial.variant.coordinates.items() if axes[axis][1:]}
        repeat = caption({axis: label for axis, label in chosen.items() if is_repeat(axis)})
        setting = caption({axis: label for axis, label in chosen.items() if not is_repeat(axis)})
        if "image" in (variables := trial.variables):
            first = [("truth", variables["truth"])] if "truth" in variables and setting else []
            rows.setdefault(repeat if setting else "", first).append((setting or repeat, variables["image"]))
    if not rows:
        return None
    room = max(1, _MOST_PICTURES // max(map(len, rows.values())))
    drawn = []
    for title, row in list(rows.items())[:room]:
        captions, volumes = zip(*row[:_MOST_PICTURES], strict=True)
        slices = list(map(central_slice, volumes))
        window = tuple(np.median([window_of([cut]) for cut in slices], axis=0))  # a few noisy ones do not decide it
        pictures = [(text, data_url(as_png(cut, window))) for text, cut in zip(captions, slices, strict=True)]
        drawn.append(
            {"title": title, "pictures": pictures, "window": window, "units": volumes[-1].attrs.get("units", "")}
        )
    return {"rows": drawn, "complete": sum(len(row["pictures"]) for row in drawn) == sum(map(len, rows.values()))}


def _cell(cell: Any) -> dict[str, Any]:
    if isinstance(cell, Value):
        interval = "" if number(cell.low) == number(cell.high) else f"({number(cell.low)} to {number(cell.high)})"
        return {"text": number(cell.value), "interval": interval, "numeric": True}
    numeric = isinstance(cell, Real)
    return {"text": number(cell) if numeric else "" if cell is None else str(cell), "numeric": numeric}
