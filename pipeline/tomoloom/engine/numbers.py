"""Numbers in text files, as people and spreadsheets in any locale write them."""

import re
from pathlib import Path

import numpy as np

from tomoloom.operators.base import Array, InputError

MOST_BYTES = 20_000_000
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")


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


def read_column(path: Path) -> Array:
    """A list of numbers: a .npy file, or text with one on each line (perhaps after its index) or all on one.

    Titles above the numbers, blank lines and # comments are passed over.
    """
    if path.suffix.lower() == ".npy":
        try:
            return np.load(path, allow_pickle=False).astype(float).ravel()
        except (OSError, ValueError, EOFError) as failure:
            raise InputError(f"cannot read {path}: {failure}") from None
    lines = {
        number: line.partition("#")[0].strip().strip(";,").strip() for number, line in enumerate(read_lines(path), 1)
    }
    lines = {number: line for number, line in lines.items() if line}
    numeric = [line for line in lines.values() if _NUMBER.match(line.strip("\"'["))]
    commas_separate = any("." in line or re.search(r",\s|,\d*,", line) for line in numeric) and not any(
        ";" in line for line in numeric
    )
    rows: list[list[float]] = []
    for number, line in lines.items():
        cells = re.findall(r"[^\s;:,\[\]]+" if commas_separate else r"[^\s;:\[\]]+", line)
        values = [value for cell in cells if cell.lower() not in ("°", "deg", "rad") for value in [parse_number(cell)]]
        if values and None not in values and (not rows or len(values) == len(rows[0])):
            rows.append(values)  # type: ignore[arg-type]
        elif rows:
            raise InputError(f"{path}, line {number}: expected a number like those above, not {line[:40]!r}")
    table = np.array(rows)
    if not rows:
        raise InputError(f"{path} holds no numbers")
    if 1 in table.shape:
        return table.ravel()
    if table.shape[1] == 2 and table[0, 0] in (0, 1) and (np.diff(table[:, 0]) == 1).all():
        return table[:, 1]
    raise InputError(f"{path} has {table.shape[1]} columns: keep only the one with the angles")
