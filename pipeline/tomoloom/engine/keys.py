"""A step's key: a digest of all that decides its result, and of nothing else."""

import json
import sys
from functools import cache
from pathlib import Path
from typing import Any

import xxhash

from tomoloom.engine.stage import Stage
from tomoloom.operators.base import InputError
from tomoloom.operators.threads import in_parallel, spans

_PIECE_BYTES, _READ_BYTES = 2**26, 2**18


def step_key(stage: Stage, parent: str, context: dict[str, Any], remembered: Path) -> str:
    """`remembered` holds the digests of files that have not changed since they were last read."""
    package = type(stage).__module__.partition(".")[0]
    return digest(
        [
            stage.name,
            code_digest(package),
            code_digest("tomoloom"),
            parameters(stage),
            parent,
            context,
            contents(stage.files(), remembered),
        ]
    )


def parameters(stage: Stage) -> dict[str, Any]:
    """By runtime type: by declared type, two subclasses of a field's class would look alike."""
    return stage.model_dump(mode="json", serialize_as_any=True)


def digest(content: Any) -> str:
    return xxhash.xxh3_128_hexdigest(json.dumps(content, sort_keys=True).encode())[:20]


@cache
def code_digest(package: str) -> str:
    module = sys.modules[package]
    files = [file for folder in getattr(module, "__path__", ()) for file in sorted(Path(folder).rglob("*.py"))]
    return digest([xxhash.xxh3_64_hexdigest(file.read_bytes()) for file in files or [Path(str(module.__file__))]])


def contents(paths: list[Path], remembered: Path) -> str:
    """A digest of the bytes in files and folders."""
    files = [
        file for path in paths for file in (sorted(path.rglob("*")) if path.is_dir() else [path]) if file.is_file()
    ]
    if not files:
        return ""
    stats = [file.stat() for file in files]
    # ctime moves on every write, even when a copying tool puts mtime back.
    note = remembered / digest(
        [(str(f), s.st_ino, s.st_size, s.st_mtime_ns, s.st_ctime_ns) for f, s in zip(files, stats, strict=True)]
    )
    if sys.platform != "win32" and note.exists() and (known := note.read_text()):  # Windows has no such ctime
        return known
    pieces = [
        (file, span) for file, stat in zip(files, stats, strict=True) for span in spans(stat.st_size, _PIECE_BYTES)
    ]
    content = digest([[file.name for file in files], in_parallel(_digest_piece, pieces)])
    remembered.mkdir(exist_ok=True)
    note.write_text(content)
    return content


def _digest_piece(piece: tuple[Path, slice]) -> str:
    path, span = piece
    hasher = xxhash.xxh3_128()
    try:
        with path.open("rb", buffering=0) as file:
            file.seek(span.start)
            for _ in range(span.start, span.stop, _READ_BYTES):
                hasher.update(file.read(_READ_BYTES))
    except OSError as failure:
        raise InputError(f"cannot read {path}: {failure.strerror}") from None
    return hasher.hexdigest()
