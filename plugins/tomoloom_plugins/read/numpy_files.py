"""NumPy's .npy and .npz files."""

import zipfile
from functools import partial
from pathlib import Path
from typing import IO

import numpy as np
from numpy.lib import format as npy

from tomoloom import Reader, Scan
from tomoloom_plugins.read.named_arrays import Stored, main_array, scan_in
from tomoloom_plugins.read.raw_arrays import packed_array, plain_array


class NumpyReader(Reader):
    """An array (angle, row, column), or one sinogram. An .npz file may also hold flats, darks and angles."""

    name = "numpy"
    suffixes = (".npy", ".npz")

    def open(self, path: Path, dataset: str | None = None, time_index: int | None = None) -> Scan:
        arrays = {"data": _array(path)} if path.suffix.lower() == ".npy" else _members(path)
        return scan_in(arrays, main_array(arrays, dataset), [path], time_index)


def _array(path: Path) -> Stored:
    with path.open("rb") as file:
        shape, dtype, axes = _header(file)
        return Stored(plain_array(path, shape, dtype, file.tell()), axes)


def _members(path: Path) -> dict[str, Stored]:
    arrays = {}
    with zipfile.ZipFile(path) as archive:
        for name in archive.namelist():
            if name.endswith(".npy"):
                with archive.open(name) as file:
                    shape, dtype, axes = _header(file)
                    array = packed_array(partial(_open_member, path, name), shape, dtype, file.tell())
                arrays[name.removesuffix(".npy")] = Stored(array, axes)
    return arrays


def _open_member(path: Path, name: str) -> IO[bytes]:
    with zipfile.ZipFile(path) as archive:  # the member keeps the file open
        return archive.open(name)


def _header(file: IO[bytes]) -> tuple[tuple[int, ...], np.dtype, tuple[int, ...]]:
    """The shape as it is stored, the type, and where each of the array's own axes lies in that shape."""
    read = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
    shape, is_fortran, dtype = read(file)
    axes = tuple(range(len(shape)))
    return (shape[::-1], dtype, axes[::-1]) if is_fortran else (shape, dtype, axes)
