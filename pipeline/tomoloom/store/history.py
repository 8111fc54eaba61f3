"""Makes room in a result folder for a new run, and loses nothing that the run cannot make again.

The last result always moves into the store, so that its verdict never passes for that of a run which did not finish.
If it is of another scan, or has exports that the new run does not write, it also gets a folder under `earlier`.
"""

import json
import shutil
from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path
from typing import Any

from tomoloom.base.digests import digest
from tomoloom.base.errors import InputError
from tomoloom.base.files import write_atomically
from tomoloom.store.exports import Destination
from tomoloom.store.folder import (
    CASES,
    EXPERIMENT,
    PREVIOUS,
    REPORT,
    STORE,
    SUMMARY,
    TABLE,
    experiment_path,
    is_ours,
    read_summary,
)

EARLIER = "earlier"
_SHELF = f"{STORE}/previous"  # the last result's experiment, tables and cases
_UP_FROM_ARCHIVE = "../../"


def make_room(
    out: Path, scans: Callable[[], Collection[str]], targets: Collection[Path], inputs: Collection[Path]
) -> list[str]:
    """Gives notes for the new result. The new run has these `scans`' digests, writes `targets` and reads `inputs`."""
    _shelve(out, inputs)
    summary = None
    with suppress(InputError):
        summary = read_summary(out, previous=True)

    destination = Destination(out)
    exports = [path for path in _exports_in(out, summary) if not _holds_any(path, inputs)]
    unedited = [path for path in exports if destination.writer_of(path) is not None]
    left_over = [path for path in unedited if path not in targets]
    notes = [
        f"{path.relative_to(out)} is from an earlier run. It has been edited, so it was left in place."
        for path in exports
        if path not in unedited and path not in targets
    ]
    is_of_other_scan = summary is not None and _has_other_scan(summary, scans)
    if is_of_other_scan or left_over:
        archive = _archive(out, summary, unedited if is_of_other_scan else left_over)
        what = "was of another scan" if is_of_other_scan else "had other exports"
        notes.append(f"The earlier result in this folder {what}. It is kept in {archive.relative_to(out)}.")
    for folder in out.glob(f"{CASES}/*/"):
        with suppress(OSError):  # it holds exports
            folder.rmdir()
    return notes


def _shelve(out: Path, inputs: Collection[Path]) -> None:
    """After a run that did not finish, the shelf keeps the result before it."""
    of_cases = [
        path
        for name in (SUMMARY, REPORT)
        for path in out.glob(f"{CASES}/*/{name}")
        if is_ours(path) and not path.with_name(STORE).exists()  # with a store, it is a result of its own
    ]
    destination = Destination(out)
    tables = [path for path in out.glob("*.csv") if destination.writer_of(path) == TABLE and path not in inputs]
    if not is_ours(out / SUMMARY):
        for path in (*of_cases, *tables, out / SUMMARY, out / REPORT):
            path.unlink(missing_ok=True)
        return
    shelf = out / _SHELF
    shutil.rmtree(shelf, ignore_errors=True)
    shelf.mkdir()
    if is_ours(experiment_path(out)):  # a copy, since the new run may have been started from it
        shutil.copy(experiment_path(out), shelf / EXPERIMENT)
    for name in (SUMMARY, REPORT):
        if (out / name).exists():
            (out / name).replace(out / STORE / f"{PREVIOUS}{name}")
    for path in (*of_cases, *tables):
        _move(path, shelf / path.relative_to(out))


def _exports_in(out: Path, summary: dict[str, Any] | None) -> list[Path]:
    """The summary's paths are out of date if the folder has been moved, so the usual places count too."""
    listed = map(Path, summary["exports"] if summary else ())
    candidates = {*out.iterdir(), *out.glob(f"{CASES}/*/*"), *(path for path in listed if path.is_relative_to(out))}
    return sorted(path for path in candidates if path.exists() and Destination(out).was_written(path))


def _holds_any(path: Path, files: Collection[Path]) -> bool:
    return any(file.is_relative_to(path) for file in files)


def _has_other_scan(summary: dict[str, Any], scans: Callable[[], Collection[str]]) -> bool:
    if "scans" not in summary:  # the first release did not record them
        return True
    return bool(summary["scans"]) and not set(summary["scans"]) <= set(scans())


def _archive(out: Path, summary: dict[str, Any] | None, exports: list[Path]) -> Path:
    """A result folder that opens like any other. Its arrays stay in the store of `out`."""
    day = (summary or {}).get("date", "undated")[: len("2027-01-31")]
    archive = out / EARLIER / f"{day}-{digest(summary)[:6]}"
    archive.mkdir(parents=True, exist_ok=True)
    shelf = out / _SHELF
    for path in exports:
        if not (archive / path.relative_to(out)).exists():
            _move(path, archive / path.relative_to(out))
    if summary is None or (archive / SUMMARY).exists():
        return archive
    if shelf.exists():
        shutil.copytree(shelf, archive, dirs_exist_ok=True)
    for path in archive.glob(f"{CASES}/*/{SUMMARY}"):
        write_atomically(path, json.dumps(_relocated(json.loads(path.read_bytes())), indent=1))
    with suppress(FileNotFoundError):
        shutil.copy(out / STORE / f"{PREVIOUS}{REPORT}", archive / REPORT)
    write_atomically(archive / SUMMARY, json.dumps(_relocated(summary), indent=1), durably=True)
    return archive


def _relocated(summary: dict[str, Any]) -> dict[str, Any]:
    """With its ways to the store as they are from two folders further down."""

    def variables(holder: dict[str, Any]) -> dict[str, Any]:
        return {"variables": {name: _UP_FROM_ARCHIVE + way for name, way in holder["variables"].items()}}

    moved = summary | variables(summary) | {"store": _UP_FROM_ARCHIVE + summary.get("store", STORE)}
    if "cases" in summary:
        moved["cases"] = [case | variables(case) for case in summary["cases"]]
    return moved


def _move(path: Path, place: Path) -> None:
    place.parent.mkdir(parents=True, exist_ok=True)
    path.replace(place)
