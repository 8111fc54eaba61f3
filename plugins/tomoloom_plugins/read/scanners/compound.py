"""Microsoft's compound files, in which Zeiss stores its scans and volumes."""

from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy
from functools import lru_cache
from math import ceil
from pathlib import Path
from typing import Any

import numpy as np

from tomoloom import Array, InputError


@contextmanager
def open_compound(path: Path) -> Iterator[Any]:
    """Indexing a large file takes a while, so the index is kept, and each user gets a handle of its own."""
    status = path.stat()
    with path.open("rb") as file:
        ole = copy(_index(path, status.st_size, status.st_ctime_ns))
        ole.fp = file
        yield ole


@lru_cache(maxsize=2)
def _index(path: Path, length: int, changed: int) -> Any:
    import olefile

    class Index(olefile.OleFileIO):
        fat: Any

        def loadfat_sect(self, sect: Any) -> Any:
            """olefile copies the whole table for each sector that it adds, which takes quadratic time."""
            earlier = self.fat
            self.fat = earlier[:0]
            last = super().loadfat_sect(sect)
            earlier.extend(self.fat)
            self.fat = earlier
            return last

    with path.open("rb") as file:
        ole = Index(file)
    promised = sum(entry.size for entry in streams_in(ole.root).values())
    if length < promised:
        raise InputError(f"it is truncated: its streams hold {promised:,} bytes, and it has {length:,}")
    return ole


def streams_in(storage: Any, prefix: str = "") -> dict[str, Any]:
    found: dict[str, Any] = {}
    for entry in storage.kids:
        found |= streams_in(entry, f"{prefix}{entry.name}/") if entry.kids else {prefix + entry.name: entry}
    return found


def start_of(ole: Any, stream: Any) -> int | None:
    """Where in the file a stream begins, if it lies in one piece. olefile reads it a sector at a time."""
    first = stream.isectStart
    count = ceil(stream.size / ole.sectorsize)
    following = np.frombuffer(ole.fat, np.uint32)[first : first + count - 1]
    in_one_piece = not stream.is_minifat and np.array_equal(following, np.arange(first + 1, first + count))
    return (first + 1) * ole.sectorsize if in_one_piece else None


def numbers_in(ole: Any, name: str, count: int = 1, dtype: Any = "<f4") -> Array:
    if not ole.exists(name):
        raise InputError(f"it has no {name}: it is truncated, or is not an Xradia file")
    content = ole.openstream(name).read()
    if len(content) < count * np.dtype(dtype).itemsize:
        raise InputError(f"it is truncated: {name} holds fewer than {count:,} values")
    return np.frombuffer(content, dtype, count)
