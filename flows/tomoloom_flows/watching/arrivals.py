"""Tells when the scans in a watched folder have finished arriving.

It polls, because network shares send no notice of what other machines write. It trusts no file's date either:
copying tools keep the original's, and clocks differ.
"""

import os
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from tomoloom.base.digests import digest
from tomoloom.base.text import natural
from tomoloom.experiment.triggers import Watch
from tomoloom_flows.watching.matches import Matches, in_turn
from tomoloom_flows.watching.writers import writers_now

_UNFINISHED = (".part", ".partial", ".filepart", ".crdownload", ".tmp", "~")
_CLUTTER = ("thumbs.db", "desktop.ini", "lost+found")
# Plain choices.
_MOST_PATIENCE = 12  # times `settle_s`
_RECENT_SCANS = 8  # are looked at every time, since a stalled copy may go on; the others take turns

FileState = tuple[str, int, int, int]
"""A file's path within the watched folder, its size, its time of change, and that of its last change of status."""


@dataclass
class _Sighting:
    signature: str
    files: int
    is_empty: bool
    since: float
    last: float
    pause: float = 0
    """The longest rest after which more files came."""


class Arrivals:
    def __init__(self, watch: Watch, is_ours: Callable[[Path], bool] = lambda path: False) -> None:
        """`is_ours` tells the results, which may lie in the watched folder."""
        self.watch = watch
        self.folder = watch.folder.resolve()
        self.arriving: list[str] = []
        self._is_ours = is_ours
        self._matches = Matches(self.folder, watch.pattern, self._may_be_scan)
        self._listed: set[str] = set()
        self._fresh: dict[str, _Sighting] = {}
        self._recent: deque[str] = deque(maxlen=_RECENT_SCANS)
        self._turns: deque[str] = deque()
        self._companions: dict[str, dict[str, list[str]]] = {}
        """By folder. They hold for one look."""

    def look(self, taken: Callable[[str], str | None]) -> dict[str, str]:
        """The scans that have come to rest with another signature than they were `taken` with, if they were."""
        listed = self.scans()
        untaken = {name for name in listed - self._listed if not taken(name)}
        self._listed = listed
        self._fresh = {name: seen for name, seen in self._fresh.items() if name in listed}
        for name in {*untaken, *self._fresh, *self._recent} & listed:
            self._sight(name, taken(name))
        self._turns = self._turns or deque(listed)
        for name in in_turn(self._turns):
            if name in listed and name not in self._fresh:
                self._sight(name, taken(name))

        # An empty folder is no scan yet, and nothing tells whether its name may be shown.
        fresh = [name for name, seen in self._fresh.items() if not seen.is_empty or taken(name)]
        arrived = [name for name in fresh if self._has_rested(self._fresh[name])]
        if arrived:
            is_written = writers_now()
            arrived = [name for name in arrived if not is_written(self.files(name))]
        self.arriving = sorted(set(fresh).difference(arrived), key=natural)
        return {name: self._fresh[name].signature for name in sorted(arrived, key=natural)}

    def scans(self) -> set[str]:
        self._begin_look()
        return self._matches.all()

    def signature(self, name: str) -> str:
        """Of a scan as it is now. It is empty if the scan is gone."""
        self._begin_look()
        parent, _, base = name.rpartition("/")
        if base not in self._matches.within(parent):
            return ""
        self._note_recent(name)
        return digest(self.states(name))

    def states(self, name: str) -> list[FileState]:
        return _states(self._parts(name), self.folder)

    def files(self, name: str) -> list[str]:
        return [f"{self.folder}{path}" for path, *_ in self.states(name)]

    def _begin_look(self) -> None:
        if not self.folder.is_dir():
            raise OSError(f"the watched folder {self.watch.folder} is gone")
        self._companions.clear()

    def _may_be_scan(self, name: str) -> bool:
        path = self.folder / name
        if not all(map(_is_finished, name.split("/"))) or self._is_ours(path):
            return False
        return os.path.isfile(path) or os.path.isdir(path)  # noqa: PTH112, PTH113  (these never raise)

    def _parts(self, name: str) -> list[Path]:
        """A file alone in a subfolder stands for all of that. Otherwise what shares its name belongs to it."""
        parent, _, base = name.rpartition("/")
        folder = self.folder / parent
        scans = self._matches.last_seen_within(parent)
        if parent and len(scans) == 1 and not (folder / base).is_dir():
            return [folder]
        if parent not in self._companions:
            self._companions[parent] = {}
            with suppress(OSError):
                self._companions[parent] = _companions_of(scans, frozenset(os.listdir(folder)))  # noqa: PTH208
        companions = [folder / other for other in self._companions[parent].get(base, ())]
        return [folder / base, *(path for path in companions if not self._is_ours(path))]

    def _has_rested(self, seen: _Sighting) -> bool:
        """A scanner that has been seen to pause between images gets more time."""
        settle_s = self.watch.settle_s
        patience_s = min(2 * seen.pause, _MOST_PATIENCE * settle_s)
        return seen.last - seen.since >= max(settle_s, patience_s)

    def _sight(self, name: str, taken_with: str | None) -> None:
        before = time.monotonic()
        states = self.states(name)
        signature = digest(states)
        seen = self._fresh.get(name)
        if signature == taken_with:
            if self._fresh.pop(name, None):
                self._note_recent(name)
        elif seen and seen.signature == signature:
            seen.last = before
        else:
            pause = 0.0
            if seen and len(states) > seen.files and not seen.is_empty:
                pause = max(seen.pause, seen.last - seen.since)
            is_empty = (self.folder / name).is_dir() and not any(map(_has_content, self.files(name)))
            now = time.monotonic()
            self._fresh[name] = _Sighting(signature, len(states), is_empty, now, now, pause)

    def _note_recent(self, name: str) -> None:
        if name not in self._recent:
            self._recent.append(name)


def _is_finished(name: str) -> bool:
    return not (name.lower().endswith(_UNFINISHED) or name.lower() in _CLUTTER)


def _has_content(file: str) -> bool:
    path = Path(file)
    with suppress(OSError):
        return _is_finished(path.name) and not path.name.startswith(".") and path.is_file() and path.stat().st_size > 0
    return False


@lru_cache(maxsize=8)
def _companions_of(scans: frozenset[str], listing: frozenset[str]) -> dict[str, list[str]]:
    """Each other name belongs to the scan with the longest stem that it starts with."""
    by_stem = {os.path.splitext(scan)[0]: scan for scan in sorted(scans)}  # noqa: PTH122  (a Path is ten times as slow)
    companions: dict[str, list[str]] = {}
    for name in sorted(listing - scans):
        starts = (name[:end] for end in range(len(name), 0, -1))
        if stem := next((start for start in starts if start in by_stem), None):
            companions.setdefault(by_stem[stem], []).append(name)
    return companions


def _states(parts: list[Path], folder: Path) -> list[FileState]:
    """They change with each write. The time of the last change of status also tells of a mended permission."""
    states = []
    for part in parts:
        within = [f"{root}/{name}" for root, _, names in os.walk(part) for name in names]
        for path in sorted(within) or [str(part)]:
            with suppress(OSError):  # it was renamed just now
                stat = os.stat(path)  # noqa: PTH116
                states.append((path.removeprefix(str(folder)), stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns))
    return states
