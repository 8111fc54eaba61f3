"""Computes a step as a run does, but keeps its outputs in memory."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import xarray as xr

from tomoloom.arrays.lazy import Key, LazyArray
from tomoloom.base.types import Array
from tomoloom.execution.budget import Division
from tomoloom.execution.compute import Computation
from tomoloom.execution.job import Job, Templates
from tomoloom.plugin.facts import Facts
from tomoloom.plugin.scene import Scene


@dataclass(frozen=True)
class HeldArray:
    """As `ChunkedArray`, for writing."""

    values: Array
    everything = ...

    def write(self, region: Any, values: Array) -> None:
        self.values[region] = values


@dataclass(frozen=True)
class HeldEntry:
    """As `Entry`, for one computation."""

    arrays: dict[str, xr.DataArray] = field(default_factory=dict)
    _blocks: dict[str, Facts] = field(default_factory=dict)

    def create(self, templates: Mapping[str, xr.DataArray], absent: Collection[str] = ()) -> dict[str, HeldArray]:
        for name, template in templates.items():
            if single := [axis for axis, places in template.coords.variables.items() if not places.ndim]:
                template = template.drop_vars(single)  # as `isel` leaves them; the store keeps none
            self.arrays[name] = template.copy(deep=False, data=np.empty(template.shape, template.dtype))
            self.arrays[name].name = name
        return {name: HeldArray(self.arrays[name].data) for name in templates}

    def variables(self) -> dict[str, xr.DataArray]:
        return {name: _as_stored(array) for name, array in self.arrays.items()}

    def finished_block(self, label: str) -> Facts | None:
        return self._blocks.get(label)

    def facts_of_block(self, label: str) -> Facts:
        return self._blocks[label]

    def finish_block(self, label: str, facts: Facts) -> None:
        self._blocks[label] = facts


@dataclass(frozen=True)
class InMemoryComputation(Computation):
    """It writes no file, and so saves no checkpoint."""

    entry: HeldEntry  # type: ignore[assignment]

    def scene_after(self, job: Job) -> Scene:
        """The scene that the job's stage leaves. Its own scene stays as it is."""
        stage = job.stage
        as_stored = {name: _as_stored(array) for name, array in job.scene.variables.items()}
        product = self.run(stage.name, replace(job, scene=replace(job.scene, variables=as_stored)))
        outputs = {
            name: self.entry.arrays[name] if isinstance(item, xr.DataArray) else item
            for name, item in product.outputs.items()
        }
        return replace(product, outputs=outputs).scene_after(stage.name, stage, job.scene)

    def division(self, job: Job, templates: Templates) -> Division:
        """A single slice cannot be cut, and forecasting its memory would take as long as a tenth of its work."""
        if job.length(list(templates.values())) == 1:
            return Division()
        return super().division(job, templates)

    def _require_room(self, arrays: Any, scratch_bytes: int = 0) -> None:
        pass

    def _release_memory(self) -> None:
        """Freed memory is kept, since paging it in again would take longer than a small step."""

    def _whole(self, job: Job, number: int, templates: Templates) -> Any:
        return self._kept(job, replace(job, progress=self.progress).whole(), templates)


def _as_stored(array: xr.DataArray) -> xr.DataArray:
    """Each read gives a copy, as one from the store does. So a stage may change its inputs in place."""
    return array.copy(deep=False, data=_Copying(array.values).for_xarray())


class _Copying(LazyArray):
    def __init__(self, source: Array) -> None:
        self.source = source
        self.shape = source.shape
        self.dtype = source.dtype

    def read(self, key: Key) -> Array:
        return np.array(self.source[key], order="C")
