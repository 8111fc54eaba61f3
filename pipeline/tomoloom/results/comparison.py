"""What the cases of a sweep come to: its summary, and the findings of its stages."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import Any

import xarray as xr

from tomoloom.base.errors import InputError
from tomoloom.execution.outcome import Outcome, result_branch
from tomoloom.experiment.sweep import Sweep, Variant
from tomoloom.plugin.facts import WORST_FIRST, Note, Verdict
from tomoloom.plugin.findings import Case, Findings, Table, caption
from tomoloom.results.datasets import by_precedence
from tomoloom.results.software import generator, provenance
from tomoloom.results.summary import scans_of, values_in
from tomoloom.results.table import flat
from tomoloom.store.folder import CASES, FORMAT, STORE

_MOST_NOTES = 10  # a plain choice


@dataclass(frozen=True)
class Trial:
    """A case that has run. One that failed has an error, and nothing else."""

    variant: Variant
    outcomes: list[Outcome] = field(default_factory=list)
    summary: dict[str, Any] = field(default_factory=dict)
    error: str | None = None

    @property
    def variables(self) -> Mapping[str, xr.DataArray]:
        """Those that its result keeps."""
        if self.error:
            return {}
        held = result_branch(self.outcomes)[-1].scene.variables
        return {name: array for name, array in held.items() if name in self.summary["variables"]}

    @property
    def seconds(self) -> dict[str, float]:
        """What each step took when it was computed."""
        return {outcome.step.id: outcome.computed_seconds for outcome in self.outcomes}


def findings_of(trials: list[Trial]) -> Findings:
    """Each step's stage summarizes the cases that it took part in."""
    groups: dict[tuple[str, str], list[Case]] = {}
    for trial in trials:
        seconds = trial.seconds
        for outcome in trial.outcomes:
            step = outcome.step
            case = Case(trial.variant.coordinates, outcome.scene, step.stage, seconds)
            groups.setdefault((step.id, step.stage.name), []).append(case)

    findings: Findings = {}
    for (id, stage), cases in groups.items():
        try:
            found = cases[0].stage.summarize(cases)
        except InputError as cause:
            found = {"unsummarized": Note(f"Step `{id}` could not summarize the cases: {cause}.")}
        for name, finding in found.items():
            candidates = (name, f"{id}.{name}", f"{id}.{stage}.{name}")
            unused = next(candidate for candidate in candidates if candidate not in findings)
            findings[unused] = finding
    return findings


def summarize_sweep(sweep: Sweep, trials: list[Trial], findings: Findings) -> dict[str, Any]:
    finished = [trial for trial in trials if not trial.error]
    verdict, reason = _verdict(trials)
    doubts = _doubts(trials)
    notes = [doubt["text"] for doubt in doubts]
    notes += _notes(trials)
    notes += [finding.text for finding in findings.values() if isinstance(finding, Note)]
    exports = [path for trial in finished for path in trial.summary["exports"]]
    tables = {name: finding for name, finding in findings.items() if isinstance(finding, Table)}
    return {
        "format": FORMAT,
        "generator": generator(),
        "name": sweep.tree.name,
        "verdict": verdict,
        "reason": reason,
        "doubts": doubts,
        "values": _shared_values(finished) | values_in(findings),
        "notes": notes,
        "exports": list(dict.fromkeys(exports)),
        "variables": {},
        "steps": _steps(finished),
        "sweep": {name: list(axis) for name, axis in sweep.axes.items()},
        "stacked": _stackable([trial.variables for trial in finished]),
        "tables": {name: [flat(row) for row in table.rows] for name, table in tables.items()},
        "cases": [_case(trial) for trial in trials],
        "scans": scans_of(outcome for trial in finished for outcome in trial.outcomes),
        **provenance(),
    }


def _verdict(trials: list[Trial]) -> tuple[Verdict | None, str | None]:
    """The worst of the cases, and the reason. A sweep with a case that failed never passes."""
    counts = Counter(trial.summary["verdict"] for trial in trials if trial.summary.get("verdict"))
    if not counts:
        return None, None
    worst = min(counts, key=WORST_FIRST.index)
    if worst == "pass" and any(trial.error for trial in trials):
        worst = "review"
    tally = ", ".join(f"{count} {verdict}" for verdict, count in counts.most_common())
    return worst, f"Of {len(trials)} cases: {tally}"


def _shared_values(finished: list[Trial]) -> dict[str, Any]:
    """Those that are the same in all cases."""
    first, *others = [trial.summary["values"] for trial in finished]
    return {name: item for name, item in first.items() if all(other.get(name) == item for other in others)}


def _steps(finished: list[Trial]) -> list[dict[str, Any]]:
    """Each step once, for all the cases."""
    by_id: dict[str, list[Outcome]] = {}
    for trial in finished:
        for outcome in trial.outcomes:
            by_id.setdefault(outcome.step.id, []).append(outcome)
    steps = []
    for id, outcomes in by_id.items():
        computed = [outcome for outcome in outcomes if not outcome.cached]
        steps.append(
            {
                "id": id,
                "seconds": round(sum(outcome.seconds for outcome in outcomes), 3),
                "cached": not computed,
                "computed": len(computed),
                "entries": list(dict.fromkeys(outcome.entry.name for outcome in outcomes)),
            }
        )
    return steps


def _case(trial: Trial) -> dict[str, Any]:
    volumes = [name for name, array in trial.variables.items() if array.ndim == 3]
    groups = {name: PurePosixPath(trial.summary["variables"][name]).name for name in volumes}
    return {
        "name": trial.variant.name,
        "folder": f"{CASES}/{trial.variant.name}",
        "coordinates": trial.variant.coordinates,
        "verdict": trial.summary.get("verdict"),
        "doubts": [doubt["name"] for doubt in trial.summary.get("doubts", ())],
        "error": trial.error,
        "values": {} if trial.error else _values_of(trial.summary),
        "seconds": None if trial.error else round(sum(trial.seconds.values()), 4),
        "step_seconds": {id: round(seconds, 4) for id, seconds in trial.seconds.items()},
        "variables": {name: f"{STORE}/{group}" for name, group in groups.items()},
    }


def _values_of(summary: dict[str, Any]) -> dict[str, Any]:
    """A case's values for the table. Those of late steps come first: they are what the experiment is for."""
    steps = summary["steps"]
    held = summary["values"]
    values = {name: held[name] for step in reversed(steps) for name in step["values"] if name in held}
    # A value that several steps give has a column for each, and so has one that is no part of the result.
    times_given = Counter(name for step in steps for name in step["values"])
    for step in steps:
        for name, item in step["values"].items():
            if times_given[name] > 1 or name not in held:
                values[f"{step['id']}.{name}"] = item
    return values


def _doubts(trials: list[Trial]) -> list[dict[str, Any]]:
    """Each doubt of the cases once, in the words of the first that has it."""
    firsts: dict[tuple[str, str], dict[str, Any]] = {}
    texts: dict[tuple[str, str], dict[int, str]] = {}
    for number, trial in enumerate(trials):
        for doubt in trial.summary.get("doubts", ()):
            key = (doubt["name"], doubt["step"])
            firsts.setdefault(key, doubt)
            texts.setdefault(key, {})[number] = doubt["text"]
    return [doubt | {"text": _with_its_cases(texts[key], trials)} for key, doubt in firsts.items()]


def _notes(trials: list[Trial]) -> list[str]:
    """The commonest notes of the cases. Of those that differ only in their numbers, one stands for all."""
    alike: dict[str, dict[int, str]] = {}
    for number, trial in enumerate(trials):
        doubts = [doubt["text"] for doubt in trial.summary.get("doubts", ())]
        for note in trial.summary.get("notes", ()):
            if note not in doubts:
                without_numbers = re.sub(r"-?\d[\d.,]*(e[-+]?\d+)?", "", note)
                alike.setdefault(without_numbers, {})[number] = note
    notes = []
    if failed := [trial for trial in trials if trial.error]:
        notes.append(f"{len(failed)} of {len(trials)} cases failed. Means and plots leave them out.")
    commonest = sorted(alike.values(), key=len, reverse=True)[:_MOST_NOTES]
    notes += [_with_its_cases(texts, trials) for texts in commonest]
    if len(alike) > _MOST_NOTES:
        notes.append(f"{len(alike) - _MOST_NOTES} more notes are in the cases' own summaries.")
    return notes


def _with_its_cases(texts: dict[int, str], trials: list[Trial]) -> str:
    """The first of these texts, which are by the numbers of their cases. Unless all have the same, it says where."""
    first = min(texts)
    if len(texts) == len(trials) and len(set(texts.values())) == 1:
        return texts[first]
    case = caption(trials[first].variant.coordinates)
    where = f"In {len(texts)} cases, such as ({case})" if len(texts) > 1 else f"In the case ({case})"
    return f"{where}: {texts[first]}"


def _stackable(by_case: list[Mapping[str, xr.DataArray]]) -> list[str]:
    """The volumes and scans that have the same axes, type and unit in all cases."""
    first = by_case[0]
    volumes = [name for name in by_precedence(first) if first[name].ndim == 3]
    return [name for name in volumes if all(name in case and _are_alike(case[name], first[name]) for case in by_case)]


def _are_alike(array: xr.DataArray, model: xr.DataArray) -> bool:
    if array is model:  # the cases share its step
        return True
    if array.dims != model.dims or array.shape != model.shape or array.dtype != model.dtype:
        return False
    if array.attrs.get("units") != model.attrs.get("units"):
        return False
    return all(array.get_index(dim).equals(model.get_index(dim)) for dim in model.dims)
