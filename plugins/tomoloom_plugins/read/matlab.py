"""MATLAB's .mat files. SciPy reads only whole variables, so the numbers of a plain array are found and read here."""

import struct
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from tomoloom import InputError, Reader, Scan
from tomoloom.formats import Frames
from tomoloom_plugins.read.hdf5.linked import Hdf5File, opened
from tomoloom_plugins.read.hdf5.stacks import with_files
from tomoloom_plugins.read.named_arrays import Stored, main_array, scan_in
from tomoloom_plugins.read.raw_arrays import RawArray, packed_array
from tomoloom_plugins.read.scanners import heltomo
from tomoloom_plugins.read.streams import Inflated

# From MathWorks' "MAT-File Format", level 5.
_HEADER_BYTES = 128
_TAG_BYTES = 8
_COMPRESSED = 15
_COMPLEX = 0x800
_TYPES = {1: "i1", 2: "u1", 3: "i2", 4: "u2", 5: "i4", 6: "u4", 7: "f4", 9: "f8", 12: "i8", 13: "u8"}
_NUMERIC = ("double", "single", "logical", "int", "uint")
_PREAMBLE_BYTES = 512  # enough for a variable's flags, size and name


class MatlabReader(Reader):
    """An array whose last index counts the views or slices, or a scan of the HelTomo toolbox.

    One image is `V(:, :, k)`. To read a field of a structure, write `dataset: scan.counts`. A structure that was saved
    before MATLAB 7.3 is loaded whole, and any other array in blocks.

    HelTomo's `CtDataFull` and `CtDataLimited` are read as fan-beam line integrals, with their angles, distances and
    pitch. They must be 2D sinograms that were saved before MATLAB 7.3. A scan with the 560 columns of the Helsinki
    Tomography Challenge gets that challenge's grid of 512 x 512. The challenge's masks have their rows in the reverse
    order. A scan of under 180° is taken as centered.
    """

    name = "matlab"
    suffixes = (".mat",)

    def open(self, path: Path, dataset: str | None = None, time_index: int | None = None) -> Scan:
        from scipy.io import loadmat, whosmat
        from scipy.io.matlab import matfile_version

        major, _ = matfile_version(path)
        if major == 0:
            raise InputError("it is damaged, or of MATLAB 4: save it with -v7 or -v7.3")
        if major == 2:
            return opened(path, partial(_from_hdf5, dataset=dataset, time_index=time_index))

        variables = whosmat(path)
        names = [name for name, _, kind in variables if kind == "struct"]
        structures = loadmat(path, variable_names=names, simplify_cells=True) if names else {}
        if dataset is None and (structure := heltomo.find(structures)):
            return heltomo.scan(structure, path)
        arrays = {name: _as_in_matlab(array) for name, array in (*_plain_arrays(path, variables), *_fields(structures))}
        return scan_in(arrays, _chosen(arrays, dataset), [path], time_index)

    def open_calibration(self, path: Path, kind: str) -> Frames:
        scan = self.open(path)
        return replace(getattr(scan, kind) or scan.as_volume().frames, files=[path])


def _from_hdf5(file: Hdf5File, dataset: str | None, time_index: int | None) -> Scan:
    arrays = {name: _as_in_matlab(array) for name, array in file.arrays().items() if not name.startswith("#")}
    if dataset is None and any(name.endswith("/parameters/pixelSizePost") for name in arrays):
        raise InputError("it is a HelTomo scan of MATLAB 7.3: save it with -v7")
    name = _chosen(arrays, dataset)
    scan = scan_in(arrays, name, [], time_index)
    file.require_written(name)
    return with_files(scan, file)


def _chosen(arrays: Mapping[str, Stored], dataset: str | None) -> str:
    """The field of a structure is named as in MATLAB, with a point."""
    return main_array(arrays, dataset.replace(".", "/") if dataset else None)


def _as_in_matlab(array: Any) -> Stored:
    """It is stored with its axes reversed. An image is V(:, :, k), and a sinogram has a column for each view."""
    count = len(array.shape)
    if count < 3:
        return Stored(array, is_of_matlab=True)
    return Stored(array, (*range(count - 2), count - 1, count - 2), is_of_matlab=True)


def _fields(structure: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, item in structure.items():
        if isinstance(item, dict):
            yield from _fields(item, f"{prefix}{name}/")
        elif isinstance(item, np.ndarray) and item.dtype.kind in "biuf":
            yield prefix + name, item.T


def _plain_arrays(path: Path, variables: list[tuple[str, tuple[int, ...], str]]) -> Iterator[tuple[str, RawArray]]:
    """The variables lie one after the other, each behind a tag with its length."""
    with path.open("rb") as file:
        order = "<" if file.read(_HEADER_BYTES).endswith(b"IM") else ">"
        for name, shape, kind in variables:
            start = file.tell()
            element, length = struct.unpack(f"{order}II", file.read(_TAG_BYTES))
            if file.seek(length, 1) > path.stat().st_size:
                raise InputError(f"it is truncated within `{name}`")
            if kind.startswith(_NUMERIC):
                yield name, _located(path, start, element == _COMPRESSED, order, shape[::-1])


def _located(path: Path, start: int, is_compressed: bool, order: str, shape: tuple[int, ...]) -> RawArray:
    """Its numbers follow its own tag, its flags, its size and its name."""
    open_inflated = partial(Inflated, path, start + _TAG_BYTES)
    with open_inflated() if is_compressed else path.open("rb") as file:
        if not is_compressed:
            file.seek(start)
        preamble = file.read(_PREAMBLE_BYTES)
    position = _TAG_BYTES
    (flags,) = struct.unpack_from(f"{order}I", preamble, position + _TAG_BYTES)
    for _ in ("flags", "size", "name", "numbers"):
        number_type, offset, position = _element(preamble, position, order)
    dtype = np.dtype(complex if flags & _COMPLEX else order + _TYPES[number_type])
    if is_compressed:
        return packed_array(open_inflated, shape, dtype, offset)
    return RawArray(path, shape, dtype, start + offset)


def _element(content: bytes, position: int, order: str) -> tuple[int, int, int]:
    """An element's type, where its data start, and where the next starts. Up to four bytes lie within the tag."""
    first, length = struct.unpack_from(f"{order}II", content, position)
    if first >> 16:
        return first & 0xFFFF, position + 4, position + _TAG_BYTES
    padding = -length % _TAG_BYTES
    return first, position + _TAG_BYTES, position + _TAG_BYTES + length + padding
