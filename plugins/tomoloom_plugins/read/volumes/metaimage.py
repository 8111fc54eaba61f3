"""MetaImage, the format of ITK: an .mha file, or an .mhd header beside its values."""

import re
from functools import partial
from pathlib import Path

import numpy as np

from tomoloom import InputError, Reader, Volume
from tomoloom.formats import decode, read_lines
from tomoloom_plugins.read.folders import beside
from tomoloom_plugins.read.raw_arrays import RawArray, packed_array, plain_array, trailing_array
from tomoloom_plugins.read.settings import Settings
from tomoloom_plugins.read.streams import Inflated
from tomoloom_plugins.read.volumes.placement import LPS, placed

_TYPES = {
    "MET_CHAR": "i1",
    "MET_UCHAR": "u1",
    "MET_SHORT": "i2",
    "MET_USHORT": "u2",
    "MET_INT": "i4",
    "MET_UINT": "u4",
    "MET_LONG": "i4",
    "MET_ULONG": "u4",
    "MET_LONG_LONG": "i8",
    "MET_ULONG_LONG": "u8",
    "MET_FLOAT": "f4",
    "MET_DOUBLE": "f8",
}
_LONGEST_HEADER_BYTES = 2**20  # a plain choice
_LAST_LINE = re.compile(rb"ElementDataFile\s*=\s*LOCAL *\r?\n", re.IGNORECASE)
_AT_THE_END = -1  # as HeaderSize


class MetaImageReader(Reader):
    """A MetaImage volume, as ITK writes it. Its x, y and z are the axes closest to left, posterior and superior.

    The values must be raw or deflated, and in one file. A sheared volume is refused.
    """

    name = "metaimage"
    suffixes = (".mha", ".mhd")

    def open(self, path: Path, time_index: int | None = None) -> Volume:
        with path.open("rb") as file:
            head = file.read(_LONGEST_HEADER_BYTES)
        if last := _LAST_LINE.search(head):
            settings = Settings(decode(head[: last.end()]).splitlines())
            data = path
        else:
            settings = Settings(read_lines(path))
            data = _data_file(path, settings)
        dimensions = settings.count("NDims")
        if dimensions not in (3, 4) or settings.count("ElementNumberOfChannels", 1) != 1:
            raise InputError("its NDims or ElementNumberOfChannels are not those of a gray volume")
        frames = _array(data, last.end() if last else 0, settings).frames(time_index=time_index)
        slope = settings.number("ElementToIntensityFunctionSlope", 1)
        frames = frames.scaled(slope, settings.number("ElementToIntensityFunctionOffset", 0))
        volume = Volume(frames, list(dict.fromkeys([path, data])))

        def stated(count: int, *synonyms: str) -> list[float]:
            return next((settings.numbers(name, count) for name in synonyms if name in settings), [])

        sizes = stated(dimensions, "ElementSpacing", "ElementSize")
        if not sizes:
            return volume
        matrix = stated(dimensions**2, "TransformMatrix", "Rotation", "Orientation") or np.eye(dimensions)
        steps = np.reshape(matrix, (dimensions, dimensions))[:3, :3] * np.array(sizes)[:3, None]
        first = stated(dimensions, "Offset", "Origin", "Position") or [0, 0, 0]
        return placed(volume, steps[::-1], np.array(first[:3]), LPS)


def _data_file(path: Path, settings: Settings) -> Path:
    name = settings.required("ElementDataFile")
    if name.upper().startswith("LIST") or re.search(r"%\d*d", name):
        raise InputError(f"its ElementDataFile is {name}: read the folder of slices, or save it as one file")
    return beside(path, name)


def _array(data: Path, offset: int, settings: Settings) -> RawArray:
    element = settings.required("ElementType").upper()
    if element not in _TYPES:
        raise InputError(f"its ElementType is {element}, which is not supported")
    if not settings.flag("BinaryData", default=True):
        raise InputError("its BinaryData is false: values that are written as text are not supported")
    is_big = settings.flag("BinaryDataByteOrderMSB") or settings.flag("ElementByteOrderMSB")
    dtype = np.dtype(_TYPES[element]).newbyteorder(">" if is_big else "<")
    shape = settings.counts("DimSize", settings.count("NDims"))[::-1]
    skipped = int(settings.number("HeaderSize", 0))
    if settings.flag("CompressedData"):
        return packed_array(partial(Inflated, data, offset + max(skipped, 0)), shape, dtype)
    if skipped == _AT_THE_END:
        return trailing_array(data, shape, dtype)
    return plain_array(data, shape, dtype, offset + skipped, fills_file=data.suffix.lower() != ".mha")
