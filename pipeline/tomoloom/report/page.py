"""The report of one run."""

import json
import platform
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np

from tomoloom.execution.outcome import Outcome, result_branch
from tomoloom.plugin.facts import Chart, Decision, Pictures, Ruling
from tomoloom.report.defects import Defects
from tomoloom.report.heading import Link, details, index_above
from tomoloom.report.signing import signatures_html
from tomoloom.report.surfaces.maps import surface_maps
from tomoloom.report.tables import parts_table
from tomoloom.report.templates import fitted, script
from tomoloom.report.views import shown_volumes, stored_views
from tomoloom.results.glossary import without_unit
from tomoloom.results.verdict import Judgment

_MOST_CHARACTERS = 400  # of a step's parameters; a plain choice
_GAUGE_SPAN_PERCENT = 72  # which leaves room for the numbers at its ends
_SUREST = 0.99  # the far tails of an interval are not known well enough to say more


def render(summary: dict[str, Any], outcomes: list[Outcome], memory: int, out: Path, back: Link | None = None) -> str:
    """`out` is the result's folder. `back` leads to the page that lists it; by default, to an index above `out`."""
    branch = result_branch(outcomes)
    scene = branch[-1].scene
    defects = Defects.of(scene, _standing_rulings(branch))
    views = stored_views(branch, defects, memory)
    viewer = views.get("viewer")
    charts = [Chart.line(**fields) for fields in views.get("profiles", ())]
    charts += [fact for outcome in outcomes for fact in outcome.facts.values() if isinstance(fact, Chart)]
    rulings = Judgment.of(outcomes).rulings
    values = summary["values"].items()
    return fitted(
        "report.html",
        summary=summary,
        back=back or index_above(out),
        details=details(summary, scene, viewer),
        signatures=signatures_html(out, summary),
        rulings=rulings,
        parts=parts_table(summary.get("parts", []), rulings),
        defects=defects,
        viewer=viewer,
        marks=defects.marks_in(shown_volumes(scene)["image"], summary.get("parts", [])) if viewer else None,
        stills=views.get("stills", []),
        measured=[(name, item) for name, item in values if _is_measurement(name, item)],
        others=[(name, item) for name, item in values if not _is_measurement(name, item)],
        surface_maps=surface_maps(scene),
        charts=charts,
        pictures=[fact for outcome in outcomes for fact in outcome.facts.values() if isinstance(fact, Pictures)],
        script=script("viewer.js") if viewer else None,
        written=datetime.now().astimezone(),
        python=platform.python_version(),
        brief=_brief,
        chance=_chance,
        gauge=_gauge,
    )


def _standing_rulings(branch: list[Outcome]) -> list[Ruling]:
    """Those on the values of the result. A later step may have measured again what an earlier one judged."""
    rulings: list[Ruling] = []
    for outcome in branch:
        rulings = [ruling for ruling in rulings if ruling.quantity not in outcome.facts]
        for fact in outcome.facts.values():
            if isinstance(fact, Decision):
                rulings += fact.rulings
    return rulings


def _is_measurement(name: str, item: dict[str, Any]) -> bool:
    """Of the part, and not a figure of the method."""
    return "low" in item or without_unit(name) in ("body_count", "detection_limit")


def _brief(parameters: dict[str, Any]) -> str:
    text = json.dumps(_without_blanks(parameters), ensure_ascii=False)
    text = text.replace('"', "").removeprefix("{").removesuffix("}")
    return text if len(text) <= _MOST_CHARACTERS else f"{text[:_MOST_CHARACTERS]}…"


def _without_blanks(value: Any) -> Any:
    if isinstance(value, list):
        return [_without_blanks(item) for item in value]
    if isinstance(value, dict):
        members = {name: _without_blanks(item) for name, item in value.items()}
        return {name: item for name, item in members.items() if item not in (None, {})}
    return value


def _chance(probability: float | None) -> str:
    if probability is None:
        return "unknown"
    if probability > _SUREST:
        return f"over {_SUREST:.0%}"
    if probability < 1 - _SUREST:
        return f"under {1 - _SUREST:.0%}"
    return f"{probability:.0%}"


def _gauge(ruling: Ruling) -> dict[str, float] | None:
    """Where the value, its interval and the limits lie on a line from 0 to 100."""
    if not np.isfinite(ruling.measured.value):
        return None
    low, high = ruling.measured.ends
    given = {"value": ruling.measured.value, "low": low, "high": high, "min": ruling.min, "max": ruling.max}
    places = {name: place for name, place in given.items() if place is not None}
    finite = [place for place in places.values() if np.isfinite(place)]
    middle = (max(finite) + min(finite)) / 2
    scale = _GAUGE_SPAN_PERCENT / (np.ptp(finite) or 1)
    return {name: np.clip(50 + scale * (place - middle), 0, 100).round(1) for name, place in places.items()}
