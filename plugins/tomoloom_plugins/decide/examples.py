"""Reads a table of classified defects, as a spreadsheet or a study saves it. What it leaves out, it reports."""

import codecs
import csv
import re
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self
from unicodedata import normalize

import numpy as np

from tomoloom import Array, InputError
from tomoloom.formats import parse_number, read_lines

_MOST_CLASSES = 20  # a plain choice: more suggest that the column holds something else
_MOST_LINES_NAMED = 5
_SEPARATORS = ",;\t"
_HEADER = re.compile(r'^(?!#)(.*[,;\t])?[\s"]*class[\s"]*([,;\t]|$)', re.IGNORECASE)
_MAY_BE_INFINITE = ("gap", "depth")  # a study writes an empty cell where there is no neighbor or no surface


class _Row(NamedTuple):
    line: int
    cells: list[str]

    @property
    def is_comment(self) -> bool:
        return "".join(self.cells).startswith("#")

    def cell(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""


@dataclass(frozen=True)
class ExampleTable:
    """The rows that have a class."""

    path: Path
    lines: list[int]
    cells: dict[str, list[str]]
    """By column."""
    classes: Array
    remarks: dict[str, str]
    """Named sentences about what was left out, or may have been misread."""

    @classmethod
    def read(cls, path: Path) -> Self:
        above, header, below = _split_at_header(path)
        names = _column_names(path, header)
        class_column = names.index("class")
        kept = []
        # Above the names stand titles, but sorting a sheet can also put rows there.
        left_out = [row for row in above if row.cell(class_column) and _has_number(row)]
        for row in below:
            if row.is_comment:
                if row.cell(class_column) and len(row.cells) > 1:
                    left_out.append(row)
            elif any(row.cells[len(names) :]):
                raise InputError(f"{path}, line {row.line}: there are more cells than the first row has names")
            elif row.cell(class_column):
                kept.append(row)
            elif any(row.cells):
                left_out.append(row)

        cells = {name: [row.cell(column) for row in kept] for column, name in enumerate(names) if name}
        classes = _classes(path, kept, class_column)
        remarks = _remarks(path, names, kept, left_out, classes)
        return cls(path, [row.line for row in kept], cells, classes, remarks)

    def column(self, name: str) -> Array:
        """As numbers."""
        cells = self.cells[name]
        values = []
        for line, cell in zip(self.lines, cells, strict=True):
            is_infinite = name.startswith(_MAY_BE_INFINITE) and cell.lower() in ("inf", "")
            value = np.inf if is_infinite else parse_number(cell)
            if value is None:
                raise InputError(f"{self.path}, line {line}: `{name}` is {cell[:40]!r}, which is not a number")
            values.append(value)
        if any("," in cell for cell in cells) and any("." in cell for cell in cells):
            raise InputError(f"{self.path}: `{name}` has both commas and points; write no thousands separators")
        return np.array(values)


def _split_at_header(path: Path) -> tuple[list[_Row], _Row, list[_Row]]:
    """The rows above the row of names, that row, and those below it."""
    lines = read_lines(path)
    first = next((number for number, line in enumerate(lines) if _HEADER.search(line)), None)
    if first is None:
        raise InputError(f"{path} needs a row of names, with a column `class`")
    separator = max(_SEPARATORS, key=lines[first].count)
    above = [_Row(number, line.replace('"', "").split(separator)) for number, line in enumerate(lines[:first], 1)]

    reader = csv.reader(lines[first:], delimiter=separator, skipinitialspace=True)
    rows = []
    start = first  # the index of the next row's first line
    try:
        for cells in reader:
            end = first + reader.line_num
            # A quoted cell may span lines, but not lines that are each a whole row.
            whole_rows = [line for line in lines[start:end] if line.count(separator) >= lines[first].count(separator)]
            if len(whole_rows) > 1:
                raise InputError(f"{path}, line {start + 1}: a quotation mark is not closed, and so hides later rows")
            rows.append(_Row(start + 1, [cell.strip() for cell in cells]))
            start = end
    except csv.Error as failure:
        raise InputError(f"{path}, line {start + 1}: {failure}") from None
    return above, rows[0], rows[1:]


def _column_names(path: Path, header: _Row) -> list[str]:
    names = [_plain(name) for name in header.cells]
    if "class" not in names:
        raise InputError(f"{path}, line {header.line}: separate the names by commas, semicolons or tabs")
    for name in names:
        if name and names.count(name) > 1:
            raise InputError(f"{path} has two columns named `{name}`")
    return names


def _classes(path: Path, rows: list[_Row], column: int) -> Array:
    """As the names that rules use. Raises if that would lose a class, or merge two."""
    classes = []
    first_spellings: dict[str, str] = {}
    for row in rows:
        written = row.cell(column)
        name = _plain(written)
        place = f"{path}, line {row.line}: the class {written[:40]!r}"
        if "\N{REPLACEMENT CHARACTER}" in written:
            raise InputError(f"{place} has lost letters to another encoding: save the file as UTF-8")
        if not name:
            raise InputError(f"{place} has no letter or digit: name it with some, or empty the cell")
        other = first_spellings.setdefault(name, written)
        if _words(other) != _words(written):
            raise InputError(f"{place} and {other[:40]!r} would both be `{name}`: spell them alike, or rename one")
        classes.append(name)
    if len(first_spellings) > _MOST_CLASSES:
        raise InputError(f"{path} has {len(first_spellings)} classes, and the most is {_MOST_CLASSES}")
    return np.array(classes)


def _remarks(path: Path, names: list[str], kept: list[_Row], left_out: list[_Row], classes: Array) -> dict[str, str]:
    remarks = {}
    if left_out:
        lines = ", ".join(str(row.line) for row in left_out[:_MOST_LINES_NAMED])
        if len(left_out) > _MOST_LINES_NAMED:
            lines += f" and {len(left_out) - _MOST_LINES_NAMED} more"
        remarks["rows_left_out"] = (
            f"These lines of {path.name} are left out, since they have no class, start with # "
            f"or stand above the row of names: {lines}."
        )
    unnamed = [column for column, name in enumerate(names) if not name and any(row.cell(column) for row in kept)]
    if unnamed:
        numbers = ", ".join(str(column + 1) for column in unnamed)
        remarks["unnamed_columns"] = f"These columns of {path.name} are not used, since they have no name: {numbers}."
    accented = [name for name in np.unique(classes) if not name.isascii()]
    if accented and not _is_unicode(path.read_bytes()):
        read_as = ", ".join(f"`{name}`" for name in accented)
        remarks["encoding"] = (
            f"{path.name} does not tell its encoding, and these classes may be misread: {read_as}. Save it as UTF-8."
        )
    return remarks


def _is_unicode(content: bytes) -> bool:
    is_utf8 = content.decode(errors="ignore").encode() == content
    return is_utf8 or content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))


def _has_number(row: _Row) -> bool:
    return any(parse_number(cell) is not None for cell in row.cells)


def _plain(name: str) -> str:
    """In lower case, with an underscore between its words and no other signs."""
    return re.sub(r"\W+", "_", normalize("NFKC", name).lower()).strip("_")


def _words(name: str) -> list[str]:
    """`Cold shut` and `cold-shut` have the same, but `A+` and `A-` do not."""
    return re.split(r"(?<=[^\W_])[\s_-]+(?=[^\W_])", normalize("NFKC", name).lower())
