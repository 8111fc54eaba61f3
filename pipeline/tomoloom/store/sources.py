"""The files that a step reads: a digest of their content, and whether they have changed since."""

import os
import sys
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from stat import S_ISDIR, S_ISREG
from typing import Self

import xxhash

from tomoloom.base.digests import digest
from tomoloom.base.errors import InputError
from tomoloom.base.threads import in_parallel, shares, spans
from tomoloom.store.sealed import read_sealed, write_sealed

_PIECE_BYTES = 2**23  # that one thread hashes at a time
_READ_BYTES = 2**18  # stays in the cache between the read and the hash

Write = tuple[int, int, int]
"""A file's inode, size and time of change."""


class Changed(InputError):
    def __str__(self) -> str:
        return f"{self.args[0]} changed while it was being read: run again once it is complete"


@dataclass(frozen=True)
class Snapshot:
    """Files and the files in folders, as the file system describes them at one moment."""

    paths: list[Path]
    stats: dict[Path, os.stat_result]

    @classmethod
    def of(cls, paths: Iterable[Path]) -> Self:
        present = [path for path in dict.fromkeys(paths) if path.exists()]
        return cls(present, dict(_files_in(present)))

    @property
    def writes(self) -> dict[Path, Write]:
        """What changes when a file is written or replaced in the usual ways."""
        return {file: (stat.st_ino, stat.st_size, stat.st_mtime_ns) for file, stat in self.stats.items()}

    @property
    def stamp(self) -> str:
        """It includes ctime, which moves on every write, even when a copying tool puts mtime back."""
        return digest([(str(file), *state, self.stats[file].st_ctime_ns) for file, state in self.writes.items()])

    def require_unwritten(self) -> "Snapshot":
        """Raises if one of the files has been written, added or removed since. Gives them as they are now."""
        now = Snapshot.of(self.paths)
        if differences := self.writes.items() ^ now.writes.items():
            file, _ = min(differences)
            raise Changed(file)
        return now

    def require_as_in(self, before: Mapping[Path, Write]) -> None:
        """Raises if one of the files has been written since `before` was noted."""
        for file, write in self.writes.items():
            if before.get(file, write) != write:
                raise Changed(file)


@dataclass(frozen=True)
class Digests:
    """Digests of files' content. `folder` remembers them, so that an unchanged file is not read again."""

    folder: Path
    may_write: bool = True
    _of_this_run: dict[str, str] = field(default_factory=dict)

    def of(self, files: Snapshot) -> str:
        if not files.stats:
            return ""
        stamp = files.stamp
        if stamp not in self._of_this_run:
            self._of_this_run[stamp] = self._remembered(stamp) or self._computed(stamp, files)
        return self._of_this_run[stamp]

    def require_unchanged(self, files: Snapshot) -> None:
        """A new owner or link moves only ctime, so then the content decides."""
        now = files.require_unwritten()
        if self.of(now) != self.of(files):
            raise Changed(files.paths[0])

    def _remembered(self, stamp: str) -> str | None:
        if sys.platform == "win32":  # its ctime does not move on a write
            return None
        known = read_sealed(self.folder / stamp)
        return known["content"] if known else None

    def _computed(self, stamp: str, files: Snapshot) -> str:
        content = content_digest(files)
        if self.may_write:
            self.folder.mkdir(exist_ok=True)
            write_sealed(self.folder / stamp, {"content": content})
        return content


def content_digest(files: Snapshot) -> str:
    """Of the files' names, sizes and bytes, wherever they lie. In a folder, a name is the way from there."""
    folders = [path for path in files.paths if path not in files.stats]
    listing = [(_name_of(file, folders), stat.st_size) for file, stat in files.stats.items()]
    return digest([listing, digests_of_pieces(files)])


def digests_of_pieces(files: Snapshot) -> list[str]:
    pieces = [(file, span) for file, stat in files.stats.items() for span in spans(stat.st_size, _PIECE_BYTES)]
    by_thread = in_parallel(lambda share: [_digest_of(*piece) for piece in pieces[share]], shares(len(pieces)))
    return [item for digests in by_thread for item in digests]


def _name_of(file: Path, folders: list[Path]) -> str:
    folder = next(filter(file.is_relative_to, folders), file.parent)
    return file.relative_to(folder).as_posix()


def _files_in(paths: Iterable[Path], entered: tuple[os.stat_result, ...] = ()) -> Iterator[tuple[Path, os.stat_result]]:
    """Links are followed, as a reader would follow them, but never back into a folder that has been `entered`."""
    for path in paths:
        try:
            stat = path.stat()
        except FileNotFoundError:  # a broken link, or a file that has just been removed
            continue
        if S_ISREG(stat.st_mode):
            yield path, stat
        elif S_ISDIR(stat.st_mode) and not any(os.path.samestat(stat, outer) for outer in entered):
            yield from _files_in(sorted(path.iterdir()), (*entered, stat))


def _digest_of(path: Path, span: slice) -> str:
    hasher = xxhash.xxh3_128()
    try:
        with path.open("rb", buffering=0) as file:
            file.seek(span.start)
            for _ in range(span.start, span.stop, _READ_BYTES):
                hasher.update(file.read(_READ_BYTES))
    except OSError as failure:
        raise InputError(f"cannot read {path}: {failure.strerror}") from None
    return hasher.hexdigest()
