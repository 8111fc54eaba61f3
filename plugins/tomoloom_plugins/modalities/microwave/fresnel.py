"""The Institut Fresnel's text files of 2001 and 2005, for the field along the cylinders (TM)."""

import re
from pathlib import Path

import numpy as np

from tomoloom import Array, InputError
from tomoloom.formats import read_lines

_COLUMNS = "view, receiver, frequency, and the real and imaginary parts of the total and of the incident field"


def read_fresnel(path: Path) -> tuple[Array, Array, Array, Array, Array]:
    """Frequencies in GHz; the angles of the sources and of each one's receivers; the total and the incident field."""
    lines = read_lines(path)
    if any(re.search(r"polari[sz]ation\W*TE\b", line, re.IGNORECASE) for line in lines[:20]):
        raise InputError("its polarization is TE, and only TM is modeled")
    first = next((number for number, line in enumerate(lines) if re.match(r"\s*\d+\s+\d+\s+\d", line)), None)
    try:
        table = np.loadtxt([line.replace(",", ".") for line in lines[first:]], ndmin=2)
    except ValueError as failure:
        raise InputError(f"expected rows of {_COLUMNS} ({failure})") from None
    if table.shape[1] != 7 or not np.isfinite(table).all() or table[:, :3].min() <= 0:
        raise InputError(f"expected rows of {_COLUMNS}")
    table = table[np.lexsort(table[:, [1, 0, 2]].T)]
    ghz, views = np.unique(table[:, 2]), np.unique(table[:, 0])
    stated = re.search(r"number of views\W*(\d+)", "\n".join(lines[:first]), re.IGNORECASE)
    count = int(stated[1]) if stated else views[-1]
    if len(table) % (len(ghz) * len(views)) or len(views) != count:
        raise InputError("rows are missing: each view needs as many receivers, at every frequency")
    rows = table.reshape(len(ghz), len(views), -1, 7)
    if (rows[..., 0] != views[:, None]).any() or (rows[..., 1] != rows[0, ..., 1]).any():
        raise InputError("rows are missing: each view needs as many receivers, at every frequency")
    stops = 72 if table[:, 1].max() <= 72 else 360
    # The files' time goes as exp(+i w t).
    total, incident = rows[..., 3] - 1j * rows[..., 4], rows[..., 5] - 1j * rows[..., 6]
    return ghz, 2 * np.pi * (views - 1) / count, 2 * np.pi * (rows[0, ..., 1] - 1) / stops, total, incident
