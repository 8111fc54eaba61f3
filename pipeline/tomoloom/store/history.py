"""Makes room in a result folder for a new run, and loses nothing that the run cannot make again.

The last result always moves into the store, so that its verdict never passes for that of a run which did not finish.
If it is of another scan, or has exports that the new run does not write, it also gets a folder under `earlier`.
"""

import json
import shutil
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from tomoloom.base.digests import digest
from tomoloom.base.errors import InputError
from tomoloom.base.files import remove, write_atomically
from tomoloom.store.exports import Destination
from tomoloom.store.folder import (
    CASES,
    EXPERIMENT,
    FIGURES,
    PREVIOUS,
    REPORT,
    STORE,
    SUMMARY,
    TABLE,
    entries_in,
    experiment_path,
    is_ours,
    read_summary,
)

EARLIER = "earlier"
_SHELF = f"{STORE}/previous"  # the last result's experiment, tables and cases
_UP_FROM_ARCHIVE = "../../"
_ID_DIGITS = 6  # of a digest, which tell apart the folders under `earlier`; a plain choice


def make_room(
    out: Path, scans: Callable[[], Collection[str]], targets: Collection[Path], inputs: Collection[Path]
) -> list[str]:
    """Gives notes for the new result. The new run has these `scans`' digests, writes `targets` and reads `inputs`."""
    _shelve(out, inputs)
    summary = None
    with suppress(InputError):
        summary = read_summary(out, previous=True)
    why_kept = _why_other_scan(summary, scans) if summary else None

    notes = []
    own_exports = []
    strays = []
    entries = entries_in(summary) if summary else set()
    for path in _exports_in(out, summary, inputs):
        if path in targets and not why_kept:  # the run replaces it, or finds it current
            continue
        writer = Destination(out).writer_of(path)
        if writer in entries:
            own_exports.append(path)
        elif path in targets:
            continue
        elif writer is None:
            name = path.relative_to(out)
            notes.append(f"{name} is from an earlier run. It has been edited, so it was left in place.")
        else:
            strays.append(path)

    if summary and (why_kept or own_exports):
        archive = _archive(out, summary, own_exports).relative_to(out)
        notes.append(f"The earlier result in this folder {why_kept or 'had other exports'}. It is kept in {archive}.")
    notes += set_aside(out, strays)
    for folder in out.glob(f"{CASES}/*/"):
        with suppress(OSError):  # it holds exports
            folder.rmdir()
    return notes


def set_aside(out: Path, paths: Collection[Path]) -> list[str]:
    """Moves exports that belong to no result out of the way, as those of a run that did not finish. Gives a note."""
    writers = {path: Destination(out).writer_of(path) for path in paths if path.is_relative_to(out)}
    unedited = {path: writer for path, writer in writers.items() if writer is not None}
    if not unedited:
        return []
    folder = out / EARLIER / f"exports-{digest(sorted(unedited.values()))[:_ID_DIGITS]}"
    _move_exports(unedited, out, folder)
    return [f"Exports that belong to no result in this folder have been moved to {folder.relative_to(out)}."]


def _shelve(out: Path, inputs: Collection[Path]) -> None:
    """After a run that did not finish, the shelf keeps the result before it."""
    of_cases = [
        path
        for name in (SUMMARY, REPORT)
        for path in out.glob(f"{CASES}/*/{name}")
        if is_ours(path) and not path.with_name(STORE).exists()  # with a store, it is a result of its own
    ]
    destination = Destination(out)
    of_a_sweep = (*out.glob("*.csv"), *out.glob(f"{FIGURES}/*"))
    tables = [path for path in of_a_sweep if destination.writer_of(path) == TABLE and path not in inputs]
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


def _exports_in(out: Path, summary: dict[str, Any] | None, inputs: Collection[Path]) -> list[Path]:
    """All but those that the new run reads."""
    # The summary's paths are out of date if the folder has been moved, so the usual places count too.
    candidates = {*out.iterdir(), *out.glob(f"{CASES}/*/*")}
    if summary:
        candidates |= {path for path in map(Path, summary["exports"]) if path.is_relative_to(out)}
    folders_of_inputs = {file.parent for file in inputs}
    candidates -= {*inputs, *folders_of_inputs, *(parent for folder in folders_of_inputs for parent in folder.parents)}
    return sorted(path for path in candidates if path.exists() and Destination(out).was_written(path))


def _why_other_scan(summary: dict[str, Any], scans: Callable[[], Collection[str]]) -> str | None:
    """The words for a result that the new run cannot make again. None if it reads all the scans of that result."""
    if "scans" not in summary:
        return "is from a version that did not record its scan"
    if summary["scans"] and not set(summary["scans"]) <= set(scans()):
        return "was of another scan"
    return None


def _archive(out: Path, summary: dict[str, Any], exports: list[Path]) -> Path:
    """A result folder that opens like any other. Its arrays stay in the store of `out`."""
    day, _, _ = summary.get("date", "undated").partition("T")
    archive = out / EARLIER / f"{day}-{digest(summary)[:_ID_DIGITS]}"
    archive.mkdir(parents=True, exist_ok=True)
    _move_exports(exports, out, archive)
    if (archive / SUMMARY).exists():
        return archive
    shelf = out / _SHELF
    if shelf.exists():
        shutil.copytree(shelf, archive, dirs_exist_ok=True)
    for path in archive.glob(f"{CASES}/*/{SUMMARY}"):
        of_case = _relocated(json.loads(path.read_bytes()), out, archive)
        write_atomically(path, json.dumps(of_case, indent=1))
    with suppress(FileNotFoundError):
        shutil.copy(out / STORE / f"{PREVIOUS}{REPORT}", archive / REPORT)
    write_atomically(archive / SUMMARY, json.dumps(_relocated(summary, out, archive), indent=1), durably=True)
    return archive


def _relocated(summary: dict[str, Any], out: Path, archive: Path) -> dict[str, Any]:
    """With its ways to the store as they are from the archive, and with only the exports that are there."""

    def variables(holder: dict[str, Any]) -> dict[str, Any]:
        return {"variables": {name: _UP_FROM_ARCHIVE + way for name, way in holder["variables"].items()}}

    moved = summary | variables(summary)
    moved["store"] = _UP_FROM_ARCHIVE + summary.get("store", STORE)
    places = [archive / path.relative_to(out) for path in map(Path, summary["exports"]) if path.is_relative_to(out)]
    moved["exports"] = [str(place) for place in places if place.exists()]
    if "cases" in summary:
        moved["cases"] = [case | variables(case) for case in summary["cases"]]
    return moved


def _move_exports(paths: Iterable[Path], out: Path, folder: Path) -> None:
    for path in paths:
        place = folder / path.relative_to(out)
        if place.exists():  # the same step wrote both
            remove(path)
        else:
            _move(path, place)


def _move(path: Path, place: Path) -> None:
    place.parent.mkdir(parents=True, exist_ok=True)
    path.replace(place)
