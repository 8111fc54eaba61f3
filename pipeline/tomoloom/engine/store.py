"""Each step's result, under its key: a Zarr group, markers for finished blocks, and a manifest written last."""

import json
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from uuid import uuid4

import numpy as np
import xarray as xr
from pydantic_core import from_json

from tomoloom.engine.chunks import SEPARATOR, ChunkedArray, Damaged, chunks_for
from tomoloom.engine.facts import FACTS_JSON, Facts

FORMAT = 1


def write_atomically(path: Path, text: str) -> None:
    draft = path.with_name(f".{path.name}.{uuid4().hex[:8]}.tomoloom-draft")
    try:
        draft.write_text(text, encoding="utf-8")
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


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


@dataclass(frozen=True)
class Entry:
    folder: Path
    name: str

    @classmethod
    def holding(cls, chunk: Path) -> "Entry":
        group = next(parent for parent in chunk.parents if parent.suffix == ".zarr")
        return cls(group.parent, group.stem)

    @property
    def group(self) -> Path:
        return self.folder / f"{self.name}.zarr"

    @property
    def _manifest(self) -> Path:
        return self.folder / f"{self.name}.json"

    @property
    def unfinished(self) -> Path:
        """Holds the markers, and any checkpoints and working arrays."""
        return self.folder / f"{self.name}.blocks"

    def is_finished(self) -> bool:
        """Whether the step is done. If some of it has been lost since, the rest is cleared too."""
        if not self._manifest.exists():
            return False
        try:
            if from_json(self._manifest.read_bytes())["arrays"] == sorted(_metadata(self.group)) and not self._lost():
                self.variables()
                return True
        except ValueError:
            pass
        self.discard()
        return False

    def _lost(self) -> Path | None:
        missing = (_array(self.group / name, node).missing() for name, node in _metadata(self.group).items())
        return next(filter(None, missing), None)

    def discard(self) -> None:
        self._manifest.unlink(missing_ok=True)
        for folder in (self.unfinished, self.group):
            shutil.rmtree(folder, ignore_errors=True)

    def finish(self, facts: Facts) -> None:
        if lost := self._lost():
            raise Damaged(lost)
        arrays, dumped = json.dumps(sorted(_metadata(self.group))), FACTS_JSON.dump_json(facts).decode()
        write_atomically(self._manifest, f'{{"format": {FORMAT}, "arrays": {arrays}, "facts": {dumped}}}')
        shutil.rmtree(self.unfinished, ignore_errors=True)

    def facts(self) -> Facts:
        try:
            return FACTS_JSON.validate_python(from_json(self._manifest.read_bytes())["facts"])
        except FileNotFoundError:
            raise Damaged(self._manifest) from None

    def variables(self) -> dict[str, xr.DataArray]:
        return open_arrays(self.group)

    def create(self, templates: Mapping[str, xr.DataArray]) -> dict[str, ChunkedArray]:
        return create_arrays(self.group, templates)

    def finished_block(self, label: str) -> Facts | None:
        marker = self.unfinished / label
        return FACTS_JSON.validate_json(marker.read_bytes()) if marker.exists() else None

    def finish_block(self, label: str, facts: Facts) -> None:
        self.unfinished.mkdir(exist_ok=True)
        write_atomically(self.unfinished / label, FACTS_JSON.dump_json(facts).decode())
