"""Calls a stage on one block: cuts its inputs, and trims the halo from its outputs."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import numpy as np
import xarray as xr

from tomoloom.arrays.disk import Disk, DiskArray
from tomoloom.base.threads import spans
from tomoloom.operators.backend import Backend
from tomoloom.plugin.facts import merged
from tomoloom.plugin.scene import Outputs, Scene, arrays_in
from tomoloom.plugin.stage import Blocks, Split, Stage
from tomoloom.plugin.templates import like
from tomoloom.store.chunks import THICKNESS

_PROVIDED = {"scene", "block", "seed", "backend", "destination", "progress", "checkpoint", "parts"}
_UNIT_ATTRIBUTES = ("units", "quantity")
_SMALL_BYTES = 2**25


def arguments(method: Callable[..., Any]) -> dict[str, bool]:
    """The names that a stage's method asks for, and whether each is required."""
    return _arguments(getattr(method, "__func__", method), inspect.ismethod(method))


@cache
def _arguments(function: Callable[..., Any], is_bound: bool) -> dict[str, bool]:
    return {
        item.name: item.default is item.empty for item in [*inspect.signature(function).parameters.values()][is_bound:]
    }


@dataclass(frozen=True)
class Job:
    """One phase of a step, with all that it may ask for."""

    stage: Stage
    scene: Scene
    seed: int = 0
    backend: Backend = "cpu"
    destination: Any = None
    progress: Callable[[int, int], None] | None = None
    checkpoint: Any = None
    disk: Disk | None = None
    """Where to put the volumes that `run` is given, if not in memory."""

    def inputs(self, method: Callable[..., Any] | None = None) -> dict[str, Any]:
        """What a method (by default `run`) takes from the scene. Raises if something is missing."""
        wanted = arguments(method or self.stage.run)
        return {
            name: self.scene[name]
            for name, required in wanted.items()
            if name not in _PROVIDED and (required or name in self.scene)
        }

    def arrays(self) -> list[xr.DataArray]:
        return list(arrays_in(self.inputs()).values())

    def templates(self) -> dict[str, xr.DataArray] | None:
        """Of the arrays that it is known to give; None if it gives nothing at all, and need not run."""
        described = self.stage.describe(self.scene)
        if described is None and isinstance(self.stage.access(), Blocks):  # the thinnest block shows them
            return self.templates_for(self.part(slice(0, 1), self.length([])), {})
        return None if described == {} else arrays_in(described or {})

    def templates_for(self, outputs: Outputs, described: dict[str, xr.DataArray]) -> dict[str, xr.DataArray]:
        """One for each array that was given, whether the stage described it or not."""
        return {
            name: item
            if isinstance(item, xr.DataArray)
            else described[name]
            if name in described
            else self._like(name, item)
            for name, item in outputs.items()
            if isinstance(item, np.ndarray | xr.DataArray | DiskArray)
        }

    def length(self, outputs: list[xr.DataArray]) -> int:
        """The extent of the dimension that is split."""
        dim = self.split.dim
        for array in (*outputs, *self.arrays(), *self.scene.variables.values()):
            if dim in array.dims:
                return array.sizes[dim]
        raise ValueError(f"`{self.stage.name}` splits along `{dim}`, which none of its arrays has")

    def whole(self) -> Outputs:
        return self._call(self.stage.run, self.inputs())

    def combine(self, parts: list[Any]) -> Outputs:
        return self._call(self.stage.combine, self.inputs(self.stage.combine), parts=parts)

    def part(self, block: slice, length: int) -> Any:
        """What `run` returns for a block with its halo."""
        dim, seen = self.split.dim, self._with_halo(block, length)
        inputs, cuts = self.inputs(), {dim: seen}
        takes_rows = any("row" in array.dims for array in self.arrays())
        if "geometry" in inputs or (dim == "z" and takes_rows):
            geometry = self.scene["geometry"]
            if dim == "z":
                geometry, cuts["row"] = geometry.slab(seen)
            elif dim in ("angle", "row"):
                geometry = geometry.views(seen) if dim == "angle" else geometry.window(seen)
            inputs |= {"geometry": geometry} if "geometry" in inputs else {}
        for name, array in arrays_in(inputs).items():
            cut = tuple(cuts.get(str(axis), slice(None)) for axis in array.dims)
            inputs[name] = self._small[name][cut].copy() if name in self._small else array.variable[cut].values
        return self._call(self.stage.run, inputs, block=block)

    def block(self, block: slice, length: int, templates: dict[str, xr.DataArray]) -> Outputs:
        """A block of each output."""
        outputs = self.part(block, length)
        dim, seen = self.split.dim, self._with_halo(block, length)
        for name, values in outputs.items():
            if isinstance(values, np.ndarray):
                self.require_shape(name, values, _shape(templates[name], dim, seen))
                inner = slice(block.start - seen.start, block.stop - seen.start)
                outputs[name] = values[index(templates[name].dims, dim, inner)]
        return outputs

    def in_pieces(self, block: slice, thickness: int, length: int, templates: dict[str, xr.DataArray]) -> Outputs:
        """The same as `block`, from thinner ones."""
        dim, size = self.split.dim, block.stop - block.start
        if thickness >= size:
            return self.block(block, length, templates)
        arrays = {name: np.empty(_shape(model, dim, block), model.dtype) for name, model in templates.items()}
        facts: list[Any] = []
        for piece in spans(size, thickness):
            facts.append(self.block(slice(block.start + piece.start, block.start + piece.stop), length, templates))
            for name, array in arrays.items():
                array[index(templates[name].dims, dim, piece)] = facts[-1].pop(name)
        return {**arrays, **merged(facts)}

    def require_shape(self, name: str, values: Any, shape: tuple[int, ...]) -> None:
        if values.shape != shape:
            raise ValueError(f"`{self.stage.name}` gave `{name}` the shape {values.shape}, not {shape}")

    def _like(self, name: str, values: Any) -> xr.DataArray:
        models = [self.scene.variables.get(name), *self.arrays()]
        model = next((model for model in models if model is not None and model.ndim == values.ndim), None)
        if model is None:
            raise ValueError(f"`{self.stage.name}` must describe `{name}`: it has no input with the same axes")
        inherited = {key: model.attrs[key] for key in _UNIT_ATTRIBUTES if key in model.attrs and model is models[0]}
        return like(model, values.dtype, **inherited)

    @property
    def split(self) -> Split:
        access = self.stage.access()
        assert isinstance(access, Split)
        return access

    @cached_property
    def _small(self) -> dict[str, np.ndarray]:
        """Tables and single images, such as a flat, are read once for all blocks."""
        arrays = arrays_in(self.inputs())
        return {name: array.values for name, array in arrays.items() if array.ndim < 3 and array.nbytes < _SMALL_BYTES}

    def _with_halo(self, block: slice, length: int) -> slice:
        return slice(max(block.start - self.split.halo, 0), min(block.stop + self.split.halo, length))

    def _call(self, method: Callable[..., Any], inputs: dict[str, Any], **more: Any) -> Any:
        provided = {
            "scene": self.scene,
            "seed": self.seed,
            "backend": self.backend,
            "destination": self.destination,
            "checkpoint": self.checkpoint,
            **more,
        }
        provided["progress"] = self.progress or (lambda done, total: None)
        names = arguments(method)
        values = {name: self._values(item) if isinstance(item, xr.DataArray) else item for name, item in inputs.items()}
        return method(**values, **{name: item for name, item in provided.items() if name in names})

    def _values(self, array: xr.DataArray) -> Any:
        if not self.disk or array.ndim != 3:
            return array.values
        source, copy = array.variable, DiskArray(self.disk, array.shape, array.dtype)
        self.disk.map(
            lambda span: copy.__setitem__(span, source[span].values),
            len(copy),
            THICKNESS,
            8 * copy.plane_size,
            THICKNESS,
        )
        return copy


def index(dims: tuple[Any, ...], dim: str, block: slice) -> tuple[slice, ...]:
    return tuple(block if name == dim else slice(None) for name in dims)


def _shape(array: xr.DataArray, dim: str, block: slice) -> tuple[int, ...]:
    return tuple(block.stop - block.start if name == dim else size for name, size in array.sizes.items())
