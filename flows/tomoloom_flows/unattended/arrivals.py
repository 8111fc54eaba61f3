"""Tells when the scans in a watched folder have finished arriving.

It polls, because network shares send no notice of what other machines write. It trusts no file's date either:
copying tools keep the original's, and clocks differ.
"""

import glob
import os
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from tomoloom.base.digests import digest
from tomoloom.base.text import natural
from tomoloom.experiment.triggers import Watch

_UNFINISHED = (".part", ".partial", ".filepart", ".crdownload", ".tmp", "~")
_CLUTTER = ("thumbs.db", "desktop.ini", "lost+found")
_MOST_PATIENCE = 12  # times `settle_s`
_REVISIT_S = 0.05
"""The time that one look may spend on scans that were taken before."""


@dataclass
class _Sighting:
    signature: str
    files: int
    since: float
    last: float
    pause: float = 0
    """The longest rest after which more files came."""


class Arrivals:
    def __init__(self, watch: Watch, ours: list[Path]) -> None:
        """`ours` are the results, which may lie in the watched folder."""
        self.watch, self.folder, self.ours = watch, watch.folder.resolve(), [path.resolve() for path in ours]
        self.arriving: list[str] = []
        self._seen: dict[str, _Sighting] = {}

    def look(self, taken: Mapping[str, str]) -> dict[str, str]:
        """The scans that have come to rest with another signature than they were `taken` with."""
        scans, start = self.scans(), time.monotonic()
        self._seen = {name: seen for name, seen in self._seen.items() if name in scans}
        resting = {name for name, seen in self._seen.items() if seen.signature == taken.get(name)}
        for name in sorted(resting, key=lambda name: self._seen[name].last):
            self._sight(name, scans[name])
            if time.monotonic() - start > _REVISIT_S:
                break
        for name in scans.keys() - resting:
            self._sight(name, scans[name])

        fresh = {name: seen for name, seen in self._seen.items() if seen.signature != taken.get(name)}
        still = [name for name, seen in fresh.items() if self._has_rested(seen)]
        busy = _open_for_writing() if still else []
        arrived = [
            name for name in still if not any(file.is_relative_to(path) for file in busy for path in scans[name])
        ]
        self.arriving = sorted(fresh.keys() - arrived, key=natural)
        return {name: fresh[name].signature for name in sorted(arrived, key=natural)}

    def signature(self, name: str) -> str:
        return digest(_states(self.scans().get(name, []), self.folder))

    def scans(self) -> dict[str, list[Path]]:
        """Each scan's name, and the files and folders that arrive as a part of it."""
        if not self.folder.is_dir():
            raise OSError(f"the watched folder {self.watch.folder} is gone")
        by_parent: dict[Path, list[Path]] = {}
        for name in glob.iglob(self.watch.pattern, root_dir=self.folder, recursive=True):  # noqa: PTH207
            if self._may_be_scan(path := self.folder / name):
                by_parent.setdefault(path.parent, []).append(path)
        return {
            scan.relative_to(self.folder).as_posix(): parts
            for parent, found in by_parent.items()
            for scan, parts in self._with_companions(parent, found).items()
        }

    def _may_be_scan(self, path: Path) -> bool:
        inside = [part.lower() for part in path.relative_to(self.folder).parts]
        return (
            not any(part.endswith(_UNFINISHED) or part in _CLUTTER for part in inside)
            and not any(path.is_relative_to(ours) or ours.is_relative_to(path) for ours in self.ours)
            and (os.path.isfile(path) or os.path.isdir(path))  # noqa: PTH112, PTH113  (these never raise)
        )

    def _with_companions(self, parent: Path, scans: list[Path]) -> dict[Path, list[Path]]:
        """A file alone in a subfolder stands for all of that. Otherwise what shares its name belongs to it."""
        if parent != self.folder and len(scans) == 1 and not scans[0].is_dir():
            return {scans[0]: [parent]}
        parts, stems = {scan: [scan] for scan in scans}, {scan.stem: scan for scan in scans}
        with suppress(OSError):
            for path in sorted(parent.iterdir()):
                starts = (path.name[:end] for end in range(len(path.name), 0, -1))
                owner = path not in parts and next((stems[start] for start in starts if start in stems), None)
                if owner and not any(ours.is_relative_to(path) for ours in self.ours):
                    parts[owner].append(path)
        return parts

    def _has_rested(self, seen: _Sighting) -> bool:
        """A scanner that has been seen to pause between images gets more time."""
        settle_s = self.watch.settle_s
        return seen.last - seen.since >= max(settle_s, min(2 * seen.pause, _MOST_PATIENCE * settle_s))

    def _sight(self, name: str, parts: list[Path]) -> None:
        before, states = time.monotonic(), _states(parts, self.folder)
        if (seen := self._seen.get(name)) and seen.signature == digest(states):
            seen.last = before
        else:
            pause = max(seen.pause, seen.last - seen.since) if seen and len(states) > seen.files else 0
            self._seen[name] = _Sighting(digest(states), len(states), time.monotonic(), time.monotonic(), pause)


def _states(parts: list[Path], folder: Path) -> list[tuple[str, int, int, int]]:
    """They change with each write. The time of the last change of status also tells of a mended permission."""
    states = []
    for part in parts:
        within = [f"{root}/{name}" for root, _, names in os.walk(part) for name in names]
        for path in sorted(within) or [str(part)]:
            with suppress(OSError):  # it was renamed just now
                stat = os.stat(path)  # noqa: PTH116
                states.append((path.removeprefix(str(folder)), stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns))
    return states


def _open_for_writing() -> list[Path]:
    """As far as the system tells: on Linux, for the processes of our own user."""
    files = (file for process in psutil.process_iter(["open_files"]) for file in process.info["open_files"] or ())
    return [Path(file.path) for file in files if getattr(file, "mode", "r") != "r"]
