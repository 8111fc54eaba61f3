"""One scan in a watched folder: what it may be called, and what has become of it since it was judged."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from tomoloom.base.digests import digest
from tomoloom.base.text import printable
from tomoloom.formats import alias_of
from tomoloom.plugin.opening import has_reader
from tomoloom.runner import Run
from tomoloom.store.sources import Snapshot, content_digest, digests_of_pieces
from tomoloom_flows.watching.arrivals import Arrivals

UNKNOWN_FILES = "unknown files of "
"""With a time, it is the title of a scan that may yet turn out to be a patient's."""
_UNNAMED = "a new scan"
_MAY_BE_A_NAME = re.compile(r"[^\W\d_]{2}")  # two letters


@dataclass(frozen=True)
class Scan:
    arrivals: Arrivals
    name: str
    """Its path within the watched folder. It may be a patient's name."""

    @property
    def path(self) -> Path:
        return self.arrivals.watch.folder / self.name

    def alias(self) -> str | None:
        """A patient's folder may also hold the DICOM files further down, or beside a file that matches the pattern."""
        return next(filter(None, map(alias_of, self._folders_around())), None)

    def is_of_known_kind(self) -> bool:
        """Until then its name stays hidden: a folder may yet get DICOM files, and a file without a suffix be one."""
        with suppress(OSError):
            is_lone_file = "/" not in self.name and self.path.is_file()
            return (is_lone_file and self.path.suffix[1:2].isalpha()) or has_reader(self.path)
        return False

    def title_while_arriving(self) -> str:
        return self.alias() or (printable(self.name) if self.is_of_known_kind() else _UNNAMED)

    def title_while_unknown(self) -> str:
        """By its time of change, someone can find it in the watched folder."""
        return f"{UNKNOWN_FILES}{datetime.fromtimestamp(self.path.stat().st_mtime):%Y-%m-%d %H:%M:%S}"

    def redacted(self, text: str, alias: str) -> str:
        """With the alias in place of its path, and of each name in the paths of its files."""
        paths = [self.name, *(path for path, *_ in self.arrivals.states(self.name))]
        names = {part for path in paths for part in Path(path).parts if _MAY_BE_A_NAME.search(part)}
        spellings = {spelling for name in names for spelling in (name, printable(name), repr(name)[1:-1])}
        text = text.replace(str(self.path), alias)
        for spelling in sorted(spellings, key=len, reverse=True):
            if spelling in text:
                text = re.sub(rf"(?<!\w){re.escape(spelling)}(?!\w)", alias, text)
        return text

    def file_digests(self) -> set[str]:
        """Of each file's name, size and time of change. A folder that is empty has none."""
        states = self.arrivals.states(self.name)
        return {digest(state[:3]) for state in states if not Path(f"{self.arrivals.folder}{state[0]}").is_dir()}

    def _folders_around(self) -> Iterator[Path]:
        yield self.path
        yield from (Path(folder) for folder, _, _ in os.walk(self.path))
        yield from (self.arrivals.watch.folder / parent for parent in Path(self.name).parents[:-1])


@dataclass(frozen=True)
class Input:
    """The files that a run reads of its scan."""

    files: Snapshot

    @classmethod
    def of(cls, run: Run) -> "Input":
        stages = [step.stage for step in run.experiment.steps if step.stage.reads_scans]
        return cls(Snapshot.of(path for stage in stages for path in stage.files()))

    @property
    def count(self) -> int:
        return len(self.files.paths)

    @property
    def first_file(self) -> str:
        stat = self.files.paths[0].stat()
        return f"{stat.st_size} {stat.st_mtime_ns}"

    def has_content(self, content: str) -> bool:
        """A ledger of format 1 has the second kind of digest."""
        if content == content_digest(self.files):
            return True
        return content == digest([[file.name for file in self.files.stats], digests_of_pieces(self.files)])
