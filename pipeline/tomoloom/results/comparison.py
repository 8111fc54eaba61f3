"""What the cases of a sweep come to: its summary, and the findings of its stages."""

import re
from collections import Counter
from dataclasses import dataclass, field
from math import isfinite
from typing import Any

import xarray as xr

from tomoloom.plugin.facts import Note
from tomoloom.plugin.findings import Case, Findings, Table, caption
from tomoloom.store.folder import CASES, STORE
from tomoloom.execution.outcome import Outcome
from tomoloom.results.summary import generator, values_in
from tomoloom.store.entry import FORMAT
from tomoloom.experiment.sweep import Sweep, Variant
from tomoloom.results.table import flat
from tomoloom.base.errors import InputError


@dataclass(frozen=True)
class Trial:
    """A case that has run. One that failed has an error, and nothing else."""

    variant: Variant
    outcomes: list[Outcome] = field(default_factory=list)
    summary: dict[str, Any] = field(default_factory=dict)
    error: str | None = None

    @property
    def variables(self) -> dict[str, xr.DataArray]:
        return {name: outcome.scene[name] for outcome in self.outcomes for name in outcome.variables}

    @property
    def seconds(self) -> dict[str, float]:
        return {outcome.step.id: outcome.computed_seconds for outcome in self.outcomes}


def findings_of(trials: list[Trial]) -> Findings:
    """Each step's stage summarizes the cases that it took part in."""
    groups: dict[tuple[str, str], list[Case]] = {}
    for trial in trials:
        for outcome in trial.outcomes:
            case = Case(trial.variant.coordinates, outcome.scene, outcome.step.stage, trial.seconds)
            groups.setdefault((outcome.step.id, case.stage.name), []).append(case)
    findings: Findings = {}
    for (id, stage), cases in groups.items():
        try:
            found = cases[0].stage.summarize(cases)
        except InputError as cause:
            found = {"unsummarized": Note(f"Step `{id}` could not summarize the cases: {cause}.")}
        for name, finding in found.items():
            free = next(key for key in (name, f"{id}.{name}", f"{id}.{stage}.{name}") if key not in findings)
            findings[free] = finding
    return findings


def summarize_sweep(sweep: Sweep, trials: list[Trial], findings: Findings) -> dict[str, Any]:
    cases, finished = [_case(trial) for trial in trials], [trial for trial in trials if not trial.error]
    first, *others = [trial.summary["values"] for trial in finished]
    shared = {name: item for name, item in first.items() if all(other.get(name) == item for other in others)}
    verdicts = Counter(case["verdict"] for case in cases if case["verdict"])
    worst = next((verdict for verdict in ("fail", "review", "pass") if verdict in verdicts), None)
    counts = ", ".join(f"{count} {verdict}" for verdict, count in verdicts.most_common())
    steps: dict[str, list[Outcome]] = {}
    for outcome in (outcome for trial in finished for outcome in trial.outcomes):
        steps.setdefault(outcome.step.id, []).append(outcome)
    return {
        "format": FORMAT,
        "generator": generator(),
        "name": sweep.tree.name,
        "verdict": "review" if worst == "pass" and len(finished) < len(trials) else worst,
        "reason": f"Of {len(trials)} cases: {counts}" if worst else None,
        "values": shared | values_in(findings),
        "notes": _notes(trials) + [finding.text for finding in findings.values() if isinstance(finding, Note)],
        "exports": list(dict.fromkeys(path for trial in finished for path in trial.summary["exports"])),
        "variables": {},
        "steps": [
            {
                "id": id,
                "seconds": round(sum(outcome.seconds for outcome in outcomes), 3),
                "cached": all(outcome.cached for outcome in outcomes),
                "computed": sum(not outcome.cached for outcome in outcomes),
                "entries": list(dict.fromkeys(outcome.entry.name for outcome in outcomes)),
            }
            for id, outcomes in steps.items()
        ],
        "sweep": sweep.axes,
        "stacked": _stacked([trial.variables for trial in finished]),
        "tables": {name: list(map(flat, item.rows)) for name, item in findings.items() if isinstance(item, Table)},
        "cases": cases,
    }


def _case(trial: Trial) -> dict[str, Any]:
    """The values of late steps come first: they are what the experiment is for."""
    steps = trial.summary.get("steps", [])
    givers = Counter(name for step in steps for name in step["values"])
    latest = {name: trial.summary["values"][name] for step in reversed(steps) for name in step["values"]}
    # Where branches give the same value, each has a column.
    each = {f"{step['id']}.{name}": item for step in steps for name, item in step["values"].items() if givers[name] > 1}
    return {
        "name": trial.variant.name,
        "folder": f"{CASES}/{trial.variant.name}",
        "coordinates": trial.variant.coordinates,
        "verdict": trial.summary.get("verdict"),
        "error": trial.error,
        "values": latest | each,
        "seconds": _rounded(sum(trial.seconds.values())) if steps else None,
        "step_seconds": {id: _rounded(took) for id, took in trial.seconds.items()},
        "variables": {
            name: f"{STORE}/{outcome.entry.group.name}"
            for outcome in trial.outcomes
            for name in outcome.variables
            if outcome.scene[name].ndim == 3
        },
    }


def _rounded(seconds: float) -> float | None:
    return round(seconds, 4) if isfinite(seconds) else None


def _notes(trials: list[Trial]) -> list[str]:
    """The commonest notes of the cases. Of those that differ only in their numbers, one stands for all."""
    where: dict[str, dict[int, str]] = {}
    for index, trial in enumerate(trials):
        for note in trial.summary.get("notes", ()):
            where.setdefault(re.sub(r"\d[\d.,]*", "", note), {})[index] = note
    notes = []
    if failed := sum(bool(trial.error) for trial in trials):
        notes.append(f"{failed} of {len(trials)} cases failed. Means and plots leave them out.")
    for found in sorted(where.values(), key=len, reverse=True)[:10]:
        note, case = found[min(found)], caption(trials[min(found)].variant.coordinates)
        some = f"In {len(found)} cases, such as ({case})" if len(found) > 1 else f"In the case ({case})"
        notes.append(note if list(found.values()) == [note] * len(trials) else f"{some}: {note}")
    return notes + [f"{len(where) - 10} more notes are in the cases' own summaries."] * (len(where) > 10)


def _stacked(variables: list[dict[str, xr.DataArray]]) -> list[str]:
    """The volumes and scans that have the same axes, type and unit in all cases."""

    def layout(array: xr.DataArray | None) -> Any:
        return None if array is None else (dict(array.sizes), array.dtype, array.attrs.get("units"))

    return [
        name
        for name, model in sorted(variables[0].items(), key=lambda item: (item[0] not in ("image", "data"), item[0]))
        if model.ndim == 3
        and all(
            layout(array := case.get(name)) == layout(model)
            and all(index.equals(array.indexes[dim]) for dim, index in model.indexes.items())  # type: ignore[union-attr]
            for case in variables
        )
    ]
