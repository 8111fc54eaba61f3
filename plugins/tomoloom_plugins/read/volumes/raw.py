"""Files of bare values, whose layout the user gives."""

from contextlib import suppress
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import NonNegativeInt, PositiveInt

from tomoloom import Doubt, InputError, Params, Reader, Scan, Volume
from tomoloom.formats import fetch, open_path
from tomoloom_plugins.read.raw_arrays import plain_array
from tomoloom_plugins.read.volumes.layout_check import BareValues

_HEADERS = (".vgi", ".mhd", ".nhdr")


class RawLayout(Params):
    shape: tuple[PositiveInt, PositiveInt, PositiveInt]
    """Along z, y and x, or as views, rows and columns. The last runs fastest in the file."""
    dtype: Literal["uint8", "int8", "uint16", "int16", "uint32", "int32", "float32", "float64"]
    """The type of the values."""
    byte_order: Literal["little", "big"] = "little"
    """Nearly all machines write `little`. ImageJ writes `big` unless it is set otherwise."""
    header_bytes: NonNegativeInt = 0
    """How many bytes come before the values."""


class RawReader(Reader):
    """Values with no header. Give `raw`, unless a .vgi, .mhd or .nhdr of the same name describes them.

    The file's length must fit the shape. If the values suggest the other byte order, or the lengths in another order,
    there is the doubt `wrong_layout`.
    """

    name = "raw"
    suffixes = (".raw", ".vol", ".bin", ".img", ".dat")
    priority = -4  # a DICOM file may have such a suffix too

    def open(self, path: Path, raw: RawLayout | None = None) -> Scan | Volume:
        if raw:
            return _volume(path, raw)
        for header in (path.with_suffix(suffix) for suffix in _HEADERS):
            with suppress(PermissionError):  # a signed address opens no other file
                fetch(header)
            if header.is_file() and path in (source := open_path(header)).files:
                return source
        raise InputError("it has no header: give its layout, as in `raw: {shape: [Z, Y, X], dtype: uint16}`")


def _volume(path: Path, raw: RawLayout) -> Volume:
    dtype = np.dtype(raw.dtype).newbyteorder(raw.byte_order)
    frames = plain_array(path, raw.shape, dtype, raw.header_bytes, fills_file=True).frames()
    advice = _advice(path, raw, dtype)
    if not advice:
        return Volume(frames, [path])
    doubt = Doubt(f"Read with the layout that was given, {path.name} looks scrambled. {advice}", "scan")
    return Volume(frames, [path], facts={"wrong_layout": doubt})


def _advice(path: Path, raw: RawLayout, dtype: np.dtype) -> str:
    """A sentence on what to change, or none."""
    values = BareValues(path, dtype, raw.header_bytes)
    if not values.can_tell:
        return ""
    changes = []
    if values.are_swapped():
        changes.append(f"`byte_order: {'big' if raw.byte_order == 'little' else 'little'}`")
        values = BareValues(path, dtype.newbyteorder(), raw.header_bytes)
    if shape := values.better_order(raw.shape):
        changes.append(f"`shape: {list(shape)}`, which is in the order z, y, x")
    return f"Its values suggest {' and '.join(changes)}." if changes else ""
