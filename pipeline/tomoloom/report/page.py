"""Fills the report's template."""

import json
import platform
from datetime import datetime
from functools import cache
from typing import Any

import numpy as np
import xarray as xr
from jinja2 import Environment, PackageLoader, Template

from tomoloom.engine.facts import Decision, Plot, Ruling
from tomoloom.engine.result import Outcome
from tomoloom.report.pictures import CLASS_COLORS, HEAT_COLORS, orthogonal_slices

_WORST_DEFECTS = 10
_MOST_CHARACTERS = 400


def render(summary: dict[str, Any], outcomes: list[Outcome]) -> str:
    scene = outcomes[-1].scene
    facts = [fact for outcome in outcomes for fact in outcome.facts.values()]
    defects = scene.table("defect")
    worst = {
        dim: column[0] for name, column in defects.items() if (dim := name.partition("_")[0]) in "zyx" and len(column)
    }
    image = scene.variables.get("image", scene.variables.get("truth"))
    labels = scene.variables.get("labels")
    if image is None or labels is None or labels.shape != image.shape:
        labels = None
    place = "the largest defect" if worst else "the middle"
    if image is not None and not worst and image.attrs.get("cut_at") == "peak":
        peak = np.unravel_index(image.values.argmax(), image.shape)
        place, worst = "the peak", {dim: image[dim].values[index] for dim, index in zip("zyx", peak, strict=True)}

    has_std = "image" in scene and scene.has_current("std") and scene["std"].shape == scene["image"].shape
    plots = [fact for fact in facts if isinstance(fact, Plot)]
    if image is not None and image.shape[:2] == (1, 1):
        lines = {"The estimate": image} | ({"Its standard deviation": scene["std"]} if has_std else {})
        plots = [*(_profile(title, line) for title, line in lines.items()), *plots]
        image, has_std = None, False
    if image is not None and "zero_db" in image.attrs:
        image = _in_decibels(image)
    pictures, window = orthogonal_slices(image, labels, worst) if image is not None else ([], None)
    doubts, doubt_window = orthogonal_slices(scene["std"], None, worst, heat=True) if has_std else ([], None)
    titled = [
        item for name, item in scene.variables.items() if "title" in item.attrs and scene.has_current(name, "model")
    ]

    return _template().render(
        summary=summary,
        decision=next((fact for fact in reversed(facts) if isinstance(fact, Decision)), None),
        plots=plots,
        image=image,
        pictures=pictures,
        window=window,
        doubts=doubts,
        doubt_window=doubt_window,
        heat=HEAT_COLORS,
        place=place,
        others=[(item, *orthogonal_slices(item, None, worst)) for item in titled if item.sizes["y"] > 1],
        doubt_units=scene["std"].attrs.get("units", "") if has_std else "",
        model=scene.facts.get("model"),
        colors=CLASS_COLORS[: labels.attrs.get("classes", 2) - 1] if labels is not None else [],
        defect_columns=list(defects),
        defects=list(zip(*(column[:_WORST_DEFECTS] for column in defects.values()), strict=True)),
        geometry=scene.facts.get("geometry"),
        written=datetime.now().astimezone().strftime("%Y-%m-%d %H:%M %Z"),
        python=platform.python_version(),
    )


def _profile(title: str, line: xr.DataArray) -> Plot:
    """Of an image with one axis. Where it is long, each point is the largest of several."""
    values = np.nan_to_num(line.values.ravel())
    kept = [
        int(run[np.abs(values[run]).argmax()]) for run in np.array_split(np.arange(len(values)), min(len(values), 2000))
    ]
    return Plot(
        title,
        line.x.attrs["units"],
        line.attrs["units"] or "value",
        line.x.values[kept].tolist(),
        values[kept].tolist(),
    )


def _in_decibels(power: xr.DataArray) -> xr.DataArray:
    """The highest 20."""
    ratio = power.values / power.attrs["zero_db"]
    levels = 10 * np.log10(np.maximum(ratio, max(ratio.max() / 100, 1e-30)))
    return power.copy(data=levels).assign_attrs(units="dB")


@cache
def _template() -> Template:
    environment = Environment(
        loader=PackageLoader("tomoloom.report", "."), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {"number": number, "brief": _brief, "curve": _curve, "gauge": _gauge, "chance": _chance}
    return environment.get_template("template.html")


def number(value: float | None) -> str:
    if value is None:
        return "not finite"
    return f"{value:,.0f}" if abs(value) >= 1e4 else f"{value:.5g}" if abs(value) >= 100 else f"{value:.4g}"


def _brief(parameters: Any) -> str:
    def given(value: Any) -> Any:
        if not isinstance(value, dict):
            return [given(item) for item in value] if isinstance(value, list) else value
        return {name: kept for name, item in value.items() if (kept := given(item)) not in (None, {})}

    text = json.dumps(given(parameters), ensure_ascii=False).replace('"', "")[1:-1]
    return text if len(text) <= _MOST_CHARACTERS else f"{text[:_MOST_CHARACTERS]}…"


def _curve(plot: Plot) -> dict[str, Any]:
    """A plot's points and marks in a box of 100 by 100, with y downward."""
    x, y = np.array(plot.x), np.array(plot.y)

    def scale(values: Any, axis: Any) -> Any:
        return 100 * (np.asarray(values) - axis.min()) / (np.ptp(axis) or 1)

    points = " ".join(f"{a:.2f},{100 - b:.2f}" for a, b in zip(scale(x, x), scale(y, y), strict=True))
    return {"points": points, "marks": scale(plot.marks, x).round(2).tolist()}


def _chance(probability: float | None) -> str:
    """The far tails of an interval are not known well enough to say more."""
    if probability is None:
        return "unknown"
    return "over 99%" if probability > 0.99 else "under 1%" if probability < 0.01 else f"{probability:.0%}"


def _gauge(ruling: Ruling) -> dict[str, Any] | None:
    """Where the value, its interval and the limits lie on a line from 0 to 100."""
    if not np.isfinite(ruling.measured.value):
        return None
    limits = {"min": ruling.min, "max": ruling.max}
    places = {"value": ruling.measured.value, **dict(zip(("low", "high"), ruling.measured.ends, strict=True))}
    places |= {name: limit for name, limit in limits.items() if limit is not None}
    finite = [place for place in places.values() if np.isfinite(place)]
    middle, span = (max(finite) + min(finite)) / 2, np.ptp(finite) or 1
    return {name: np.clip(50 + 72 * (place - middle) / span, 0, 100).round(1) for name, place in places.items()}
