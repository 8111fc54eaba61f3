"""Tables of numbers and lists of angles, as spreadsheets, scanners and people write them."""

import csv
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple
from unicodedata import normalize

import numpy as np

from tomoloom.base.errors import InputError
from tomoloom.base.text_files import parse_number, read_text
from tomoloom.base.types import Array

MOST_VIEWS = 200_000  # a plain choice, some twenty times the longest usual scan
_IMAGE_NAME = re.compile(r"^(?!\s*#).*\.(tiff?|bmp|png)\b[\"']?", re.IGNORECASE)
_ANGLE_UNIT = re.compile(r"(?<![a-z])(deg(rees?)?|rad(ians?)?)\b\.?|[°º]", re.IGNORECASE)
_ANGLE_HEADING = "angle|theta|rot[ _]?pos"
_COMMENT = re.compile(r"#(?!N/A|[A-Z/\d]+[!?]).*|^```.*")  # but not a spreadsheet's error, such as #DIV/0!
_DATE = r"\d+([-/.])\d+\1\d"
_STARTS_LIKE_A_NUMBER = re.compile(rf"(?!{_DATE})([-+(]?[\d.]|#|(nan|inf(inity)?|n/a)\b)", re.IGNORECASE)
_NAME = "image"  # stands for an image's name, which may hold any separator


class _Row(NamedTuple):
    line: int
    text: str
    cells: list[str]


def read_table(path: Path, names: Sequence[str] = ()) -> Array:
    """Rows of numbers, each perhaps after an image's name. Titles, blank lines and # comments are passed over.

    If the columns are headed, and all these `names` are words among the headings, it gives just those, in this order.
    """
    rows = _rows(path, read_text(path))
    patterns = [rf"(?<![a-z]){re.escape(name)}(?![a-z])" for name in names]
    named = _named_columns(path, rows, patterns) if names else None
    return _numbers(path, rows) if named is None else named


def read_angles(path: Path) -> Array:
    """A .npy file, a table's column with a name such as `angle`, one number a line, or all on one line."""
    if path.suffix.lower() == ".npy":
        return read_npy(path, MOST_VIEWS).ravel()
    text = read_text(path)
    _require_few_angles(path, text)
    rows = _rows(path, text)
    if (named := _named_columns(path, rows, [_ANGLE_HEADING])) is not None:
        return named.ravel()
    table = _numbers(path, rows)
    if 1 in table.shape:
        return table.ravel()
    if table.shape[1] == 2 and _is_index(table[:, 0]):
        return table[:, 1]
    raise InputError(f"{path} has {table.shape[1]} columns: head one with `angle`, or keep only that one")


def read_npy(path: Path, most_values: int) -> Array:
    try:
        values = np.load(path, mmap_mode="r", allow_pickle=False)
        if values.size <= most_values:
            return np.array(values, float)
    except (OSError, ValueError, EOFError) as failure:
        raise InputError(f"cannot read {path}: {failure}") from None
    raise InputError(f"{path} holds {values.size:,} values; the limit is {most_values:,}")


def _require_few_angles(path: Path, text: str) -> None:
    """Before the text is split, which takes time and memory. The exact count is checked later."""
    most = 2 * MOST_VIEWS  # leaves room for titles and blank lines
    has_few_lines = max(text.count("\n"), text.count("\r")) <= most
    longest = max(text.splitlines(), key=len) if has_few_lines else ""
    if not has_few_lines or max(map(longest.count, ",;\t ")) > most:
        raise InputError(f"{path} is too long for a list of angles: the limit is {MOST_VIEWS:,} views")


def _rows(path: Path, text: str) -> list[_Row]:
    """The cells of each line that has any, without comments and the units of angles."""
    texts = text.splitlines()
    lines = {number: bare for number, line in enumerate(texts, 1) if (bare := _bare(line))}
    separator = _separator(path, list(lines.values()))
    rows = []
    for number, line in lines.items():
        if separator == " ":
            line = re.sub(r"[\s:]+", " ", line).strip()
        cells = [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])]
        rows.append(_Row(number, texts[number - 1].strip(), cells))
    return _without_empty_columns(rows)


def _bare(line: str) -> str:
    line = _ANGLE_UNIT.sub("", _COMMENT.sub("", _IMAGE_NAME.sub(_NAME, line)))
    line = normalize("NFKC", line).replace("\N{MINUS SIGN}", "-").replace("[", "").replace("]", "")
    return line if re.search(r"[^\s,;\"]", line) else ""


def _separator(path: Path, lines: list[str]) -> str:
    """What the last line shows. A space stands for any run of blanks and colons."""
    if not lines:
        return " "
    for mark in ";\t":
        if mark in lines[-1].strip():
            return mark
    return "," if _commas_separate(path, lines) else " "


def _commas_separate(path: Path, lines: list[str]) -> bool:
    """Whether the commas lie between numbers, and not within them."""
    numeric = [line.strip() for line in lines[:-1] if not re.search(r"[^\d\s.,:eE+\-\"']", line)] + [lines[-1].strip()]
    if len(numeric) > 2 and all(re.fullmatch(r"\d+,\d+", line) for line in numeric):
        before, after = np.loadtxt(numeric, delimiter=",", unpack=True)
        if _is_index(before) and np.ptp(after):
            raise InputError(
                f"{path}: {numeric[1]} may be one number or two: use decimal points, or semicolons between them"
            )
    words = [word for line in numeric for word in re.sub(r'"[^"]*"', "text", line).split()]
    with_commas = [word for word in words if "," in word]
    has_points = any("." in word for word in words)
    are_fractions = all(parse_number(word) is not None and not word.endswith(",") for word in with_commas)
    return bool(with_commas) and (has_points or not are_fractions)


def _without_empty_columns(rows: list[_Row]) -> list[_Row]:
    """A spreadsheet saves the empty columns to the left and right of a table too."""
    filled = sorted({column for row in rows for column, cell in enumerate(row.cells) if cell})
    return [row._replace(cells=[row.cells[column] for column in filled if column < len(row.cells)]) for row in rows]


def _numbers(path: Path, rows: list[_Row]) -> Array:
    """All columns, but for a first one of images' names."""
    has_names = bool(rows) and rows[-1].cells[0] == _NAME
    parsed = [_parsed(row) for row in rows]
    if has_names:
        starts = [row.cells[0] == _NAME for row in rows]
    else:
        starts = [None not in numbers for numbers in parsed]
    if not any(starts):
        raise InputError(f"{path} holds no row of numbers alone")
    first = starts.index(True)
    width = max(1, len(parsed[-1]) if has_names else len(parsed[first]))
    for place, (row, numbers) in enumerate(zip(rows, parsed, strict=True)):
        is_mistyped = not has_names and len(numbers) == width and any(map(_STARTS_LIKE_A_NUMBER.match, row.cells))
        is_title = place < first and not is_mistyped
        if not is_title and (None in numbers or len(numbers) != width):
            raise InputError(f"{path}, line {row.line}: expected a number like the others, not {row.text[:40]!r}")
    return np.array(parsed[first:])


def _parsed(row: _Row) -> list[float | None]:
    cells = row.cells[1:] if row.cells[0] == _NAME else list(row.cells)
    while cells and not cells[-1]:
        cells.pop()
    return [parse_number(cell) for cell in cells]


def _named_columns(path: Path, rows: list[_Row], patterns: Sequence[str]) -> Array | None:
    """None unless a row heads all the columns, and each pattern is found in just one of its names."""
    for place in reversed(range(len(rows) - 1)):
        names = rows[place].cells
        found = [[column for column, name in enumerate(names) if re.search(f"(?i){one}", name)] for one in patterns]
        if len(names) == len(rows[-1].cells) > 1 and all(len(columns) == 1 for columns in found):
            break
    else:
        return None
    body = rows[place + 1 :]
    if len(body) > 1 and not any(map(_STARTS_LIKE_A_NUMBER.match, body[0].cells)):  # a row of units
        body = body[1:]
    table = []
    for row in body:
        numbers = [parse_number(row.cells[column]) if len(row.cells) == len(names) else None for (column,) in found]
        label = row.cells[0]
        is_total = label.isalpha() and (label.lower() == "total" or not body[0].cells[0].isalpha())
        if None in numbers or is_total:
            raise InputError(f"{path}, line {row.line}: expected a row like the others, not {row.text[:40]!r}")
        table.append(numbers)
    return np.array(table)


def _is_index(numbers: Array) -> bool:
    return numbers[0] in (0, 1) and bool((np.diff(numbers) == 1).all())
