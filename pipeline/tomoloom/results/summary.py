"""The summary.json of one run."""

from collections.abc import Iterable, Mapping
from math import isfinite
from pathlib import Path
from typing import Any

from tomoloom.execution.outcome import Outcome, branch_to, result_branch
from tomoloom.experiment.recipe import Experiment
from tomoloom.plugin.aliases import with_aliases
from tomoloom.plugin.facts import About, Bodies, Note, Value
from tomoloom.plugin.stage import parameters
from tomoloom.results.software import generator, provenance
from tomoloom.results.verdict import Judgment
from tomoloom.store.folder import FORMAT, STORE

_OF_A_RULE = ("quantity", "min", "max", "verdict", "probability")


def summarize(experiment: Experiment, out: Path, outcomes: list[Outcome], store: str = STORE) -> dict[str, Any]:
    """`store` is the way from `out` to the store."""
    judgment = Judgment.of(outcomes, experiment.is_preview)
    branch = result_branch(outcomes)
    scene = branch[-1].scene
    givers = _givers(branch)
    kept = [name for name in scene.variables if name not in givers[name].unkept]
    notes = [item.doubt.text for item in judgment.doubts]
    notes += [f"Waived: {item.doubt.text}" for item in judgment.waived]
    notes += [fact.text for outcome in outcomes for fact in outcome.facts.values() if isinstance(fact, Note)]
    return {
        "format": FORMAT,
        "generator": generator(),
        "name": experiment.name,
        "seed": experiment.seed,
        "about": _about(branch) | dict(experiment.about),
        "verdict": judgment.verdict,
        "reason": judgment.reason,
        "doubts": [item.as_json() for item in judgment.doubts],
        "waived": [item.as_json() for item in judgment.waived],
        "rules": [{name: getattr(ruling, name) for name in _OF_A_RULE} for ruling in judgment.rulings],
        "values": values_in(scene.facts),
        "parts": _parts(scene.facts, judgment),
        "notes": notes,
        "exports": [str(target) for outcome in outcomes for target in outcome.step.stage.targets(out)],
        "store": store,
        "branch": branch[-1].step.id,
        "variables": {name: f"{store}/{givers[name].entry.group.name}" for name in kept},
        "steps": [_step(outcome, outcomes) for outcome in outcomes],
        "scans": scans_of(outcomes),
        **provenance(),
    }


def _about(branch: list[Outcome]) -> dict[str, str]:
    """What the scans' files say."""
    given = [fact for outcome in branch for fact in outcome.facts.values() if isinstance(fact, About)]
    return {name: text for fact in given for name, text in fact.details.items()}


def _parts(facts: Mapping[str, Any], judgment: Judgment) -> list[dict[str, Any]]:
    bodies = next((fact.bodies for fact in facts.values() if isinstance(fact, Bodies)), [])
    return [
        {
            "position": body.position,
            "verdict": judgment.on_body(index, len(bodies)).verdict,
            "values": values_in(body.values),
        }
        for index, body in enumerate(bodies)
    ]


def _givers(branch: list[Outcome]) -> dict[str, Outcome]:
    """The last step to give each name."""
    return {name: outcome for outcome in branch for name in outcome.gives}


def _step(outcome: Outcome, outcomes: list[Outcome]) -> dict[str, Any]:
    before = branch_to(outcome, outcomes)[:-1]
    givers = _givers(before)
    held_before = before[-1].scene.origins if before else {}
    return {
        "id": outcome.step.id,
        "stage": outcome.step.stage.name,
        "from": outcome.step.parent,
        "seconds": round(outcome.seconds, 3),
        "cached": outcome.cached,
        "entry": outcome.entry.name,
        "backend": outcome.backend,
        "parameters": with_aliases(parameters(outcome.step.stage)),
        "values": values_in(outcome.facts),
        "takes": {name: givers[name].step.id for name in outcome.sources},
        "gives": outcome.gives,
        "retires": [name for name in held_before if name not in outcome.scene],
    }


def scans_of(outcomes: Iterable[Outcome]) -> list[str]:
    """A digest of each scan that was read."""
    return sorted({outcome.file_digest for outcome in outcomes if outcome.step.stage.reads_scans})


def values_in(facts: Mapping[str, Any]) -> dict[str, dict[str, float | None]]:
    return {name: _value_as_json(fact) for name, fact in facts.items() if isinstance(fact, Value)}


def _value_as_json(value: Value) -> dict[str, float | None]:
    """JSON has no infinity and no NaN, so those become null."""
    numbers = {"value": value.value, "low": value.low, "high": value.high}
    return {key: float(number) if isfinite(number) else None for key, number in numbers.items() if number is not None}
