"""The report of one run."""

import json
import platform
from base64 import b64encode
from datetime import datetime
from hashlib import sha256
from importlib.resources import files
from typing import Any

import numpy as np

from tomoloom.execution.outcome import Outcome, result_branch
from tomoloom.plugin.facts import Chart, Ruling
from tomoloom.report.templates import fitted
from tomoloom.report.views import stored_views
from tomoloom.results.verdict import Judgment
from tomoloom.results.wording import sentence

_MOST_CHARACTERS = 400


def render(summary: dict[str, Any], outcomes: list[Outcome], memory: int) -> str:
    facts = [fact for outcome in outcomes for fact in outcome.facts.values()]
    views = stored_views(outcomes, memory)
    charts = [Chart.line(**fields) for fields in views.get("profiles", ())]
    charts += [fact for fact in facts if isinstance(fact, Chart)]
    scene = result_branch(outcomes)[-1].scene
    script = files("tomoloom.report").joinpath("web/viewer.js").read_text("utf-8")
    return fitted(
        "report.html",
        summary=summary,
        rulings=Judgment.of(outcomes).rulings,
        charts=charts,
        views=views,
        script=script,
        script_hash=b64encode(sha256(script.encode()).digest()).decode(),
        geometry=scene.facts.get("geometry"),
        model=scene.facts.get("model"),
        written=datetime.now().astimezone().strftime("%Y-%m-%d %H:%M %Z"),
        python=platform.python_version(),
        sentence=sentence,
        brief=_brief,
        chance=_chance,
        gauge=_gauge,
    )


def _brief(parameters: Any) -> str:
    def given(value: Any) -> Any:
        if not isinstance(value, dict):
            return [given(item) for item in value] if isinstance(value, list) else value
        return {name: kept for name, item in value.items() if (kept := given(item)) not in (None, {})}

    text = json.dumps(given(parameters), ensure_ascii=False).replace('"', "")[1:-1]
    return text if len(text) <= _MOST_CHARACTERS else f"{text[:_MOST_CHARACTERS]}…"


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
