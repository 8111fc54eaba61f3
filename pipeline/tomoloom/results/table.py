"""A sweep's cases as the rows of a table, and any table as CSV."""

import csv
from collections.abc import Mapping, Sequence
from itertools import chain
from math import isfinite
from pathlib import Path
from typing import Any

import numpy as np

from tomoloom.base.text import as_safe_cell
from tomoloom.plugin.facts import Value

Row = Mapping[str, Any]


def case_rows(summary: dict[str, Any]) -> list[dict[str, Any]]:
    """The choices, the verdict, the values and the times of each case."""
    return [_row_of(case) for case in summary["cases"]]


def _row_of(case: dict[str, Any]) -> dict[str, Any]:
    row = {**case["coordinates"], "verdict": case["verdict"]}
    for name, item in case["values"].items():
        column = f"{name}_value" if name in case["coordinates"] else name
        row[column] = _as_value(item)
    row["seconds"] = case["seconds"]
    for id, seconds in case["step_seconds"].items():
        row[f"{id}.seconds"] = seconds
    row["doubts"] = " ".join(case.get("doubts", ())) or None
    row["case"] = case["name"]
    row["error"] = case["error"]
    return row


def _as_value(item: Mapping[str, float | None]) -> Value:
    numbers: dict[str, Any] = {key: np.nan if number is None else number for key, number in item.items()}
    return Value(**numbers)


def columns_of(rows: Sequence[Row]) -> dict[str, list[Any]]:
    """Without those that are empty. They are in the order of the fullest row, since a failed case lacks most."""
    fullest: Row = max(rows, key=len, default={})
    names = dict.fromkeys(chain(fullest, *rows))
    columns = {name: [row.get(name) for row in rows] for name in names}
    return {name: cells for name, cells in columns.items() if any(cell is not None for cell in cells)}


def flat(row: Row) -> dict[str, Any]:
    """Plain cells: an interval gets columns of its own, and what is not finite is None."""
    cells = {}
    for name, cell in row.items():
        if not isinstance(cell, Value):
            cells[name] = cell
            continue
        cells[name] = cell.value
        if cell.low is not None:
            cells[f"{name}_low"] = cell.low
        if cell.high is not None:
            cells[f"{name}_high"] = cell.high
    return {name: _plain(cell) for name, cell in cells.items()}


def _plain(cell: Any) -> Any:
    if isinstance(cell, np.generic):
        cell = cell.item()
    if isinstance(cell, float) and not isfinite(cell):
        return None
    return cell


def write_csv(rows: Sequence[Row], path: Path) -> None:
    columns = columns_of([flat(row) for row in rows])
    with path.open("w", newline="", encoding="utf-8-sig") as file:  # without the mark, Excel guesses the encoding
        writer = csv.writer(file)
        writer.writerow(map(as_safe_cell, columns))
        for line in zip(*columns.values(), strict=True):
            writer.writerow(map(as_safe_cell, line))
