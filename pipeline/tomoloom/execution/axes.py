"""Holds the axes of a step's arrays to the contract. The messages are for the stage's author."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

from tomoloom.execution.outputs import NUMBER_KINDS, VOLUMES, PluginFault
from tomoloom.plugin.facts import Fact
from tomoloom.plugin.origins import table_of
from tomoloom.plugin.scene import arrays_in

_SPACING_TOLERANCE = 1e-3  # relative; a plain choice, far over the rounding of coordinates


def require_description(stage: str, described: Any) -> None:
    """Of what `describe` returned."""
    if described is None:
        return
    if not isinstance(described, Mapping):
        raise PluginFault(stage, f"described itself by {type(described).__name__}, not by a dict")
    for name, item in described.items():
        if not isinstance(item, xr.DataArray | Fact):
            raise PluginFault(stage, f"described `{name}` by {type(item).__name__}, not by a template or a fact")
    require_sound_axes(stage, arrays_in(described))


def require_sound_axes(stage: str, arrays: Mapping[str, xr.DataArray]) -> None:
    """A step's arrays are stored as one dataset, in which each axis has one length and one set of coordinates."""
    require_even_tables(stage, arrays)
    first_with: dict[Any, str] = {}
    for name, array in arrays.items():
        if fault := _own_fault(name, array):
            raise PluginFault(stage, f"gave `{name}` {fault}")
        for dim in array.dims:
            if dim in arrays:
                raise PluginFault(stage, f"gave both an array and an axis the name `{dim}`")
            first = first_with.setdefault(dim, name)
            if first != name and not _share_axis(arrays[first], array, dim):
                raise PluginFault(stage, f"gave `{first}` and `{name}` different axes that are both named `{dim}`")


def require_even_tables(stage: str, variables: Mapping[str, xr.DataArray]) -> None:
    rows: dict[str, int] = {}
    for name, array in variables.items():
        table = table_of(name, array)
        if table and rows.setdefault(table, array.size) != array.size:
            raise PluginFault(stage, f"gave `{name}` {array.size} rows, but the table `{table}` has {rows[table]}")


def _own_fault(name: str, array: xr.DataArray) -> str | None:
    coordinates = array.coords.variables
    for axis, values in coordinates.items():
        if values.ndim and values.dtype.kind not in NUMBER_KINDS:
            return f"coordinates `{axis}` that are not numbers"
    if name not in VOLUMES:
        return None
    advice = "`like` and `volume_template` describe a volume"
    if array.dims != ("z", "y", "x"):
        return f"the axes {array.dims}, not z, y and x: {advice}"
    for axis in array.dims:
        if axis not in coordinates or not _rises_by_its_spacing(coordinates[axis]):
            return f"no coordinates `{axis}` that have `units` and rise by their `spacing`: {advice}"
    return None


def _rises_by_its_spacing(coordinate: xr.Variable) -> bool:
    if not {"units", "spacing"} <= coordinate.attrs.keys():
        return False
    errors = np.diff(coordinate.values) / coordinate.attrs["spacing"] - 1
    return bool(np.all(np.abs(errors) < _SPACING_TOLERANCE))


def _share_axis(first: xr.DataArray, second: xr.DataArray, dim: Any) -> bool:
    if first.sizes[dim] != second.sizes[dim]:
        return False
    if dim not in first.coords or dim not in second.coords:
        return True
    return np.array_equal(first.coords.variables[dim], second.coords.variables[dim])
