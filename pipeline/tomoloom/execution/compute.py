"""Computes one step into its entry in the store, resuming from the blocks that are done."""

import errno
import shutil
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from uuid import uuid4

import numpy as np
import xarray as xr

from tomoloom.arrays.disk import Disk, DiskArray
from tomoloom.base.allocator import release_freed_memory
from tomoloom.base.memory import PROGRAM_BYTES
from tomoloom.base.threads import spans
from tomoloom.cluster.workers import Task, Workers
from tomoloom.execution.blocks import Job, arguments, index
from tomoloom.execution.budget import Division, divide
from tomoloom.execution.plan import shortfall
from tomoloom.plugin.facts import Facts, merged
from tomoloom.plugin.spilling import Spilling
from tomoloom.plugin.stage import Blocks, Reduce
from tomoloom.store.checkpoints import Checkpoints
from tomoloom.store.chunks import THICKNESS, ChunkedArray, stored_bytes
from tomoloom.store.entry import Entry

_MOST_LOSSES = 5  # of workers, with no checkpoint in between


@dataclass(frozen=True)
class Computation:
    entry: Entry
    workers: Workers
    memory: int
    progress: Callable[[int, int], None]

    def run(self, job: Job) -> None:
        scene = job.scene
        facts: Facts = {}
        try:
            for number, phase in enumerate(job.stage.phases(job.scene)):
                scene = scene.updated({**self.entry.variables(), **facts}) if number else job.scene
                facts |= self._phase(replace(job, stage=phase, scene=scene), number)
                release_freed_memory()
            self.entry.finish(facts)
        except OSError as failure:
            if failure.errno not in (errno.ENOSPC, errno.EDQUOT):
                raise
            cause = f"`{job.stage.name}` stopped: {failure.strerror}. Free some space and run it again to resume"
            raise OSError(failure.errno, cause) from None

    @property
    def _budget(self) -> int:
        return min(self.memory, self.workers.memory)

    def _require_room(self, needed: int) -> None:
        if cause := shortfall(needed, self.entry.group, self.entry.unfinished):
            raise OSError(errno.ENOSPC, cause)

    def _phase(self, job: Job, number: int) -> Facts:
        access, templates = job.stage.access(), job.templates()
        if templates is None:
            return {}
        self._require_room(sum(map(stored_bytes, templates.values())))
        if not isinstance(access, Blocks | Reduce):
            return self._whole(job, number, templates)
        division = divide(job, list(templates.values()), self._budget, self.workers.threads, self.workers.count)
        blocks, length = spans(division.length, division.thickness), division.length
        if isinstance(access, Reduce):
            parts = self._map([partial(job.part, block, length) for block in blocks], division.at_once)
            return _keep(job, job.combine(parts), templates, self.entry)

        arrays = self.entry.create(templates)
        labels = [f"{number}-{block.start}-{block.stop}" for block in blocks]
        tasks: list[Task] = [
            partial(_write_block, job, block, division, templates, arrays, self.entry, label)
            for block, label in zip(blocks, labels, strict=True)
            if self.entry.finished_block(label) is None
        ]
        self._map(tasks, division.at_once)
        return merged([self.entry.finished_block(label) or {} for label in labels])

    def _map(self, tasks: list[Task], at_once: int) -> list[Any]:
        done = count(1)
        self.progress(0, len(tasks))
        return self.workers(tasks, at_once, lambda: self.progress(next(done), len(tasks)))

    def _whole(self, job: Job, number: int, templates: dict[str, xr.DataArray]) -> Facts:
        stage, scene, memory = job.stage, job.scene, self._budget - PROGRAM_BYTES
        saved = self.entry.unfinished / f"checkpoints-{number}"
        if isinstance(stage, Spilling):
            # One GPU that holds a whole problem beats several that pass it through files.
            spreads = self.workers.is_remote and job.backend == "cpu" and stage.is_worth_spreading(scene)
            if not stage.fits(scene, memory) or (spreads and stage.least_memory(scene) <= memory):
                self._require_room(stage.memory(scene, 0, 0))
                return self._on_disk(replace(job, progress=self.progress), saved, templates)
        if self.workers.is_remote and "backend" in arguments(stage.run):
            return self.workers([partial(_run_whole, job, saved, templates, self.entry)])[0]
        return _run_whole(replace(job, progress=self.progress), saved, templates, self.entry)

    def _on_disk(self, job: Job, saved: Path, templates: dict[str, xr.DataArray]) -> Facts:
        """A task that is cut short leaves its arrays half changed, so the stage then resumes from its checkpoint."""
        losses = 0
        while True:
            shutil.rmtree(home := self.entry.unfinished / "scratch", ignore_errors=True)
            (folder := home / uuid4().hex).mkdir(parents=True)  # tasks left from before must not find it
            send = partial(_each_once, self.workers, folder) if self.workers.is_remote else None
            disk, before = Disk(folder, self._budget - PROGRAM_BYTES, self.workers.count, send), _latest(saved)
            try:
                return _run_whole(replace(job, disk=disk), saved, templates, self.entry)
            except WorkerLost:
                losses = 1 + losses * (_latest(saved) == before)
                if losses > _MOST_LOSSES:
                    raise
            finally:
                shutil.rmtree(home, ignore_errors=True)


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


def _latest(checkpoints: Path) -> set[Path]:
    return set(checkpoints.glob("*/*"))


def _run_whole(job: Job, saved: Path, templates: dict[str, xr.DataArray], entry: Entry) -> Facts:
    return _keep(job, replace(job, checkpoint=Checkpoints(saved, job.disk)).whole(), templates, entry)


def _keep(job: Job, outputs: dict[str, Any], templates: dict[str, xr.DataArray], entry: Entry) -> Facts:
    models = job.templates_for(outputs, templates)
    for name, model in models.items():
        job.require_shape(name, outputs[name], model.shape)
    for name, array in entry.create(models).items():
        item = given.data if isinstance(given := outputs[name], xr.DataArray) else given
        if isinstance(item, DiskArray):
            plane_bytes = 8 * item.shape[-2] * item.shape[-1]
            item.device.map(partial(_copy, item, array), item.shape[-3], THICKNESS, plane_bytes, THICKNESS)
        else:
            array.write((slice(None),) * len(array.shape), np.asarray(item))
    return {name: item for name, item in outputs.items() if name not in models}


def _copy(source: DiskArray, target: ChunkedArray, span: slice) -> None:
    for volume in np.ndindex(source.shape[:-3]):
        region = (*(slice(number, number + 1) for number in volume), span, slice(None), slice(None))
        target.write(region, source[region])


def _write_block(
    job: Job,
    block: slice,
    division: Division,
    templates: dict[str, xr.DataArray],
    arrays: dict[str, ChunkedArray],
    entry: Entry,
    label: str,
) -> None:
    outputs: dict[str, Any] = job.in_pieces(block, division.piece, division.length, templates)
    for name, array in arrays.items():
        array.write(index(templates[name].dims, job.split.dim, block), outputs.pop(name))
    entry.finish_block(label, outputs)
