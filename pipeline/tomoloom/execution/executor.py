"""Runs steps into a store, and skips those that it has. The cases of a sweep share one executor."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from tomoloom.base.errors import InputError
from tomoloom.cluster.workers import Workers
from tomoloom.execution.blocks import Job, arguments
from tomoloom.execution.compute import Computation
from tomoloom.execution.outcome import Outcome
from tomoloom.experiment.recipe import Experiment, Step
from tomoloom.operators.backend import Choice
from tomoloom.plugin.facts import Facts, Note
from tomoloom.plugin.scene import Scene
from tomoloom.store.chunks import Damaged
from tomoloom.store.entry import Entry
from tomoloom.store.exports import Destination
from tomoloom.store.keys import step_key

T = TypeVar("T")
Caller = Callable[[str, str, Callable[[], Any]], Any]
"""Takes the kind of a piece of work, its name and the work, and gives the result. Prefect makes a task of it."""


def directly(kind: str, name: str, work: Callable[[], T]) -> T:
    return work()


@dataclass(frozen=True)
class Executor:
    store: Path
    workers: Workers
    memory: int
    hooks: Any
    _locks: dict[str, threading.Lock] = field(default_factory=dict)
    _done: dict[str, Outcome | InputError] = field(default_factory=dict)

    def run(self, experiment: Experiment, out: Path, call: Caller = directly) -> list[Outcome]:
        outcomes: dict[str, Outcome] = {}
        for step in experiment.steps:
            work = partial(self._step, experiment, out, step, outcomes[step.parent] if step.parent else None)
            outcome = outcomes[step.id] = call(step.stage.name, step.id, work)
            self.hooks.tomoloom_step_finished(step=step.id, seconds=outcome.seconds, cached=outcome.cached)
        return list(outcomes.values())

    def _step(self, experiment: Experiment, out: Path, step: Step, parent: Outcome | None) -> Outcome:
        start, scene = time.perf_counter(), parent.scene if parent else Scene()
        try:
            asked = asked_by(step, scene)
            projects = "backend" in asked and "model" not in scene
            choice = self.workers.choose(scene["geometry"], experiment.backend) if projects else Choice("cpu")
            context = {"seed": experiment.seed, "backend": choice.backend}
            context = {name: value for name, value in context.items() if name in asked}
            key = step_key(step.stage, parent.entry.name if parent else "", context, self.store / "digests")
            entry, keyed = Entry(self.store, f"{step.stage.name}-{key}"), time.perf_counter() - start
            job = Job(
                step.stage, scene, experiment.seed, choice.backend, Destination(out, entry.name, self.store.parent)
            )
            with self._locks.setdefault(entry.name, threading.Lock()):
                if isinstance(done := self._done.get(entry.name), InputError):
                    raise done
                if done and not step.stage.targets(out):
                    return replace(done, step=step, seconds=0.0, cached=True)
                start = time.perf_counter() - keyed
                cached, took = self._provide(step, job, entry)
                variables = entry.variables()
                facts: Facts = entry.facts() | ({"backend_refused": Note(choice.reason)} if choice.reason else {})
                scene, backend = scene.updated({**variables, **facts}), choice.backend if "backend" in asked else None
                seconds = time.perf_counter() - start
                done = Outcome(step, entry, seconds, cached, facts, list(variables), scene, backend, took)
                self._done[entry.name] = done
                return done
        except Damaged:
            raise
        except InputError as cause:
            raise experiment.fault(step, cause) from None

    def _provide(self, step: Step, job: Job, entry: Entry) -> tuple[bool, float]:
        """Compute a step unless the store has it. Gives whether it had, and what the computing took."""
        timing = self.store / f"{entry.name}.seconds"
        if entry.is_finished() and all(map(job.destination.is_current, step.stage.targets(job.destination.out))):
            with suppress(OSError, ValueError):
                return True, float(timing.read_text())
            return True, float("nan")

        def progress(done: int, total: int) -> None:
            self.hooks.tomoloom_progress(step=step.id, done=done, total=total)

        start = time.perf_counter()
        progress(0, 1)
        try:
            Computation(entry, self.workers, self.memory, progress).run(job)
        except InputError as failure:
            self._done[entry.name] = failure  # the other cases that share it need not try
            raise
        timing.write_text(str(took := time.perf_counter() - start))
        return False, took


def asked_by(step: Step, scene: Scene) -> set[str]:
    return {name for phase in step.stage.phases(scene) for name in arguments(phase.run)}
