"""Files of bare values, whose layout the user gives."""

from contextlib import suppress
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import NonNegativeInt, PositiveInt

from tomoloom import InputError, Params, Reader, Scan, Volume
from tomoloom.formats import fetch, open_path
from tomoloom_plugins.read.raw_arrays import plain_array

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

    The file's length must fit the shape.
    """

    name = "raw"
    suffixes = (".raw", ".vol", ".bin", ".img", ".dat")
    priority = -4  # a DICOM file may have such a suffix too

    def open(self, path: Path, raw: RawLayout | None = None) -> Scan | Volume:
        if raw:
            dtype = np.dtype(raw.dtype).newbyteorder("<" if raw.byte_order == "little" else ">")
            return Volume(plain_array(path, raw.shape, dtype, raw.header_bytes, fills_file=True).frames(), [path])
        for header in (path.with_suffix(suffix) for suffix in _HEADERS):
            with suppress(PermissionError):  # a signed address opens no other file
                fetch(header)
            if header.is_file() and path in (source := open_path(header)).files:
                return source
        raise InputError("it has no header: give its layout, as in `raw: {shape: [Z, Y, X], dtype: uint16}`")
