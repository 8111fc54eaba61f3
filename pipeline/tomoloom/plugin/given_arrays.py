"""Arrays and xarray objects that are given where a path goes. A run saves them, and other work holds them in memory."""

from pathlib import Path
from typing import Any
from uuid import uuid4

import numpy as np
import xarray as xr
import xxhash

from tomoloom.base.digests import digest
from tomoloom.base.errors import InputError
from tomoloom.base.files import DRAFT
from tomoloom.base.types import Array

SCAN_DIMS = ("angle", "row", "column")
VOLUME_DIMS = ("z", "y", "x")
_CALIBRATION = ("flat", "dark")


def is_array_like(item: Any) -> bool:
    """Also PyTorch's tensors, and whatever else NumPy can convert."""
    return hasattr(item, "__array__") and not isinstance(item, np.generic)


def in_order(array: Any) -> Array:
    """Its values. If its axes have the names of a scan's or of a volume's, they come in our order."""
    if isinstance(array, xr.Dataset):
        array = array[_main_name(array)]
    if isinstance(array, xr.DataArray):
        for dims in (SCAN_DIMS, VOLUME_DIMS):
            if set(array.dims) <= set(dims):
                array = array.transpose(*dims, missing_dims="ignore")
    values = np.asarray(array)
    if values.dtype.kind not in "biufc":
        raise InputError(f"the array holds values of type {values.dtype}, not numbers")
    return values


class InMemory(type(Path())):  # type: ignore[misc]
    """Stands for the file that would hold an array."""

    values: Array

    @classmethod
    def of(cls, array: Any) -> "InMemory":
        values = in_order(array)
        path = cls(f"{name_of(values)}.npy")
        path.values = values
        return path

    def __reduce__(self) -> tuple[Any, ...]:
        return InMemory.of, (self.values,)


def name_of(array: Any) -> str:
    """Such as array-3fa9c1d2..., from all that would be saved of it."""
    return _name(_contents(array))


def saved(array: Any, folder: Path) -> Path:
    """A file in the folder that a reader opens as this array: a volume with its coordinates, a scan with its angles."""
    contents = _contents(array)
    if isinstance(contents, xr.DataArray):
        suffix = ".zarr"
    else:
        suffix = ".npz" if len(contents) > 1 else ".npy"
    path = folder / f"{_name(contents)}{suffix}"
    if path.exists():
        return path
    folder.mkdir(parents=True, exist_ok=True)
    draft = folder / f"{DRAFT}{uuid4().hex}{suffix}"
    if isinstance(contents, xr.DataArray):
        contents.to_dataset(name="image").to_zarr(draft, consolidated=False, write_empty_chunks=True)
    elif suffix == ".npz":
        np.savez(draft, allow_pickle=False, **contents)
    else:
        np.save(draft, contents["data"])
    return draft.rename(path)


def _contents(array: Any) -> xr.DataArray | dict[str, Array]:
    """A volume with any coordinates that it has, or else plain arrays by the names that readers know."""
    beside = {}
    if isinstance(array, xr.Dataset):
        beside = {name: array[name] for name in _CALIBRATION if name in array}
        array = array[_main_name(array)]
    if not isinstance(array, xr.DataArray):
        return {"data": in_order(array)}
    if {"y", "x"} <= set(array.dims) <= set(VOLUME_DIMS) and {"y", "x"} <= array.coords.keys():
        return _as_volume(array)
    if set(array.dims) == set(VOLUME_DIMS):
        return xr.DataArray(in_order(array), dims=VOLUME_DIMS)
    contents = {"data": in_order(array)} | {name: in_order(image) for name, image in beside.items()}
    if (angles := angles_of(array)) is not None:
        contents |= angles
    return contents


def angles_of(data: xr.DataArray) -> dict[str, Array] | None:
    """The coordinate `angle`, under the name that a geometry has for its unit."""
    if "angle" not in data.indexes:
        return None
    is_in_radians = str(data["angle"].attrs.get("units", "")).startswith("rad")
    return {"angles_rad" if is_in_radians else "angles_deg": data["angle"].values}


def _as_volume(array: xr.DataArray) -> xr.DataArray:
    """With nothing but what a reader uses. A slice of unknown thickness is as thick as its pixels are wide."""
    coords = {dim: array[dim].variable for dim in VOLUME_DIMS if dim in array.coords}
    values = in_order(array)
    if "z" not in array.dims:
        values = values[None]
        width = abs(float(np.diff(array["x"]).mean()))
        height = coords.get("z", xr.Variable((), 0.0))
        attrs = {"units": array["x"].attrs.get("units", "mm"), "spacing": width, **height.attrs}
        coords["z"] = xr.Variable("z", height.values[None], attrs)
    return xr.DataArray(values, coords, VOLUME_DIMS, attrs={"units": str(array.attrs.get("units", ""))}).drop_encoding()


def _main_name(dataset: xr.Dataset) -> Any:
    """As for a result folder, the image comes first."""
    names: list[Any] = [name for name in ("image", "data") if name in dataset] or list(dataset)
    if len(names) != 1 and "image" not in names:
        raise InputError(f"the dataset has no `image` or `data`: choose one of {', '.join(map(str, names)) or 'none'}")
    return names[0]


def _name(contents: xr.DataArray | dict[str, Array]) -> str:
    if isinstance(contents, xr.DataArray):
        variables = {"image": contents.variable, **contents.coords.variables}
        parts = {str(name): [_digest_of(item.values), repr(item.attrs)] for name, item in variables.items()}
    else:
        parts = {name: [_digest_of(values)] for name, values in contents.items()}
    return f"array-{digest(parts)}"


def _digest_of(values: Array) -> str:
    return f"{values.dtype.str} {values.shape} {xxhash.xxh3_128_hexdigest(np.ascontiguousarray(values).data)}"
