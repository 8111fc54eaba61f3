"""Reads and writes the chunks of our Zarr arrays: raw little-endian values, then their CRC-32C.

Zarr's own reader and writer pass every chunk through one event loop and several copies, which took longer
than reconstructing it; and they read a missing chunk as zeros. Noisy floats hardly compress, so none do.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

import google_crc32c
import numpy as np
import xarray as xr
from xarray.backends import BackendArray
from xarray.core import indexing

from tomoloom.operators.base import Array, InputError

_THIN = {"angle": 16, "row": 16, "z": 16}  # the axes that scans and volumes are cut along
_WIDEST = {"y": 256, "x": 256}
_LONGEST = 2**20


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

    return tuple(extent(dim, max(size, 1)) for dim, size in array.sizes.items())


@dataclass(frozen=True, eq=False)
class ChunkedArray(BackendArray):
    folder: Path
    shape: tuple[int, ...]
    chunk_shape: tuple[int, ...]
    dtype: np.dtype

    def lazy(self) -> Any:
        return indexing.LazilyIndexedArray(self)

    def __getitem__(self, key: Any) -> Array:
        return indexing.explicit_indexing_adapter(key, self.shape, indexing.IndexingSupport.BASIC, self._select)

    def write(self, region: tuple[slice, ...], values: Array) -> None:
        """`region` consists of whole chunks."""
        chunk, raw = self._buffer()
        for path, in_region, in_chunk in self._pieces(region):
            if values[in_region].shape != self.chunk_shape:
                chunk[...] = 0
            chunk[in_chunk] = values[in_region]
            raw[-4:] = _checksum(raw)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(raw.data)

    def is_complete(self) -> bool:
        return all(path.exists() for path, _, _ in self._pieces((slice(None),) * len(self.shape)))

    def _select(self, key: tuple[int | slice, ...]) -> Array:
        region = tuple(part if isinstance(part, slice) else slice(part, part + 1) for part in key)
        out = np.empty([len(range(size)[part]) for part, size in zip(region, self.shape, strict=True)], self.dtype)
        chunk, raw = self._buffer()
        for path, in_region, in_chunk in self._pieces(region):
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
        return out[tuple(slice(None) if isinstance(part, slice) else 0 for part in key)]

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
