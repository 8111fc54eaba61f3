"""A sweep: its cases run side by side into one store, and are then compared."""

import threading
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextvars import copy_context
from functools import partial
from pathlib import Path
from typing import Any

from tomoloom.base.errors import InputError
from tomoloom.base.memory import PROGRAM_BYTES
from tomoloom.base.text import folder_name
from tomoloom.base.threads import thread_count
from tomoloom.cluster.workers import Workers
from tomoloom.execution.executor import Caller, Executor
from tomoloom.execution.phases import asked_by
from tomoloom.execution.preview import previewed
from tomoloom.experiment.as_run import as_yaml
from tomoloom.experiment.recipe import Experiment, Step
from tomoloom.experiment.sweep import Variant, expand
from tomoloom.operators.backend import gpu_present
from tomoloom.plugin import registry
from tomoloom.plugin.findings import Table
from tomoloom.plugin.scene import Scene
from tomoloom.report.means import means_table
from tomoloom.results.comparison import Trial, findings_of, summarize_sweep
from tomoloom.results.summary import summarize
from tomoloom.results.table import case_rows, write_csv
from tomoloom.runner.single import Run
from tomoloom.store.chunks import Damaged
from tomoloom.store.exports import Destination
from tomoloom.store.folder import CASES, REPORT, STORE, SUMMARY, TABLE, is_foreign, publish

_MOST_REPORTS = 50
_REMEMBERED_BYTES = 25_000
"""For each step of each case, until a sweep's report is written."""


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

    @property
    def _has_case_reports(self) -> bool:
        return len(self.sweep.cases) <= _MOST_REPORTS

    def copies(self) -> list[int]:
        scenes = {None: Scene()} | {item.step.id: item.scene for item in self.forecasts}
        seeded: dict[str | None, bool] = {None: False}
        for step in self.experiment.steps:
            seeded[step.id] = seeded[step.parent] or "seed" in asked_by(step.stage, scenes[step.parent])
        seeds = len(self.sweep.axes.get("seed", [0]))
        return [seeds if seeded[item.step.id] else 1 for item in self.forecasts]

    def _expand(self, preview: bool) -> Experiment:
        self.sweep = expand(self.recipe, previewed if preview else None)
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
            if is_foreign(path):
                raise InputError(f"{path} was not written by tomoloom: move it, or choose another --out")

    def _complete(self, store: Path, workers: Workers, observers: list[Any], call: Caller) -> dict[str, Any]:
        hooks, brake, at_once = registry.hooks(observers), _Brake(), self.at_once
        share = PROGRAM_BYTES + (self.memory - PROGRAM_BYTES) // at_once
        executor, cases = Executor(store, self.digests, workers, share, registry.hooks([brake])), self.sweep.cases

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
        if errors:  # the other cases are finished, and the sweep's result opens
            raise InputError(
                f"{len(errors)} of {len(trials)} cases failed; {self.out / REPORT} has the others. First: {errors[0]}"
            )
        return summary

    def _case(self, executor: Executor, case: Variant) -> Trial:
        from tomoloom.report.page import render

        out = self.out / CASES / case.name
        outcomes = executor.run(case.experiment, out)
        summary = summarize(case.experiment, out, outcomes, f"../../{STORE}")
        summary |= {"name": f"{summary['name']}: {case.name}", "coordinates": case.coordinates}
        publish(out, summary, render(summary, outcomes, executor.memory) if self._has_case_reports else None)
        return Trial(case, outcomes, summary)

    def _compare(self, trials: list[Trial]) -> dict[str, Any]:
        from tomoloom.report.comparison import render_comparison

        findings = findings_of(trials)
        summary = summarize_sweep(self.sweep, trials, findings)
        summary["notes"] += self._notes
        if means := means_table(summary):
            findings.setdefault("means", means)
        tables = {f"{folder_name(name)}.csv": item.rows for name, item in findings.items() if isinstance(item, Table)}
        for name, rows in (tables | {TABLE: case_rows(summary)}).items():
            with Destination(self.out, TABLE).writing(self.out / name) as draft:
                write_csv(rows, draft)
        report = render_comparison(summary, trials, findings, linked=self._has_case_reports)
        publish(self.out, summary, report, as_yaml(self.recipe))
        return summary


class _Brake(threading.Event):
    """Once it is set, the cases that still run stop at their next block or iteration."""

    @registry.hookimpl
    def tomoloom_progress(self) -> None:
        if self.is_set():
            raise KeyboardInterrupt
