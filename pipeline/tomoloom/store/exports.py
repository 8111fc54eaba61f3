"""Files that a stage writes for people, outside the store. A record of each tells ours from anyone else's."""

import json
import logging
import shutil
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from uuid import uuid4

from tomoloom.addresses.address import Address
from tomoloom.base.digests import digest
from tomoloom.base.errors import InputError
from tomoloom.base.files import DRAFT
from tomoloom.store.folder import STORE
from tomoloom.store.sealed import read_sealed, write_sealed
from tomoloom.store.sources import Snapshot, content_digest
from tomoloom.store.uploads import Upload


@dataclass(frozen=True)
class Version:
    """An export as we wrote it."""

    writer: str
    times: str
    """A digest of its files' sizes and times, which spares reading them."""
    content: str = ""
    """A digest of their bytes, by which a copy is known too."""

    def matches(self, target: Path) -> bool:
        return self.times == _times(target) or self.content == content_digest(Snapshot.of([target]))


@dataclass(frozen=True)
class Destination:
    """The means by which a stage writes its `targets`."""

    out: Path
    """The result folder."""
    writer: str = ""
    """The entry of the step that writes."""
    home: Path | None = None
    """For a case of a sweep: the folder that holds the store."""

    def writing(self, target: Path | Address) -> AbstractContextManager[Path]:
        """A path to write a file or folder to. It takes the target's place once it is complete."""
        if isinstance(target, Address):
            return self._upload(target).writing(self.writer)
        return self._writing(target)

    @contextmanager
    def _writing(self, target: Path) -> Iterator[Path]:
        # The same name in each run, so that what a killed one left is cleared.
        folder = target.with_name(DRAFT + digest([str(self._home), target.name]))
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        try:
            draft = folder / target.name
            yield draft
            self._replace(target, draft)
        finally:
            shutil.rmtree(folder, ignore_errors=True)

    def require_free(self, target: Path | Address) -> None:
        if isinstance(target, Address):
            self._upload(target).require_free()
            return
        if _is_occupied(target) and self._versions(target) is not None and self.writer_of(target) is None:
            raise InputError(
                f"{target} exists, and is not as this experiment wrote it: move it, or choose another path"
            )
        parent = next(parent for parent in target.parents if parent.exists())
        if not parent.is_dir():
            raise InputError(f"cannot write {target}: {parent} is a file")

    def is_current(self, target: Path | Address) -> bool:
        if isinstance(target, Address):
            return self._upload(target).writer() == self.writer
        return self.writer_of(target) == self.writer

    def was_written(self, target: Path) -> bool:
        """Whether a run into this folder has written there, whatever has become of the file since."""
        return self._record(target).exists()

    def writer_of(self, target: Path) -> str | None:
        """None unless the target is just as we wrote it."""
        version = self._present_version(target)
        return version.writer if version else None

    def _present_version(self, target: Path) -> Version | None:
        if not target.exists():
            return None
        return next((version for version in self._versions(target) or () if version.matches(target)), None)

    def _replace(self, target: Path, draft: Path) -> None:
        self.require_free(target)
        new = Version(self.writer, _times(draft), content_digest(Snapshot.of([draft])))
        old = self._present_version(target)
        if old is None and _is_occupied(target) and not new.matches(target):
            self._rescue(target)
        # With both on record, the target is known as ours wherever a kill falls.
        record = self._record(target)
        record.parent.mkdir(exist_ok=True)
        write_sealed(record, {"versions": [vars(version) for version in (new, old) if version]})
        if target.is_dir():
            target.rename(draft.with_name(uuid4().hex))
        draft.replace(target)

    def _rescue(self, target: Path) -> None:
        """Its record is damaged, so someone may have edited it."""
        place = self._home / STORE / "rescued" / uuid4().hex[:8] / target.name
        place.parent.mkdir(parents=True)
        shutil.move(target, place)
        logging.getLogger("tomoloom").warning(f"{target} may have been edited, so it is kept as {place}.")

    @property
    def _home(self) -> Path:
        return self.home or self.out

    def _upload(self, target: Address) -> Upload:
        return Upload(target, self._home / STORE / "exports" / digest([target.origin, target.key]))

    def _record(self, target: Path) -> Path:
        name = target.relative_to(self._home) if target.is_relative_to(self._home) else target
        return self._home / STORE / "exports" / digest(str(name))

    def _versions(self, target: Path) -> list[Version] | None:
        """The newest first. None if the record is damaged."""
        record = self._record(target)
        if not record.exists():
            return []
        if content := read_sealed(record):
            return [Version(**version) for version in content["versions"]]
        with suppress(ValueError):
            match json.loads(record.read_bytes()):
                case [str(writer), str(times)]:  # format 1
                    return [Version(writer, times)]
        return None


def _is_occupied(target: Path) -> bool:
    return target.is_file() or (target.is_dir() and any(target.iterdir()))


def _times(target: Path) -> str:
    stats = Snapshot.of([target]).stats
    return digest([(str(file.relative_to(target)), stat.st_size, stat.st_mtime_ns) for file, stat in stats.items()])
