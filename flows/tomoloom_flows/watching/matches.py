"""The names in a watched folder that match its pattern, found at a cost that hardly grows with their files."""

import glob
import os
import time
from collections import deque
from collections.abc import Callable, Iterator
from pathlib import Path, PurePath

_TURN_S = 0.02  # a plain choice: a fiftieth of the time between two looks


class Matches:
    """A subfolder that holds a scan is listed again when its time changes.

    A share may not report that, so each also gets its turn to be listed anyway.
    """

    def __init__(self, folder: Path, pattern: str, may_be_scan: Callable[[str], bool]) -> None:
        *parents, last = PurePath(pattern).parts or ("*",)
        self._folder = folder
        self._parents = "".join(f"{part}/" for part in parents)
        self._last = f"{last}/" if pattern.endswith(("/", os.sep)) else last
        self._may_be_scan = may_be_scan
        self._found: dict[str, frozenset[str]] = {}
        self._times: dict[str, int] = {}
        self._turns: deque[str] = deque()

    def all(self) -> set[str]:
        """Each as its path within the folder, with `/`."""
        parents = self._glob(self._parents, self._folder) if self._parents else set()
        if set(PurePath(self._parents).parts) <= {"**"}:
            parents.add("")
        self._found = {parent: names for parent, names in self._found.items() if parent in parents}
        self._turns = self._turns or deque(parents)
        for parent in in_turn(self._turns):
            self.within(parent)
        for parent in parents:
            if not self._found.get(parent) or self._times[parent] != self._time_of(parent):
                self.within(parent)
        return {f"{parent}/{name}" if parent else name for parent in parents for name in self._found[parent]}

    def within(self, parent: str) -> frozenset[str]:
        """The scans in one folder, as they are now."""
        self._times[parent] = self._time_of(parent)
        names = self._glob(self._last, self._folder / parent)
        known = self._found.get(parent, frozenset())
        unfit = {name for name in names - known if not self._may_be_scan(f"{parent}/{name}" if parent else name)}
        self._found[parent] = frozenset(names - unfit)
        return self._found[parent]

    def last_seen_within(self, parent: str) -> frozenset[str]:
        return self._found.get(parent, frozenset())

    def _time_of(self, parent: str) -> int:
        try:
            return os.stat(f"{self._folder}/{parent}").st_mtime_ns  # noqa: PTH116  (a Path takes longer than the call)
        except OSError:
            return 0

    @staticmethod
    def _glob(pattern: str, folder: Path) -> set[str]:
        names = glob.glob(pattern, root_dir=folder, recursive=True)  # noqa: PTH207  (this passes over hidden names)
        return {name.replace(os.sep, "/").rstrip("/") for name in names}


def in_turn(waiting: deque[str]) -> Iterator[str]:
    """Gives as many of those that wait as there is time for in one look, and at least one."""
    deadline = time.monotonic() + _TURN_S
    while waiting:
        yield waiting.popleft()
        if time.monotonic() > deadline:
            return
