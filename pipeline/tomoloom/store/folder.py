"""The files of a result folder."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from tomoloom.base.errors import InputError
from tomoloom.base.files import write_atomically
from tomoloom.store.entry import FORMAT

STORE, SUMMARY, REPORT, CASES, TABLE = "store", "summary.json", "report.html", "cases", "table.csv"
MARK, _PREVIOUS = "tomoloom.json", "previous-"
_SIGNATURES = {".json": b'"generator": "tomoloom', ".html": b'name="generator" content="tomoloom'}


@contextmanager
def claim(out: Path) -> Iterator[Path]:
    """Lock a result folder and give its store. Nothing that is not ours is ever replaced."""
    store = out / STORE
    try:
        of_cases = [path for name in (SUMMARY, REPORT) for path in out.glob(f"{CASES}/*/{name}")]
        foreign = [out / name for name in (SUMMARY, REPORT) if (out / name).exists() and not is_ours(out / name)]
        if store.exists() and not (store / MARK).exists() and (store.is_file() or any(store.iterdir())):
            foreign.append(store)
        if foreign:
            raise InputError(f"{foreign[0]} was not written by tomoloom: move it, or choose another --out")
        store.mkdir(parents=True, exist_ok=True)
        (store / MARK).write_text(json.dumps({"format": FORMAT}))
        lock = FileLock(store / "lock").acquire(timeout=0)
    except Timeout:
        raise InputError(f"another run is using {out}: wait for it, or choose another --out") from None
    except OSError as failure:
        raise InputError(f"cannot write to {out}: {failure.strerror}") from None
    with lock:
        for name in (SUMMARY, REPORT):  # an old verdict must not pass for that of a run which did not finish
            if (out / name).exists():
                (out / name).replace(store / f"{_PREVIOUS}{name}")
        for path in filter(_is_of_a_case, of_cases):
            path.unlink()
            with suppress(OSError):  # it holds exports
                path.parent.rmdir()
        yield store


def publish(out: Path, summary: dict[str, Any], report: str | None) -> None:
    """The summary comes last: it is what says that a run has finished."""
    out.mkdir(parents=True, exist_ok=True)
    if report:
        write_atomically(out / REPORT, report)
    write_atomically(out / SUMMARY, json.dumps(summary, indent=1))


def _is_of_a_case(path: Path) -> bool:
    return is_ours(path) and not path.with_name(STORE).exists()


def is_ours(path: Path) -> bool:
    """Whether a summary or a page was written by tomoloom."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return _SIGNATURES[path.suffix] in file.read(400)


def read_summary(folder: Path, previous: bool = False) -> dict[str, Any]:
    earlier = folder / STORE / f"{_PREVIOUS}{SUMMARY}"
    if not (path := earlier if previous else folder / SUMMARY).exists():
        if previous or not (folder / STORE / MARK).exists():
            raise InputError(f"{folder} holds no {'earlier' if previous else 'tomoloom'} result")
        advice = "; `open_result(folder, previous=True)` opens the one before it" * earlier.exists()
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
