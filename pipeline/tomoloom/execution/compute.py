"""Computes one step into its entry in the store, resuming from the blocks that are done."""

import errno
import shutil
from collections.abc import Callable, Iterable, Set
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import count, product
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple
from uuid import uuid4

import numpy as np
import xarray as xr

from tomoloom.arrays.disk import Disk, DiskArray
from tomoloom.base.allocator import release_freed_memory
from tomoloom.base.memory import PROGRAM_BYTES
from tomoloom.base.threads import spans
from tomoloom.base.types import FLOAT_BYTES, THICKNESS
from tomoloom.cluster.workers import Task, Workers
from tomoloom.execution.axes import require_even_tables, require_sound_axes
from tomoloom.execution.budget import Division, divide
from tomoloom.execution.job import Job, Templates, arguments, index
from tomoloom.execution.outputs import PluginFault, merged, require_described, require_fit
from tomoloom.execution.phases import Product, through_phases
from tomoloom.execution.plan import shortfall
from tomoloom.execution.streaming import computed, is_large_scan, streaming_bytes
from tomoloom.plugin.facts import Facts
from tomoloom.plugin.scene import Outputs, arrays_in
from tomoloom.plugin.spilling import Spilling
from tomoloom.plugin.stage import Blocks, Reduce, Streamed
from tomoloom.store.checkpoints import Checkpoints
from tomoloom.store.chunks import ChunkedArray, stored_bytes
from tomoloom.store.entry import Entry

_MOST_LOSSES = 5  # of workers, with no checkpoint in between; a plain choice


class _Done(NamedTuple):
    """What a phase has given."""

    arrays: list[str]
    """The names of those that it stored."""
    facts: Facts


@dataclass(frozen=True)
class Computation:
    entry: Entry
    workers: Workers
    memory: int
    progress: Callable[[int, int], None]
    may_leave_out: Callable[[], bool] = field(default=lambda: False, kw_only=True)
    """Whether the result need not keep a large scan of this step, since it can make it again."""
    phase_of: dict[str, int] = field(default_factory=dict, init=False)
    """This and the next two fill as it runs. `Manifest` says what they are."""
    repeatable: dict[str, str] = field(default_factory=dict, init=False)
    streamed: list[str] = field(default_factory=list, init=False)

    def run(self, id: str, job: Job) -> Product:
        try:
            made = through_phases(id, job, self._perform)
        except OSError as failure:
            if failure.errno not in (errno.ENOSPC, errno.EDQUOT):
                raise
            cause = f"`{job.stage.name}` stopped: {failure.strerror}. Free some space and run it again to resume"
            raise OSError(failure.errno, cause) from None
        require_even_tables(job.stage.name, made.scene_after(id, job.stage, job.scene).variables)
        return made

    def division(self, job: Job, templates: Templates) -> Division:
        """How a phase is cut into blocks."""
        return divide(job, list(templates.values()), self._budget, self.workers.threads, self.workers.count)

    def memory_on_disk(self, stage: Spilling, job: Job) -> int | None:
        """The bytes that a phase may hold with its arrays on disk. None if they fit, and no cluster can share them."""
        memory = self._budget - PROGRAM_BYTES - streaming_bytes(job.scene, self.workers.threads)
        if not stage.fits(job.scene, memory):
            return memory
        # One GPU that holds a whole problem beats several that pass it through files.
        can_spread = self.workers.is_remote and job.backend == "cpu"
        if can_spread and stage.is_worth_spreading(job.scene) and stage.least_memory(job.scene) <= memory:
            return memory
        return None

    @property
    def _budget(self) -> int:
        return min(self.memory, self.workers.memory)

    def _require_room(self, arrays: Iterable[xr.DataArray], scratch_bytes: int = 0) -> None:
        needed = sum(map(stored_bytes, arrays)) + scratch_bytes
        if needed and (cause := shortfall(needed, self.entry.group, self.entry.unfinished)):
            raise OSError(errno.ENOSPC, cause)

    def _release_memory(self) -> None:
        release_freed_memory()

    def _perform(self, job: Job, described: Outputs | None, number: int) -> dict[str, Any]:
        access = job.stage.access()
        templates = arrays_in(described or {})
        if described is None and isinstance(access, Blocks):
            templates = job.probed_templates()
            require_sound_axes(job.stage.name, templates)
        large = [name for name, array in templates.items() if isinstance(access, Blocks) and is_large_scan(array)]
        repeatable = large if large and self.may_leave_out() else []
        streamed = repeatable if isinstance(access, Streamed) else []
        self._require_room(array for name, array in templates.items() if name not in streamed)
        if isinstance(access, Blocks):
            done = self._in_blocks(job, number, templates, streamed)
        elif isinstance(access, Reduce):
            done = self._reduced(job, templates)
        else:
            done = self._whole(job, number, templates)
        self._release_memory()

        stored = self.entry.variables() if done.arrays else {}
        outputs: dict[str, Any] = {name: stored[name] for name in done.arrays}
        outputs |= {name: computed(job, name, templates) for name in streamed}
        outputs |= done.facts
        if repeatable:
            self.repeatable.update(dict.fromkeys(repeatable, job.split.dim))
        self.streamed.extend(streamed)
        self._record_phase(job, number, outputs.keys())
        return outputs

    def _record_phase(self, job: Job, number: int, given: Set[str]) -> None:
        """A phase can be run again only while the step still holds all that the phases up to it gave."""
        replaced = {name: self.phase_of[name] for name in given if name in self.phase_of}
        self.phase_of.update(dict.fromkeys(given, number))
        for name, earlier in product(list(self.repeatable), replaced):
            if self.phase_of[name] >= replaced[earlier]:
                if name in self.streamed:
                    raise PluginFault(job.stage.name, f"streams `{name}`, and so cannot give `{earlier}` twice")
                self.repeatable.pop(name, None)

    def _in_blocks(self, job: Job, number: int, templates: Templates, streamed: list[str]) -> _Done:
        division = self.division(job, templates)
        arrays = self.entry.create(templates, absent=streamed)
        if isinstance(job.split, Streamed) and streamed and not (arrays or job.split.reports):
            first = job.block(slice(0, 1), 1, division.length, templates)
            return _Done([], {name: item for name, item in first.items() if name not in templates})
        blocks = {f"{number}-{block.start}-{block.stop}": block for block in spans(division.length, division.thickness)}
        tasks: list[Task] = [
            partial(_write_block, job, block, division, templates, arrays, self.entry, label)
            for label, block in blocks.items()
            if self.entry.finished_block(label) is None
        ]
        self._map(tasks, division.at_once)
        return _Done(list(arrays), merged(job.stage.name, [self.entry.facts_of_block(label) for label in blocks]))

    def _reduced(self, job: Job, templates: Templates) -> _Done:
        division = self.division(job, templates)
        blocks = spans(division.length, division.thickness)
        parts = self._map([partial(job.part, block, division.length) for block in blocks], division.at_once)
        return self._kept(job, job.combine(parts), templates)

    def _kept(self, job: Job, outputs: dict[str, Any], described: Templates) -> _Done:
        return _keep(job, outputs, described, self.entry)

    def _map(self, tasks: list[Task], at_once: int) -> list[Any]:
        done = count(1)
        self.progress(0, len(tasks))
        return self.workers(tasks, at_once, lambda: self.progress(next(done), len(tasks)))

    def _whole(self, job: Job, number: int, templates: Templates) -> _Done:
        saved = self.entry.unfinished / f"checkpoints-{number}"
        if isinstance(job.stage, Spilling) and (memory := self.memory_on_disk(job.stage, job)):
            self._require_room((), job.stage.memory(job.scene, 0, 0))
            return self._on_disk(replace(job, progress=self.progress), memory, saved, templates)
        if self.workers.is_remote and "backend" in arguments(job.stage.run):
            return self.workers([partial(_run_whole, job, saved, templates, self.entry)])[0]
        return _run_whole(replace(job, progress=self.progress), saved, templates, self.entry)

    def _on_disk(self, job: Job, memory: int, saved: Path, templates: Templates) -> _Done:
        """A task that is cut short leaves its arrays half changed, so the stage then resumes from its checkpoint."""
        scratch = self.entry.unfinished / "scratch"
        losses = 0
        while True:
            shutil.rmtree(scratch, ignore_errors=True)
            folder = scratch / uuid4().hex  # tasks left from before must not find it
            folder.mkdir(parents=True)
            send = partial(_each_once, self.workers, folder) if self.workers.is_remote else None
            disk = Disk(folder, memory, self.workers.count, send)
            checkpoints_before = _checkpoints_in(saved)
            try:
                return _run_whole(replace(job, disk=disk), saved, templates, self.entry)
            except WorkerLost:
                if _checkpoints_in(saved) != checkpoints_before:
                    losses = 0
                losses += 1
                if losses > _MOST_LOSSES:
                    raise
            finally:
                shutil.rmtree(scratch, ignore_errors=True)


class WorkerLost(ConnectionError):
    def __str__(self) -> str:
        return "workers keep dying in the middle of their tasks: they may need more memory"


def _each_once(workers: Workers, scratch: Path, tasks: list[Task]) -> list[Any]:
    with TemporaryDirectory(dir=scratch, ignore_cleanup_errors=True) as begun:
        return workers([partial(_once, task, Path(begun, str(number))) for number, task in enumerate(tasks)])


def _once(task: Task, marker: Path) -> Any:
    try:
        marker.touch(exist_ok=False)
    except FileExistsError:
        raise WorkerLost from None
    return task()


def _checkpoints_in(folder: Path) -> set[Path]:
    return set(folder.glob("*/*"))


def _run_whole(job: Job, saved: Path, templates: Templates, entry: Entry) -> _Done:
    outputs = replace(job, checkpoint=Checkpoints(saved, job.disk)).whole()
    return _keep(job, outputs, templates, entry)


def _keep(job: Job, outputs: dict[str, Any], described: Templates, entry: Entry) -> _Done:
    """Store the arrays among the outputs."""
    require_described(job.stage.name, outputs, described)
    templates = job.templates_for(outputs, described)
    for name, template in templates.items():
        require_fit(job.stage.name, name, outputs[name], template.shape, template.dtype)
    require_sound_axes(job.stage.name, templates)
    for name, array in entry.create(templates).items():
        _store(outputs[name], array)
    return _Done(list(templates), {name: item for name, item in outputs.items() if name not in templates})


def _store(values: Any, target: ChunkedArray) -> None:
    if isinstance(values, xr.DataArray):
        values = values.data
    if isinstance(values, DiskArray):
        plane_bytes = 2 * FLOAT_BYTES * values.shape[-2] * values.shape[-1]  # as read, and as written
        values.device.map(partial(_copy, values, target), values.shape[-3], THICKNESS, plane_bytes, THICKNESS)
    else:
        target.write(target.everything, np.asarray(values))


def _copy(source: DiskArray, target: ChunkedArray, span: slice) -> None:
    for volume in np.ndindex(source.shape[:-3]):
        region = (*(slice(number, number + 1) for number in volume), span, slice(None), slice(None))
        target.write(region, source[region])


def _write_block(
    job: Job,
    block: slice,
    division: Division,
    templates: Templates,
    arrays: dict[str, ChunkedArray],
    entry: Entry,
    label: str,
) -> None:
    outputs = job.block(block, division.piece, division.length, templates)
    for name, array in arrays.items():
        array.write(index(templates[name].dims, job.split.dim, block), outputs[name])
    entry.finish_block(label, {name: item for name, item in outputs.items() if name not in templates})
