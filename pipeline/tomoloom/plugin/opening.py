"""Picks the reader for a path, and puts the file's name on whatever goes wrong."""

import inspect
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import ValidationError

from tomoloom.base.errors import FileFault, InputError
from tomoloom.base.text import suggestion
from tomoloom.plugin.frames import Frames
from tomoloom.plugin.given_arrays import InMemory
from tomoloom.plugin.mistakes import explain
from tomoloom.plugin.reader import Reader, Scan, Volume
from tomoloom.plugin.registry import components


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """A `with` block that turns any failure into an InputError that names the file. It refuses a missing or empty
    one."""
    try:
        _require_present(path)
        yield
    except ValidationError as failure:
        raise FileFault(f"{path}: {explain(failure)[1]}") from None
    except MemoryError:
        raise
    except Exception as failure:  # each library has its own ways to say that a file is broken
        cause = str(failure) if isinstance(failure, InputError) else f"it is damaged or unreadable ({failure})"
        kind = FileFault if os.path.exists(path) else InputError  # noqa: PTH110  (it never raises)
        raise kind(cause if str(path) in cause else f"{path}: {cause}") from None


def open_path(path: Path, **choices: Any) -> Scan | Volume:
    """The scan or volume in a file or folder. `choices`, such as `dataset`, are passed to the reader."""
    with reading(path):
        if isinstance(path, InMemory):
            return Scan(Frames.of(np.atleast_2d(path.values)), [])
        reader = _reader_for(path)
        given = {name: choice for name, choice in choices.items() if choice is not None}
        if unfit := given.keys() - inspect.signature(reader.open).parameters:
            raise InputError(f"`{min(unfit)}` does not apply to it: the reader `{reader.name}` has no such choice")
        return reader.open(path, **given)


def open_calibration(path: Path, kind: str) -> Frames:
    """The `flats` or `darks` in a file or folder."""
    with reading(path):
        return _reader_for(path).open_calibration(path, kind)


def has_reader(path: Path) -> bool:
    return any(reader().accepts(path) for reader in components(Reader).values())


def _require_present(path: Path) -> None:
    if isinstance(path, InMemory):
        return
    if not path.exists():
        neighbors = [item.name for item in path.parent.iterdir()] if path.parent.is_dir() else []
        hint = suggestion(path.name, neighbors)
        raise InputError(f"{path} does not exist. {hint}" if hint.startswith("Did") else f"{path} does not exist.")
    has_content = any(path.iterdir()) if path.is_dir() else path.stat().st_size > 0
    if not has_content:
        raise InputError("it is empty")


def _reader_for(path: Path) -> Reader:
    readers = [reader() for reader in components(Reader).values()]
    for reader in sorted(readers, key=lambda reader: -reader.priority):
        if reader.accepts(path):
            return reader
    known = tuple(sorted({suffix for reader in readers for suffix in reader.suffixes}))
    inside = sorted(path.iterdir()) if path.is_dir() else []
    if readable := [item.name for item in inside if item.name.lower().endswith(known)]:
        raise InputError(f"it is a folder: name the file to read, such as {readable[0]}")
    raise InputError(f"its format is unknown; the readers take {', '.join(known)}")
