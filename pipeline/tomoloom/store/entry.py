"""Each step's result, under its key: a Zarr group, markers for finished blocks, and a manifest written last."""

import shutil
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

import xarray as xr
from pydantic_core import from_json

from tomoloom.base.errors import InputError
from tomoloom.plugin.facts import FACTS_JSON, Facts
from tomoloom.store.chunks import ChunkedArray, Damaged
from tomoloom.store.groups import (
    create_arrays,
    find_damage,
    forget_arrays,
    metadata_digest,
    move_out,
    nodes_in,
    open_absent,
    open_arrays,
)
from tomoloom.store.sealed import read_sealed, write_sealed

STORE_FORMAT = 3
"""Format 2 held every array, and compressed none. Format 1 also had no checksums on its small files, and did not record
what a step was made from."""


@dataclass(frozen=True)
class Manifest:
    facts: Facts
    sources: list[str]
    sees_all: bool
    seconds: float
    file_digest: str = ""
    code_digest: str = ""
    phase_of: dict[str, int] = field(default_factory=dict)
    """For each output, the number of the last phase that gave it."""
    repeatable: dict[str, str] = field(default_factory=dict)
    """The large scans that can be made again block by block, each with the dimension that is split."""
    streamed: list[str] = field(default_factory=list)
    """Those of them that were never stored, and that a run too computes as it reads them."""
    absent: dict[str, Any] = field(default_factory=dict)
    """Zarr's metadata for each array that is not in the group: it is streamed, or has been dropped."""

    @classmethod
    def of(cls, content: dict[str, Any]) -> "Manifest":
        """From its file's content."""
        known = {item.name: content[item.name] for item in fields(cls) if item.name in content}
        known["facts"] = FACTS_JSON.validate_python(content["facts"])
        return cls(**known)


@dataclass(frozen=True)
class Entry:
    folder: Path
    name: str

    @classmethod
    def holding(cls, file: Path) -> "Entry":
        """The entry that a chunk, a marker or a manifest belongs to."""
        part = next((parent for parent in file.parents if parent.suffix in (".zarr", ".blocks")), file)
        return cls(part.parent, part.stem)

    @property
    def group(self) -> Path:
        return self.folder / f"{self.name}.zarr"

    @property
    def unfinished(self) -> Path:
        """Holds the markers, and any checkpoints and working arrays."""
        return self.folder / f"{self.name}.blocks"

    @property
    def restored_group(self) -> Path:
        """A group with its dropped arrays, while a run needs them."""
        return self.unfinished / "restored.zarr"

    @property
    def _manifest(self) -> Path:
        return self.folder / f"{self.name}.json"

    def finished(self) -> Manifest | None:
        """Its manifest, if the step is done. If some of it has been lost since, the rest is cleared too."""
        if not self._manifest.exists():
            return None
        content = read_sealed(self._manifest)
        if (
            content is None
            or content["metadata"] != metadata_digest(self.group)
            or find_damage(self.group, changed_after_ns=self._manifest.stat().st_mtime_ns)
        ):
            self.discard()
            return None
        return Manifest.of(content)

    def manifest(self) -> Manifest:
        """Of a finished step. Nothing is written, whatever is found."""
        return Manifest.of(self._content())

    def begin(self, stamp: str) -> None:
        """Get ready to compute. Interrupted work stays if the step's files, if any, still have this `stamp`."""
        self._manifest.unlink(missing_ok=True)
        forget_arrays(self.group)
        if not stamp:
            return
        record = self.unfinished / "sources"
        if self.unfinished.exists() and read_sealed(record) != {"stamp": stamp}:
            self.discard()
        self.unfinished.mkdir(exist_ok=True)
        write_sealed(record, {"stamp": stamp})

    def finish(self, manifest: Manifest) -> Manifest:
        """Gives the manifest as a later run will read it."""
        if damaged := find_damage(self.group):
            raise Damaged(damaged)
        content = {**vars(manifest), "facts": _plain(manifest.facts), "metadata": metadata_digest(self.group)}
        write_sealed(self._manifest, {"format": STORE_FORMAT, **content})
        shutil.rmtree(self.unfinished, ignore_errors=True)
        return Manifest.of(content)

    def drop(self, names: Collection[str]) -> None:
        """Delete those of these arrays that a finished step holds, and any that a run has restored."""
        shutil.rmtree(self.unfinished, ignore_errors=True)
        dropped = {name: node for name, node in nodes_in(self.group).items() if name in names}
        if not dropped:
            return
        if damaged := find_damage(self.group, changed_after_ns=self._manifest.stat().st_mtime_ns):
            raise Damaged(damaged)  # the new manifest would vouch for it
        content = self._content()
        move_out(self.group, dropped, self.unfinished)
        content["absent"] |= dropped
        content["metadata"] = metadata_digest(self.group)
        write_sealed(self._manifest, content)
        shutil.rmtree(self.unfinished)

    def discard(self) -> None:
        self._manifest.unlink(missing_ok=True)
        for folder in (self.unfinished, self.group):
            shutil.rmtree(folder, ignore_errors=True)

    def variables(self) -> dict[str, xr.DataArray]:
        return open_arrays(self.group)

    def absent_variables(self) -> dict[str, xr.DataArray]:
        """Reading one raises `Dropped`, unless this run has restored it."""
        nodes = self._content().get("absent")
        return open_absent(self.group, nodes, self.restored_group) if nodes else {}

    def create(self, templates: Mapping[str, xr.DataArray], absent: Collection[str] = ()) -> dict[str, ChunkedArray]:
        return create_arrays(self.group, templates, absent)

    def opened(self, fact_names: Collection[str]) -> dict[str, Any]:
        """The variables that it holds, and its facts of these names. Nothing is written, whatever is found."""
        content = self._content()
        if content["format"] > STORE_FORMAT:
            raise InputError(f"{self.folder} has format {content['format']}, which needs a newer tomoloom")
        if "metadata" in content and content["metadata"] != metadata_digest(self.group):
            raise Damaged(self.group / "zarr.json")
        facts = {name: fact for name, fact in content["facts"].items() if name in fact_names}
        return {**self.variables(), **FACTS_JSON.validate_python(facts)}

    def _content(self) -> dict[str, Any]:
        return read_sealed(self._manifest) or self._manifest_of_format_1()

    def _manifest_of_format_1(self) -> dict[str, Any]:
        try:
            text = self._manifest.read_bytes()
            if text.startswith(b'{"format": 1,'):
                return from_json(text)
        except (FileNotFoundError, ValueError):
            pass
        raise Damaged(self._manifest)

    def finished_block(self, label: str) -> Facts | None:
        content = read_sealed(self.unfinished / label)
        return None if content is None else FACTS_JSON.validate_python(content["facts"])

    def facts_of_block(self, label: str) -> Facts:
        facts = self.finished_block(label)
        if facts is None:
            raise Damaged(self.unfinished / label)
        return facts

    def finish_block(self, label: str, facts: Facts) -> None:
        self.unfinished.mkdir(exist_ok=True)
        write_sealed(self.unfinished / label, {"facts": _plain(facts)})


def _plain(facts: Facts) -> dict[str, Any]:
    return from_json(FACTS_JSON.dump_json(facts))
