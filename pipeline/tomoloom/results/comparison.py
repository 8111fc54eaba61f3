"""What the cases of a sweep come to: its summary, and the findings of its stages."""

import re
from collections import Counter
from dataclasses import dataclass, field
from math import isfinite
from pathlib import PurePosixPath
from typing import Any

import xarray as xr

from tomoloom.base.errors import InputError
from tomoloom.execution.outcome import Outcome, result_branch
from tomoloom.experiment.sweep import Sweep, Variant
from tomoloom.plugin.facts import WORST_FIRST, Note
from tomoloom.plugin.findings import Case, Findings, Table, caption
from tomoloom.results.software import generator, provenance
from tomoloom.results.summary import scans_of, values_in
from tomoloom.results.table import flat
from tomoloom.store.folder import CASES, FORMAT, STORE

_MOST_NOTES = 10


@dataclass(frozen=True)
class Trial:
    """A case that has run. One that failed has an error, and nothing else."""

    variant: Variant
    outcomes: list[Outcome] = field(default_factory=list)
    summary: dict[str, Any] = field(default_factory=dict)
    error: str | None = None

    @property
    def variables(self) -> dict[str, xr.DataArray]:
        return dict(result_branch(self.outcomes)[-1].scene.variables) if self.outcomes else {}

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
    worst = next((verdict for verdict in WORST_FIRST if verdict in verdicts), None)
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
        "doubts": _doubts(trials),
        "values": shared | values_in(findings),
        "notes": [doubt["text"] for doubt in _doubts(trials)]
        + _notes(trials)
        + [finding.text for finding in findings.values() if isinstance(finding, Note)],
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
        "scans": scans_of(outcome for trial in finished for outcome in trial.outcomes),
        **provenance(),
    }


def _case(trial: Trial) -> dict[str, Any]:
    """The values of late steps come first: they are what the experiment is for."""
    steps = trial.summary.get("steps", [])
    givers = Counter(name for step in steps for name in step["values"])
    held = trial.summary.get("values", {})
    latest = {name: held[name] for step in reversed(steps) for name in step["values"] if name in held}
    # A value that several steps give has a column for each, and so has one that is no part of the result.
    each = {
        f"{step['id']}.{name}": item
        for step in steps
        for name, item in step["values"].items()
        if givers[name] > 1 or name not in held
    }
    return {
        "name": trial.variant.name,
        "folder": f"{CASES}/{trial.variant.name}",
        "coordinates": trial.variant.coordinates,
        "verdict": trial.summary.get("verdict"),
        "doubts": [doubt["name"] for doubt in trial.summary.get("doubts", ())],
        "error": trial.error,
        "values": latest | each,
        "seconds": _rounded(sum(trial.seconds.values())) if steps else None,
        "step_seconds": {id: _rounded(took) for id, took in trial.seconds.items()},
        "variables": {
            name: f"{STORE}/{PurePosixPath(trial.summary['variables'][name]).name}"
            for name, array in trial.variables.items()
            if array.ndim == 3
        },
    }


def _rounded(seconds: float) -> float | None:
    return round(seconds, 4) if isfinite(seconds) else None


def _doubts(trials: list[Trial]) -> list[dict[str, Any]]:
    """Each doubt of the cases once, in the words of the first that has it."""
    raised: dict[tuple[str, str], dict[int, Any]] = {}
    for number, trial in enumerate(trials):
        for doubt in trial.summary.get("doubts", ()):
            raised.setdefault((doubt["name"], doubt["step"]), {})[number] = doubt
    doubts = []
    for by_case in raised.values():
        texts = {number: doubt["text"] for number, doubt in by_case.items()}
        doubts.append(by_case[min(by_case)] | {"text": _with_its_cases(texts, trials)})
    return doubts


def _notes(trials: list[Trial]) -> list[str]:
    """The commonest notes of the cases. Of those that differ only in their numbers, one stands for all."""
    alike: dict[str, dict[int, str]] = {}
    for number, trial in enumerate(trials):
        doubts = [doubt["text"] for doubt in trial.summary.get("doubts", ())]
        for note in trial.summary.get("notes", ()):
            if note not in doubts:
                alike.setdefault(re.sub(r"\d[\d.,]*", "", note), {})[number] = note
    notes = []
    if failed := sum(bool(trial.error) for trial in trials):
        notes.append(f"{failed} of {len(trials)} cases failed. Means and plots leave them out.")
    commonest = sorted(alike.values(), key=len, reverse=True)[:_MOST_NOTES]
    notes += [_with_its_cases(texts, trials) for texts in commonest]
    if len(alike) > _MOST_NOTES:
        notes.append(f"{len(alike) - _MOST_NOTES} more notes are in the cases' own summaries.")
    return notes


def _with_its_cases(texts: dict[int, str], trials: list[Trial]) -> str:
    """The first of the texts that these cases have. Unless all cases have the same, it says which."""
    first = min(texts)
    if list(texts.values()) == [texts[first]] * len(trials):
        return texts[first]
    case = caption(trials[first].variant.coordinates)
    where = f"In {len(texts)} cases, such as ({case})" if len(texts) > 1 else f"In the case ({case})"
    return f"{where}: {texts[first]}"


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
