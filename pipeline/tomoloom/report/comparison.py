"""Fills the template of a sweep's report."""

from functools import cache
from math import isfinite
from numbers import Real
from typing import Any

from jinja2 import Environment, PackageLoader

from tomoloom.engine.comparison import Trial
from tomoloom.engine.experiment import folder_name
from tomoloom.engine.facts import Value
from tomoloom.engine.findings import Chart, Findings, Table, caption, is_repeat, text_of
from tomoloom.engine.table import as_value, case_rows, columns_of
from tomoloom.operators.threads import in_parallel
from tomoloom.report.drawing import layout
from tomoloom.report.means import value_charts, varied
from tomoloom.report.page import number
from tomoloom.report.thumbnails import as_png, central_slice, data_url, gray_window

_MOST_PICTURES, _MOST_ROWS = 36, 200


@cache
def templates() -> Environment:
    environment = Environment(
        loader=PackageLoader("tomoloom.report", "."), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {"cell": _cell, "columns": columns_of, "layout": layout, "label": text_of}
    return environment


def render_comparison(summary: dict[str, Any], trials: list[Trial], findings: Findings, linked: bool) -> str:
    """`linked` says whether each case has a report of its own."""
    shown = [*summary["sweep"], "verdict", *varied(summary), "error"]
    return (
        templates()
        .get_template("comparison.html")
        .render(
            summary=summary,
            values={name: as_value(item) for name, item in summary["values"].items()},
            tables={folder_name(name): item for name, item in findings.items() if isinstance(item, Table)},
            findings=[item for item in findings.values() if isinstance(item, Chart)],
            charts=value_charts(summary),
            gallery=_gallery(summary["sweep"], trials),
            rows=[{name: row.get(name) for name in shown} for row in case_rows(summary)],
            links=[
                f"{case['folder']}/report.html" if linked and not case["error"] else "" for case in summary["cases"]
            ],
            most_rows=_MOST_ROWS,
        )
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
        slices = in_parallel(central_slice, volumes)
        window = gray_window(slices)
        pictures = [(text, data_url(as_png(cut, window))) for text, cut in zip(captions, slices, strict=True)]
        drawn.append(
            {"title": title, "pictures": pictures, "window": window, "units": volumes[-1].attrs.get("units", "")}
        )
    return {"rows": drawn, "complete": sum(len(row["pictures"]) for row in drawn) == sum(map(len, rows.values()))}


def _cell(cell: Any) -> dict[str, Any]:
    def text(value: Any) -> str:
        return number(value if value is not None and isfinite(value) else None)

    if isinstance(cell, Value):
        interval = "" if cell.low is None else f"({text(cell.low)} to {text(cell.high)})"
        return {"text": text(cell.value), "interval": interval, "numeric": True}
    numeric = isinstance(cell, Real)
    return {"text": text(cell) if numeric else "" if cell is None else str(cell), "numeric": numeric}
