"""A Zarr 3 group of arrays that xarray opens."""

import json
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
import xxhash

from tomoloom.base.files import write_atomically
from tomoloom.store.chunks import GZIP_LEVEL, SEPARATOR, ChunkedArray, Damaged, DroppedArray, chunks_for

METADATA = "zarr.json"
_GZIP = {"name": "gzip", "configuration": {"level": GZIP_LEVEL}}


def open_arrays(group: Path) -> dict[str, xr.DataArray]:
    """Lazy arrays that check every chunk they read."""
    return _with_coords(_variables(group, nodes_in(group)))


def open_absent(group: Path, nodes: Mapping[str, Any], place: Path) -> dict[str, xr.DataArray]:
    """Arrays of which the group has only the coordinates. Their chunks are looked for in the group at `place`."""
    arrays = _with_coords(_variables(group, nodes_in(group)) | _variables(place, nodes, DroppedArray))
    return {name: arrays[name] for name in nodes}


def _variables(
    group: Path, nodes: Mapping[str, Any], kind: type[ChunkedArray] = ChunkedArray
) -> dict[str, xr.Variable]:
    return {
        name: xr.Variable(node["dimension_names"], _array(group / name, node, kind).for_xarray(), node["attributes"])
        for name, node in nodes.items()
    }


def _with_coords(variables: dict[str, xr.Variable]) -> dict[str, xr.DataArray]:
    if not variables:  # even an empty dataset takes long beside a small step
        return {}
    return {str(name): array for name, array in xr.Dataset(variables).items()}


def create_arrays(
    group: Path, templates: Mapping[str, xr.DataArray], absent: Collection[str] = ()
) -> dict[str, ChunkedArray]:
    """Arrays to write into. Chunks that an interrupted run wrote stay. Of the `absent`, only coordinates are stored."""
    if not templates:
        return {}
    coords = {
        str(name): coord
        for array in templates.values()
        for name, coord in array.coords.variables.items()
        if coord.ndim  # a single one, as `isel` leaves it, belongs to no axis
    }
    new = {name: node_of(array) for name, array in (*coords.items(), *templates.items()) if name not in absent}
    for name, node in new.items():  # they count only once the group lists them
        (group / name).mkdir(parents=True, exist_ok=True)
        (group / name / METADATA).write_text(json.dumps(node))
    group.mkdir(parents=True, exist_ok=True)
    _list(group, nodes_in(group) | new)
    arrays = {name: _array(group / name, node) for name, node in new.items()}
    for name, coord in coords.items():
        arrays[name].write(arrays[name].everything, coord.values)
    return {name: arrays[name] for name in templates if name not in absent}


def move_out(group: Path, names: Collection[str], place: Path) -> None:
    """No trace of these arrays stays in the group, since other readers would take missing chunks for zeros."""
    _list(group, {name: node for name, node in nodes_in(group).items() if name not in names})
    place.mkdir()
    for name in names:
        (group / name).rename(place / name)


def _list(group: Path, nodes: Mapping[str, Any]) -> None:
    listing = {"kind": "inline", "must_understand": False, "metadata": nodes}
    root = {"zarr_format": 3, "node_type": "group", "attributes": {}, "consolidated_metadata": listing}
    write_atomically(group / METADATA, json.dumps(root))


def forget_arrays(group: Path) -> None:
    """Empty the group's list, and keep its chunks for the arrays that are created again."""
    (group / METADATA).unlink(missing_ok=True)


def metadata_digest(group: Path) -> str:
    """Of the group's own list, and of the copy that each array has for other readers."""
    hasher = xxhash.xxh3_64()
    for path in [group / METADATA, *sorted(group.glob(f"*/{METADATA}"))]:
        with suppress(FileNotFoundError):
            hasher.update(path.read_bytes())
    return hasher.hexdigest()


def find_damage(group: Path, changed_after_ns: int | None = None) -> Path | None:
    """A chunk that is missing or cut short, or that has been changed after this time and fails its checksum."""
    for name, node in nodes_in(group).items():
        if damaged := _array(group / name, node).find_damage(changed_after_ns):
            return damaged
    return None


def node_of(array: xr.DataArray | xr.Variable) -> dict[str, Any]:
    """An array's metadata in Zarr 3. Zarr itself took longer to write this than a small step does to run."""
    is_labels = array.dims[-3:] == ("z", "y", "x") and array.dtype.kind in "biu"
    compression = [_GZIP] if is_labels else []
    return {
        "zarr_format": 3,
        "node_type": "array",
        "shape": array.shape,
        "data_type": array.dtype.name,
        "fill_value": [0.0, 0.0] if array.dtype.kind == "c" else array.dtype.type(0).item(),
        "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": chunks_for(array)}},
        "chunk_key_encoding": {"name": "default", "configuration": {"separator": SEPARATOR}},
        "codecs": [{"name": "bytes", "configuration": {"endian": "little"}}, *compression, {"name": "crc32c"}],
        "dimension_names": [str(dim) for dim in array.dims],
        "attributes": {key: _plain(item) for key, item in array.attrs.items()},
    }


def _plain(attribute: Any) -> Any:
    return attribute.tolist() if isinstance(attribute, np.generic | np.ndarray) else attribute


def nodes_in(group: Path) -> dict[str, Any]:
    try:
        listing = json.loads((group / METADATA).read_bytes()).get("consolidated_metadata")
    except FileNotFoundError:
        return {}
    except ValueError:
        raise Damaged(group / METADATA) from None
    return listing["metadata"] if listing else {}


def _array(folder: Path, node: dict[str, Any], kind: type[ChunkedArray] = ChunkedArray) -> ChunkedArray:
    chunk_shape = tuple(node["chunk_grid"]["configuration"]["chunk_shape"])
    separator = node["chunk_key_encoding"]["configuration"]["separator"]
    is_compressed = _GZIP in node["codecs"]
    return kind(folder, tuple(node["shape"]), chunk_shape, np.dtype(node["data_type"]), separator, is_compressed)
