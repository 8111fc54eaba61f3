"""Calls one phase of a stage, on everything or on one block: cuts its inputs, and trims the halo from its outputs."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import numpy as np
import xarray as xr

from tomoloom.arrays.disk import Disk, DiskArray
from tomoloom.base.threads import spans
from tomoloom.base.types import FLOAT_BYTES, THICKNESS, Array
from tomoloom.execution.outputs import PROVIDED, PluginFault, checked, is_array, merged, require_fit
from tomoloom.operators.backend import Backend
from tomoloom.plugin.scene import Scene, arrays_in
from tomoloom.plugin.stage import Split, Stage, Streamed
from tomoloom.plugin.templates import like

Templates = dict[str, xr.DataArray]
_UNIT_ATTRIBUTES = ("units", "quantity")
_ALL = slice(None)
_SMALL_BYTES = 2**25  # enough for a flat of 2,900 pixels a side


def arguments(method: Callable[..., Any]) -> dict[str, bool]:
    """The names that a stage's method asks for, and whether each is required."""
    return _arguments(getattr(method, "__func__", method), inspect.ismethod(method))


@cache
def _arguments(function: Callable[..., Any], is_bound: bool) -> dict[str, bool]:
    parameters = list(inspect.signature(function).parameters.values())
    if is_bound:
        del parameters[0]
    return {parameter.name: parameter.default is parameter.empty for parameter in parameters}


def ignore_progress(done: int, total: int) -> None:
    pass


@dataclass(frozen=True)
class Job:
    """One phase of a step, with all that it may ask for."""

    stage: Stage
    scene: Scene
    seed: int = 0
    backend: Backend = "cpu"
    destination: Any = None
    progress: Callable[[int, int], None] = ignore_progress
    checkpoint: Any = None
    disk: Disk | None = None
    """Where to put the volumes that `run` is given, if not in memory."""
    callback: Callable[[int, Array], Any] | None = None

    @property
    def split(self) -> Split:
        access = self.stage.access()
        assert isinstance(access, Split)
        return access

    def inputs(self, method: Callable[..., Any] | None = None) -> dict[str, Any]:
        """What a method (by default `run`) takes from the scene. Raises if something is missing."""
        if not hasattr(self.stage, "run"):
            raise PluginFault(self.stage.name, "has no method `run`")
        return {
            name: self.scene[name]
            for name, is_required in arguments(method or self.stage.run).items()
            if name not in PROVIDED and (is_required or name in self.scene)
        }

    def arrays(self) -> list[xr.DataArray]:
        return list(arrays_in(self.inputs()).values())

    def length(self, outputs: list[xr.DataArray]) -> int:
        """The extent of the dimension that is split."""
        dim = self.split.dim
        for array in (*outputs, *self.arrays(), *self.scene.variables.values()):
            if dim in array.dims:
                return array.sizes[dim]
        raise PluginFault(self.stage.name, f"splits along `{dim}`, which none of its arrays has")

    def templates_for(self, outputs: dict[str, Any], described: Templates) -> Templates:
        """One for each array that was given, whether the stage described it or not."""
        templates = {}
        for name, item in outputs.items():
            if isinstance(item, xr.DataArray):
                templates[name] = item
            elif is_array(item):
                templates[name] = described[name] if name in described else self._inferred(name, item)
        return templates

    def probed_templates(self) -> Templates:
        """Of a stage that works in blocks and does not describe itself. Its thinnest block shows them."""
        outputs = self._bare_outputs(slice(0, 1), self.length([]))
        return self.templates_for(outputs, {})

    def whole(self) -> dict[str, Any]:
        return checked(self.stage.name, self._call(self.stage.run, self.inputs()))

    def combine(self, parts: list[Any]) -> dict[str, Any]:
        if not hasattr(self.stage, "combine"):
            raise PluginFault(self.stage.name, "reduces its blocks, but has no method `combine(parts)`")
        inputs = self.inputs(self.stage.combine)
        return checked(self.stage.name, self._call(self.stage.combine, inputs, parts=parts))

    def part(self, block: slice, length: int, rows: slice = _ALL) -> Any:
        """What `run` returns for a block with its halo. Only a streamed phase is given some of the `rows`."""
        inputs = self.inputs()
        cuts = {"row": rows, self.split.dim: self._with_halo(block, length)}
        takes_rows = any("row" in array.dims for array in self.arrays())
        if "geometry" in inputs or ("z" in cuts and takes_rows):
            geometry = self.scene["geometry"]
            if "z" in cuts:
                geometry, cuts["row"] = geometry.slab(cuts["z"])
            elif "angle" in cuts:
                geometry = geometry.views(cuts["angle"])
            if "z" not in cuts and cuts["row"] is not _ALL:
                geometry = geometry.window(cuts["row"])
            if "geometry" in inputs:
                inputs["geometry"] = geometry
        for name, array in arrays_in(inputs).items():
            cut = tuple(cuts.get(str(dim), slice(None)) for dim in array.dims)
            inputs[name] = self._small[name][cut].copy() if name in self._small else array.variable[cut].values
        return self._call(self.stage.run, inputs, block=block, rows=rows)

    def tile(self, views: slice, rows: slice, name: str, templates: Templates) -> Array:
        """A part of one output of a streamed phase."""
        split = self.split
        assert isinstance(split, Streamed)
        length, height, width = templates[name].shape
        seen_views = self._with_halo(views, length)
        seen_rows = _widened(rows, split.row_halo, height)
        values = np.asarray(self.part(views, length, seen_rows)[name])
        shape = (seen_views.stop - seen_views.start, seen_rows.stop - seen_rows.start, width)
        require_fit(self.stage.name, name, values, shape, templates[name].dtype)
        return values[_within(views, seen_views), _within(rows, seen_rows)]

    def block(self, block: slice, piece_size: int, length: int, templates: Templates) -> dict[str, Any]:
        """A block of each output, computed in pieces no thicker than `piece_size`."""
        dim = self.split.dim
        size = block.stop - block.start
        if piece_size >= size:
            return self._trimmed(block, length, templates)
        arrays = {name: np.empty(_shape(model, dim, block), model.dtype) for name, model in templates.items()}
        facts = []
        for piece in spans(size, piece_size):
            outputs = self._trimmed(slice(block.start + piece.start, block.start + piece.stop), length, templates)
            for name, array in arrays.items():
                array[index(templates[name].dims, dim, piece)] = outputs.pop(name)
            facts.append(outputs)
        return {**arrays, **merged(self.stage.name, facts)}

    def _bare_outputs(self, block: slice, length: int) -> dict[str, Any]:
        """A block's coordinates say nothing of the whole, so its arrays count by their values alone."""
        outputs = checked(self.stage.name, self.part(block, length))
        return {name: item.values if isinstance(item, xr.DataArray) else item for name, item in outputs.items()}

    def _trimmed(self, block: slice, length: int, templates: Templates) -> dict[str, Any]:
        outputs = self._bare_outputs(block, length)
        given = {name for name, item in outputs.items() if is_array(item)}
        if given != templates.keys():
            raise PluginFault(self.stage.name, f"gave a block the arrays {sorted(given)}, not {sorted(templates)}")
        dim = self.split.dim
        seen = self._with_halo(block, length)
        own = _within(block, seen)
        for name, template in templates.items():
            if dim not in template.dims:
                raise PluginFault(self.stage.name, f"works in blocks along `{dim}`, which `{name}` lacks: use Reduce")
            require_fit(self.stage.name, name, outputs[name], _shape(template, dim, seen), template.dtype)
            outputs[name] = outputs[name][index(template.dims, dim, own)]
        return outputs

    def _inferred(self, name: str, values: Any) -> xr.DataArray:
        """An undescribed array has the axes and the unit of the one that it replaces, or else an input's axes."""
        replaced = self.scene.variables.get(name)
        if replaced is not None and replaced.ndim == values.ndim:
            unit = {key: replaced.attrs[key] for key in _UNIT_ATTRIBUTES if key in replaced.attrs}
            return like(replaced, values.dtype, **unit)
        for array in self.arrays():
            if array.ndim == values.ndim:
                return like(array, values.dtype)
        raise PluginFault(self.stage.name, f"must describe `{name}`: it has no input with the same axes")

    @cached_property
    def _small(self) -> dict[str, np.ndarray]:
        """Tables and single images, such as a flat, are read once for all blocks."""
        arrays = arrays_in(self.inputs())
        return {name: array.values for name, array in arrays.items() if array.ndim < 3 and array.nbytes < _SMALL_BYTES}

    def _with_halo(self, block: slice, length: int) -> slice:
        return _widened(block, self.split.halo, length)

    def _call(self, method: Callable[..., Any], inputs: dict[str, Any], **more: Any) -> Any:
        provided = {
            "scene": self.scene,
            "seed": self.seed,
            "backend": self.backend,
            "destination": self.destination,
            "progress": self.progress,
            "checkpoint": self.checkpoint,
            "callback": self.callback,
            **more,
        }
        wanted = {name: item for name, item in provided.items() if name in arguments(method)}
        values = {name: self._loaded(item) if isinstance(item, xr.DataArray) else item for name, item in inputs.items()}
        return method(**values, **wanted)

    def _loaded(self, array: xr.DataArray) -> Any:
        if not self.disk or array.ndim != 3:
            return array.values
        source = array.variable
        copy = DiskArray(self.disk, array.shape, array.dtype)

        def fill(span: slice) -> None:
            copy[span] = source[span].values

        plane_bytes = 2 * FLOAT_BYTES * copy.plane_size  # as read, and as written
        self.disk.map(fill, len(copy), THICKNESS, plane_bytes, THICKNESS)
        return copy


def _widened(part: slice, halo: int, length: int) -> slice:
    return slice(max(part.start - halo, 0), min(part.stop + halo, length))


def _within(part: slice, outer: slice) -> slice:
    return slice(part.start - outer.start, part.stop - outer.start)


def index(dims: tuple[Any, ...], dim: str, block: slice) -> tuple[slice, ...]:
    return tuple(block if name == dim else slice(None) for name in dims)


def _shape(array: xr.DataArray, dim: str, block: slice) -> tuple[int, ...]:
    return tuple(block.stop - block.start if name == dim else size for name, size in array.sizes.items())
