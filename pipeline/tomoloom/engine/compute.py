"""Computes one step into its entry in the store, resuming from the blocks that are done."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import count
from typing import Any

import numpy as np
import xarray as xr

from tomoloom.engine.blocks import Job, index
from tomoloom.engine.budget import divide
from tomoloom.engine.chunks import ChunkedArray
from tomoloom.engine.facts import Facts, merged
from tomoloom.engine.plan import arrays_in
from tomoloom.engine.stage import Blocks, Reduce
from tomoloom.engine.store import Entry
from tomoloom.engine.workers import Task, Workers
from tomoloom.operators.threads import spans


@dataclass(frozen=True)
class Computation:
    entry: Entry
    workers: Workers
    memory: int
    progress: Callable[[int, int], None]

    def run(self, job: Job) -> None:
        scene = job.scene
        facts: Facts = {}
        for number, phase in enumerate(job.stage.phases(scene)):
            facts |= self._phase(replace(job, stage=phase, scene=scene), number)
            scene = scene.updated({**self.entry.variables(), **facts})
        self.entry.finish(facts)

    def _phase(self, job: Job, number: int) -> Facts:
        access, described = job.stage.access(), job.stage.describe(job.scene)
        if described == {}:
            return {}
        templates = arrays_in(described or {})
        if not isinstance(access, Blocks | Reduce):
            return self._keep(job, replace(job, progress=self.progress).whole(), templates)
        if isinstance(access, Blocks) and described is None:
            templates = job.probe()
        division = divide(job, list(templates.values()), self.memory)
        blocks, length = spans(division.length, division.thickness), division.length
        if isinstance(access, Reduce):
            parts = self._map([partial(job.part, block, length) for block in blocks], division.at_once)
            return self._keep(job, job.combine(parts), templates)

        arrays = self.entry.create(templates)
        labels = [f"{number}-{block.start}-{block.stop}" for block in blocks]
        tasks: list[Task] = [
            partial(_write_block, job, block, length, templates, arrays, self.entry, label)
            for block, label in zip(blocks, labels, strict=True)
            if self.entry.finished_block(label) is None
        ]
        self._map(tasks, division.at_once)
        return merged([self.entry.finished_block(label) or {} for label in labels])

    def _map(self, tasks: list[Task], at_once: int) -> list[Any]:
        done = count(1)
        self.progress(0, len(tasks))
        return self.workers(tasks, at_once, lambda: self.progress(next(done), len(tasks)))

    def _keep(self, job: Job, outputs: dict[str, Any], templates: dict[str, xr.DataArray]) -> Facts:
        values = {name: item for name, item in outputs.items() if isinstance(item, np.ndarray | xr.DataArray)}
        models = {
            name: templates[name]
            if name in templates and isinstance(item, np.ndarray)
            else job.template_for(name, item)
            for name, item in values.items()
        }
        for name, item in values.items():
            job.require_shape(name, item, models[name].shape)
        for name, array in self.entry.create(models).items():
            array.write((slice(None),) * len(array.shape), np.asarray(values[name]))
        return {name: item for name, item in outputs.items() if name not in values}


def _write_block(
    job: Job,
    block: slice,
    length: int,
    templates: dict[str, xr.DataArray],
    arrays: dict[str, ChunkedArray],
    entry: Entry,
    label: str,
) -> None:
    outputs: dict[str, Any] = job.block(block, length, templates)
    for name, array in arrays.items():
        array.write(index(templates[name].dims, job.split.dim, block), outputs.pop(name))
    entry.finish_block(label, outputs)
