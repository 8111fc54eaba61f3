"""Runs steps into a store, and skips those that it has. The cases of a sweep share one executor."""

import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import xarray as xr

from tomoloom.base.errors import InputError
from tomoloom.cluster.workers import Workers
from tomoloom.execution.compute import Computation
from tomoloom.execution.job import Job
from tomoloom.execution.outcome import Outcome
from tomoloom.execution.phases import Product, asked_by
from tomoloom.experiment.recipe import Experiment, Step
from tomoloom.operators.backend import Choice
from tomoloom.plugin.facts import Note
from tomoloom.plugin.scene import Scene, arrays_in
from tomoloom.store.chunks import Damaged
from tomoloom.store.entry import Entry, Manifest
from tomoloom.store.exports import Destination
from tomoloom.store.keys import files_read, step_key
from tomoloom.store.sources import Changed, Digests, Snapshot, Write

T = TypeVar("T")
Caller = Callable[[str, str, Callable[[], Any]], Any]
"""Takes the kind of a piece of work, its name and the work, and gives the result. Prefect makes a task of it."""


def directly(kind: str, name: str, work: Callable[[], T]) -> T:
    return work()


@dataclass(frozen=True)
class Executor:
    store: Path
    digests: Digests
    workers: Workers
    memory: int
    hooks: Any
    checked: Mapping[Path, Write] = field(default_factory=dict)
    """The files as they were when the experiment was checked, which is when their headers were read."""
    _locks: dict[str, threading.Lock] = field(default_factory=dict)
    _done: dict[str, Outcome | InputError] = field(default_factory=dict)

    def run(self, experiment: Experiment, out: Path, call: Caller = directly) -> list[Outcome]:
        outcomes: dict[str, Outcome] = {}
        for step in experiment.steps:
            parent = outcomes[step.parent] if step.parent else None
            outcome = call(step.stage.name, step.id, partial(self.step, experiment, out, step, parent))
            outcomes[step.id] = outcome
            self.hooks.tomoloom_step_finished(step=step.id, seconds=outcome.seconds, cached=outcome.cached)
        return list(outcomes.values())

    def step(self, experiment: Experiment, out: Path, step: Step, parent: Outcome | None) -> Outcome:
        try:
            return self._outcome(experiment, out, step, parent)
        except Damaged:
            raise
        except InputError as cause:
            raise experiment.failure(step, cause) from None

    def _outcome(self, experiment: Experiment, out: Path, step: Step, parent: Outcome | None) -> Outcome:
        start = time.perf_counter()
        scene = parent.scene if parent else Scene()
        asked = asked_by(step.stage, scene)
        choice = Choice("cpu")
        if "backend" in asked and "model" not in scene:
            choice = self.workers.choose(scene["geometry"], experiment.backend)
        settings = {"seed": experiment.seed, "backend": choice.backend}
        context = {name: value for name, value in settings.items() if name in asked}
        files = Snapshot.of(files_read(step.stage))
        files.require_as_in(self.checked)
        file_digest = self.digests.of(files)
        key = step_key(step.stage, parent.entry.name if parent else "", context, file_digest)
        entry = Entry(self.store, f"{step.stage.name}-{key}")
        keying_seconds = time.perf_counter() - start

        with self._locks.setdefault(entry.name, threading.Lock()):
            start = time.perf_counter()  # the wait for another case is no part of this step's time
            done = self._done.get(entry.name)
            if isinstance(done, InputError):
                raise done
            if done and done.step.id == step.id and not step.stage.targets(out):
                return replace(done, step=step, seconds=0.0, cached=True)

            destination = Destination(out, entry.name, self.store.parent)
            has_exports = all(map(destination.is_current, step.stage.targets(out)))
            stored = entry.finished() if has_exports else None
            job = Job(step.stage, scene, experiment.seed, choice.backend, destination)
            if stored:
                manifest = stored
                variables = entry.variables()
            else:
                manifest, variables = self._compute(step, job, entry, files)
            facts = dict(manifest.facts)
            if choice.reason:
                facts["backend_refused"] = Note(choice.reason)
            product = Product({**variables, **facts}, manifest.sources, manifest.sees_all)
            outcome = Outcome(
                step,
                entry,
                seconds=keying_seconds + time.perf_counter() - start,
                cached=stored is not None,
                facts=facts,
                variables=list(variables),
                sources=manifest.sources,
                scene=product.scene_after(step.id, step.stage, scene),
                backend=context.get("backend"),  # type: ignore[arg-type]
                computed_seconds=manifest.seconds,
                file_digest=file_digest,
            )
            self._done[entry.name] = outcome
            return outcome

    def _compute(self, step: Step, job: Job, entry: Entry, files: Snapshot) -> tuple[Manifest, dict[str, xr.DataArray]]:
        """Gives the finished step's manifest, and its arrays, which are lazy."""

        def progress(done: int, total: int) -> None:
            self.hooks.tomoloom_progress(step=step.id, done=done, total=total)

        start = time.perf_counter()
        progress(0, 1)
        entry.begin(files.stamp if files.stats else None)
        try:
            try:
                product = Computation(entry, self.workers, self.memory, progress).run(step.id, job)
            finally:  # a file that is being overwritten may also look damaged, and the change is the true cause
                self.digests.require_unchanged(files)
        except InputError as failure:
            if isinstance(failure, Changed):
                entry.discard()
            self._done[entry.name] = failure  # the other cases that share it need not try
            raise
        arrays = arrays_in(product.outputs)
        facts = {name: item for name, item in product.outputs.items() if name not in arrays}
        manifest = Manifest(facts, product.sources, product.sees_all, time.perf_counter() - start)
        return entry.finish(manifest), arrays
