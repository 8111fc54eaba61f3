"""The flats, darks and angles that lie near a stack of projections, and belong to it and to no other scan."""

from pathlib import Path

from tomoloom_plugins.read.folders import visible
from tomoloom_plugins.read.images import names
from tomoloom_plugins.read.images.frames import image_frames
from tomoloom_plugins.read.images.series import images_in, may_be_part, scan_folders

_ANGLE_SUFFIXES = (".txt", ".csv", ".dat", ".npy")


def calibration_files(stack: Path, first: Path, views: int, kind: str, suffixes: tuple[str, ...]) -> list[Path]:
    """`stack` is the folder of the projections, or the file that holds them all, and `first` their first file."""
    shared = names.words(first.name)
    if stack.is_dir():
        others = [item for item in _items(stack, suffixes) if names.pattern(item) != names.pattern(first)]
        if inside := [item for item in others if names.kind_of(item, shared) == kind]:
            return _images(inside, suffixes)

    own = [names.subject(name, names.words(name)) for name in (stack.name, _prefix(first))]
    shared |= names.words(stack.name)
    outside = [item for item in _items(stack.parent, suffixes) if item != stack and names.kind_of(item, shared) == kind]
    by_name = [item for item in outside if any(_is_named_for(item, subject, shared) for subject in own if subject)]
    if by_name:
        return _images(by_name, suffixes)
    nameless = [item for item in outside if all(part.isdigit() for part in names.subject(item.name))]
    is_generic = not own[0]  # as `projections` is: the folder above it is the scan's
    if nameless and not is_generic:
        if _has_other_scan(stack, suffixes):
            return []
        nameless = [item for item in nameless if not may_be_part(item, _count(item, suffixes), views)]
    return _images(nameless, suffixes)


def angle_file(stack: Path, first: Path) -> Path | None:
    """The one list of angles among the images, or else beside their folder or file."""
    shared = names.words(first.name)
    for folder in (stack, stack.parent) if stack.is_dir() else (stack.parent,):
        lists = [item for item in images_in(folder, _ANGLE_SUFFIXES) if names.names_angles(item.stem, shared)]
        if lists:
            return lists[0] if len(lists) == 1 else None
    return None


def _prefix(first: Path) -> str:
    """The name of a series, without the number that counts its images."""
    return first.stem.rstrip("0123456789")


def _is_named_for(item: Path, subject: list[str], shared: set[str]) -> bool:
    parts = names.subject(item.name, shared)
    counter = parts[len(subject) :]
    return parts[: len(subject)] == subject and all(part.isdigit() for part in counter)


def _has_other_scan(stack: Path, suffixes: tuple[str, ...]) -> bool:
    if stack.is_dir():
        return any(folder != stack for folder in scan_folders(stack.parent, suffixes))
    return any(file != stack and not names.kind_of(file) for file in images_in(stack.parent, suffixes))


def _items(folder: Path, suffixes: tuple[str, ...]) -> list[Path]:
    """Its images, then its folders."""
    try:
        folders = [item for item in visible(folder) if not item.name.lower().endswith(suffixes) and item.is_dir()]
    except PermissionError:
        return []
    return [*images_in(folder, suffixes), *folders]


def _images(items: list[Path], suffixes: tuple[str, ...]) -> list[Path]:
    return [file for item in items for file in (images_in(item, suffixes) if item.is_dir() else [item])]


def _count(item: Path, suffixes: tuple[str, ...]) -> int:
    return len(images_in(item, suffixes)) if item.is_dir() else len(image_frames([item]))
