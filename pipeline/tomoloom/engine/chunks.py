"""Reads and writes the chunks of our Zarr arrays: raw little-endian values, then their CRC-32C.

Zarr's own reader and writer pass every chunk through one event loop and several copies, which took longer
than reconstructing it; and they read a missing chunk as zeros. Noisy floats hardly compress, so none do.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import product
from math import prod
from pathlib import Path
from typing import Any

import google_crc32c
import numpy as np
import xarray as xr
from xarray.backends import BackendArray
from xarray.core import indexing

from tomoloom.operators.base import Array, InputError
from tomoloom.operators.disk import overwriting
from tomoloom.operators.threads import in_parallel, spans, thread_count

THICKNESS = 16
_THIN = dict.fromkeys(("angle", "row", "z"), THICKNESS)  # the axes that scans and volumes are cut along
_WIDEST = {"y": 256, "x": 256}
_LONGEST = 2**20
_MOST_LANES, _VALUES_PER_LANE = 8, 2**22


class Damaged(InputError):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.path = path

    def __str__(self) -> str:
        return f"the stored chunk {self.path} is missing or damaged: run the experiment again to restore it"


def chunks_for(array: xr.DataArray) -> tuple[int, ...]:
    def extent(dim: Any, size: int) -> int:
        pieces = -(-size // _WIDEST.get(dim, _LONGEST))
        return min(size, _THIN[dim]) if dim in _THIN and array.ndim > 1 else -(-size // pieces)

    extents = [extent(dim, max(size, 1)) for dim, size in array.sizes.items()]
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

    def lazy(self) -> Any:
        return indexing.LazilyIndexedArray(self)

    def __getitem__(self, key: Any) -> Array:
        return indexing.explicit_indexing_adapter(key, self.shape, indexing.IndexingSupport.BASIC, self.read)

    def write(self, region: tuple[slice, ...], values: Array) -> None:
        """`region` consists of whole chunks."""

        def write(path: Path, in_region: Any, in_chunk: Any, chunk: Array, raw: Array) -> None:
            if values[in_region].shape != self.chunk_shape:
                chunk[...] = 0
            chunk[in_chunk] = values[in_region]
            raw[-4:] = _checksum(raw)
            path.parent.mkdir(parents=True, exist_ok=True)
            with overwriting(path) as file:  # a task of a killed run may still be writing the same bytes
                file.write(raw.data)

        self._each_chunk(write, region)

    def missing(self) -> Path | None:
        """A chunk that is not there."""
        return next((path for path, _, _ in self._pieces((slice(None),) * len(self.shape)) if not path.exists()), None)

    def read(self, key: tuple[int | slice, ...]) -> Array:
        region = tuple(part if isinstance(part, slice) else slice(part, part + 1) for part in key)
        out = np.empty([len(range(size)[part]) for part, size in zip(region, self.shape, strict=True)], self.dtype)

        def read(path: Path, in_region: Any, in_chunk: Any, chunk: Array, raw: Array) -> None:
            try:
                with path.open("rb", buffering=0) as file:
                    intact = file.readinto(raw.data) == len(raw) and (raw[-4:] == _checksum(raw)).all()
            except FileNotFoundError:
                intact = False
            if not intact:
                with suppress(OSError):  # with the chunk set aside, the next run sees the step as unfinished
                    path.replace(path.with_suffix(".damaged"))
                raise Damaged(path)
            out[in_region] = chunk[in_chunk]

        self._each_chunk(read, region)
        return out[tuple(slice(None) if isinstance(part, slice) else 0 for part in key)]

    def _each_chunk(self, action: Callable[..., None], region: tuple[slice, ...]) -> None:
        """On several threads if there is much to do, each with a buffer of its own."""
        pieces = list(self._pieces(region))

        def handle(share: slice) -> None:
            buffer = self._buffer()
            for piece in pieces[share]:
                action(*piece, *buffer)

        lanes = min(thread_count(), _MOST_LANES, 1 + len(pieces) * prod(self.chunk_shape) // _VALUES_PER_LANE)
        in_parallel(handle, spans(len(pieces), -(-len(pieces) // lanes) or 1))

    def _buffer(self) -> tuple[Array, Array]:
        raw = np.empty(int(np.prod(self.chunk_shape)) * self.dtype.itemsize + 4, np.uint8)
        return raw[:-4].view(self.dtype.newbyteorder("<")).reshape(self.chunk_shape), raw

    def _pieces(self, region: tuple[slice, ...]) -> Iterator[tuple[Path, tuple[slice, ...], tuple[slice, ...]]]:
        """Each chunk that the region meets, with the place of their overlap in the region and in the chunk."""

        def along(part: slice, size: int, extent: int) -> Iterator[tuple[str, slice, slice]]:
            wanted, done = range(size)[part], 0
            while done < len(wanted):
                number, first = divmod(wanted[done], extent)
                count = min(len(range(first, extent, wanted.step)), len(wanted) - done)
                yield (str(number), slice(done, done + count), slice(first, first + count * wanted.step, wanted.step))
                done += count

        for piece in product(*map(along, region, self.shape, self.chunk_shape)):
            numbers, in_region, in_chunk = zip(*piece, strict=True)
            yield self.folder.joinpath("c", *numbers), in_region, in_chunk


def _checksum(raw: Array) -> Array:
    return np.array([google_crc32c.value(raw[:-4])], "<u4").view(np.uint8)
