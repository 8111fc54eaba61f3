"""A step's key: a digest of all that decides its result, and of nothing else."""

import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from stat import S_ISDIR, S_ISREG
from typing import Any

import xxhash

from tomoloom.base.digests import digest
from tomoloom.base.errors import InputError
from tomoloom.base.threads import in_parallel, shares, spans
from tomoloom.plugin.params import Params
from tomoloom.plugin.reader import Reader
from tomoloom.plugin.registry import components
from tomoloom.plugin.stage import Stage, parameters
from tomoloom.store.fingerprint import fingerprint

_PIECE_BYTES, _READ_BYTES = 2**23, 2**18


def step_key(stage: Stage, parent: str, context: dict[str, Any], remembered: Path) -> str:
    """`remembered` holds the digests of files that have not changed since they were last read."""
    files = stage.files()
    code = fingerprint([Stage, *_classes(stage), *(components(Reader).values() if files else ())])
    return digest([stage.name, code, parameters(stage), parent, context, contents(files, remembered)])


def _classes(value: Any) -> Iterator[type]:
    """Of a stage, and of the priors and models among its parameters."""
    if isinstance(value, Params):
        yield type(value)
        value = [item for _, item in value]
    for item in value.values() if isinstance(value, dict) else value if isinstance(value, list | tuple) else ():
        yield from _classes(item)


def contents(paths: list[Path], remembered: Path) -> str:
    """A digest of the bytes in files and folders."""
    if not (found := dict(_files_in(paths))):
        return ""
    files, stats = list(found), list(found.values())
    # ctime moves on every write, even when a copying tool puts mtime back.
    note = remembered / digest(
        [(str(f), s.st_ino, s.st_size, s.st_mtime_ns, s.st_ctime_ns) for f, s in zip(files, stats, strict=True)]
    )
    if sys.platform != "win32" and note.exists() and (known := note.read_text()):  # Windows has no such ctime
        return known
    pieces = [
        (file, span) for file, stat in zip(files, stats, strict=True) for span in spans(stat.st_size, _PIECE_BYTES)
    ]
    digests = in_parallel(lambda share: [*map(_digest_piece, pieces[share])], shares(len(pieces)))
    content = digest([[file.name for file in files], [item for share in digests for item in share]])
    remembered.mkdir(exist_ok=True)
    note.write_text(content)
    return content


def _files_in(paths: Iterable[Path]) -> Iterator[tuple[Path, os.stat_result]]:
    for path in paths:
        with suppress(FileNotFoundError, NotADirectoryError):
            if S_ISREG((stat := path.stat()).st_mode):
                yield path, stat
            elif S_ISDIR(stat.st_mode):
                yield from ((file, file.stat()) for file in sorted(path.rglob("*")) if file.is_file())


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
