"""The volume in a Zarr store: a plain array, an xarray dataset, or the finest level of an OME-Zarr image."""

from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from tomoloom import InputError, Volume
from tomoloom.formats import SUMMARY, is_ours, millimeters, oriented, read_summary


def is_zarr(path: Path) -> bool:
    """A result folder or a case of a sweep counts, for its image."""
    return is_ours(path / SUMMARY) or any((path / name).is_file() for name in ("zarr.json", ".zarray", ".zgroup"))


def open_zarr_volume(path: Path) -> Volume:
    import zarr

    if is_ours(path / SUMMARY):
        if not (store := read_summary(path)["variables"].get("image")):
            raise InputError("it is the result of a run that made no image")
        path = path / store
    node: Any = zarr.open(path, mode="r")
    if isinstance(node, zarr.Array):
        return _volume(path, "", node.metadata.to_dict().get("dimension_names") or ())
    attributes = dict(node.attrs)
    if multiscales := attributes.get("ome", attributes).get("multiscales"):
        return _finest_level(path, multiscales[0])
    volumes = [name for name, array in node.arrays() if array.ndim >= 3]
    if "image" not in volumes and len(volumes) != 1:
        raise InputError(f"cannot tell which of {', '.join(volumes) or 'no 3D arrays'} is the volume: name it `image`")
    name = "image" if "image" in volumes else volumes[0]
    has_dims = node[name].metadata.to_dict().get("dimension_names") or "_ARRAY_DIMENSIONS" in node[name].attrs
    return _labeled(path, name) if has_dims else _volume(path, name, ())


def _axes(names: Any, count: int) -> tuple[int, ...]:
    """Where z, y and x are: by name, or else last."""
    if count < 3:
        raise InputError(f"it holds an array with {count} axes, not a volume")
    names = [str(name).lower() for name in names]
    return tuple(map(names.index, "zyx")) if set("zyx") <= set(names) else tuple(range(count - 3, count))


def _sizes(lengths: list[float]) -> tuple[float, float, float] | None:
    return (abs(lengths[0]), abs(lengths[1]), abs(lengths[2])) if all(lengths) else None


def _volume(path: Path, name: str, dims: Any, voxel_mm: tuple[float, float, float] | None = None) -> Volume:
    import zarr

    array = zarr.open_array(path / name, mode="r")
    axes = _axes(dims, array.ndim)
    frames = oriented(lambda index: np.asarray(array[index]), array.shape, array.dtype, axes, chunks=array.chunks)
    return Volume(frames, [path], voxel_mm, str(array.attrs.get("units", "")))


def _finest_level(path: Path, image: dict[str, Any]) -> Volume:
    level = image["datasets"][0]
    axes = [axis if isinstance(axis, dict) else {"name": axis} for axis in image.get("axes", ())]
    names, scale = [axis["name"] for axis in axes], np.ones(len(axes))
    if not axes:
        return _volume(path, level["path"], ())
    for step in (*level.get("coordinateTransformations", ()), *image.get("coordinateTransformations", ())):
        scale *= step.get("scale", 1)
    lengths = [
        float(scale[axis]) * (millimeters(axes[axis].get("unit") or "") or 0) for axis in _axes(names, len(axes))
    ]
    return _volume(path, level["path"], names, _sizes(lengths))


def _labeled(path: Path, name: str) -> Volume:
    """An xarray variable, whose coordinates give the voxel size and the direction of each axis."""
    image = xr.open_zarr(path, chunks=None, consolidated=False)[name]
    axes = _axes(image.dims, image.ndim)
    coordinates = [image[image.dims[axis]] for axis in axes]
    steps = [_step(coordinate) for coordinate in coordinates]
    units = [
        coordinate.attrs.get("units", "mm" if coordinate.name in image.coords else "") for coordinate in coordinates
    ]
    descending, chunks = tuple(step < 0 for step in steps), image.encoding.get("chunks")
    frames = oriented(lambda index: image[index].values, image.shape, image.dtype, axes, descending, chunks)
    lengths = [step * (millimeters(unit) or 0) for step, unit in zip(steps, units, strict=True)]
    return Volume(frames, [path], _sizes(lengths), str(image.attrs.get("units", "")))


def _step(coordinate: xr.DataArray) -> float:
    steps = np.diff(coordinate.values.astype(float))
    if not len(steps):
        return float(coordinate.attrs.get("spacing", 0))
    if np.ptp(steps) > 0.01 * abs(steps.mean()):
        raise InputError(f"its {coordinate.name} coordinates are unevenly spaced")
    return float(steps.mean())
