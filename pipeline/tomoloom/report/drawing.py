"""Lays out a chart's curves and ticks, for a template to write as SVG."""

from dataclasses import replace
from typing import Any

import numpy as np

from tomoloom.base.types import Array
from tomoloom.plugin.facts import Chart

WIDTH, HEIGHT = 280, 170
_COLORS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#332288", "#882255", "#999933", "#555"]
_MOST_DOTS, _MOST_CATEGORIES = 30, 12


def layout(chart: Chart, most: int = 200) -> dict[str, Any] | None:
    """Positions are in a box of WIDTH by HEIGHT, with y downward. None if there is nothing to draw.

    It has at most `most` curves, of five times as many points.
    """
    chart = replace(chart, curves=chart.curves[:most], marks=chart.marks[:most])
    is_text = any(isinstance(x, str) for curve in chart.curves for x in curve.x)
    names = list(dict.fromkeys(x for curve in chart.curves for x in curve.x)) if is_text else []
    curves = []
    for number, curve in enumerate(chart.curves):
        # Categories leave room for their curves to stand side by side.
        aside = 0.5 * ((number + 0.5) / len(chart.curves) - 0.5)
        x = np.array([names.index(x) + aside for x in curve.x] if is_text else curve.x, float)
        ends = [curve.y if end is None else end for end in (curve.low, curve.high)]
        with np.errstate(divide="ignore", invalid="ignore"):
            points = np.array([np.log10(x) if chart.log_x else x, curve.y, *ends], float)
        points = points[:, np.isfinite(points[:2]).all(axis=0)]
        points = points[:, extremes(points[1], 5 * most)]
        curves.append(np.where(np.isfinite(points), points, points[1]))
    if not any(points.size for points in curves):
        return None
    every = np.concatenate(curves, axis=1)
    across, up = np.array([-0.5, len(names) - 0.5]) if is_text else _limits(every[0]), _limits(every[1:])

    def right(x: Any) -> Any:
        return (WIDTH * (x - across[0]) / np.ptp(across)).round(1)

    def down(y: Any) -> Any:
        return (HEIGHT * (up[1] - y) / np.ptp(up)).round(1)

    if is_text:
        x_ticks = [(float(at), str(name)) for at, name in enumerate(names)][:: -(-len(names) // _MOST_CATEGORIES)]
    elif chart.log_x:
        x_ticks = _log_ticks(across)
    else:
        x_ticks = _ticks(across)
    return {
        "width": WIDTH,
        "height": HEIGHT,
        "x_ticks": [(right(at), text if len(text) <= 24 else f"{text[:11]}…{text[-12:]}") for at, text in x_ticks],
        "y_ticks": [(down(at), text) for at, text in _ticks(up)],
        "marks": right(np.log10(chart.marks) if chart.log_x else np.array(chart.marks, float)),
        "slanted": max((len(text) for _, text in x_ticks), default=0) * len(x_ticks) > 48,
        "curves": [
            {
                "label": curve.label,
                "color": _COLORS[number % len(_COLORS)],
                "points": list(zip(right(x), down(y), down(low), down(high), strict=True)),
                "joined": not is_text,
                "dotted": is_text or len(x) <= _MOST_DOTS,
            }
            for number, (curve, (x, y, low, high)) in enumerate(zip(chart.curves, curves, strict=True))
        ],
    }


def extremes(values: Array, most: int) -> Array:
    """The indices of at most so many values, such that a curve through them keeps its peaks."""
    if len(values) <= most:
        return np.arange(len(values))
    runs = np.array_split(np.arange(len(values)), most // 2)
    return np.unique([run[pick(values[run])] for run in runs for pick in (np.argmin, np.argmax)])


def _limits(values: Array) -> Array:
    margin = max(0.05 * np.ptp(values), 1e-4 * np.abs(values).max()) or 1
    return np.array([values.min() - margin, values.max() + margin])


def _ticks(limits: Array) -> list[tuple[float, str]]:
    decade = 10 ** np.floor(np.log10(np.ptp(limits) / 6))
    step = next(decade * times for times in (1, 2, 5, 10) if np.ptp(limits) <= 6.5 * decade * times)
    ticks = step * np.arange(np.ceil(limits[0] / step), np.floor(limits[1] / step) + 1) + 0.0
    return [(at, f"{at:.6g}") for at in ticks]


def _log_ticks(limits: Array) -> list[tuple[float, str]]:
    steps = (1, 2, 5) if np.ptp(limits) < 2 else (1,)
    ticks = [step * 10.0**power for power in range(int(limits[0]) - 1, int(limits[1]) + 1) for step in steps]
    inside = [(np.log10(at), f"{at:.6g}") for at in ticks if limits[0] <= np.log10(at) <= limits[1]]
    return inside[:: 1 + len(inside) // 8] or [(np.log10(at), text) for at, text in _ticks(10**limits)]
