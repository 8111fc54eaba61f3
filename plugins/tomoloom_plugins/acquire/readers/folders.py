"""The files in a folder, and their names in a message."""

from pathlib import Path

from tomoloom import InputError


def visible(folder: Path) -> list[Path]:
    return sorted((item for item in folder.iterdir() if not item.name.startswith(".")), key=lambda item: item.name)


def listed(files: list[Path]) -> str:
    more = f" and {len(files) - 3} more" if len(files) > 3 else ""
    return ", ".join(file.name for file in files[:3]) + more


def only_one(files: list[Path]) -> Path:
    if len(files) > 1:
        raise InputError(f"it holds several scans or versions of one: name one of {listed(files)}")
    return files[0]
