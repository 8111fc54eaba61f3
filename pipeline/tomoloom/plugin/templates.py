"""Descriptions of arrays: their axes, type and unit, without their values."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any, Literal

import numpy as np
import xarray as xr
from numpy.typing import DTypeLike

from tomoloom.base.errors import InputError
from tomoloom.base.types import Array
from tomoloom.operators.geometry import Geometry, Grid
from tomoloom.plugin.given_arrays import SCAN_DIMS, VOLUME_DIMS

Quantity = Literal["counts", "transmission", "line_integrals"]
_MOST_CLASSES = 256  # that labels of one byte can have
_REMEMBERED_GRIDS = 16  # a plain choice
_ANGLE_DECIMALS = 9  # drops the rounding errors of the way through radians


def template(sizes: Mapping[Any, int], dtype: DTypeLike = np.float32, coords: Any = None, **attrs: Any) -> xr.DataArray:
    """The description of an array with these axes and their sizes. It takes no memory."""
    zeros = np.broadcast_to(np.zeros((), dtype), tuple(sizes.values()))
    return xr.DataArray(zeros, coords, tuple(sizes), attrs=attrs)


def like(variable: xr.DataArray, dtype: DTypeLike = np.float32, **attrs: Any) -> xr.DataArray:
    """The description of an array with a variable's axes and coordinates, and none of its attributes."""
    return template(variable.sizes, dtype, variable.coords, **attrs)


def volume_template(grid: Grid, unit: str = "mm", dtype: DTypeLike = np.float32, **attrs: Any) -> xr.DataArray:
    """The description of a volume on a grid, whose lengths are in `mm` or `pixel`. Its values are per that unit."""
    hashable = Grid(tuple(grid.shape), tuple(grid.voxel_mm), tuple(grid.center_mm))  # type: ignore[arg-type]
    volume = _bare_volume(hashable, unit, np.dtype(dtype)).copy(deep=False)
    volume.attrs = {"units": f"1/{unit}", **attrs}
    return volume


@lru_cache(maxsize=_REMEMBERED_GRIDS)
def _bare_volume(grid: Grid, unit: str, dtype: np.dtype) -> xr.DataArray:
    """Indexing its axes takes a millisecond, which counts in a loop over single slices."""
    coords = {
        dim: (dim, centers, {"units": unit, "spacing": float(size)})
        for dim, centers, size in zip(VOLUME_DIMS, grid.axes, grid.voxel_mm, strict=True)
    }
    return template(dict(zip(VOLUME_DIMS, grid.shape, strict=True)), dtype, coords)


def data_template(geometry: Geometry, quantity: Quantity, dtype: DTypeLike = np.float32) -> xr.DataArray:
    """The description of a scan's projections."""
    degrees = np.degrees(np.unwrap(geometry.angles)).round(_ANGLE_DECIMALS)
    sizes = dict(zip(SCAN_DIMS, geometry.shape, strict=True))
    return template(sizes, dtype, {"angle": ("angle", degrees, {"units": "degree"})}, quantity=quantity)


def grid_of(volume: xr.DataArray) -> Grid:
    """The voxels of a volume, from its coordinates."""
    axes = [volume[dim] for dim in VOLUME_DIMS]
    voxel_mm = tuple(axis.attrs["spacing"] for axis in axes)
    center_mm = tuple(float(axis.values[0] + axis.values[-1]) / 2 for axis in axes)
    return Grid(volume.shape, voxel_mm, center_mm)  # type: ignore[arg-type]


def affine_of(volume: xr.DataArray) -> Array:
    """The 4 x 4 map from a voxel's indices (x, y, z, 1) to right, anterior and superior, as in NIfTI and 3D Slicer.

    A volume that was read keeps the map from its coordinates to that system in the attribute `to_ras` of its z axis.
    For any other volume, that map is the identity.
    """
    grid = grid_of(volume)
    to_coordinates = np.diag([*grid.voxel_mm[::-1], 1.0])
    to_coordinates[:3, 3] = grid.corners[0]
    return np.array(volume.z.attrs.get("to_ras", np.eye(4))) @ to_coordinates


def require_label(labels: xr.DataArray, label: int) -> None:
    """Raise InputError if the labels have no class with this number."""
    classes = labels.attrs.get("classes", _MOST_CLASSES)
    if label >= classes:
        raise InputError(f"there is no label {label}: the classes are 0 to {classes - 1}")


def unit_of(volume: xr.DataArray) -> str:
    """The unit that ends the name of a length: `mm`, or `px` if the volume has no known voxel size."""
    return "mm" if volume.z.attrs["units"] == "mm" else "px"
