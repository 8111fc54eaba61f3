"""What the stores under a folder hold, and the removal of what no result needs."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from tomoloom.base.digests import DIGEST_DIGITS
from tomoloom.base.errors import InputError
from tomoloom.base.files import remove
from tomoloom.store.folder import (
    CASES,
    EMPTIED,
    FORMAT,
    LOCK,
    MARK,
    PREVIOUS,
    STORE,
    SUMMARY,
    drafts_in,
    entries_in,
    is_ours,
)
from tomoloom.store.history import EARLIER

_PART_OF_ENTRY = re.compile(rf"(?P<entry>.+-[0-9a-f]{{{DIGEST_DIGITS}}})\.(json|seconds|views|blocks|zarr)")


@dataclass(frozen=True)
class DiskUse:
    """What the store of one result folder takes."""

    folder: Path
    needed_bytes: int
    spare_bytes: int
    remark: str = ""
    """Why all of it is kept, if it cannot be pruned."""


def survey(root: Path, prune: bool = False, unfinished: bool = False) -> Iterator[DiskUse]:
    """Each result folder under `root`. With `unfinished`, the work of runs that did not finish is spare too."""
    if not root.is_dir():
        raise InputError(f"there is no folder {root}")
    for folder, subfolders, _ in os.walk(root):
        if STORE in subfolders and Path(folder, STORE, MARK).is_file():
            subfolders.remove(STORE)
            yield _disk_use(Path(folder), prune, unfinished)
        subfolders[:] = sorted(name for name in subfolders if not name.endswith(".zarr"))  # the walk enters only these


def remove_volumes(out: Path) -> bool:
    """Removes all stored steps of a result folder, and nothing else. Gives False while a run is using it."""
    store = out / STORE
    if not (store / MARK).is_file() or store.is_symlink():  # other folders may lead to it too
        return True
    try:
        with FileLock(store / LOCK, timeout=0):
            (store / EMPTIED).touch()
            for _, path in _parts_of_entries(store):
                remove(path)
    except Timeout:
        return False
    return True


def needed_by(out: Path) -> set[str]:
    """The entries of a folder's result and of its earlier ones. While a run is unfinished, the one before it counts."""
    latest = out / SUMMARY
    if not latest.exists():
        latest = out / STORE / f"{PREVIOUS}{SUMMARY}"
    summaries = [latest] if latest.exists() else []
    summaries += filter(is_ours, out.glob(f"{CASES}/*/{SUMMARY}"))
    return {entry for path in summaries for entry in _entries_of(path)} | needed_by_earlier(out)


def needed_by_earlier(out: Path) -> set[str]:
    return {entry for path in out.glob(f"{EARLIER}/*/{SUMMARY}") for entry in _entries_of(path)}


def _entries_of(path: Path) -> set[str]:
    try:
        summary = json.loads(path.read_bytes())
        if summary["format"] > FORMAT:
            raise InputError(f"{path.name} needs a newer tomoloom")
        return entries_in(summary)
    except (json.JSONDecodeError, UnicodeError, KeyError, TypeError):
        raise InputError(f"{path.name} is damaged") from None


def _disk_use(out: Path, prune: bool, unfinished: bool) -> DiskUse:
    store = out / STORE
    try:
        if store.is_symlink():  # other folders may lead to it too
            raise InputError("its store is a link")
        with FileLock(store / LOCK, timeout=0):
            return _locked_disk_use(out, prune, unfinished)
    except Timeout:
        remark = "a run is using it"
    except InputError as reason:
        remark = str(reason)
    except OSError as failure:
        remark = failure.strerror or str(failure)
    return DiskUse(out, _size([store]), 0, remark)


def _locked_disk_use(out: Path, prune: bool, unfinished: bool) -> DiskUse:
    needed = needed_by(out)
    if not (out / SUMMARY).exists() and not unfinished:
        raise InputError("its run is unfinished, and can resume")
    kept = []
    spare = drafts_in(out)
    for entry, path in _parts_of_entries(out / STORE):
        if entry in needed:
            kept.append(path)
        else:
            spare.append(path)
    spare_bytes = _size(spare)
    if prune:
        for path in spare:
            remove(path)
    return DiskUse(out, _size(kept), spare_bytes)


def _parts_of_entries(store: Path) -> Iterator[tuple[str, Path]]:
    """Each file or folder with its entry. Manifests come first: a half removed entry must not count as finished."""
    for path in sorted(store.iterdir(), key=lambda path: path.suffix != ".json"):
        match = _PART_OF_ENTRY.fullmatch(path.name)
        if match and not path.is_symlink():
            yield match["entry"], path


def _size(paths: list[Path]) -> int:
    """A file that several results share through hard links counts for each in part."""
    total = 0
    for file in _files_in(paths):
        with suppress(OSError):  # a run has moved it
            stat = file.lstat()
            total += stat.st_size // stat.st_nlink
    return total


def _files_in(paths: list[Path]) -> Iterator[Path]:
    for path in paths:
        if path.is_file():
            yield path
        for folder, _, names in os.walk(path):
            yield from (Path(folder, name) for name in names)
