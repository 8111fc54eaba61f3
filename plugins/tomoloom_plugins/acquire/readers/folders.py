"""The files in a folder, and their names in a message."""

import os
from pathlib import Path

from tomoloom import InputError


def visible(folder: Path, suffixes: tuple[str, ...] = ("",)) -> list[Path]:
    names = sorted(os.listdir(folder))  # noqa: PTH208  # thousands of Paths take a while
    return [folder / name for name in names if name.lower().endswith(suffixes) and not name.startswith(".")]


def listed(files: list[Path]) -> str:
    more = f" and {len(files) - 3} more" if len(files) > 3 else ""
    return ", ".join(file.name for file in files[:3]) + more


def only_one(files: list[Path]) -> Path:
    if len(files) > 1:
        raise InputError(f"it holds several scans or versions of one: name one of {listed(files)}")
    return files[0]
