"""The files in a folder, and their names in a message."""

from pathlib import Path, PureWindowsPath

from tomoloom import InputError
from tomoloom.formats import fetch, list_remote

_MOST_LISTED = 3


def visible(folder: Path, suffixes: tuple[str, ...] = ("",)) -> list[Path]:
    """What a folder holds, in the order of the names and without hidden files."""
    list_remote(folder)
    names = sorted(item.name for item in folder.iterdir())
    return [folder / name for name in names if not name.startswith(".") and name.lower().endswith(suffixes)]


def beside(header: Path, name: str) -> Path:
    """The file that a header names. If they have been copied from another machine, it lies next to the header."""
    written = PureWindowsPath(name)  # which takes both kinds of slash
    for path in (header.parent / written.as_posix(), header.parent / written.name):
        fetch(path)
        if path.is_file():
            return path
    raise InputError(f"its values are in {name}, which is missing")


def listed(files: list[Path]) -> str:
    names = ", ".join(file.name for file in files[:_MOST_LISTED])
    more = len(files) - _MOST_LISTED
    return f"{names} and {more} more" if more > 0 else names


def only_one(files: list[Path]) -> Path:
    if len(files) > 1:
        raise InputError(f"it holds several scans or versions of one: name one of {listed(files)}")
    return files[0]
