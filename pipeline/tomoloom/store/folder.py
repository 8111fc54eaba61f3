"""The files of a result folder: claiming it for a run, publishing the result, and reading its summary."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from tomoloom.base.errors import InputError
from tomoloom.base.files import DRAFT, remove, write_atomically
from tomoloom.store.entry import STORE_FORMAT

FORMAT = 1
"""Of summary.json. A version may add keys to it and keep the number."""
STORE = "store"
SUMMARY = "summary.json"
REPORT = "report.html"
EXPERIMENT = "experiment.yaml"
CASES = "cases"
ARRAYS = "arrays"  # holds those that were given in the place of files
TABLE = "table.csv"
FIGURES = "figures"
MARK = "tomoloom.json"
LOCK = "lock"
PREVIOUS = "previous-"
EMPTIED = "emptied"  # marks a store whose volumes a retention rule has removed
_SIGNATURES = {
    ".json": b'"generator": "tomoloom',
    ".html": b'name="generator" content="tomoloom',
    ".yaml": b"# The experiment as it ran, written by tomoloom",
}
_SIGNATURE_WITHIN_BYTES = 400


@contextmanager
def claim(out: Path) -> Iterator[Path]:
    """Lock a result folder and give its store. Nothing that is not ours is ever replaced."""
    store = out / STORE
    try:
        _require_no_foreign_files(out)
        _require_known_format(store)
        store.mkdir(parents=True, exist_ok=True)
        (store / MARK).write_text(json.dumps({"format": STORE_FORMAT}))
        lock = FileLock(store / LOCK).acquire(timeout=0)
    except Timeout:
        raise InputError(f"another run is using {out}: wait for it, or choose another --out") from None
    except OSError as failure:
        raise InputError(f"cannot write to {out}: {failure.strerror}") from None
    with lock:
        for draft in drafts_in(out):
            remove(draft)
        (store / EMPTIED).unlink(missing_ok=True)
        yield store


def _require_no_foreign_files(out: Path) -> None:
    store = out / STORE
    is_result_folder = (store / MARK).exists()
    foreign = [path for path in (out / SUMMARY, out / REPORT) if is_foreign(path, is_result_folder)]
    if store.exists() and not is_result_folder and (store.is_file() or any(store.iterdir())):
        foreign.append(store)
    if foreign:
        raise InputError(f"{foreign[0]} was not written by tomoloom: move it, or choose another --out")


def _require_known_format(store: Path) -> None:
    try:
        found = json.loads((store / MARK).read_bytes())["format"]
    except (FileNotFoundError, ValueError, KeyError):  # a damaged mark is written anew
        return
    if found > STORE_FORMAT:
        raise InputError(f"{store} has format {found}, which needs a newer tomoloom: choose another --out")


def is_ours(path: Path) -> bool:
    """Whether a summary, a page or an experiment was written by tomoloom."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return _SIGNATURES[path.suffix] in file.read(_SIGNATURE_WITHIN_BYTES)


def is_foreign(path: Path, in_result_folder: bool = True) -> bool:
    """A power cut can leave a file of ours empty or full of zeros, and nothing is lost with such a one."""
    if not path.exists() or is_ours(path):
        return False
    is_blank = path.is_file() and not path.read_bytes().strip(b"\0")
    return not (in_result_folder and is_blank)


def drafts_in(out: Path) -> list[Path]:
    """What runs left half written when they were killed."""
    return [
        path
        for folder in ("", f"{ARRAYS}/", f"{FIGURES}/", f"{STORE}/", f"{CASES}/*/")
        for path in out.glob(f"{folder}{DRAFT}*")
    ]


def experiment_path(out: Path) -> Path:
    """Where a result keeps its experiment. A user's own file of that name is left alone."""
    inside_store = out / STORE / EXPERIMENT
    if is_foreign(out / EXPERIMENT) or (inside_store.exists() and not (out / EXPERIMENT).exists()):
        return inside_store
    return out / EXPERIMENT


def publish(out: Path, summary: dict[str, Any], report: str | None, experiment: str | None = None) -> None:
    """The summary comes last: it is what says that a run has finished.

    Only a whole run has an `experiment`, and only its files are waited for: a sweep may have thousands of cases.
    """
    out.mkdir(parents=True, exist_ok=True)
    durably = experiment is not None
    if experiment:
        write_atomically(experiment_path(out), f"{_SIGNATURES['.yaml'].decode()}.\n{experiment}", durably=durably)
    if report:
        write_atomically(out / REPORT, report, durably=durably)
    indent = 1 if report else None  # a case without a report is one of many, and indenting is slow
    write_atomically(out / SUMMARY, json.dumps(summary, indent=indent), durably=durably)


def entries_in(summary: dict[str, Any]) -> set[str]:
    """The names of the entries that a result is made of. A step of a sweep has several."""
    return {entry for step in summary["steps"] for entry in step.get("entries") or [step["entry"]]}


def read_summary(folder: Path, previous: bool = False) -> dict[str, Any]:
    earlier = folder / STORE / f"{PREVIOUS}{SUMMARY}"
    path = earlier if previous else folder / SUMMARY
    if not path.exists():
        if previous:
            raise InputError(f"{folder} holds no earlier result")
        if not (folder / STORE / MARK).exists():
            raise InputError(f"{folder} holds no tomoloom result")
        advice = "; `open_result(folder, previous=True)` opens the one before it" if earlier.exists() else ""
        raise InputError(f"the run in {folder} has not finished{advice}")
    try:
        summary = json.loads(path.read_bytes())
        is_newer = summary["format"] > FORMAT
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{path} is damaged, or was not written by tomoloom") from None
    if is_newer:
        raise InputError(
            f"{folder} has format {summary['format']}, which needs a newer tomoloom: this one reads {FORMAT}"
        )
    return summary
