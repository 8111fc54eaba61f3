"""A sweep's cases as a table: in CSV, and as a dataset with an axis for each thing that was varied."""

import csv
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import isfinite
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from xarray.backends import BackendArray
from xarray.core import indexing

from tomoloom.base.errors import InputError
from tomoloom.base.types import Array
from tomoloom.plugin.facts import Value
from tomoloom.store.chunks import Damaged, chunks_for
from tomoloom.store.groups import open_arrays

Row = Mapping[str, Any]


def case_rows(summary: dict[str, Any]) -> list[dict[str, Any]]:
    """The choices, the verdict, the values and the times of each case."""
    rows = []
    for case in summary["cases"]:
        values = {
            f"{name}_value" if name in case["coordinates"] else name: as_value(item)
            for name, item in case["values"].items()
        }
        times = {f"{id}.seconds": seconds for id, seconds in case["step_seconds"].items()}
        row = {**case["coordinates"], "verdict": case["verdict"], **values, "seconds": case["seconds"], **times}
        rows.append(
            row | {"doubts": " ".join(case.get("doubts", ())) or None, "case": case["name"], "error": case["error"]}
        )
    return rows


def as_value(item: Mapping[str, float | None]) -> Value:
    return Value(**{key: np.nan if number is None else number for key, number in item.items()})  # type: ignore[arg-type]


def columns_of(rows: Sequence[Row]) -> dict[str, list[Any]]:
    """Without those that are empty. A row with many cells sets the order."""
    names = dict.fromkeys(name for row in (max(rows, key=len, default={}), *rows) for name in row)
    columns = {name: [row.get(name) for row in rows] for name in names}
    return {name: cells for name, cells in columns.items() if any(cell is not None for cell in cells)}


def flat(row: Row) -> dict[str, Any]:
    """Plain cells: an interval gets columns of its own, and what is not finite is None."""
    cells = {}
    for name, cell in row.items():
        parts = {"": cell.value, "_low": cell.low, "_high": cell.high} if isinstance(cell, Value) else {"": cell}
        for suffix, part in parts.items():
            part = part.item() if isinstance(part, np.generic) else part
            if part is not None or not suffix:
                cells[name + suffix] = None if isinstance(part, float) and not isfinite(part) else part
    return cells


def write_csv(rows: Sequence[Row], path: Path) -> None:
    columns = columns_of([flat(row) for row in rows])
    with path.open("w", newline="", encoding="utf-8-sig") as file:  # without the mark, Excel guesses the encoding
        csv.writer(file).writerows(map(_inert, line) for line in (columns, *zip(*columns.values(), strict=True)))


def _inert(cell: Any) -> Any:
    """A spreadsheet would run text that starts like a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip()[:1] in ("=", "+", "-", "@") else cell


def sweep_dataset(folder: Path, summary: dict[str, Any]) -> xr.Dataset:
    """The table, and lazily each volume or scan that lies on the same grid in all cases."""
    axes, cases = summary["sweep"], summary["cases"]
    for axis in axes.keys() & {"method", "tolerance", "drop"}:
        advice = f'write .sel({{"{axis}": ...}}), or give the step another id'
        warnings.warn(
            f".sel({axis}=...) selects nothing, since xarray has an option of that name: {advice}", stacklevel=3
        )
    shape = tuple(map(len, axes.values()))
    result = xr.Dataset(coords=axes, attrs={"summary": summary})
    for name, cells in columns_of([flat(row) for row in case_rows(summary)]).items():
        if name not in axes:
            is_text = any(isinstance(cell, str) for cell in cells)
            column = np.array([cell or "" for cell in cells]) if is_text else np.array(cells, float)
            result[name] = tuple(axes), column.reshape(shape)
    for name in summary["stacked"]:
        groups = np.array([case["variables"].get(name) for case in cases]).reshape(shape)
        model = _open(folder / next(filter(None, groups.flat)), name)
        if any(dim in result.dims and not model[dim].equals(result[dim]) for dim in model.dims):
            model = model.rename({dim: f"{name}_{dim}" for dim in model.dims})
        stack = _Stack(folder, name, groups, (*shape, *model.shape), model.dtype)
        array = xr.DataArray(
            xr.Variable((*axes, *model.dims), indexing.LazilyIndexedArray(stack), model.attrs), model.coords
        )
        chunks = dict.fromkeys(axes, 1) | dict(zip(model.dims, chunks_for(model), strict=True))
        result[name] = array.chunk(chunks, token=f"{folder}/{name}/{groups.tolist()}")
    return result


def _open(group: Path, name: str) -> xr.DataArray:
    if name not in (arrays := open_arrays(group)):
        raise Damaged(group / name)
    return arrays[name]


@dataclass(frozen=True, eq=False)
class _Stack(BackendArray):
    """One variable of all cases. A case's store is opened only when it is read."""

    folder: Path
    name: str
    groups: Array
    shape: tuple[int, ...]
    dtype: np.dtype

    def __getitem__(self, key: Any) -> Array:
        return indexing.explicit_indexing_adapter(key, self.shape, indexing.IndexingSupport.BASIC, self._select)

    def _select(self, key: tuple[int | slice, ...]) -> Array:
        out = np.empty(np.broadcast_to(0, self.shape)[key].shape, self.dtype)
        groups, inner = np.asarray(self.groups[key[: self.groups.ndim]]), key[self.groups.ndim :]
        for at, group in np.ndenumerate(groups if out.size else []):
            if group is None:
                raise InputError(f"a case that failed has no `{self.name}`: select the others, whose `error` is empty")
            out[at] = _open(self.folder / group, self.name)[inner].values
        return out
