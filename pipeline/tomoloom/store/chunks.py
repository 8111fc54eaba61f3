"""Reads and writes the chunks of our Zarr arrays: raw little-endian values, then their CRC-32C.

Zarr's own reader and writer pass every chunk through one event loop and several copies, which takes longer than
reconstructing it. They also read a missing chunk as zeros. Only labels are compressed, since noise hardly shrinks.
Paths are strings here, because making a `Path` takes as long as reading a small chunk.
"""

import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from io import FileIO
from itertools import product
from math import prod
from pathlib import Path
from typing import Any, NamedTuple

import google_crc32c
import numpy as np
import xarray as xr
from isal import isal_zlib

from tomoloom.arrays.lazy import Key, LazyArray, as_slices, without_indexed_axes
from tomoloom.arrays.plane_files import overwriting
from tomoloom.base.arithmetic import ceil_div, round_up
from tomoloom.base.errors import InputError
from tomoloom.base.threads import in_parallel, spans, thread_count
from tomoloom.base.types import THICKNESS, Array

SEPARATOR = "."  # with "/", most chunks would have a folder of their own, which costs as much as the file
GZIP_LEVEL = 1

# These sizes are plain choices. benchmarks/whole_runs.py and benchmarks/stages time the result.
_CUT_AXES = ("angle", "row", "z")
_WIDEST = {"y": 256, "x": 256}
_LONGEST = 2**20  # along any other axis
_COUNTS_CHUNK_BYTES = 3 * 2**19
_FEWEST_ROW_CHUNKS = 4  # of counts, so that the padding of the last wastes little
_VALUES_PER_THREAD = 2**22
_MOST_THREADS = 8

_GZIP_FORMAT = 16 + isal_zlib.MAX_WBITS  # how zlib is told to use gzip's header
_CRC_BYTES = 4
_INTACT = 0x48674BC7  # the CRC-32C of any bytes that are followed by their own

Region = tuple[slice, ...]


class Damaged(InputError):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.path = path

    def __str__(self) -> str:
        return (
            f"{self.path} is missing or damaged: delete it if it is there, and run the experiment again to restore it"
        )


class Dropped(Exception):
    """An array has been read that an earlier run dropped. It is no InputError, which a stage might take for its own."""


def chunks_for(array: xr.DataArray | xr.Variable) -> tuple[int, ...]:
    """The shape of its chunks."""
    extents = {}
    for axis, (dim, size) in enumerate(array.sizes.items()):
        size = max(size, 1)
        if axis < array.ndim - 3:  # of several volumes, each has its own chunks
            extents[dim] = 1
        elif dim in _CUT_AXES and array.ndim > 1:
            extents[dim] = min(size, THICKNESS)
        else:
            pieces = ceil_div(size, _WIDEST.get(str(dim), _LONGEST))
            extents[dim] = ceil_div(size, pieces)
    if array.attrs.get("quantity") == "counts" and array.dims == ("angle", "row", "column"):
        extents["row"] = max(extents["row"], _rows_of_counts(array))
    return tuple(extents.values())


def _rows_of_counts(counts: xr.DataArray | xr.Variable) -> int:
    """Counts are only ever read view by view, so a narrow detector can have fewer and larger chunks."""
    _, rows, columns = counts.shape
    row_bytes = THICKNESS * max(columns, 1) * counts.dtype.itemsize
    most = min(_COUNTS_CHUNK_BYTES // row_bytes, rows // _FEWEST_ROW_CHUNKS)
    return most - most % THICKNESS


def stored_bytes(array: xr.DataArray) -> int:
    """Before any compression. Chunks at the far edges are stored whole."""
    padded_shape = map(round_up, array.shape, chunks_for(array))
    return prod(padded_shape) * array.dtype.itemsize


class _Overlap(NamedTuple):
    """What a region and a chunk have in common, and where it lies in each."""

    path: str
    in_region: Region
    in_chunk: Region


@dataclass(frozen=True, eq=False)
class ChunkedArray(LazyArray):
    folder: Path
    shape: tuple[int, ...]
    chunk_shape: tuple[int, ...]
    dtype: np.dtype
    separator: str = SEPARATOR
    """Between the numbers in a chunk's name."""
    is_compressed: bool = False

    @property
    def everything(self) -> Region:
        return tuple(slice(None) for _ in self.shape)

    def read(self, key: Key) -> Array:
        region = as_slices(key)
        shape = [len(range(size)[part]) for part, size in zip(region, self.shape, strict=True)]
        values = np.empty(shape, self.dtype)

        def read_chunk(overlap: _Overlap) -> None:
            content = self._checked_content(overlap.path)
            if self.is_compressed:
                content = isal_zlib.decompress(content[:-_CRC_BYTES], _GZIP_FORMAT, self._file_bytes)
            chunk = self._as_chunk(content)
            values[overlap.in_region] = chunk[overlap.in_chunk]

        self._for_each_chunk(read_chunk, region)
        return without_indexed_axes(values, key)

    def write(self, region: Region, values: Array) -> None:
        """`region` consists of whole chunks."""
        self.folder.mkdir(parents=True, exist_ok=True)
        self._for_each_chunk(partial(self._write_chunk, values), region)

    def find_damage(self, changed_after_ns: int | None = None) -> Path | None:
        """A chunk that is missing or cut short, or that has been changed after this time and fails its checksum."""
        for path, _, _ in self._overlaps(self.everything):
            try:
                stat = os.stat(path)  # noqa: PTH116
                is_changed = changed_after_ns is not None and stat.st_mtime_ns > changed_after_ns
                if is_changed or stat.st_size != self._file_bytes:  # the size of a compressed one tells nothing
                    self._checked_content(path)
            except (FileNotFoundError, Damaged):
                return Path(path)
        return None

    @property
    def _file_bytes(self) -> int:
        return prod(self.chunk_shape) * self.dtype.itemsize + _CRC_BYTES

    def _as_chunk(self, content: Any) -> Array:
        return np.ndarray(self.chunk_shape, self.dtype.newbyteorder("<"), content)

    def _checked_content(self, path: str) -> bytes:
        content = b""
        with suppress(FileNotFoundError), FileIO(path) as file:
            content = file.readall()  # as bytes, since the checksum of an array would hold other threads up
        has_right_size = self.is_compressed or len(content) == self._file_bytes
        if not has_right_size or google_crc32c.value(content) != _INTACT:
            raise Damaged(Path(path))
        return content

    def _write_chunk(self, values: Array, overlap: _Overlap) -> None:
        content = np.empty(self._file_bytes, np.uint8).data
        chunk = self._as_chunk(content)
        part = values[overlap.in_region]
        chunk[overlap.in_chunk] = part
        for axis, filled in enumerate(part.shape):
            if filled < self.chunk_shape[axis]:  # at a far edge of the array
                chunk.swapaxes(0, axis)[filled:] = 0
        with overwriting(overlap.path) as file:  # a task of a killed run may still be writing the same bytes
            if self.is_compressed:
                packed = isal_zlib.compress(content[:-_CRC_BYTES], GZIP_LEVEL, _GZIP_FORMAT)
                file.write(packed + _checksum(packed))
                file.truncate()
            else:
                content[-_CRC_BYTES:] = _checksum(chunk)
                file.write(content)

    def _for_each_chunk(self, action: Callable[[_Overlap], None], region: Region) -> None:
        """On several threads if there is much to do."""
        overlaps = list(self._overlaps(region))
        values = len(overlaps) * prod(self.chunk_shape)
        threads = min(thread_count(), _MOST_THREADS, 1 + values // _VALUES_PER_THREAD)
        per_thread = max(ceil_div(len(overlaps), threads), 1)

        def do_share(share: slice) -> None:
            for overlap in overlaps[share]:
                action(overlap)

        in_parallel(do_share, spans(len(overlaps), per_thread))

    def _overlaps(self, region: Region) -> Iterator[_Overlap]:
        """One for each chunk that the region meets."""
        stem = f"{self.folder}{os.sep}c"
        by_axis = map(_overlaps_along, region, self.shape, self.chunk_shape)
        for combination in product(*by_axis):
            numbers, in_region, in_chunk = zip(*combination, strict=True)
            yield _Overlap(self.separator.join((stem, *numbers)), in_region, in_chunk)


class DroppedArray(ChunkedArray):
    """One that the result does not keep. Its chunks are there only while a run that has restored them lasts."""

    def _checked_content(self, path: str) -> bytes:
        try:
            return super()._checked_content(path)
        except Damaged:
            raise Dropped(self.folder.parent) from None


def _checksum(content: Any) -> bytes:
    return google_crc32c.value(content).to_bytes(_CRC_BYTES, "little")


def _overlaps_along(part: slice, size: int, extent: int) -> Iterator[tuple[str, slice, slice]]:
    """Along one axis: the number of each chunk that `part` meets, and where their overlap lies in each of the two."""
    wanted = range(size)[part]
    done = 0
    while done < len(wanted):
        number, first = divmod(wanted[done], extent)
        in_this_chunk = ceil_div(extent - first, wanted.step)
        count = min(in_this_chunk, len(wanted) - done)
        yield str(number), slice(done, done + count), slice(first, first + count * wanted.step, wanted.step)
        done += count
