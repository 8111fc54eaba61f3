"""The Institut Fresnel's text files of 2001 and 2005, for the field along the cylinders (TM)."""

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tomoloom import Array, InputError
from tomoloom.formats import read_lines

_COLUMNS = "view, receiver, frequency, and the real and imaginary parts of the total and of the incident field"
_COLUMN_COUNT = 7
_MISSING = "rows are missing: each view needs as many receivers, at every frequency"
_HEADER_LINES = 20
_RECEIVER_STOPS_2001 = 72  # around the circle
_RECEIVER_STOPS_2005 = 360


class Measurement(NamedTuple):
    ghz: Array
    source_angles: Array
    """In radians."""
    receiver_angles: Array
    """By source and receiver."""
    total: Array
    """The field with the object, by frequency, source and receiver."""
    incident: Array
    """The field without it."""


def read_fresnel(path: Path) -> Measurement:
    header, table = _read_table(path)
    views = np.unique(table[:, 0])
    ghz = np.unique(table[:, 2])
    stated = re.search(r"number of views\W*(\d+)", header, re.IGNORECASE)
    view_count = int(stated[1]) if stated else views[-1]
    if len(table) % (len(ghz) * len(views)) or len(views) != view_count:
        raise InputError(_MISSING)

    by_frequency_view_receiver = np.lexsort((table[:, 1], table[:, 0], table[:, 2]))
    rows = table[by_frequency_view_receiver].reshape(len(ghz), len(views), -1, _COLUMN_COUNT)
    view, receiver, _, total_real, total_imaginary, incident_real, incident_imaginary = np.moveaxis(rows, -1, 0)
    if (view != views[:, None]).any() or (receiver != receiver[0]).any():
        raise InputError(_MISSING)
    stops = _RECEIVER_STOPS_2001 if receiver.max() <= _RECEIVER_STOPS_2001 else _RECEIVER_STOPS_2005
    return Measurement(
        ghz,
        source_angles=2 * np.pi * (views - 1) / view_count,
        receiver_angles=2 * np.pi * (receiver[0] - 1) / stops,
        total=total_real - 1j * total_imaginary,  # the files' time goes as exp(+i w t)
        incident=incident_real - 1j * incident_imaginary,
    )


def _read_table(path: Path) -> tuple[str, Array]:
    """The text above the numbers, and those."""
    lines = read_lines(path)
    if any(re.search(r"polari[sz]ation\W*TE\b", line, re.IGNORECASE) for line in lines[:_HEADER_LINES]):
        raise InputError("its polarization is TE, and only TM is modeled")
    first = next((number for number, line in enumerate(lines) if re.match(r"\s*\d+\s+\d+\s+\d", line)), 0)
    try:
        table = np.loadtxt([line.replace(",", ".") for line in lines[first:]], ndmin=2)
    except ValueError as failure:
        raise InputError(f"expected rows of {_COLUMNS} ({failure})") from None
    if table.shape[1] != _COLUMN_COUNT or not np.isfinite(table).all() or table[:, :3].min() <= 0:
        raise InputError(f"expected rows of {_COLUMNS}")
    return "\n".join(lines[:first]), table
