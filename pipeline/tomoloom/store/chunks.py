"""Reads and writes the chunks of our Zarr arrays: raw little-endian values, then their CRC-32C.

Zarr's own reader and writer pass every chunk through one event loop and several copies, which took longer
than reconstructing it; and they read a missing chunk as zeros. Noisy floats hardly compress, so none do.
Paths are strings here, because pathlib takes as long as a small chunk does.
"""

import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from io import FileIO
from itertools import product
from math import prod
from pathlib import Path
from typing import Any

import google_crc32c
import numpy as np
import xarray as xr
from xarray.backends import BackendArray
from xarray.core import indexing

from tomoloom.arrays.plane_files import overwriting
from tomoloom.base.errors import InputError
from tomoloom.base.threads import in_parallel, spans, thread_count
from tomoloom.base.types import Array

THICKNESS = 16
SEPARATOR = "."  # with "/", most chunks would have a folder of their own, which costs as much as the file
_THIN = dict.fromkeys(("angle", "row", "z"), THICKNESS)  # the axes that scans and volumes are cut along
_WIDEST = {"y": 256, "x": 256}
_LONGEST, _COUNTS_BYTES = 2**20, 3 * 2**19
_MOST_LANES, _VALUES_PER_LANE = 8, 2**22
_CRC_BYTES = 4
_INTACT = 0x48674BC7  # the CRC-32C of any bytes that are followed by their own


class Damaged(InputError):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.path = path

    def __str__(self) -> str:
        return (
            f"{self.path} is missing or damaged: delete it if it is there, and run the experiment again to restore it"
        )


def chunks_for(array: xr.DataArray) -> tuple[int, ...]:
    def extent(dim: Any, size: int) -> int:
        pieces = -(-size // _WIDEST.get(dim, _LONGEST))
        return min(size, _THIN[dim]) if dim in _THIN and array.ndim > 1 else -(-size // pieces)

    extents = [extent(dim, max(size, 1)) for dim, size in array.sizes.items()]
    if array.attrs.get("quantity") == "counts" and array.dims == ("angle", "row", "column"):
        # Counts are only ever read view by view, so a narrow detector can have fewer and larger chunks.
        fitting = _COUNTS_BYTES // (THICKNESS * max(array.shape[2], 1) * array.dtype.itemsize)
        extents[1] = max(extents[1], min(fitting, array.shape[1] // 4) // THICKNESS * THICKNESS)
    return *[1] * (array.ndim - 3), *extents[-3:]  # of several volumes, each has its own chunks


def stored_bytes(array: xr.DataArray) -> int:
    """Chunks at the far edges are stored whole."""
    padded = (-(-size // extent) * extent for size, extent in zip(array.shape, chunks_for(array), strict=True))
    return prod(padded) * array.dtype.itemsize


@dataclass(frozen=True, eq=False)
class ChunkedArray(BackendArray):
    folder: Path
    shape: tuple[int, ...]
    chunk_shape: tuple[int, ...]
    dtype: np.dtype
    separator: str = SEPARATOR
    """Between the numbers in a chunk's name."""

    def lazy(self) -> Any:
        return indexing.LazilyIndexedArray(self)

    def __getitem__(self, key: Any) -> Array:
        return indexing.explicit_indexing_adapter(key, self.shape, indexing.IndexingSupport.BASIC, self.read)

    def write(self, region: tuple[slice, ...], values: Array) -> None:
        """`region` consists of whole chunks."""

        def write(path: str, in_region: Any, in_chunk: Any) -> None:
            raw = np.empty(self._chunk_bytes + _CRC_BYTES, np.uint8).data
            chunk, part = self._chunk_in(raw), values[in_region]
            for axis, (filled, extent) in enumerate(zip(part.shape, self.chunk_shape, strict=True)):
                if filled < extent:
                    chunk[(slice(None),) * axis + (slice(filled, None),)] = 0
            chunk[in_chunk] = part
            raw[-_CRC_BYTES:] = google_crc32c.value(chunk).to_bytes(_CRC_BYTES, "little")
            with overwriting(path) as file:  # a task of a killed run may still be writing the same bytes
                file.write(raw)

        self.folder.mkdir(parents=True, exist_ok=True)
        self._each_chunk(write, region)

    def find_damage(self, changed_after_ns: int | None = None) -> Path | None:
        """A chunk that is missing or cut short, or that has been changed after this time and fails its checksum."""
        for path, _, _ in self._pieces((slice(None),) * len(self.shape)):
            try:
                stat = os.stat(path)  # noqa: PTH116
                if stat.st_size != self._chunk_bytes + _CRC_BYTES:
                    return Path(path)
                if changed_after_ns is not None and stat.st_mtime_ns > changed_after_ns:
                    self._checked_content(path)
            except (FileNotFoundError, Damaged):
                return Path(path)
        return None

    def read(self, key: tuple[int | slice, ...]) -> Array:
        region = tuple(part if isinstance(part, slice) else slice(part, part + 1) for part in key)
        out = np.empty([len(range(size)[part]) for part, size in zip(region, self.shape, strict=True)], self.dtype)

        def read(path: str, in_region: Any, in_chunk: Any) -> None:
            out[in_region] = self._chunk_in(self._checked_content(path))[in_chunk]

        self._each_chunk(read, region)
        return out[tuple(slice(None) if isinstance(part, slice) else 0 for part in key)]

    def _checked_content(self, path: str) -> bytes:
        content = b""
        with suppress(FileNotFoundError), FileIO(path) as file:
            content = file.readall()  # other threads can run while bytes are checked, but not an array
        if len(content) != self._chunk_bytes + _CRC_BYTES or google_crc32c.value(content) != _INTACT:
            raise Damaged(Path(path))
        return content

    @property
    def _chunk_bytes(self) -> int:
        return prod(self.chunk_shape) * self.dtype.itemsize

    def _chunk_in(self, content: Any) -> Array:
        return np.ndarray(self.chunk_shape, self.dtype.newbyteorder("<"), content)

    def _each_chunk(self, action: Callable[..., Any], region: tuple[slice, ...]) -> None:
        """On several threads if there is much to do."""
        pieces = list(self._pieces(region))
        lanes = min(thread_count(), _MOST_LANES, 1 + len(pieces) * prod(self.chunk_shape) // _VALUES_PER_LANE)
        shares = spans(len(pieces), -(-len(pieces) // lanes) or 1)
        in_parallel(lambda share: [action(*piece) for piece in pieces[share]], shares)

    def _pieces(self, region: tuple[slice, ...]) -> Iterator[tuple[str, tuple[slice, ...], tuple[slice, ...]]]:
        """Each chunk that the region meets, with the place of their overlap in the region and in the chunk."""

        def along(part: slice, size: int, extent: int) -> Iterator[tuple[str, slice, slice]]:
            wanted, done = range(size)[part], 0
            while done < len(wanted):
                number, first = divmod(wanted[done], extent)
                count = min(len(range(first, extent, wanted.step)), len(wanted) - done)
                yield (str(number), slice(done, done + count), slice(first, first + count * wanted.step, wanted.step))
                done += count

        stem = f"{self.folder}{os.sep}c"
        for piece in product(*map(along, region, self.shape, self.chunk_shape)):
            numbers, in_region, in_chunk = zip(*piece, strict=True)
            yield self.separator.join((stem, *numbers)), in_region, in_chunk
