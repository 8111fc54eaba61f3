"""A sweep: its cases run side by side into one store, and are then compared."""

import threading
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextvars import copy_context
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

from tomoloom.base.errors import InputError
from tomoloom.base.memory import PROGRAM_BYTES, size_text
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
from tomoloom.plugin.facts import Chart
from tomoloom.plugin.findings import Table
from tomoloom.plugin.scene import Scene
from tomoloom.report.heading import Link
from tomoloom.report.sweeps.differences import differences_table
from tomoloom.report.sweeps.means import means_table, value_charts
from tomoloom.results.comparison import Trial, findings_of, summarize_sweep
from tomoloom.results.summary import summarize
from tomoloom.results.table import case_rows, flat, write_csv
from tomoloom.runner.single import Run
from tomoloom.store.chunks import Damaged
from tomoloom.store.exports import Destination
from tomoloom.store.folder import CASES, FIGURES, REPORT, STORE, SUMMARY, TABLE, is_foreign, publish
from tomoloom.store.history import set_aside

_MOST_REPORTS = 50  # with more cases than this, none gets a report of its own; a plain choice
_REMEMBERED_BYTES = 30_000
"""For each step of each case, until the sweep's report is written. benchmarks/sweeps.py measures up to 24,000."""


class SweepRun(Run):
    """Its `experiment` is the tree of all cases. They run on threads, each within its share of the memory."""

    @property
    def at_once(self) -> int:
        """How many cases run side by side."""
        shares_a_gpu = not self.scheduler and self.experiment.backend != "cpu" and gpu_present()
        usual = 1 if shares_a_gpu else thread_count()
        wanted = self.recipe.outline.parallel_cases or usual
        fitting = (self.memory - PROGRAM_BYTES) // max(self._case_bytes, 1)
        return max(1, min(wanted, fitting, len(self.sweep.cases)))

    @property
    def peak_bytes(self) -> int:
        return PROGRAM_BYTES + self._remembered_bytes + self.at_once * self._case_bytes

    @property
    def _case_bytes(self) -> int:
        """What the largest step needs, beside the program."""
        return super().peak_bytes - PROGRAM_BYTES

    @property
    def _remembered_bytes(self) -> int:
        return _REMEMBERED_BYTES * sum(len(case.nodes) for case in self.sweep.cases)

    @property
    def _has_case_reports(self) -> bool:
        return len(self.sweep.cases) <= _MOST_REPORTS

    def copies(self) -> list[int]:
        """A step that asks for the seed is computed once for each, and so are all steps after it."""
        seeds = len(self.sweep.axes["seed"]) if "seed" in self.sweep.axes else 1
        scenes = {item.step.id: item.scene for item in self.forecasts}
        seeded: set[str] = set()
        for step in self.experiment.steps:
            scene = scenes[step.parent] if step.parent else Scene()
            if not seeded.isdisjoint([step.parent, *step.uses.values()]) or "seed" in asked_by(step.stage, scene):
                seeded.add(step.id)
        return [seeds if item.step.id in seeded else 1 for item in self.forecasts]

    def _expand(self, preview: bool) -> Experiment:
        self.sweep = expand(self.recipe, previewed if preview else None)
        if PROGRAM_BYTES + self._remembered_bytes > self.memory:
            needed = size_text(PROGRAM_BYTES + self._remembered_bytes)
            fault = f"{len(self.sweep.cases):,} cases need over {needed} of memory: raise --memory, or split the sweep"
            raise self.recipe.document.fault(("sweep",), fault)
        self.memory -= self._remembered_bytes
        return self.sweep.tree

    def _folder_of(self, case: Variant) -> Path:
        return self.out / CASES / case.name

    def _writers(self) -> Iterable[tuple[Step, Path, Any]]:
        for case in self.sweep.cases:
            for step, node in zip(case.experiment.steps, case.nodes, strict=True):
                yield step, self._folder_of(case), (node, case.experiment.seed)

    def _check_targets(self) -> None:
        super()._check_targets()
        Destination(self.out).require_free(self.out / TABLE)
        for case, name in product(self.sweep.cases, (SUMMARY, REPORT)):
            path = self._folder_of(case) / name
            if is_foreign(path):
                raise InputError(f"{path} was not written by tomoloom: move it, or choose another --out")

    def _complete(self, store: Path, workers: Workers, observers: list[Any], call: Caller) -> dict[str, Any]:
        hooks = registry.hooks(observers)
        brake = _Brake()
        memory_of_each = PROGRAM_BYTES + (self.memory - PROGRAM_BYTES) // self.at_once
        executor = self._executor(store, workers, memory_of_each, [brake])
        trials = self._run_cases(executor, brake, hooks, call)
        errors = [trial.error for trial in trials if trial.error]
        if len(errors) == len(trials):
            raise InputError(errors[0])
        self._clear_failed(trials)
        summary = self._compare(executor, trials)
        for step in summary["steps"]:
            hooks.tomoloom_step_finished(step=step["id"], seconds=step["seconds"], cached=step["cached"])
        if errors:  # the other cases are finished, and the sweep's result opens
            raise InputError(
                f"{len(errors)} of {len(trials)} cases failed; {self.out / REPORT} has the others. First: {errors[0]}"
            )
        return summary

    def _run_cases(self, executor: Executor, brake: "_Brake", hooks: Any, call: Caller) -> list[Trial]:
        cases = self.sweep.cases

        def attempt(case: Variant) -> Trial:
            try:
                return call("case", case.name, partial(self._run_case, executor, case))
            except Damaged:  # the run restores the entry, and starts over
                raise
            except InputError as failure:
                return Trial(case, error=str(failure))

        with ThreadPoolExecutor(self.at_once, "tomoloom-case") as pool:
            futures = [pool.submit(copy_context().run, attempt, case) for case in cases]
            try:
                hooks.tomoloom_progress(step=CASES, done=0, total=len(cases))
                for done, future in enumerate(as_completed(futures), 1):
                    future.result()
                    hooks.tomoloom_progress(step=CASES, done=done, total=len(cases))
            except BaseException:
                brake.set()
                pool.shutdown(cancel_futures=True)
                raise
        return [future.result() for future in futures]

    def _run_case(self, executor: Executor, case: Variant) -> Trial:
        from tomoloom.report.page import render

        out = self._folder_of(case)
        outcomes = executor.run(case.experiment, out)
        summary = summarize(case.experiment, out, outcomes, f"../../{STORE}")
        summary["name"] += f": {case.name}"
        summary["coordinates"] = case.coordinates
        report = None
        if self._has_case_reports:
            back = Link(f"../../{REPORT}", "All cases")
            report = executor.restoring(partial(render, summary, outcomes, executor.memory, out, back))
        publish(out, summary, report)
        return Trial(case, outcomes, summary)

    def _clear_failed(self, trials: list[Trial]) -> None:
        """What an earlier run exported for a case that has now failed must not pass for this run's."""
        written = {Path(path) for trial in trials for path in trial.summary.get("exports", ())}
        self._notes += set_aside(self.out, self._targets() - written)

    def _compare(self, executor: Executor, trials: list[Trial]) -> dict[str, Any]:
        from tomoloom.report.sweeps.comparison import render_comparison
        from tomoloom.report.sweeps.figures import figures_of
        from tomoloom.report.sweeps.gallery import gallery_of

        findings = executor.restoring(partial(findings_of, trials))
        summary = summarize_sweep(self.sweep, trials, findings)
        summary["notes"] += self._notes
        for name, table in (("means", means_table(summary)), ("differences", differences_table(summary))):
            if table and name not in findings:
                findings[name] = table
                summary["tables"][name] = [flat(row) for row in table.rows]
        tables = {f"{folder_name(name)}.csv": item.rows for name, item in findings.items() if isinstance(item, Table)}
        tables[TABLE] = case_rows(summary)
        for name, rows in tables.items():
            with Destination(self.out, TABLE).writing(self.out / name) as draft:
                write_csv(rows, draft)
        gallery = executor.restoring(partial(gallery_of, summary["sweep"], trials))
        charts = value_charts(summary)
        found_charts = {name: item for name, item in findings.items() if isinstance(item, Chart)}
        for name, content in figures_of(charts | found_charts, gallery).items():
            with Destination(self.out, TABLE).writing(self.out / FIGURES / name) as draft:
                draft.write_bytes(content)
        report = render_comparison(summary, findings, charts, gallery, self.out, linked=self._has_case_reports)
        self._drop_unkept(executor)
        publish(self.out, summary, report, as_yaml(self.recipe, self.experiment.is_preview, self.sweep.axes))
        return summary


class _Brake(threading.Event):
    """Once it is set, the cases that still run stop at their next block or iteration."""

    @registry.hookimpl
    def tomoloom_progress(self) -> None:
        if self.is_set():
            raise KeyboardInterrupt
