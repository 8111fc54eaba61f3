"""Picks the reader for a path, and puts the file's name on whatever goes wrong."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pydantic import ValidationError

from tomoloom.base.errors import InputError
from tomoloom.base.text import suggestion
from tomoloom.plugin.params import explain
from tomoloom.plugin.reader import Calibration, Frames, Reader, Scan, Volume
from tomoloom.plugin.registry import components


@contextmanager
def reading(path: Path) -> Iterator[None]:
    try:
        yield
    except ValidationError as failure:
        raise InputError(f"{path}: {explain(failure)[1]}") from None
    except MemoryError:
        raise
    except Exception as failure:  # each library has its own ways to say that a file is broken
        cause = str(failure) if isinstance(failure, InputError) else f"it is damaged or unreadable ({failure})"
        raise InputError(cause if str(path) in cause else f"{path}: {cause}") from None


def open_path(path: Path) -> Scan | Volume:
    with reading(path):
        return _reader_for(path).open(path)


def open_calibration(path: Path, kind: Calibration, projections: Frames) -> tuple[Frames, list[Path]]:
    with reading(path):
        frames, files = _reader_for(path).open_calibration(path, kind)
        return frames.as_images_of(projections, kind), files


def require_present(path: Path) -> None:
    if not path.exists():
        neighbors = [item.name for item in path.parent.iterdir()] if path.parent.is_dir() else []
        hint = suggestion(path.name, neighbors)
        raise InputError(f"{path} does not exist. {hint if hint.startswith('Did') else ''}".strip())
    if not (any(path.iterdir()) if path.is_dir() else path.stat().st_size):
        raise InputError("it is empty")


def _reader_for(path: Path) -> Reader:
    require_present(path)
    readers = [reader() for reader in components(Reader).values()]
    if suited := [reader for reader in readers if reader.accepts(path)]:
        return max(suited, key=lambda reader: reader.priority)
    known = ", ".join(sorted({suffix for reader in readers for suffix in reader.suffixes}))
    inside = [item.name for item in sorted(path.iterdir())] if path.is_dir() else []
    if scans := [name for name in inside if any(name.lower().endswith(reader.suffixes) for reader in readers)]:
        raise InputError(f"it is a folder: name the file to read, such as {scans[0]}")
    raise InputError(f"its format is unknown; the readers take {known}")
