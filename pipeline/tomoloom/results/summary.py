"""A result folder: claiming it for a run, its summary, and opening it later."""

from collections.abc import Mapping
from functools import cache
from importlib.metadata import version
from math import isfinite
from pathlib import Path
from typing import Any

from tomoloom.execution.outcome import Outcome
from tomoloom.experiment.recipe import Experiment
from tomoloom.plugin.facts import Note, Value, joint_decision
from tomoloom.store.entry import FORMAT
from tomoloom.store.folder import STORE
from tomoloom.plugin.stage import parameters

_PREVIEW = "This is a preview of a few central slices. Its values and its verdict do not hold for the whole part."












@cache
def generator() -> str:
    return f"tomoloom {version('tomoloom')}"


def summarize(experiment: Experiment, out: Path, outcomes: list[Outcome], store: str = STORE) -> dict[str, Any]:
    """`store` is the way from `out` to the store."""
    facts = {name: fact for outcome in outcomes for name, fact in outcome.facts.items()}
    decision = joint_decision(fact for outcome in outcomes for fact in outcome.facts.values())
    notes = [fact.text for outcome in outcomes for fact in outcome.facts.values() if isinstance(fact, Note)]
    return {
        "format": FORMAT,
        "generator": generator(),
        "name": experiment.name,
        "seed": experiment.seed,
        "verdict": decision.verdict if decision else None,
        "reason": str(decision.rulings[0]) if decision else None,
        "rules": [
            {name: getattr(ruling, name) for name in ("quantity", "min", "max", "verdict", "probability")}
            for ruling in (decision.rulings if decision else ())
        ],
        "values": values_in(facts),
        "notes": [_PREVIEW] * experiment.is_preview + notes,
        "exports": [str(target) for outcome in outcomes for target in outcome.step.stage.targets(out)],
        "store": store,
        "variables": {
            name: f"{store}/{outcome.entry.group.name}" for outcome in outcomes for name in outcome.variables
        },
        "steps": [
            {
                "id": outcome.step.id,
                "stage": outcome.step.stage.name,
                "from": outcome.step.parent,
                "seconds": round(outcome.seconds, 3),
                "cached": outcome.cached,
                "entry": outcome.entry.name,
                "backend": outcome.backend,
                "parameters": parameters(outcome.step.stage),
                "values": values_in(outcome.facts),
            }
            for outcome in outcomes
        ],
    }


def values_in(facts: Mapping[str, Any]) -> dict[str, dict[str, float | None]]:
    """JSON has no infinity and no NaN, so those become null."""
    return {
        name: {
            key: float(number) if isfinite(number) else None
            for key in ("value", "low", "high")
            if (number := getattr(fact, key)) is not None
        }
        for name, fact in facts.items()
        if isinstance(fact, Value)
    }






