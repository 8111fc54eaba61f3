"""The volume in a Zarr store: a plain array, an xarray dataset, an OME-Zarr image, or a result folder."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

import tomoloom
from tomoloom import Doubt, Facts, InputError, Reader, Volume
from tomoloom.formats import Frames, fetch
from tomoloom_plugins.read.named_arrays import Stored, main_array
from tomoloom_plugins.read.volumes.coordinates import Axis, on_axes, unpacked
from tomoloom_plugins.read.volumes.placement import LPS

_METADATA = ("zarr.json", ".zarray", ".zgroup", ".zattrs")
_SIGNATURE_WITHIN_BYTES = 400


class ZarrReader(Reader):
    """A Zarr array, an xarray store, the finest level of OME-Zarr, or the image in a result folder.

    It must have one channel. Stores from bioformats2raw are read too.
    """

    name = "zarr"
    suffixes = (".zarr",)
    priority = 2

    def accepts(self, path: Path) -> bool:
        return super().accepts(path) or _is_result(path) or bool(_metadata(path))

    def open(self, path: Path, dataset: str | None = None, time_index: int | None = None) -> Volume:
        if _is_result(path):
            return _of_result(path, dataset or "image")
        return _of_store(path, dataset, time_index)


def _metadata(node: Path) -> list[Path]:
    return [node / name for name in _METADATA if (node / name).is_file()]


def _is_result(folder: Path) -> bool:
    """Finished or not. A case of a sweep counts."""
    summary = folder / "summary.json"
    if not summary.is_file():
        return (folder / "store/tomoloom.json").is_file()
    with summary.open("rb") as file:
        return b'"generator": "tomoloom' in file.read(_SIGNATURE_WITHIN_BYTES)


def _of_result(folder: Path, name: str) -> Volume:
    result = tomoloom.open_result(folder)
    if name not in result.attrs["summary"]["variables"] or result[name].ndim != 3:
        raise InputError(f"it is the result of a sweep, or of a run that made or kept no volume `{name}`")
    image = result[name]
    files = [folder / result.attrs["summary"]["variables"][name]]
    return _on_coordinates(Volume(Frames.of(image.variable), files, units=image.attrs.get("units", "")), image)


def _of_store(path: Path, dataset: str | None, time_index: int | None) -> Volume:
    import zarr

    node: Any = zarr.open(path, mode="r")
    if isinstance(node, zarr.Array):
        return _of_array(path, time_index)
    attributes = node.attrs.get("ome", node.attrs)
    if dataset is not None and isinstance(node.get(dataset), zarr.Group):
        return _of_store(path / dataset, None, time_index)
    if dataset is None and "bioformats2raw.layout" in attributes:
        images = sorted((name for name in node.group_keys() if name.isdigit()), key=int)
        if len(images) != 1:
            raise InputError(f"it holds {len(images)} images: choose one of {', '.join(images[:8])} with `dataset`")
        return _of_store(path / images[0], None, time_index)
    if dataset is None and attributes.get("multiscales"):
        return _finest_level(path, attributes["multiscales"][0], time_index)
    arrays = {name: Stored(array) for name, array in node.arrays() if array.ndim >= 3}
    if dataset is not None and dataset in node:
        arrays[dataset] = Stored(node[dataset])
    return _of_array(path / main_array(arrays, dataset), time_index)


def _of_array(path: Path, time_index: int | None, names: Any = None) -> Volume:
    """With its coordinates, if it lies in a group that xarray wrote."""
    import zarr

    array = zarr.open_array(path, mode="r")
    dims: Any = array.metadata.to_dict().get("dimension_names") or array.attrs.get("_ARRAY_DIMENSIONS") or ()
    axes = _axes(names or dims, array.ndim)
    frames = unpacked(Frames.of(array, axes, time_index), array.attrs)
    volume = Volume(frames, [path], units=str(array.attrs.get("units", "")), facts=_missing_chunks(array))
    coordinates = [path.parent / dims[axis] for axis in axes if dims and dims[axis]]
    fetch(*coordinates, *(path.parent / name for name in _METADATA))
    if len(coordinates) < 3 or not all(map(_metadata, coordinates)):
        return volume
    image = xr.open_zarr(path.parent, chunks=None, consolidated=False)[path.name]
    return _on_coordinates(replace(volume, files=[path, *coordinates]), image, axes)


def _missing_chunks(array: Any) -> Facts:
    """Zarr leaves out a chunk that is all zeros, and reads one that has been lost as zeros too."""
    missing = array.nchunks - array.nchunks_initialized
    if missing <= 0:
        return {}
    count = f"{missing:,} of its {array.nchunks:,} chunks are missing"
    if [codec.to_dict()["name"] for codec in array.compressors if hasattr(codec, "to_dict")] == ["crc32c"]:
        raise InputError(f"{count}, and tomoloom, which wrote it, leaves none out")
    return {"missing_chunks": Doubt(f"In the Zarr store, {count}. They were blank, or have been lost.", "scan")}


def _axes(names: Any, count: int) -> list[int]:
    """Where z, y and x are: by name, or else last."""
    if count < 3:
        raise InputError(f"it holds an array with {count} axes, not a volume")
    names = [str(name).lower() for name in names]
    return [names.index(name) for name in "zyx"] if set("zyx") <= set(names) else list(range(count))[-3:]


def _on_coordinates(volume: Volume, image: xr.DataArray, axes: Any = (0, 1, 2)) -> Volume:
    z, y, x = (image[image.dims[axis]] for axis in axes)
    along = [Axis(item.values, item.attrs.get("units", "mm"), item.attrs.get("spacing")) for item in (z, y, x)]
    return on_axes(volume, along, z.attrs.get("to_ras"))


def _finest_level(path: Path, image: dict[str, Any], time_index: int | None) -> Volume:
    level = image["datasets"][0]
    described = [axis if isinstance(axis, dict) else {"name": axis} for axis in image.get("axes", ())]
    names = [axis["name"] for axis in described]
    volume = _of_array(path / level["path"], time_index, names)
    volume = replace(volume, files=[*_metadata(path), *volume.files])
    if volume.voxel_mm or not described:
        return volume

    scale = np.ones(len(names))
    start = np.zeros(len(names))
    for step in (*level.get("coordinateTransformations", ()), *image.get("coordinateTransformations", ())):
        if step["type"] not in ("scale", "translation", "identity"):
            raise InputError(f"its coordinateTransformations have the type {step['type']}, which is not supported")
        scale = scale * step.get("scale", 1)
        start = start * step.get("scale", 1) + step.get("translation", 0)
    axes = [
        Axis(start[axis] + scale[axis] * np.arange(length), described[axis].get("unit") or "", scale[axis])
        for axis, length in zip(_axes(names, len(names)), volume.frames.shape, strict=True)
    ]
    return on_axes(volume, axes, LPS)  # as ITK takes them
