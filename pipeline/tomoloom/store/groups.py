"""A Zarr 3 group of arrays that xarray opens."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from tomoloom.base.files import write_atomically
from tomoloom.store.chunks import SEPARATOR, ChunkedArray, chunks_for


def open_arrays(group: Path) -> dict[str, xr.DataArray]:
    """Lazy arrays that check every chunk they read."""
    arrays = {
        name: xr.Variable(node["dimension_names"], _array(group / name, node).lazy(), node["attributes"])
        for name, node in _metadata(group).items()
    }
    return {str(name): array for name, array in xr.Dataset(arrays).items()}


def create_arrays(path: Path, templates: Mapping[str, xr.DataArray]) -> dict[str, ChunkedArray]:
    """Arrays to write into. Chunks that an interrupted run wrote stay."""
    if not templates:
        return {}
    coords = {str(name): coord for array in templates.values() for name, coord in array.coords.items()}
    known = _metadata(path)
    new = {name: _node(array) for name, array in {**coords, **templates}.items() if name not in known}
    for name, node in new.items():  # they count only once the group lists them
        (path / name).mkdir(parents=True, exist_ok=True)
        (path / name / "zarr.json").write_text(json.dumps(node))
    nodes = new | known
    listing = {"kind": "inline", "must_understand": False, "metadata": nodes}
    root = {"zarr_format": 3, "node_type": "group", "attributes": {}, "consolidated_metadata": listing}
    write_atomically(path / "zarr.json", json.dumps(root))
    arrays = {name: _array(path / name, node) for name, node in nodes.items()}
    for name, coord in coords.items():
        arrays[name].write((slice(None),), coord.values)
    return {name: arrays[name] for name in templates}


def _node(array: xr.DataArray) -> dict[str, Any]:
    """An array's metadata in Zarr 3. Zarr itself took longer to write this than a small step does to run."""
    return {
        "zarr_format": 3,
        "node_type": "array",
        "shape": array.shape,
        "data_type": array.dtype.name,
        "fill_value": [0.0, 0.0] if array.dtype.kind == "c" else array.dtype.type(0).item(),
        "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": chunks_for(array)}},
        "chunk_key_encoding": {"name": "default", "configuration": {"separator": SEPARATOR}},
        "codecs": [{"name": "bytes", "configuration": {"endian": "little"}}, {"name": "crc32c"}],
        "dimension_names": [str(dim) for dim in array.dims],
        "attributes": array.attrs,
    }


def _metadata(group: Path) -> dict[str, Any]:
    root = group / "zarr.json"
    consolidated = json.loads(root.read_bytes()).get("consolidated_metadata") if root.exists() else None
    return consolidated["metadata"] if consolidated else {}


def _array(folder: Path, node: dict[str, Any]) -> ChunkedArray:
    chunk_shape = tuple(node["chunk_grid"]["configuration"]["chunk_shape"])
    separator = node["chunk_key_encoding"]["configuration"]["separator"]
    return ChunkedArray(folder, tuple(node["shape"]), chunk_shape, np.dtype(node["data_type"]), separator)
