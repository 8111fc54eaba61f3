"""Reads a table of classified defects, as a spreadsheet or a study saves it."""

import csv
import re
from dataclasses import dataclass
from pathlib import Path
from unicodedata import normalize

import numpy as np

from tomoloom import Array, InputError
from tomoloom.formats import parse_number, read_lines

_MOST_CLASSES = 20
_HEADER = r'^(?!#)(.*[,;\t])?[\s"]*class[\s"]*([,;\t]|$)'


@dataclass(frozen=True)
class Examples:
    path: Path
    cells: dict[str, list[str]]
    lines: list[int]
    classes: Array

    @classmethod
    def read(cls, path: Path) -> "Examples":
        """Titles above the row of names, and rows whose `class` is empty, are left out."""
        lines = read_lines(path)
        first = next((number for number, line in enumerate(lines) if re.search(_HEADER, line, re.IGNORECASE)), None)
        if first is None:
            raise InputError(f"{path} needs a row of names, with a column `class`")
        reader = csv.reader(lines[first:], delimiter=max(",;\t", key=lines[first].count), skipinitialspace=True)
        try:
            rows = [(first + reader.line_num, [cell.strip() for cell in row]) for row in reader]
        except csv.Error as failure:
            raise InputError(f"{path}, line {first + reader.line_num}: {failure}") from None
        rows = [(line, row) for line, row in rows if not "".join(row).startswith("#")]
        names = [_plain(name) for name in rows[0][1]] if rows else []
        if "class" not in names:
            raise InputError(f"{path}, line {first + 1}: separate the names by commas, semicolons or tabs")
        if repeated := [name for name in names if name and names.count(name) > 1]:
            raise InputError(f"{path} has two columns named `{repeated[0]}`")
        for line, row in rows:
            if any(row[len(names) :]):
                raise InputError(f"{path}, line {line}: there are more cells than the first row has names")
            row += [""] * len(names)
        kept = [(line, row) for line, row in rows[1:] if _plain(row[names.index("class")])]
        cells = {name: [row[index] for _, row in kept] for index, name in enumerate(names) if name}
        classes = np.array([_plain(name) for name in cells["class"]])
        if len(set(classes)) > _MOST_CLASSES:
            raise InputError(f"{path} has {len(set(classes))} classes, and the most is {_MOST_CLASSES}")
        return cls(path, cells, [line for line, _ in kept], classes)

    def column(self, name: str) -> Array:
        """An empty gap or depth is an infinite one."""
        values, endless = [], ("inf", "") if name.startswith(("gap", "depth")) else ()
        for line, cell in zip(self.lines, self.cells[name], strict=True):
            values.append(np.inf if cell.lower() in endless else parse_number(cell))
            if values[-1] is None:
                raise InputError(f"{self.path}, line {line}: `{name}` is {cell[:40]!r}, which is not a number")
        if any("," in cell for cell in self.cells[name]) and any("." in cell for cell in self.cells[name]):
            raise InputError(f"{self.path}: `{name}` has both commas and points; write no thousands separators")
        return np.array(values)


def _plain(name: str) -> str:
    return re.sub(r"\W+", "_", normalize("NFKC", name).lower()).strip("_")
