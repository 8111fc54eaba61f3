"""Which files a program still has open for writing, as far as the system tells."""

import sys
from collections.abc import Callable, Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

import psutil

_FILE_SHARE_READ_AND_DELETE = 0x1 | 0x4
_ERROR_SHARING_VIOLATION = 32


def writers_now() -> Callable[[Sequence[str]], bool]:
    """Gives a test of whether any of some files is being written."""
    if sys.platform == "win32":
        return lambda files: any(map(_has_writer, files))
    # Only Linux gives the mode, and only for the processes of our own user.
    opened = (file for process in psutil.process_iter(["open_files"]) for file in process.info["open_files"] or ())
    written = {file.path for file in opened if getattr(file, "mode", "r") != "r"}
    return lambda files: not written.isdisjoint(str(Path(file).resolve()) for file in files)


def _has_writer(file: str) -> bool:
    """Windows refuses to open a file for a reader that will not share it with its writer, on any machine."""
    _winapi: Any = import_module("_winapi")
    try:
        handle = _winapi.CreateFile(
            file,
            _winapi.GENERIC_READ,
            _FILE_SHARE_READ_AND_DELETE,
            _winapi.NULL,
            _winapi.OPEN_EXISTING,
            0,
            _winapi.NULL,
        )
    except OSError as failure:
        return getattr(failure, "winerror", None) == _ERROR_SHARING_VIOLATION
    _winapi.CloseHandle(handle)
    return False
