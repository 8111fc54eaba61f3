"""Holds what a stage returns to the contract. The messages are for the stage's author."""

import re
from collections.abc import Mapping
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
import xarray as xr

from tomoloom.arrays.disk import DiskArray
from tomoloom.base.errors import InputError
from tomoloom.plugin.facts import Doubt, Fact, Facts, Note, Tally, Value
from tomoloom.plugin.origins import table_of

PROVIDED = {"scene", "block", "seed", "backend", "destination", "progress", "checkpoint", "parts"}
"""The arguments that the engine fills in, and that therefore cannot name an output."""
_VOLUMES = ("image", "std", "labels", "truth")
_NAME = re.compile(r"\w[^/\\:*?\"<>|]*")  # an array's name is also that of its folder


class PluginFault(InputError):
    def __init__(self, stage: str, fault: str) -> None:
        super().__init__(stage, fault)

    def __str__(self) -> str:
        stage, fault = self.args
        return f"the stage `{stage}` {fault}. This is a fault in its plugin; docs/contract.md has the rules"


def is_array(item: Any) -> bool:
    return isinstance(item, np.ndarray | xr.DataArray | DiskArray)


def checked(stage: str, outputs: Any) -> dict[str, Any]:
    """What `run` or `combine` returned, if it is a mapping of names to arrays and facts."""
    if not isinstance(outputs, Mapping):
        raise PluginFault(stage, f'returned {type(outputs).__name__}, not a dict such as {{"image": array}} or {{}}')
    for name, item in outputs.items():
        if not isinstance(name, str) or name in PROVIDED or (is_array(item) and not _NAME.fullmatch(name)):
            raise PluginFault(stage, f"gave an output the name {name!r}, which none can have")
        fault = _array_fault(name, item) if is_array(item) else _fact_fault(name, item)
        if fault:
            raise PluginFault(stage, f"gave `{name}` {fault}")
    return {name: _in_floats(item) if isinstance(item, Value) else item for name, item in outputs.items()}


def _in_floats(value: Value) -> Value:
    """JSON does not take numpy's numbers."""
    low, high = (None if end is None else float(end) for end in (value.low, value.high))
    return replace(value, value=float(value.value), low=low, high=high)


def _array_fault(name: str, array: Any) -> str | None:
    if not array.shape:
        return "as an array without axes: wrap a number in `Value`"
    if array.dtype.kind not in "biufc":
        return f"the type {array.dtype}, but an array holds numbers"
    if name == "labels" and array.dtype.kind not in "biu":
        return f"the type {array.dtype}, but classes are whole numbers"
    if name in _VOLUMES and len(array.shape) != 3:
        return f"the shape {array.shape}, but it has the axes z, y and x, also for a single slice"
    return None


def _fact_fault(name: str, fact: Any) -> str | None:
    if name in (*_VOLUMES, "data"):
        return f"as {type(fact).__name__}, but it is a numpy array"
    if isinstance(fact, Real):
        return "as a bare number: wrap it in `Value`"
    if not isinstance(fact, Fact):
        return f"as {type(fact).__name__}, which is neither a numpy array nor a fact such as Value, Note or Doubt"
    if isinstance(fact, Note | Doubt) and not isinstance(fact.text, str):
        return f"the text {fact.text!r:.40}, which is no string"
    if isinstance(fact, Doubt) and fact.about not in ("result", "scan"):
        return f'as a doubt about {fact.about!r}, not about "result" or "scan"'
    if isinstance(fact, Value):
        if not all(isinstance(number, Real | np.bool_) for number in (fact.value, *fact.ends)):
            return "a value that is not one real number"
        low, high = fact.ends
        if low > high:
            return f"an interval from {low:g} down to {high:g}"
    return None


def require_shape(stage: str, name: str, values: Any, shape: tuple[int, ...]) -> None:
    if values.shape != shape:
        raise PluginFault(stage, f"gave `{name}` the shape {values.shape}, not {shape}: `describe` can state another")


def require_described(stage: str, given: Mapping[str, Any], described: Mapping[str, xr.DataArray]) -> None:
    for name in described:
        if not is_array(given.get(name)):
            raise PluginFault(stage, f"described the array `{name}`, but did not give it")


def require_even_tables(stage: str, variables: Mapping[str, xr.DataArray]) -> None:
    rows: dict[str, int] = {}
    for name, array in variables.items():
        table = table_of(name, array)
        if table and rows.setdefault(table, array.size) != array.size:
            raise PluginFault(stage, f"gave `{name}` {array.size} rows, but the table `{table}` has {rows[table]}")


def merged(stage: str, parts: list[Facts]) -> Facts:
    """The facts of all blocks. Tallies add up, and any other value must be the same in each block that gives it."""
    facts: Facts = {}
    for part in parts:
        for name, fact in part.items():
            facts[name] = _joined(stage, name, facts[name], fact) if name in facts else fact
    return facts


def _joined(stage: str, name: str, before: Any, fact: Any) -> Any:
    if isinstance(before, Tally):
        return Tally(before.value + fact.value)
    if isinstance(before, Value) and not np.array_equal(before.value, fact.value, equal_nan=True):
        raise PluginFault(stage, f"gave `{name}` another value in each block: use a Tally, or Reduce")
    return before
