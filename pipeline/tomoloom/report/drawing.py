"""Lays out a chart's curves and ticks, for a template to write as SVG."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tomoloom.base.arithmetic import ceil_div
from tomoloom.base.types import Array
from tomoloom.plugin.facts import Chart, Curve

WIDTH = 280
HEIGHT = 170
# Those of Okabe and Ito, and then Tol's, which the color-blind can tell apart.
_COLORS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#332288", "#882255", "#999933", "#555"]
_DASHES = ["none", "6 3", "2 2"]  # for when the colors run out
# These are plain choices.
_POINTS_PER_CURVE = 5  # times the most curves
_MOST_DOTS = 30
_MOST_CATEGORIES = 12
_MOST_TICKS = 6.5
_MOST_LOG_TICKS = 8
_LONGEST_TICK = 24  # characters
_CHARACTERS_ACROSS = 48  # of all ticks, beyond which they are slanted
_MARGIN = 0.05  # of an axis' span
_LEAST_MARGIN = 1e-4  # of its largest value
_CATEGORY_WIDTH = 0.5  # of the distance between two, within which their curves stand side by side


@dataclass(frozen=True)
class Axis:
    """From values to positions. `start` is the value at position 0, and `end` that at `length`."""

    start: float
    end: float
    length: float

    @classmethod
    def around(cls, values: Array, length: float, downward: bool = False) -> "Axis":
        span = np.ptp(values)
        largest = np.abs(values).max()
        margin = max(_MARGIN * span, _LEAST_MARGIN * largest)
        if not span:  # a value that never changes lies in the middle of an axis from zero
            margin = largest or 1
        low = values.min() - margin
        high = values.max() + margin
        return cls(high, low, length) if downward else cls(low, high, length)

    def at(self, values: Any) -> Any:
        return np.round(self.length * (values - self.start) / (self.end - self.start), 1)

    def ticks(self) -> list[tuple[float, str]]:
        return [(self.at(value), text) for value, text in _ticks(*sorted((self.start, self.end)))]


def layout(chart: Chart, most: int = 200) -> dict[str, Any] | None:
    """Positions are in a box of WIDTH by HEIGHT, with y downward. None if there is nothing to draw.

    It has at most `most` curves, of five times as many points.
    """
    curves = chart.curves[:most]
    every_x = [x for curve in curves for x in curve.x]
    categories = list(dict.fromkeys(every_x)) if any(isinstance(x, str) for x in every_x) else []
    found = [_points(curve, _across(curves, number, categories, chart.log_x)) for number, curve in enumerate(curves)]
    left_out = len(every_x) - sum(points.shape[1] for points in found)
    found = [points[:, extremes(points[1], _POINTS_PER_CURVE * most)] for points in found]
    if not any(points.size for points in found):
        return None

    every = np.concatenate(found, axis=1)
    across = Axis(-0.5, len(categories) - 0.5, WIDTH) if categories else Axis.around(every[0], WIDTH)
    up = Axis.around(every[1:], HEIGHT, downward=True)
    x_ticks = _x_ticks(across, categories, chart.log_x)
    marks = np.array(chart.marks[:most], float)
    return {
        "width": WIDTH,
        "height": HEIGHT,
        "x_ticks": x_ticks,
        "y_ticks": up.ticks(),
        "marks": across.at(np.log10(marks) if chart.log_x else marks),
        "slanted": max((len(text) for _, text in x_ticks), default=0) * len(x_ticks) > _CHARACTERS_ACROSS,
        "left_out": left_out,
        "curves": [
            _drawn(number, curve, points, across, up, bool(categories))
            for number, (curve, points) in enumerate(zip(curves, found, strict=True))
        ],
    }


def extremes(values: Array, most: int) -> Array:
    """The indices of at most so many values, such that a curve through them keeps its peaks."""
    if len(values) <= most:
        return np.arange(len(values))
    runs = np.array_split(np.arange(len(values)), most // 2)
    return np.unique([run[pick(values[run])] for run in runs for pick in (np.argmin, np.argmax)])


def _across(curves: Any, number: int, categories: list[Any], log_x: bool) -> Array:
    """Where the points of one of the curves lie along x."""
    x = curves[number].x
    if categories:
        aside = _CATEGORY_WIDTH * ((number + 0.5) / len(curves) - 0.5)
        return np.array([categories.index(item) + aside for item in x], float)
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.log10(np.array(x, float)) if log_x else np.array(x, float)


def _points(curve: Curve, x: Array) -> Array:
    """Rows of x, y and the two ends of its error bar, for the points that are finite."""
    ends = [curve.y if end is None else end for end in (curve.low, curve.high)]
    points = np.array([x, curve.y, *ends], float)
    points = points[:, np.isfinite(points[:2]).all(axis=0)]
    return np.where(np.isfinite(points), points, points[1])


def _drawn(number: int, curve: Curve, points: Array, across: Axis, up: Axis, has_categories: bool) -> dict[str, Any]:
    x, y, low, high = points
    rounds, color = divmod(number, len(_COLORS))
    is_upright = len(x) == 2 and x[0] == x[1]  # it marks a place along x, as a material does on a histogram
    return {
        "label": curve.label,
        "color": _COLORS[color],
        "dashes": _DASHES[rounds % len(_DASHES)],
        "points": np.column_stack([across.at(x), up.at(y), up.at(low), up.at(high)]).tolist(),
        "joined": not has_categories,
        "dotted": has_categories or (len(x) <= _MOST_DOTS and not is_upright),
        "upright_at": float(curve.x[0]) if is_upright and not has_categories else None,
    }


def _x_ticks(across: Axis, categories: list[Any], log_x: bool) -> list[tuple[float, str]]:
    if categories:
        named = [(across.at(place), _shortened(str(name))) for place, name in enumerate(categories)]
        return named[:: ceil_div(len(categories), _MOST_CATEGORIES)]
    if log_x:
        return [(across.at(np.log10(value)), text) for value, text in _log_ticks(across.start, across.end)]
    return across.ticks()


def _shortened(text: str) -> str:
    half = _LONGEST_TICK // 2
    return text if len(text) <= _LONGEST_TICK else f"{text[: half - 1]}…{text[-half:]}"


def _ticks(low: float, high: float) -> list[tuple[float, str]]:
    span = high - low
    decade = 10 ** np.floor(np.log10(span / int(_MOST_TICKS)))
    step = next(decade * times for times in (1, 2, 5, 10) if span <= _MOST_TICKS * decade * times)
    values = step * np.arange(np.ceil(low / step), np.floor(high / step) + 1)
    return [(value, f"{value:z.6g}") for value in values]


def _log_ticks(low: float, high: float) -> list[tuple[float, str]]:
    """Between two powers of ten."""
    steps = (1, 2, 5) if high - low < 2 else (1,)
    values = [step * 10.0**power for power in range(int(low) - 1, int(high) + 1) for step in steps]
    inside = [(value, f"{value:.6g}") for value in values if low <= np.log10(value) <= high]
    return inside[:: 1 + len(inside) // _MOST_LOG_TICKS] or _ticks(10**low, 10**high)
