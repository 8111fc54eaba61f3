"""The files in a folder, and their names in a message."""

import os
from functools import lru_cache
from pathlib import Path

from tomoloom import InputError


def visible(folder: Path, suffixes: tuple[str, ...] = ("",)) -> list[Path]:
    paths = _paths(folder, tuple(os.listdir(folder)))  # noqa: PTH208
    return [path for name, path in paths.items() if name.lower().endswith(suffixes)]


@lru_cache(maxsize=4)
def _paths(folder: Path, names: tuple[str, ...]) -> dict[str, Path]:
    """Every reader looks through the folder, and making thousands of paths takes longer than listing them."""
    return {name: folder / name for name in sorted(names) if not name.startswith(".")}


def listed(files: list[Path]) -> str:
    more = f" and {len(files) - 3} more" if len(files) > 3 else ""
    return ", ".join(file.name for file in files[:3]) + more


def only_one(files: list[Path]) -> Path:
    if len(files) > 1:
        raise InputError(f"it holds several scans or versions of one: name one of {listed(files)}")
    return files[0]
