"""Each step's result, under its key: a Zarr group, markers for finished blocks, and a manifest written last."""

import json
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import xarray as xr
from pydantic_core import from_json

from tomoloom.base.files import write_atomically
from tomoloom.plugin.facts import FACTS_JSON, Facts
from tomoloom.store.chunks import ChunkedArray, Damaged
from tomoloom.store.groups import _array, _metadata, create_arrays, open_arrays

FORMAT = 1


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
