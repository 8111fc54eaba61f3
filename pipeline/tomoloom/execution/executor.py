"""Runs steps into a store, and skips those that it has. The cases of a sweep share one executor."""

import shutil
import threading
import time
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from tomoloom.base.errors import InputError
from tomoloom.cluster.workers import Workers
from tomoloom.execution.compute import Computation
from tomoloom.execution.job import Job, Templates
from tomoloom.execution.keeping import may_leave_out, unkept
from tomoloom.execution.outcome import Outcome
from tomoloom.execution.phases import Product, asked_by
from tomoloom.execution.streaming import replayed
from tomoloom.experiment.recipe import Experiment, Step
from tomoloom.operators.backend import Choice
from tomoloom.plugin.facts import Note
from tomoloom.plugin.scene import Scene, arrays_in
from tomoloom.store.chunks import Damaged, Dropped
from tomoloom.store.entry import Entry, Manifest
from tomoloom.store.exports import Destination
from tomoloom.store.groups import node_of
from tomoloom.store.keys import code_of, files_read, step_key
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
    _dropped: dict[Path, "_Work"] = field(default_factory=dict)
    """The steps whose arrays an earlier run has dropped, by the place where those arrays are looked for."""
    _restored: set[str] = field(default_factory=set)

    def run(self, experiment: Experiment, out: Path, call: Caller = directly) -> list[Outcome]:
        outcomes: dict[str, Outcome] = {}
        for step in experiment.steps:
            parent = outcomes[step.parent] if step.parent else None
            used = {name: outcomes[id] for name, id in step.uses.items()}
            outcome = call(step.stage.name, step.id, partial(self.step, experiment, out, step, parent, used))
            outcomes[step.id] = outcome
            self.hooks.tomoloom_step_finished(step=step.id, seconds=outcome.seconds, cached=outcome.cached)
        return list(outcomes.values())

    def step(
        self, experiment: Experiment, out: Path, step: Step, parent: Outcome | None, used: dict[str, Outcome]
    ) -> Outcome:
        try:
            return self.restoring(partial(self._outcome, experiment, out, step, parent, used))
        except Damaged:
            raise
        except InputError as cause:
            raise experiment.failure(step, cause) from None

    def restoring(self, action: Callable[[], T]) -> T:
        """If the action reads an array that has been dropped, that is made again, and the action resumes."""
        restored = set()
        while True:
            try:
                return action()
            except Dropped as missing:
                (place,) = missing.args
                if place in restored:
                    raise Damaged(place) from None
                restored.add(place)
                self.restoring(partial(self._restore, self._dropped[place]))

    def drop_unkept(self, spared: Collection[str]) -> None:
        """For the end of a run. The entries of these names stay as they are."""
        for name, outcome in self._done.items():
            if isinstance(outcome, Outcome) and outcome.unkept:
                outcome.entry.drop([] if name in spared else outcome.unkept)

    def _outcome(
        self, experiment: Experiment, out: Path, step: Step, parent: Outcome | None, used: dict[str, Outcome]
    ) -> Outcome:
        start = time.perf_counter()
        scene = parent.scene if parent else Scene()
        seen = replace(scene, after_step={name: outcome.scene for name, outcome in used.items()})
        asked = asked_by(step.stage, seen)
        choice = Choice("cpu")
        if "backend" in asked and "model" not in scene:
            choice = self.workers.choose(scene["geometry"], experiment.backend)
        settings = {"seed": experiment.seed, "backend": choice.backend}
        context: dict[str, Any] = {name: value for name, value in settings.items() if name in asked}
        context |= {f"step {name}": outcome.entry.name for name, outcome in used.items()}
        files = Snapshot.of(files_read(step.stage))
        files.require_as_in(self.checked)
        file_digest = self.digests.of(files)
        code = code_of(step.stage, file_digest)
        key = step_key(step.stage, code, parent.entry.name if parent else "", context, file_digest)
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
            job = Job(step.stage, seen, experiment.seed, choice.backend, destination)
            in_place = parent.read_in_place if parent else []
            work = _Work(experiment, step, job, entry, [files, *in_place], code)
            stored = self._stored(work) if has_exports else None
            manifest, variables = stored or self._compute(work)
            if manifest.absent:
                in_place = work.files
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
                backend=context.get("backend"),
                computed_seconds=manifest.seconds,
                file_digest=file_digest,
                unkept=unkept(experiment.keep, step, manifest, variables),
                read_in_place=in_place,
            )
            self._done[entry.name] = outcome
            return outcome

    def _stored(self, work: "_Work") -> tuple[Manifest, Templates] | None:
        """As `_compute` gives them, if the store has the step with all the arrays that this run is to keep."""
        entry = work.entry
        manifest = entry.finished()
        if manifest is None:
            return None
        if not manifest.absent:
            return manifest, entry.variables()
        variables = entry.variables() | entry.absent_variables()
        if manifest.absent.keys() - unkept(work.experiment.keep, work.step, manifest, variables):
            entry.discard()
            return None
        self._dropped[entry.restored_group] = work
        return manifest, replayed(work.step.id, work.job, manifest, variables, manifest.streamed)

    def _restore(self, work: "_Work") -> None:
        """Beside its entry, which the folder's last result still needs as it is."""
        entry = work.entry
        draft = Entry(entry.unfinished, entry.name)
        with self._locks.setdefault(f"restoring {entry.name}", threading.Lock()):
            if entry.name in self._restored:  # by another case
                return
            shutil.rmtree(entry.restored_group, ignore_errors=True)
            draft.folder.mkdir(exist_ok=True)
            self._compute(replace(work, entry=draft))
            draft.group.rename(entry.restored_group)
            self._restored.add(entry.name)

    def _compute(self, work: "_Work") -> tuple[Manifest, Templates]:
        """Gives the finished step's manifest, and its arrays, which are lazy."""
        step = work.step
        entry = work.entry

        def progress(done: int, total: int) -> None:
            self.hooks.tomoloom_progress(step=step.id, done=done, total=total)

        start = time.perf_counter()
        progress(0, 1)
        entry.begin("".join(files.stamp for files in work.files if files.stats))
        may_go = partial(may_leave_out, work.experiment, step)
        computation = Computation(entry, self.workers, self.memory, progress, may_leave_out=may_go)
        try:
            try:
                product = computation.run(step.id, work.job)
            finally:  # a file that is being overwritten may also look damaged, and the change is the true cause
                for files in work.files:
                    self.digests.require_unchanged(files)
        except InputError as failure:
            if isinstance(failure, Changed):
                entry.discard()
            self._done[entry.name] = failure  # the other cases that share it need not try
            raise
        arrays = arrays_in(product.outputs)
        facts = {name: item for name, item in product.outputs.items() if name not in arrays}
        manifest = Manifest(
            facts,
            product.sources,
            product.sees_all,
            seconds=time.perf_counter() - start,
            file_digest=self.digests.of(work.files[0]),
            code_digest=work.code_digest,
            phase_of=computation.phase_of,
            repeatable=computation.repeatable,
            streamed=computation.streamed,
            absent={name: node_of(arrays[name]) for name in computation.streamed},
        )
        return entry.finish(manifest), arrays


@dataclass(frozen=True)
class _Work:
    """All that it takes to compute a step."""

    experiment: Experiment
    step: Step
    job: Job
    entry: Entry
    files: list[Snapshot]
    """Its own, and those that it may read through the arrays of its scene."""
    code_digest: str
