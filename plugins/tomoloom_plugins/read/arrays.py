"""NumPy's .npy and .npz files."""

import zipfile
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from tomoloom import Array, GeometrySpec, InputError, Reader, Scan
from tomoloom.formats import Frames, runs, stack_shape

_DATA = ("data", "projections", "sinogram", "image", "volume")
_FLATS, _DARKS = ("flat", "flats", "white", "data_white"), ("dark", "darks", "data_dark")


class NumpyReader(Reader):
    """An array (angle, row, column), or one sinogram. An .npz may add flats, darks and angles by name."""

    name = "numpy"
    suffixes = (".npy", ".npz")

    def open(self, path: Path) -> Scan:
        if path.suffix.lower() == ".npy":
            with path.open("rb") as file:
                shape, dtype, _ = _header(file, path.stat().st_size)
            shape = stack_shape(shape, dtype)
            # Mapping the file anew for each block keeps it from piling up in resident memory.
            return Scan(Frames(shape, dtype, lambda *wanted: _take(np.load(path, "r").reshape(shape), *wanted)), [path])

        with zipfile.ZipFile(path) as archive:
            sizes = {item.filename.removesuffix(".npy"): item.file_size for item in archive.infolist()}
        name = next((name for name in _DATA if name in sizes), None) or _only_stack(path, sizes)
        frames = _member(path, name)
        flats, darks = (
            next((_member(path, name, frames) for name in names if name in sizes), None) for names in (_FLATS, _DARKS)
        )
        with np.load(path) as arrays:
            angles: dict[str, Any] = {
                name: arrays[name].tolist() for name in ("angles_deg", "angles_rad") if name in sizes
            }
        return Scan(frames, [path], GeometrySpec(**angles), flats=flats, darks=darks)


def _header(file: IO[bytes], size: int) -> tuple[tuple[int, ...], np.dtype, bool]:
    read = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
    shape, fortran, dtype = read(file)
    if not dtype.hasobject and size < (promised := file.tell() + np.prod(shape, dtype=float) * dtype.itemsize):
        raise InputError(f"it is truncated: its header promises {promised:,.0f} bytes, and it has {size:,}")
    return shape, dtype, fortran


def _take(array: Array, frames: Array, rows: slice) -> Array:
    run, *others = runs(frames)
    return array[frames if others else run, rows]


def _only_stack(path: Path, sizes: dict[str, int]) -> str:
    with zipfile.ZipFile(path) as archive:
        stacks = [name for name, size in sizes.items() if len(_header(archive.open(f"{name}.npy"), size)[0]) >= 2]
    stacks = [name for name in stacks if name not in _FLATS + _DARKS]
    if len(stacks) != 1:
        raise InputError(
            f"cannot tell which of {', '.join(sizes) or 'no arrays'} holds the projections: name it `data`"
        )
    return stacks[0]


def _member(path: Path, name: str, projections: Frames | None = None) -> Frames:
    """An array of an archive, read a block at a time. Flats and darks may be one image or a stack."""
    with zipfile.ZipFile(path) as archive, archive.open(f"{name}.npy") as file:
        shape, dtype, fortran = _header(file, archive.getinfo(f"{name}.npy").file_size)
        start = file.tell()
    single = projections is not None and np.prod(shape) == np.prod(projections.shape[1:])
    stack = (1, *projections.shape[1:]) if projections and single else stack_shape(shape, dtype)

    def load(frames: Array, rows: slice) -> Array:
        with zipfile.ZipFile(path) as archive, archive.open(f"{name}.npy") as file:
            if fortran:
                return _take(npy.read_array(file).reshape(stack), frames, rows)
            size, images = stack[1] * stack[2] * dtype.itemsize, []
            for frame in frames:
                file.seek(start + int(frame) * size)
                images.append(np.frombuffer(file.read(size), dtype).reshape(stack[1:])[rows])
            return np.stack(images)

    return Frames(stack, dtype, load, is_stream=True)
