"""NRRD, the format of 3D Slicer: an .nrrd file, or an .nhdr header beside its values."""

import re
from dataclasses import replace
from functools import partial
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np

from tomoloom import InputError, Reader, Volume
from tomoloom.formats import decode, millimeters, read_lines
from tomoloom_plugins.read.folders import beside
from tomoloom_plugins.read.raw_arrays import RawArray, packed_array, plain_array, trailing_array
from tomoloom_plugins.read.streams import Inflated
from tomoloom_plugins.read.volumes.coordinates import unpacked
from tomoloom_plugins.read.volumes.placement import LPS, RAS, placed

_LONGEST_HEADER_BYTES = 2**20  # a plain choice
_AT_THE_END = -1  # as byte skip
_FLOATS = {"float": "f4", "double": "f8"}
_BITS_BY_WORD = {"char": 8, "short": 16, "long": 64, "int": 32}  # the first that a type's name holds counts


class NrrdReader(Reader):
    """An NRRD volume, as 3D Slicer writes it. Its x, y and z are the axes closest to those of its `space`.

    The values must be raw or deflated, and in one file. A sheared volume is refused.
    """

    name = "nrrd"
    suffixes = (".nrrd", ".nhdr")

    def open(self, path: Path, time_index: int | None = None) -> Volume:
        lines, offset = _header_lines(path)
        header = _parsed(lines)
        if missing := [name for name in ("type", "sizes", "encoding") if name not in header]:
            raise InputError(f"it has no `{missing[0]}`: it is truncated, or is not NRRD")
        data = path
        if name := header.get("data file", header.get("datafile")):
            if name.startswith("LIST") or re.search(r"%\d*d", name):
                raise InputError(f"its data file is {name}: read the folder of slices, or save it as one file")
            data = beside(path, name)
            offset = 0

        # The file lists its fastest axis first. One that is no direction in space, such as time, has NaN for its step.
        count = len(header["sizes"])
        steps = np.array(header.get("space directions", np.ones((count, 3))), float)[::-1, :3]
        axes = np.flatnonzero(np.isfinite(steps).all(axis=1))[-3:].tolist()
        if len(axes) < 3 or steps.shape != (count, 3):
            raise InputError(f"its sizes, {header['sizes'].tolist()}, or space directions are not those of a volume")
        frames = unpacked(_array(data, offset, header).frames(axes, time_index), header)
        volume = Volume(frames, list(dict.fromkeys([path, data])), units=header.get("value_units", ""))
        if "space directions" in header:
            return _placed(volume, header, steps[axes])
        if "spacings" in header:
            sizes = header["spacings"][::-1][axes] * _millimeters(header, "units")
            return replace(volume, voxel_mm=tuple(np.abs(sizes).tolist())) if np.isfinite(sizes).all() else volume
        return volume


def _header_lines(path: Path) -> tuple[list[str], int]:
    """And where the values start, if they follow. A blank line ends the header."""
    if path.suffix.lower() == ".nhdr":
        return [line.strip() for line in read_lines(path) if line.strip()], 0
    with path.open("rb") as file:
        head = file.read(_LONGEST_HEADER_BYTES)
    blank = re.search(rb"\n\r?\n", head)
    end = blank.end() if blank else len(head)
    return decode(head[:end]).splitlines(), end


def _parsed(lines: list[str]) -> dict[str, Any]:
    import nrrd

    for line in lines[1:]:  # one at a time first, so that the message can quote it
        try:
            nrrd.read_header(iter([lines[0], line]))
        except (ValueError, IndexError):
            raise InputError(f"its line {line[:60]!r} is not as NRRD prescribes") from None
    return {name.lower(): value for name, value in nrrd.read_header(iter(lines)).items()}


def _dtype(header: dict[str, Any]) -> np.dtype:
    """NRRD has some forty names for ten types."""
    name = header["type"].lower()
    bits = next((bits for word, bits in _BITS_BY_WORD.items() if word in name), None)
    if stated := re.search(r"\d+", name):
        bits = int(stated[0])
    if name in _FLOATS:
        dtype = np.dtype(_FLOATS[name])
    elif bits and not name.startswith("float"):
        dtype = np.dtype(f"{'u' if name.startswith('u') else 'i'}{bits // 8}")
    else:
        raise InputError(f"its type is {name}, which is not supported")
    endian = header.get("endian", "").lower()
    if dtype.itemsize > 1 and endian not in ("little", "big"):
        raise InputError("it does not say whether its `endian` is little or big")
    return dtype.newbyteorder(">" if endian == "big" else "<")


def _array(data: Path, offset: int, header: dict[str, Any]) -> RawArray:
    shape = header["sizes"][::-1].tolist()
    dtype = _dtype(header)
    skipped = header.get("byte skip", header.get("byteskip", 0))
    with data.open("rb") as file:
        file.seek(offset)
        head = BytesIO(file.read(_LONGEST_HEADER_BYTES))
    for _ in range(min(header.get("line skip", header.get("lineskip", 0)), _LONGEST_HEADER_BYTES)):
        offset += len(head.readline())

    encoding = header["encoding"].lower()
    if encoding in ("gzip", "gz") and skipped >= 0:
        return packed_array(partial(Inflated, data, offset), shape, dtype, skipped)
    if encoding != "raw":
        raise InputError(f"its encoding is {encoding}, with byte skip {skipped}: save it as raw or gzip")
    if skipped == _AT_THE_END:
        return trailing_array(data, shape, dtype)
    return plain_array(data, shape, dtype, offset + skipped, fills_file=data.suffix.lower() != ".nrrd")


def _millimeters(header: dict[str, Any], name: str) -> float:
    """Without a unit, lengths are in mm, as ITK takes them."""
    units = {unit for unit in header.get(name, ()) if unit} or {"mm"}
    scale = millimeters(units.pop())
    if units or not scale:
        raise InputError(f"its {name} are {' '.join(header[name])}, which is not one unit of length")
    return scale


def _placed(volume: Volume, header: dict[str, Any], steps: Any) -> Volume:
    mm = _millimeters(header, "space units")
    first = np.array(header.get("space origin", np.zeros(3)), float)
    if len(first) != len(header["space directions"][-1]):
        raise InputError("its space origin is not one number for each direction, with decimal points")
    first = first[:3]
    space = header.get("space", "").lower()
    if space in ("las", "left-anterior-superior"):  # the one space that is left-handed
        to_right = np.array([-1, 1, 1])
        return placed(volume, mm * steps * to_right, mm * first * to_right, RAS)
    return placed(volume, mm * steps, mm * first, RAS if space in ("ras", "right-anterior-superior") else LPS)
