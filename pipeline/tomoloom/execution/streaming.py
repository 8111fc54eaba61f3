"""Arrays that are not stored. Reading a part of one runs its phase on that part."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import product
from math import prod
from typing import Any

import numpy as np
import xarray as xr

from tomoloom.arrays.lazy import Key, LazyArray, as_slices, without_indexed_axes
from tomoloom.base.allocator import recycled
from tomoloom.base.threads import in_parallel, spans
from tomoloom.base.types import FLOAT_BYTES, THICKNESS, Array
from tomoloom.execution.job import Job, Templates
from tomoloom.execution.phases import through_phases
from tomoloom.plugin.scene import Outputs, Scene, arrays_in
from tomoloom.plugin.stage import Stage, Streamed
from tomoloom.store.entry import Manifest

LARGE_VALUES = 2**24
"""A scan of fewer values is always stored: as float32 it takes 67 MB. A plain choice."""

_TILE_VALUES = 2**20  # so that a tile stays in the cache on its way through the steps; set with benchmarks/streaming.py
_COPIES_OF_TILE = 4  # an allowance: a step's input and its output, each with a halo
_LEAST_TILE_ROWS = 128  # of a view that is cut, so that the halo costs little


def is_large_scan(array: xr.DataArray) -> bool:
    return array.dims == ("angle", "row", "column") and array.size >= LARGE_VALUES


def streamed_by(phase: Stage, outputs: Mapping[str, Any]) -> list[str]:
    """Those of a phase's outputs that need not be stored."""
    if not isinstance(phase.access(), Streamed):
        return []
    return [name for name, array in arrays_in(outputs).items() if is_large_scan(array)]


def streaming_bytes(scene: Scene, threads: int) -> int:
    """The memory that reading a scene's arrays may take, beside the values that are read."""
    if not any(map(is_large_scan, scene.variables.values())):
        return 0
    return threads * _COPIES_OF_TILE * FLOAT_BYTES * _TILE_VALUES


def computed(job: Job, name: str, templates: Templates) -> xr.DataArray:
    """An output of a phase that works in blocks, as a lazy array. `templates` describe all arrays of that phase."""
    model = templates[name]
    kind = _InTiles if isinstance(job.split, Streamed) else _InBlocks
    return backed_by(kind(job, name, templates, model.shape, model.dtype), model)


def backed_by(source: LazyArray, model: xr.DataArray) -> xr.DataArray:
    variable = xr.Variable(model.dims, source.for_xarray(), model.attrs)
    return xr.DataArray(variable, model.coords)


def replayed(id: str, job: Job, manifest: Manifest, variables: Templates, names: list[str]) -> Templates:
    """The variables of a finished step, with those of these names computed on reading."""
    if not names:
        return variables
    held = variables | manifest.facts

    def recall(job: Job, described: Outputs | None, number: int) -> dict[str, Any]:
        given = {name: held[name] for name, giver in manifest.phase_of.items() if giver == number}
        templates = arrays_in(given)
        return given | {name: computed(job, name, templates) for name in names if name in templates}

    last = max(manifest.phase_of[name] for name in names)
    return variables | arrays_in(through_phases(id, job, recall, count=last + 1).outputs)


@dataclass(frozen=True, eq=False)
class _Computed(LazyArray):
    job: Job
    name: str
    templates: Templates
    shape: tuple[int, ...]
    dtype: np.dtype

    def __reduce__(self) -> Any:
        """A new job, without the flats that this one has loaded: they would be sent with every task."""
        return type(self), (replace(self.job), self.name, self.templates, self.shape, self.dtype)

    def read(self, key: Key) -> Array:
        wanted = [range(size)[part] for part, size in zip(as_slices(key), self.shape, strict=True)]
        shape = tuple(map(len, wanted))
        values = self._values(wanted) if prod(shape) else np.empty(shape, self.dtype)
        return without_indexed_axes(values, key)

    def _values(self, wanted: list[range]) -> Array:
        raise NotImplementedError


class _InTiles(_Computed):
    """For a phase that can be given any views and any rows."""

    def _values(self, wanted: list[range]) -> Array:
        views, rows, columns = wanted
        width = self.shape[2]
        rows_per_tile = max(_TILE_VALUES // width, _LEAST_TILE_ROWS) // rows.step or 1
        view_values = min(len(rows), rows_per_tile) * rows.step * width
        views_per_tile = max(_TILE_VALUES // view_values, 1) if views.step == 1 else 1
        tiles = list(product(spans(len(views), views_per_tile), spans(len(rows), rows_per_tile)))

        def values_of(tile: tuple[slice, slice]) -> Array:
            some_views, some_rows = tile
            spanned = self.job.tile(_span(views[some_views]), _span(rows[some_rows]), self.name, self.templates)
            return spanned[:, :: rows.step, columns.start : columns.stop : columns.step]

        if len(tiles) == 1:
            return np.require(values_of(tiles[0]), self.dtype, ["C_CONTIGUOUS", "WRITEABLE"])
        # A slab is held until its block is done. Memory kept from a batch of views would add to the block's peak.
        allocate = recycled if len(views) == self.shape[0] else np.empty
        values = allocate([len(indices) for indices in wanted], self.dtype)

        def fill(tile: tuple[slice, slice]) -> None:
            values[tile] = values_of(tile)

        in_parallel(fill, tiles)
        return values


class _InBlocks(_Computed):
    """For any other phase that works in blocks. Whole blocks are computed, however little of them is wanted."""

    def _values(self, wanted: list[range]) -> Array:
        axis = self.templates[self.name].dims.index(self.job.split.dim)
        along = wanted[axis]
        values = np.empty([len(indices) for indices in wanted], self.dtype)
        for part in spans(len(along), max(THICKNESS // along.step, 1)):
            outputs = self.job.block(_span(along[part]), THICKNESS, self.shape[axis], self.templates)
            cut = [slice(indices.start, indices.stop, indices.step) for indices in wanted]
            cut[axis] = slice(None, None, along.step)
            values.swapaxes(0, axis)[part] = outputs[self.name][tuple(cut)].swapaxes(0, axis)
        return values


def _span(indices: range) -> slice:
    return slice(indices[0], indices[-1] + 1)
