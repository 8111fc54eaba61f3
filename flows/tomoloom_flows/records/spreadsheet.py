"""index.csv: a line for each scan, and a numeric column for each value."""

import csv
from codecs import BOM_UTF8
from collections.abc import Hashable, Iterable, Mapping
from io import StringIO
from typing import Any

from tomoloom.base.text import as_safe_cell, printable
from tomoloom.plugin.facts import WORST_FIRST
from tomoloom.results.listing import IndexRow

_TEXT_COLUMNS = (
    *("day", "scan", "status", "doubts", "reason", "experiment", "arrived", "folder", "verdict", "notes"),
    *("signed_verdict", "signed_by", "signed_date", "signed_reason"),
)


class Spreadsheet:
    """Remembers each line, since formatting 10,000 of them takes longer than judging a small scan."""

    def __init__(self) -> None:
        self._columns = dict.fromkeys(_TEXT_COLUMNS)
        self._lines: dict[Hashable, tuple[bytes, int]] = {}
        """Each with the number of columns that there were when it was formatted."""

    def update(self, rows: Mapping[Any, IndexRow]) -> None:
        for key, row in rows.items():
            cells = _cells(row)
            self._columns |= dict.fromkeys(cells)
            self._lines[key] = (_line(cells.get(name) for name in self._columns), len(self._columns))

    def content(self, keys: Iterable[Hashable]) -> bytes:
        lines = [BOM_UTF8 + _line(self._columns)]  # without the mark, Excel guesses the encoding
        for key in keys:
            line, width = self._lines[key]
            lines.append(line + b"," * (len(self._columns) - width))
        return b"\r\n".join([*lines, b""])


def _cells(row: IndexRow) -> dict[str, Any]:
    cells: dict[str, Any] = {
        "day": f"{row.time:%Y-%m-%d}",
        "scan": row.scan,
        "status": row.status,
        "doubts": " ".join(f"{doubt.name}: {doubt.text}" for doubt in row.doubts),
        "reason": row.reason,
        "experiment": row.experiment,
        "arrived": f"{row.time:%Y-%m-%d %H:%M}",
        "folder": row.folder,
        "verdict": row.status if row.status in WORST_FIRST else None,
        "notes": " ".join(row.notes),
    }
    if row.signatures:
        last = row.signatures[-1]
        cells["signed_verdict"] = last.verdict
        cells["signed_by"] = last.by
        cells["signed_date"] = last.date
        cells["signed_reason"] = last.reason
    for name, value in row.values.items():
        column = f"{name}_value" if name in _TEXT_COLUMNS else name
        cells[column] = value.value
        if value.low is not None or value.high is not None:
            cells[f"{name}_low"] = value.low
            cells[f"{name}_high"] = value.high
    return cells


def _line(cells: Iterable[Any]) -> bytes:
    text = StringIO()
    csv.writer(text).writerow(map(as_safe_cell, cells))
    return printable(text.getvalue().removesuffix("\r\n")).encode()
