"""Descriptions of arrays: their axes, type and unit, without their values."""

from collections.abc import Mapping
from typing import Any, Literal

import numpy as np
import xarray as xr
from numpy.typing import DTypeLike

from tomoloom.base.errors import InputError
from tomoloom.operators.geometry import Geometry, Grid

Quantity = Literal["counts", "transmission", "line_integrals"]


def template(sizes: Mapping[Any, int], dtype: DTypeLike = np.float32, coords: Any = None, **attrs: Any) -> xr.DataArray:
    """The description of an array; it takes no memory."""
    return xr.DataArray(np.broadcast_to(np.zeros((), dtype), tuple(sizes.values())), coords, tuple(sizes), attrs=attrs)


def like(variable: xr.DataArray, dtype: DTypeLike = np.float32, **attrs: Any) -> xr.DataArray:
    return template(variable.sizes, dtype, variable.coords, **attrs)


def volume_template(grid: Grid, unit: str = "mm", dtype: DTypeLike = np.float32, **attrs: Any) -> xr.DataArray:
    coords = {
        dim: (dim, axis, {"units": unit, "spacing": float(size)})
        for dim, axis, size in zip("zyx", grid.axes, grid.voxel_mm, strict=True)
    }
    return template(dict(zip("zyx", grid.shape, strict=True)), dtype, coords, **{"units": f"1/{unit}", **attrs})


def data_template(geometry: Geometry, quantity: Quantity, dtype: DTypeLike = np.float32) -> xr.DataArray:
    degrees = np.degrees(np.unwrap(geometry.angles)).round(9)
    sizes = dict(zip(("angle", "row", "column"), geometry.shape, strict=True))
    return template(sizes, dtype, {"angle": ("angle", degrees, {"units": "degree"})}, quantity=quantity)


def grid_of(volume: xr.DataArray) -> Grid:
    axes = [volume[dim] for dim in "zyx"]
    return Grid(
        volume.shape,  # type: ignore[arg-type]
        tuple(axis.attrs["spacing"] for axis in axes),
        tuple(float(axis[0] + axis[-1]) / 2 for axis in axes),  # type: ignore[arg-type]
    )


def require_label(labels: xr.DataArray, label: int) -> None:
    if label >= labels.attrs.get("classes", 256):
        raise InputError(f"there is no label {label}: the classes are 0 to {labels.attrs['classes'] - 1}")


def unit_of(volume: xr.DataArray) -> str:
    return "mm" if volume.z.attrs["units"] == "mm" else "px"
