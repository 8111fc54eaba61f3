"""Runs an experiment from its file to its report."""

import json
import re
import time
import warnings
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import xarray as xr

from tomoloom.engine import registry
from tomoloom.engine.blocks import Job, arguments
from tomoloom.engine.budget import parse_memory
from tomoloom.engine.chunks import Damaged
from tomoloom.engine.compute import Computation
from tomoloom.engine.destination import Destination
from tomoloom.engine.document import Document
from tomoloom.engine.experiment import Experiment, Source, Step, load
from tomoloom.engine.facts import Facts, Note
from tomoloom.engine.geometry_spec import GeometrySpec
from tomoloom.engine.keys import step_key
from tomoloom.engine.plan import forecast
from tomoloom.engine.result import REPORT, SUMMARY, Outcome, claim, open_result, summarize
from tomoloom.engine.scene import Scene
from tomoloom.engine.store import Entry, write_atomically
from tomoloom.engine.workers import Workers, connect
from tomoloom.operators.backend import Choice, Preference, choose, projector_for
from tomoloom.operators.base import InputError, Operator
from tomoloom.report.page import render

Caller = Callable[[Step, Callable[[], Outcome]], Outcome]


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
    prepared = Run(load(experiment, settings), out, memory, scheduler, preview)
    prepared.execute()
    return open_result(prepared.out)


def projector(geometry: Mapping[str, Any], backend: Preference = "auto") -> Operator:
    """The CT operator for the mapping that `read` takes under `geometry`."""
    built = Document(geometry).validated(GeometrySpec, dict(geometry)).build()
    choice = choose(built, backend)
    if choice.reason:
        warnings.warn(choice.reason, stacklevel=2)
    return projector_for(built, choice.backend)


class Run:
    """An experiment that has been checked, and the place and means to run it."""

    def __init__(
        self,
        experiment: Experiment,
        out: str | Path | None = None,
        memory: str | int | None = None,
        scheduler: str | None = None,
        preview: bool = False,
    ) -> None:
        self.experiment, self.scheduler, self.memory = experiment, scheduler, parse_memory(memory)
        folder_name = re.sub(r"[^\w-]+", "_", experiment.name)[:100]
        self.out = Path(out or Path("results", folder_name)).expanduser().absolute()
        if preview:  # in a folder of its own, so that it never passes for the full result
            self.experiment, self.out = experiment.previewed(), self.out / "preview"
        self.forecasts = forecast(self.experiment, self.memory)
        self._check_targets()

    def _check_targets(self) -> None:
        taken: set[Path] = set()
        for step in self.experiment.steps:
            for target in step.stage.targets(self.out):
                try:
                    if target in taken or self.out.is_relative_to(target):
                        raise InputError(
                            f"{target} is the result folder or another step's file: give it a path of its own"
                        )
                    Destination(self.out).require_free(target)
                except InputError as cause:
                    raise self.experiment.fault(step, cause) from None
                taken.add(target)

    def execute(self, observers: Iterable[Any] = (), call: Caller = lambda _, work: work()) -> dict[str, Any]:
        """Run the steps, each through `call`, and return the summary."""
        hooks = registry.hooks([*registry.installed(), *observers])
        with connect(self.scheduler) as workers, claim(self.out) as store:
            steps = partial(self._all_steps, store, workers, hooks, call)
            try:
                return steps()
            except Damaged as damage:
                Entry.holding(damage.path).discard()
                return steps()

    def _all_steps(self, store: Path, workers: Workers, hooks: Any, call: Caller) -> dict[str, Any]:
        outcomes: dict[str, Outcome] = {}
        for step in self.experiment.steps:
            parent = outcomes[step.parent] if step.parent else None
            outcome = outcomes[step.id] = call(step, partial(self._step, step, parent, store, workers, hooks))
            hooks.tomoloom_step_finished(step=step.id, seconds=outcome.seconds, cached=outcome.cached)
        summary = summarize(self.experiment, self.out, list(outcomes.values()), version("tomoloom"))
        write_atomically(self.out / REPORT, render(summary, list(outcomes.values())))
        write_atomically(self.out / SUMMARY, json.dumps(summary, indent=1))
        return summary

    def _step(self, step: Step, parent: Outcome | None, store: Path, workers: Workers, hooks: Any) -> Outcome:
        start, scene = time.perf_counter(), parent.scene if parent else Scene()
        try:
            asked = {name for phase in step.stage.phases(scene) for name in arguments(phase.run)}
            choice = choose(scene["geometry"], self.experiment.backend) if "backend" in asked else Choice("cpu")
            context = {"seed": self.experiment.seed, "backend": choice.backend}
            context = {name: value for name, value in context.items() if name in asked}
            key = step_key(step.stage, parent.entry.name if parent else "", context, store / "digests")
            entry = Entry(store, f"{step.stage.name}-{key}")
            destination = Destination(self.out, entry.name)
            cached = entry.is_finished() and all(map(destination.is_current, step.stage.targets(self.out)))
            if not cached:
                hooks.tomoloom_progress(step=step.id, done=0, total=1)
                computation = Computation(
                    entry,
                    workers,
                    self.memory,
                    lambda done, total: hooks.tomoloom_progress(step=step.id, done=done, total=total),
                )
                computation.run(Job(step.stage, scene, self.experiment.seed, choice.backend, destination))
        except Damaged:
            raise
        except InputError as cause:
            raise self.experiment.fault(step, cause) from None
        facts: Facts = entry.facts() | ({"backend_refused": Note(choice.reason)} if choice.reason else {})
        scene = scene.updated({**entry.variables(), **facts})
        backend = choice.backend if "backend" in asked else None
        return Outcome(step, entry, time.perf_counter() - start, cached, facts, scene, backend)
