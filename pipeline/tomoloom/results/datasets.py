"""A result as a lazy dataset. That of a sweep has an axis for each thing that was varied."""

import warnings
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from os.path import normpath
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from tomoloom.arrays.lazy import Key, LazyArray
from tomoloom.base.errors import InputError
from tomoloom.base.types import Array
from tomoloom.plugin.facts import FACTS_JSON
from tomoloom.plugin.scene import Scene
from tomoloom.results.table import case_rows, flat
from tomoloom.store.chunks import Damaged, chunks_for
from tomoloom.store.entry import Entry

_OPTIONS_OF_SEL = {"method", "tolerance", "drop"}


def by_precedence(names: Iterable[str]) -> list[str]:
    """Variables in the order in which they claim the names of their axes: `image` and `data` come first."""
    return sorted(names, key=lambda name: (name not in ("image", "data"), name))


def run_dataset(scene: Scene, summary: dict[str, Any], token: str) -> xr.Dataset:
    """Dask tells its arrays from those of other results by the `token`."""
    result = xr.Dataset(attrs={"summary": summary, **FACTS_JSON.dump_python(scene.facts, mode="json")})
    for name in by_precedence(scene.variables):
        array = _with_free_axes(scene[name], name, result)
        result[name] = array.chunk(_chunks(array, scene[name]), token=f"{token}/{name}")
    return result


def held_dataset(arrays: Mapping[str, xr.DataArray], summary: dict[str, Any]) -> xr.Dataset:
    """Of one step's arrays in memory. They share their axes, so there is nothing to align."""
    return xr.Dataset(arrays, attrs={"summary": summary})


def sweep_dataset(folder: Path, summary: dict[str, Any]) -> xr.Dataset:
    """The table, and each volume or scan that lies on the same grid in all cases."""
    axes = summary["sweep"]
    for axis in axes.keys() & _OPTIONS_OF_SEL:
        fault = f".sel({axis}=...) selects nothing, since xarray has an option of that name"
        warnings.warn(f'{fault}: write .sel({{"{axis}": ...}}), or give the step another id', stacklevel=3)
    shape = tuple(map(len, axes.values()))
    result = xr.Dataset(coords=axes, attrs={"summary": summary})

    table = pd.DataFrame(map(flat, case_rows(summary)))
    for name, column in table.drop(columns=list(axes)).dropna(axis="columns", how="all").items():
        cells = column.to_numpy(float) if pd.api.types.is_numeric_dtype(column) else np.array(list(column.fillna("")))
        result[name] = tuple(axes), cells.reshape(shape)

    for name in summary["stacked"]:
        groups = [case["variables"].get(name) for case in summary["cases"]]
        first = _opened(folder, next(filter(None, groups)), name)
        model = _with_free_axes(first, name, result)
        stack = _Stack(folder, name, np.reshape(groups, shape), (*shape, *model.shape), model.dtype)
        variable = xr.Variable((*axes, *model.dims), stack.for_xarray(), model.attrs)
        chunks = dict.fromkeys(axes, 1) | _chunks(model, first)
        result[name] = xr.DataArray(variable, model.coords).chunk(chunks, token=f"{folder}/{name}/{groups}")
    return result


def _with_free_axes(array: xr.DataArray, name: str, result: xr.Dataset) -> xr.DataArray:
    """A variable that lies on another grid than those in the result gets axes of its own, such as `truth_z`."""
    clashes = [dim for dim in array.dims if dim in result.dims and not array[dim].equals(result[dim])]
    return array.rename({dim: f"{name}_{dim}" for dim in clashes})


def _chunks(array: xr.DataArray, stored: xr.DataArray) -> dict[Any, int]:
    """Those of the store, or the blocks in which it is made again, by the names that the axes have now."""
    blocks = stored.encoding.get("preferred_chunks")
    return dict(zip(array.dims, blocks.values() if blocks else chunks_for(stored), strict=True))


def _opened(folder: Path, group: str, name: str) -> xr.DataArray:
    path = Path(normpath(folder / group))
    arrays = Entry(path.parent, path.stem).opened(fact_names=())
    if name not in arrays:
        raise Damaged(path / name)
    return arrays[name]


@dataclass(frozen=True, eq=False)
class _Stack(LazyArray):
    """One variable of all cases. A case's entry is opened only when it is read."""

    folder: Path
    name: str
    groups: Array
    """The way to each case's group in the store, or None for one that failed."""
    shape: tuple[int, ...]
    dtype: np.dtype

    def read(self, key: Key) -> Array:
        selected_shape = np.broadcast_to(0, self.shape)[key].shape
        values = np.empty(selected_shape, self.dtype)
        if not values.size:
            return values
        among_cases = key[: self.groups.ndim]
        within_case = key[self.groups.ndim :]
        for position, group in np.ndenumerate(np.asarray(self.groups[among_cases])):
            if group is None:
                raise InputError(f"a case that failed has no `{self.name}`: select the others, whose `error` is empty")
            values[position] = _opened(self.folder, group, self.name)[within_case].values
        return values
