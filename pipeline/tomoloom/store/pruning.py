"""What the stores under a folder hold, and the removal of what no result needs."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from tomoloom.base.errors import InputError
from tomoloom.store.folder import CASES, FORMAT, LOCK, MARK, PREVIOUS, STORE, SUMMARY, drafts_in, is_ours, remove
from tomoloom.store.history import EARLIER

_ENTRY = re.compile(r"(.+-[0-9a-f]{20})\.(json|seconds|views|blocks|zarr)")


@dataclass(frozen=True)
class Holdings:
    folder: Path
    needed_bytes: int
    spare_bytes: int
    remark: str = ""
    """Why all of it is kept."""


def survey(root: Path, prune: bool = False, unfinished: bool = False) -> Iterator[Holdings]:
    """Each result folder under `root`. With `unfinished`, the work of runs that did not finish is spare too."""
    if not root.is_dir():
        raise InputError(f"there is no folder {root}")
    for folder, inner, _ in os.walk(root):
        if STORE in inner and Path(folder, STORE, MARK).is_file():
            inner.remove(STORE)
            yield _holdings(Path(folder), prune, unfinished)
        inner[:] = sorted(name for name in inner if not name.endswith(".zarr"))


def needed_by(out: Path) -> set[str]:
    """The entries of a folder's result and of its earlier ones. While a run is unfinished, the one before it counts."""
    current = out / SUMMARY
    summaries = [current if current.exists() else out / STORE / f"{PREVIOUS}{SUMMARY}"]
    summaries += [path for path in out.glob(f"{CASES}/*/{SUMMARY}") if is_ours(path)]
    summaries += [path for path in out.glob(f"{EARLIER}/*/{SUMMARY}") if is_ours(path)]
    needed: set[str] = set()
    for path in filter(Path.exists, summaries):
        try:
            summary = json.loads(path.read_bytes())
            if summary["format"] > FORMAT:
                raise InputError(f"{path.name} needs a newer tomoloom")
            for step in summary["steps"]:
                needed.update(step.get("entries") or [step["entry"]])
        except (json.JSONDecodeError, UnicodeError, KeyError, TypeError):
            raise InputError(f"{path.name} is damaged") from None
    return needed


def _holdings(out: Path, prune: bool, unfinished: bool) -> Holdings:
    store = out / STORE
    try:
        if store.is_symlink():  # other folders may lead to it too
            raise InputError("its store is a link")
        with FileLock(store / LOCK, timeout=0):
            needed, entries = needed_by(out), _entries(store)
            if not (out / SUMMARY).exists() and not unfinished:
                raise InputError("its run is unfinished, and can resume")
            spare = [path for name, paths in entries.items() if name not in needed for path in paths]
            spare += drafts_in(out)
            spare_bytes = _size(spare)
            for path in spare if prune else ():
                remove(path)
    except Timeout:
        return Holdings(out, _size([store]), 0, "a run is using it")
    except (InputError, OSError) as reason:
        return Holdings(out, _size([store]), 0, getattr(reason, "strerror", str(reason)))
    kept = [path for name in needed for path in entries.get(name, ())]
    return Holdings(out, _size(kept), spare_bytes)


def _entries(store: Path) -> dict[str, list[Path]]:
    """The manifest comes first: an entry that is half removed must not count as finished."""
    entries: dict[str, list[Path]] = {}
    for path in sorted(store.iterdir(), key=lambda path: path.suffix != ".json"):
        if (match := _ENTRY.fullmatch(path.name)) and not path.is_symlink():
            entries.setdefault(match[1], []).append(path)
    return entries


def _size(paths: list[Path]) -> int:
    """A file that several results share through hard links counts for each in part."""
    total = 0
    for path in paths:
        for file in [Path(root, name) for root, _, names in os.walk(path) for name in names] or [path]:
            with suppress(OSError):  # a run has moved it
                total += (stat := file.lstat()).st_size // stat.st_nlink
    return total
