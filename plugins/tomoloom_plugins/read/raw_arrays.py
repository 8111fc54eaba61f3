"""Arrays whose values follow each other in a file, perhaps compressed as a whole."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import product
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from tomoloom import Array, InputError
from tomoloom.formats import Frames
from tomoloom_plugins.read.streams import Decoders


@dataclass(frozen=True)
class RawArray:
    """The last axis runs fastest. Slicing reads only that part, an image at a time."""

    source: Path | Decoders
    shape: tuple[int, ...]
    dtype: np.dtype
    offset: int

    @property
    def chunks(self) -> tuple[int, ...]:
        """What is decoded as one. A worker that is sent a block of a compressed file has to begin at its start."""
        if isinstance(self.source, Decoders):
            return self.shape
        return (1,) * (len(self.shape) - 2) + self.shape[-2:]

    @property
    def in_place(self) -> bool:
        return isinstance(self.source, Path)

    @property
    def end(self) -> int:
        return self.offset + prod(self.shape) * self.dtype.itemsize

    def frames(self, axes: Sequence[int] | None = None, time_index: int | None = None) -> Frames:
        return Frames.of(self, axes, time_index)

    def __getitem__(self, index: tuple[slice, ...]) -> Array:
        if len(self.shape) < 2:
            return replace(self, shape=(1, prod(self.shape)))[slice(None), *index][0]
        *outer, rows, columns = (range(length)[part] for length, part in zip(self.shape, index, strict=True))
        height, width = self.shape[-2:]
        images = [np.ravel_multi_index(place, self.shape[:-2]) for place in product(*outer)] if outer else [0]
        starts = [self.offset + (int(image) * height + rows.start) * width * self.dtype.itemsize for image in images]
        values = np.empty((len(starts), len(rows), len(columns)), self.dtype)
        whole_rows = None if len(columns) == width else np.empty((len(rows), width), self.dtype)

        opened = self.source.open("rb") if isinstance(self.source, Path) else self.source.before(starts[0])
        with opened as file:
            for start, image in zip(starts, values, strict=True):
                _read_into(image if whole_rows is None else whole_rows, file, start)
                if whole_rows is not None:
                    image[:] = whole_rows[:, index[-1]]
            if file.tell() == self.end:
                file.read(1)  # a decoder checks the checksum when it reaches the end
                file.close()
        return values.reshape(*map(len, outer), len(rows), len(columns))


def plain_array(path: Path, shape: Sequence[int], dtype: Any, offset: int = 0, *, fills_file: bool = False) -> RawArray:
    """With `fills_file`, a longer file is refused too: its header then most likely describes something else."""
    array = RawArray(path, tuple(map(int, shape)), np.dtype(dtype), offset)
    length = path.stat().st_size
    size = " x ".join(f"{count:,}" for count in array.shape)
    promise = f"{size} values of type {array.dtype.name} need {array.end:,} bytes, and it has {length:,}"
    if length < array.end or offset < 0:
        raise InputError(f"{path}: it is truncated, or described wrongly: {promise}")
    if fills_file and length > array.end:
        raise InputError(f"{path} is longer than described: {promise}")
    return array


def trailing_array(path: Path, shape: Sequence[int], dtype: np.dtype) -> RawArray:
    """For values that end the file, after a header of any length."""
    return plain_array(path, shape, dtype, path.stat().st_size - prod(shape) * dtype.itemsize)


def packed_array(open_file: Callable[[], Any], shape: Sequence[int], dtype: Any, offset: int = 0) -> RawArray:
    """`open_file` gives the decoded bytes as a file, and `offset` counts in those."""
    return RawArray(Decoders(open_file), tuple(map(int, shape)), np.dtype(dtype), offset)


def _read_into(values: Array, file: Any, start: int) -> None:
    file.seek(start)
    if file.readinto(values.reshape(-1).view(np.uint8)) != values.nbytes:
        raise InputError("it is truncated")
