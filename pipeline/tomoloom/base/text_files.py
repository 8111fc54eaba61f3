"""Numbers in text files, as people and spreadsheets in any locale write them."""

import csv
import re
from itertools import pairwise
from pathlib import Path

import numpy as np

from tomoloom.base.errors import InputError
from tomoloom.base.types import Array

MOST_BYTES = 20_000_000
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")
_IMAGE_NAME = re.compile(r"^.*\.(tiff?|bmp|png)\b[\"']?\s*[,;:]?", re.IGNORECASE)
_ANGLE_UNIT = re.compile(r"(?<![a-z])(deg(rees?)?|rad(ians?)?)\b\.?|[°º]", re.IGNORECASE)
_ANGLE_HEADING = re.compile("angle|theta|rotpos", re.IGNORECASE)
_MISTYPED = re.compile(r"(?!\d+([-/.])\d+\1\d)([-+(]?[\d.]|(nan|inf\w*|n/a)\b)", re.IGNORECASE)
"""Starts like a number that is no date, and so is no title."""
_MILLIMETERS = {
    name: length
    for names, length in [
        ("m meter metre", 1e3),
        ("inch", 25.4),
        ("cm centimeter centimetre", 10.0),
        ("mm millimeter millimetre", 1.0),
        ("um \N{GREEK SMALL LETTER MU}m \\u00b5m micron micrometer micrometre", 1e-3),
        ("nm nanometer nanometre", 1e-6),
    ]
    for name in names.split()
}


def millimeters(unit: str) -> float | None:
    """The length of a unit in mm, or None if it is no unit of length."""
    return _MILLIMETERS.get(unit.strip().casefold().removesuffix("s")) if unit.strip() != "ms" else None


def read_lines(path: Path) -> list[str]:
    try:
        if path.stat().st_size > MOST_BYTES:
            raise InputError(f"{path} is over {MOST_BYTES // 10**6} MB: too large for a text file of this kind")
        text = path.read_text(encoding="utf-8-sig", errors="replace")
    except OSError as failure:
        raise InputError(f"cannot read {path}: {failure.strerror}") from None
    if "\0" in text:
        raise InputError(f"{path} is not UTF-8 text (it may be UTF-16, or binary): save it as UTF-8")
    if not text.strip():
        raise InputError(f"{path} is empty")
    return text.splitlines()


def parse_number(text: str) -> float | None:
    """A number with a decimal point or a decimal comma."""
    text = text.strip().strip("\"'°").replace("\N{MINUS SIGN}", "-").strip()
    return float(text.replace(",", ".")) if _NUMBER.fullmatch(text) else None


def read_table(path: Path) -> Array:
    """Rows of numbers, each perhaps after an image's name. Titles, blank lines and # comments are passed over."""
    lines = {number: line for number, text in enumerate(read_lines(path), 1) if (line := _bare(text))}
    numeric = [line for line in lines.values() if not re.search(r"[^\d\s.,;:eE+\-\"'\[\]]", line)]
    cell = r'"[^"]+"|[^\s;:,"\[\]]+' if _commas_separate(path, numeric) else r"[^\s;:\[\]]+"
    rows = {number: [*map(parse_number, found)] for number, line in lines.items() if (found := re.findall(cell, line))}
    first = next((number for number, row in rows.items() if None not in row), None)
    if first is None:
        raise InputError(f"{path} holds no row of numbers alone")
    for number, row in rows.items():
        fits = len(row) == len(rows[first])
        is_title = number < first and not (fits and _MISTYPED.match(lines[number]))
        if not is_title and (None in row or not fits):
            raise InputError(f"{path}, line {number}: expected a number like the others, not {lines[number][:40]!r}")
    return np.array([row for number, row in rows.items() if number >= first])


def read_column(path: Path) -> Array:
    """Angles: a .npy file, a table's column of that name, one on each line (perhaps after its index), or all on one."""
    if path.suffix.lower() == ".npy":
        try:
            return np.load(path, allow_pickle=False).astype(float).ravel()
        except (OSError, ValueError, EOFError) as failure:
            raise InputError(f"cannot read {path}: {failure}") from None
    if named := _named_column(path):
        return np.array(named)
    table = read_table(path)
    if 1 in table.shape:
        return table.ravel()
    if table.shape[1] == 2 and _is_index(table[:, 0]):
        return table[:, 1]
    raise InputError(f"{path} has {table.shape[1]} columns: head one with `angle`, or keep only that one")


def _named_column(path: Path) -> list[float]:
    """Empty unless a line heads several columns, and just one of them as angles."""
    texts = read_lines(path)
    lines = [(number, text) for number, text in enumerate(texts, 1) if text.partition("#")[0].strip(",;\t ")]
    for place, ((_, heading), (_, below)) in enumerate(pairwise(lines)):
        separator = next((mark for mark in "\t;," if mark in heading), None)
        if not (separator and _ANGLE_HEADING.search(heading)) or re.fullmatch(r"-?\d+,\d+", below.strip()):
            continue  # in the second case, the comma may be a decimal one
        names, *rows = csv.reader((text for _, text in lines[place:]), delimiter=separator, skipinitialspace=True)
        columns = [column for column, name in enumerate(names) if _ANGLE_HEADING.search(name)]
        if len(columns) != 1 or len(rows[0]) != len(names) or not re.search(r"\d", below):
            continue
        angles = []
        for (number, text), row in zip(lines[place + 1 :], rows, strict=False):
            is_total = row[0].isalpha() and rows[0][0].strip().isdigit()
            if is_total or len(row) != len(names) or (angle := parse_number(_bare(row[columns[0]]))) is None:
                raise InputError(f"{path}, line {number}: expected a row with an angle, not {text[:40]!r}")
            angles.append(angle)
        return angles
    return []


def _bare(line: str) -> str:
    line = _ANGLE_UNIT.sub("", _IMAGE_NAME.sub("", line.partition("#")[0]))
    return line.replace("\N{MINUS SIGN}", "-").replace('""', "").strip().strip(";,").strip()


def _commas_separate(path: Path, lines: list[str]) -> bool:
    """Whether the commas lie between numbers, and not within them."""
    pairs = np.array([line.split(",") for line in lines if re.fullmatch(r"\d+,\d+", line)], float)
    if len(pairs) == len(lines) > 2 and _is_index(pairs[:, 0]) and np.ptp(pairs[:, 1]):
        raise InputError(f"{path}: {lines[1]} may be one number or two: use decimal points, or semicolons between them")
    unquoted = [re.sub(r'"[^"]*"', "0", line) for line in lines]
    if any(";" in line for line in unquoted):
        return False
    return unquoted != lines or any("." in line or re.search(r",\s|,-|,\d*,", line) for line in lines)


def _is_index(numbers: Array) -> bool:
    return numbers[0] in (0, 1) and bool((np.diff(numbers) == 1).all())
