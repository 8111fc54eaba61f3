"""Runs an experiment from its file to its report."""

import errno
import json
import threading
import warnings
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import suppress
from contextvars import copy_context
from functools import partial
from pathlib import Path
from typing import Any

import xarray as xr

from tomoloom.engine import registry
from tomoloom.engine.budget import PROGRAM_BYTES, parse_memory
from tomoloom.engine.chunks import Damaged
from tomoloom.engine.comparison import Trial, findings_of, summarize_sweep
from tomoloom.engine.destination import Destination
from tomoloom.engine.document import Document
from tomoloom.engine.execution import Caller, Executor, asked_by, directly
from tomoloom.engine.experiment import Experiment, Recipe, Source, Step, folder_name
from tomoloom.engine.findings import Table
from tomoloom.engine.geometry_spec import GeometrySpec
from tomoloom.engine.plan import disk_bytes, forecast, shortfall
from tomoloom.engine.result import CASES, REPORT, STORE, SUMMARY, claim, is_ours, open_result, summarize
from tomoloom.engine.scene import Scene
from tomoloom.engine.store import Entry, write_atomically
from tomoloom.engine.sweep import Variant, expand
from tomoloom.engine.table import case_rows, write_csv
from tomoloom.engine.workers import Workers, connect
from tomoloom.operators.backend import Preference, choose, gpu_present, projector_for
from tomoloom.operators.base import InputError, Operator
from tomoloom.operators.threads import thread_count
from tomoloom.report.comparison import render_comparison
from tomoloom.report.means import means_table
from tomoloom.report.page import render

TABLE = "table.csv"
MOST_REPORTS = 50
_REMEMBERED_BYTES = 25_000
"""For each step of each case, until a sweep's report is written."""


def run(
    experiment: Source,
    out: str | Path | None = None,
    *,
    settings: Iterable[str] = (),
    memory: str | int | None = None,
    scheduler: str | None = None,
    preview: bool = False,
) -> xr.Dataset:
    """Run an experiment file or mapping, and return the latest value of each variable, lazily.

    `out` defaults to results/NAME. The other options are as on the command line.
    """
    prepared = prepare(Recipe(experiment, settings), out, memory, scheduler, preview)
    prepared.execute()
    return open_result(prepared.out)


def projector(geometry: Mapping[str, Any], backend: Preference = "auto") -> Operator:
    """The CT operator for the mapping that `read` takes under `geometry`."""
    built = Document(geometry).validated(GeometrySpec, dict(geometry)).build()
    choice = choose(built, backend)
    if choice.reason:
        warnings.warn(choice.reason, stacklevel=2)
    return projector_for(built, choice.backend)


def prepare(
    recipe: Recipe,
    out: str | Path | None = None,
    memory: str | int | None = None,
    scheduler: str | None = None,
    preview: bool = False,
) -> "Run":
    if recipe.awaited:
        raise recipe.document.fault(("watch",), "it waits for scans: use `tomoloom serve`, or --set read.path=SCAN")
    return (SweepRun if recipe.outline.sweep else Run)(recipe, out, memory, scheduler, preview)


class Run:
    """An experiment that has been checked, and the place and means to run it."""

    def __init__(
        self,
        recipe: Recipe,
        out: str | Path | None = None,
        memory: str | int | None = None,
        scheduler: str | None = None,
        preview: bool = False,
    ) -> None:
        self.recipe, self.scheduler, self.memory = recipe, scheduler, parse_memory(memory)
        self.cluster = None if scheduler else recipe.outline.cluster
        if self.cluster:
            self.memory = self.cluster.budget(self.memory)
        self.out = Path(out or Path("results", folder_name(recipe.name))).expanduser().absolute()
        if preview:  # in a folder of its own, so that it never passes for the full result
            self.out /= "preview"
        self.experiment = self._expand(preview)
        self.forecasts = forecast(self.experiment, self.memory)
        self._check_targets()

    @property
    def peak_bytes(self) -> int:
        return max(item.memory_bytes for item in self.forecasts)

    def copies(self) -> list[int]:
        """How often each forecast step is computed."""
        return [1] * len(self.forecasts)

    def execute(self, observers: Iterable[Any] = (), call: Caller = directly) -> dict[str, Any]:
        """Run the steps, each through `call`, and return the summary."""
        observers = [*registry.installed(), *observers]
        self.require_disk()
        files = {file for step in self.experiment.steps for file in step.stage.files()[:1]}
        with connect(self.scheduler, self.cluster, self.out, files) as workers:
            if workers.memory < self.memory:
                forecast(self.experiment, workers.memory)
            with claim(self.out) as store:
                for table in filter(Destination(self.out, TABLE).is_current, self.out.glob("*.csv")):
                    table.unlink()  # of an earlier sweep, and not edited since
                restored = set()
                while True:
                    try:
                        return self._complete(store, workers, observers, call)
                    except Damaged as damage:
                        if (entry := Entry.holding(damage.path)) in restored:
                            raise
                        restored.add(entry)
                        entry.discard()

    def require_disk(self) -> None:
        if cause := shortfall(disk_bytes(self.forecasts, self.copies()), self.out / STORE):
            raise InputError(f"{self.experiment.name} cannot run: {cause}") from OSError(errno.ENOSPC, cause)

    def _expand(self, preview: bool) -> Experiment:
        experiment = self.recipe.experiment()
        return experiment.previewed() if preview else experiment

    def _writers(self) -> Iterable[tuple[Step, Path, Any]]:
        """Each step, the folder that it writes to, and what tells it from all other steps."""
        return [(step, self.out, step.id) for step in self.experiment.steps]

    def _check_targets(self) -> None:
        taken: dict[Path, Any] = {}
        for step, out, writer in self._writers():
            for target in step.stage.targets(out):
                try:
                    if taken.setdefault(target, writer) != writer or out.is_relative_to(target):
                        advice = (
                            "give it a path of its own" if out == self.out else "without a path, each case has its own"
                        )
                        raise InputError(f"{target} is the result folder or another step's file: {advice}")
                    Destination(self.out).require_free(target)
                except InputError as cause:
                    raise self.experiment.fault(step, cause) from None

    def _complete(self, store: Path, workers: Workers, observers: list[Any], call: Caller) -> dict[str, Any]:
        executor = Executor(store, workers, self.memory, registry.hooks(observers))
        outcomes = executor.run(self.experiment, self.out, call)
        summary = summarize(self.experiment, self.out, outcomes)
        write_atomically(self.out / REPORT, render(summary, outcomes, self.memory))
        write_atomically(self.out / SUMMARY, json.dumps(summary, indent=1))
        return summary


class CasesFailed(InputError):
    """The other cases are finished, and the sweep's result opens."""


class SweepRun(Run):
    """Its `experiment` is the tree of all cases. They run on threads, each within its share of the memory."""

    @property
    def at_once(self) -> int:
        shares_a_gpu = not self.scheduler and self.experiment.backend != "cpu" and gpu_present()
        wanted = self.recipe.outline.parallel_cases or (1 if shares_a_gpu else thread_count())
        fitting = (self.memory - PROGRAM_BYTES) // max(super().peak_bytes - PROGRAM_BYTES, 1)
        return max(1, min(wanted, fitting, len(self.sweep.cases)))

    @property
    def peak_bytes(self) -> int:
        return PROGRAM_BYTES + self._remembered + self.at_once * (super().peak_bytes - PROGRAM_BYTES)

    def copies(self) -> list[int]:
        scenes: dict[str | None, Scene] = {None: Scene()}
        seeded: dict[str | None, bool] = {None: False}
        for item in self.forecasts:
            step, scene = item.step, scenes[item.step.parent]
            with suppress(InputError):  # an earlier stage did not describe what this one needs
                seeded[step.id] = seeded.get(step.parent, True) or "seed" in asked_by(step, scene)
            scenes[step.id] = scene.updated(item.outputs)
        seeds = len(self.sweep.axes.get("seed", [0]))
        return [seeds if seeded.get(item.step.id, True) else 1 for item in self.forecasts]

    def _expand(self, preview: bool) -> Experiment:
        self.sweep = expand(self.recipe, preview)
        self._remembered = _REMEMBERED_BYTES * sum(len(case.nodes) for case in self.sweep.cases)
        self.memory = max(self.memory - self._remembered, 0)
        return self.sweep.tree

    def _writers(self) -> Iterable[tuple[Step, Path, Any]]:
        for case in self.sweep.cases:
            for step, node in zip(case.experiment.steps, case.nodes, strict=True):
                yield step, self.out / CASES / case.name, (node, case.experiment.seed)

    def _check_targets(self) -> None:
        super()._check_targets()
        Destination(self.out).require_free(self.out / TABLE)
        for path in (self.out / CASES / case.name / name for case in self.sweep.cases for name in (SUMMARY, REPORT)):
            if path.exists() and not is_ours(path):
                raise InputError(f"{path} was not written by tomoloom: move it, or choose another --out")

    def _complete(self, store: Path, workers: Workers, observers: list[Any], call: Caller) -> dict[str, Any]:
        hooks, brake, at_once = registry.hooks(observers), _Brake(), self.at_once
        share = PROGRAM_BYTES + (self.memory - PROGRAM_BYTES) // at_once
        executor, cases = Executor(store, workers, share, registry.hooks([brake])), self.sweep.cases

        def attempt(case: Variant) -> Trial:
            try:
                return call("case", case.name, partial(self._case, executor, case))
            except Damaged:
                raise
            except InputError as failure:
                return Trial(case, error=str(failure))

        with ThreadPoolExecutor(at_once, "tomoloom-case") as pool:
            futures = [pool.submit(copy_context().run, attempt, case) for case in cases]
            try:
                hooks.tomoloom_progress(step=CASES, done=0, total=len(cases))
                for done, future in enumerate(as_completed(futures), 1):
                    future.result()
                    hooks.tomoloom_progress(step=CASES, done=done, total=len(cases))
            finally:
                brake.set()
                pool.shutdown(cancel_futures=True)
        trials = [future.result() for future in futures]
        errors = [trial.error for trial in trials if trial.error]
        if len(errors) == len(trials):
            raise InputError(errors[0])
        summary = self._compare(trials)
        for step in summary["steps"]:
            hooks.tomoloom_step_finished(step=step["id"], seconds=step["seconds"], cached=step["cached"])
        if errors:
            raise CasesFailed(
                f"{len(errors)} of {len(trials)} cases failed; {self.out / REPORT} has the others. First: {errors[0]}"
            )
        return summary

    def _case(self, executor: Executor, case: Variant) -> Trial:
        out = self.out / CASES / case.name
        outcomes = executor.run(case.experiment, out)
        summary = summarize(case.experiment, out, outcomes, f"../../{STORE}")
        summary |= {"name": f"{summary['name']}: {case.name}", "coordinates": case.coordinates}
        out.mkdir(parents=True, exist_ok=True)
        if len(self.sweep.cases) <= MOST_REPORTS:
            write_atomically(out / REPORT, render(summary, outcomes, executor.memory))
        write_atomically(out / SUMMARY, json.dumps(summary, indent=1))
        return Trial(case, outcomes, summary)

    def _compare(self, trials: list[Trial]) -> dict[str, Any]:
        findings = findings_of(trials)
        summary = summarize_sweep(self.sweep, trials, findings)
        if means := means_table(summary):
            findings.setdefault("means", means)
        tables = {f"{folder_name(name)}.csv": item.rows for name, item in findings.items() if isinstance(item, Table)}
        for name, rows in (tables | {TABLE: case_rows(summary)}).items():
            with Destination(self.out, TABLE).writing(self.out / name) as draft:
                write_csv(rows, draft)
        page = render_comparison(summary, trials, findings, linked=len(trials) <= MOST_REPORTS)
        write_atomically(self.out / REPORT, page)
        write_atomically(self.out / SUMMARY, json.dumps(summary, indent=1))
        return summary


class _Brake(threading.Event):
    """Once it is set, the cases that still run stop at their next block or iteration."""

    @registry.hookimpl
    def tomoloom_progress(self) -> None:
        if self.is_set():
            raise KeyboardInterrupt
