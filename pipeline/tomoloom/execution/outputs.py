"""Holds what a stage returns to the contract. The messages are for the stage's author."""

import re
from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np
import xarray as xr
from pydantic import ValidationError
from pydantic_core import to_jsonable_python

from tomoloom.arrays.disk import DiskArray
from tomoloom.base.errors import InputError
from tomoloom.operators.geometry import Geometry
from tomoloom.plugin.facts import (
    FACTS_JSON,
    Chart,
    Curve,
    Decision,
    Doubt,
    Fact,
    Facts,
    Note,
    StoredModel,
    Tally,
    Value,
)
from tomoloom.store.groups import METADATA

PROVIDED = {"scene", "block", "rows", "seed", "backend", "destination", "progress", "checkpoint", "callback", "parts"}
"""The arguments that the engine fills in, and that therefore cannot name an output."""
VOLUMES = ("image", "std", "labels", "truth")
_FORWARD_MODELS = {"geometry": Geometry, "model": StoredModel}
_FOLDER_NAME = re.compile(r"\w[^/\\:*?\"<>|]*")  # an array's name is also that of its folder
# NumPy's codes for the kinds of types.
_WHOLE_KINDS = "biu"
NUMBER_KINDS = "biufc"


class PluginFault(InputError):
    def __init__(self, stage: str, fault: str) -> None:
        super().__init__(stage, fault)

    def __str__(self) -> str:
        stage, fault = self.args
        return f"the stage `{stage}` {fault}. This is a fault in its plugin; docs/api.md has the rules"


def is_array(item: Any) -> bool:
    return isinstance(item, np.ndarray | xr.DataArray | DiskArray)


def checked(stage: str, outputs: Any) -> dict[str, Any]:
    """What `run` or `combine` returned, if it is a mapping of names to arrays and facts."""
    if not isinstance(outputs, Mapping):
        raise PluginFault(stage, f'returned {type(outputs).__name__}, not a dict such as {{"image": array}} or {{}}')
    result = {}
    for name, item in outputs.items():
        if not _is_allowed(name, item):
            raise PluginFault(stage, f"gave an output the name {name!r}, which none can have")
        fault = _array_fault(name, item) if is_array(item) else _fact_fault(name, item)
        if fault:
            raise PluginFault(stage, f"gave `{name}` {fault}")
        result[name] = _in_plain_types(stage, name, item) if isinstance(item, Value | Chart | Decision) else item
    return result


def _is_allowed(name: Any, item: Any) -> bool:
    if not isinstance(name, str) or name in PROVIDED:
        return False
    return not is_array(item) or (_FOLDER_NAME.fullmatch(name) is not None and name != METADATA)


def _in_plain_types(stage: str, name: str, fact: Fact) -> Fact:
    """As the store will give it back, with Python's numbers and lists in the place of numpy's."""
    plain = to_jsonable_python(fact, fallback=lambda item: np.asarray(item).tolist())
    try:
        validated = FACTS_JSON.validate_python({name: plain})[name]
    except ValidationError as failure:
        error = failure.errors()[0]
        _, _, *place = error["loc"]  # after the fact's name and its kind
        fault = f"gave `{name}` a wrong `{'.'.join(map(str, place))}` ({error['msg'].lower()})"
        raise PluginFault(stage, fault) from None
    if isinstance(validated, Chart) and not all(map(_is_even, validated.curves)):
        raise PluginFault(stage, f"gave `{name}` a curve whose lists are not equally long")
    return validated


def _is_even(curve: Curve) -> bool:
    return all(len(values) == len(curve.x) for values in (curve.y, curve.low, curve.high) if values is not None)


def _array_fault(name: str, array: Any) -> str | None:
    if name in _FORWARD_MODELS:
        return f"as an array, but it is a {_FORWARD_MODELS[name].__name__}"
    if not array.shape:
        return "as an array without axes: wrap a number in `Value`"
    if array.dtype.kind not in NUMBER_KINDS:
        return f"the type {array.dtype}, but an array holds numbers"
    if name == "labels" and array.dtype.kind not in _WHOLE_KINDS:
        return f"the type {array.dtype}, but classes are whole numbers"
    if name in VOLUMES and len(array.shape) != 3:
        return f"the shape {array.shape}, but it has the axes z, y and x, also for a single slice"
    return None


def _fact_fault(name: str, fact: Any) -> str | None:
    if name in (*VOLUMES, "data"):
        return f"as {type(fact).__name__}, but it is a numpy array"
    if name in _FORWARD_MODELS and not isinstance(fact, _FORWARD_MODELS[name]):
        return f"as {type(fact).__name__}, but it is a {_FORWARD_MODELS[name].__name__}"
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


def require_fit(stage: str, name: str, values: Any, shape: tuple[int, ...], dtype: np.dtype) -> None:
    """Raises unless the values can be stored in an array of this shape and type, with no loss but rounding."""
    if values.shape != shape:
        raise PluginFault(stage, f"gave `{name}` the shape {values.shape}, not {shape}: `describe` can state another")
    if _would_change(values, dtype):
        raise PluginFault(stage, f"gave `{name}` values that {dtype} cannot hold: `describe` can state another type")


def _would_change(values: Any, dtype: np.dtype) -> bool:
    if np.can_cast(values.dtype, dtype):
        return False
    if dtype.kind not in _WHOLE_KINDS:
        return values.dtype.kind == "c" and dtype.kind != "c"
    with np.errstate(invalid="ignore"):  # NaN, which then differs
        return bool(np.max(np.astype(values, dtype) != values)) if values.size else False


def require_described(stage: str, given: Mapping[str, Any], described: Mapping[str, xr.DataArray]) -> None:
    for name in described:
        if not is_array(given.get(name)):
            raise PluginFault(stage, f"described the array `{name}`, but did not give it")


def merged(stage: str, parts: list[Facts]) -> Facts:
    """The facts of all blocks. Tallies add up, and any other value must be the same in each block that gives it."""
    facts: Facts = {}
    for part in parts:
        for name, fact in part.items():
            facts[name] = _joined(stage, name, facts[name], fact) if name in facts else fact
    return facts


def _joined(stage: str, name: str, before: Any, fact: Any) -> Any:
    """No block's doubt or decision may hide behind that of another."""
    if type(fact) is not type(before):
        kinds = f"as {type(before).__name__} in one block and as {type(fact).__name__} in another"
        raise PluginFault(stage, f"gave `{name}` {kinds}")
    if isinstance(fact, Tally):
        return Tally(before.value + fact.value)
    if isinstance(fact, Value | Decision) and repr(fact) != repr(before):  # as text, NaN equals itself
        raise PluginFault(stage, f"gave `{name}` another value in each block: use a Tally, or Reduce")
    if isinstance(fact, Doubt) and fact.about == "scan" and before.about != "scan":
        return fact
    return before
