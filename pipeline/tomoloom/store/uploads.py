"""Exports to an address. As on disk, a record tells the files that we wrote from anyone else's."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import groupby
from pathlib import Path
from typing import Any

from tomoloom.addresses.address import Address
from tomoloom.addresses.connecting import server_of, side_by_side
from tomoloom.addresses.server import Denied, RemoteFile, Server, retried
from tomoloom.base.errors import InputError
from tomoloom.base.files import DRAFT
from tomoloom.store.sealed import read_sealed, write_sealed


@dataclass(frozen=True)
class Upload:
    """Its record has the `writer`, and the `versions` by key. A version is None while that file is being replaced."""

    target: Address
    record: Path

    def writer(self) -> str | None:
        """None unless the target is just as we wrote it."""
        recorded = self._recorded()
        if not recorded["writer"]:
            return None
        present = {key: file.version for key, file in self._present().items()}
        return recorded["writer"] if present == recorded["versions"] else None

    def require_free(self) -> dict[str, RemoteFile]:
        """Gives the files that are there, which are all ours."""
        present = self._present()
        ours = self._recorded()["versions"]
        for key, file in present.items():
            if not file.version or key not in ours or ours[key] not in (None, file.version):
                raise InputError(
                    f"{self.target} exists, and is not as this experiment wrote it: move it, or choose another path"
                )
        return present

    @contextmanager
    def writing(self, writer: str) -> Iterator[Path]:
        """A local path to write a file or folder to, which is uploaded once it is complete."""
        folder = self.record.with_name(DRAFT + self.record.name)
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        try:
            draft = folder / self.target.name
            yield draft
            write_sealed(self.record, {"writer": writer, "versions": self._replace(draft)})
        finally:
            shutil.rmtree(folder, ignore_errors=True)

    @cached_property
    def _server(self) -> Server:
        return server_of(self.target)

    def _recorded(self) -> dict[str, Any]:
        return read_sealed(self.record) or {"writer": "", "versions": {}}

    def _present(self) -> dict[str, RemoteFile]:
        key = self.target.key
        try:
            found = {key: retried(self.target, partial(self._server.find, key))}
        except Denied:
            if self.target.has_folders:
                raise
            # It may be signed for writing only. The server is then asked not to replace any other version.
            version = self._recorded()["versions"].get(key)
            return {key: RemoteFile(None, version)} if version else {}
        if self.target.has_folders:
            found |= retried(self.target, partial(self._server.list, key, deep=True))
        return {key: file for key, file in found.items() if file}

    def _replace(self, draft: Path) -> dict[str, str]:
        """Gives the new versions.

        A folder cannot be replaced in one step. Its outer files, which describe a Zarr store, go first and come last.
        """
        old = self.require_free()
        key = self.target.key
        if draft.is_file() and old.keys() <= {key}:
            return {key: self._put(key, draft, old.get(key))}
        inner = [file for file in draft.rglob("*") if file.is_file()]
        new = {f"{key}/{file.relative_to(draft).as_posix()}": file for file in inner} or {key: draft}
        write_sealed(self.record, {"writer": "", "versions": dict.fromkeys([*old, *new])})
        for _, level in groupby(sorted(old, key=_depth), _depth):
            side_by_side(lambda key: retried(self.target, partial(self._server.remove, key)), level)
        versions: dict[str, str] = {}
        for _, level in groupby(sorted(new, key=_depth, reverse=True), _depth):
            versions.update(side_by_side(lambda key: (key, self._put(key, new[key], None)), level))
        return versions

    def _put(self, key: str, source: Path, replaced: RemoteFile | None) -> str:
        file = retried(self.target, partial(self._server.put, key, source, replaced))
        with suppress(Denied):
            file = retried(self.target, partial(self._server.find, key)) or file
        return file.version if file else ""


def _depth(key: str) -> tuple[int, bool]:
    return key.count("/"), not key.endswith(".json")
