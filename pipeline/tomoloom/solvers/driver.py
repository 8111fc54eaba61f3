"""Runs any solver: it owns stopping, progress, checkpoints and the check for divergence."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from math import isfinite
from typing import Any, Protocol

import numpy as np

from tomoloom.arrays.functions import Tensor, beside, dot, off_gpu, piecewise
from tomoloom.base.errors import InputError


@dataclass(frozen=True)
class State:
    f: Tensor
    """The estimate. A solver may overwrite it, in the next iteration or when it starts from here."""
    change: float = 1.0
    """The last step's length over the estimate's."""
    carried: dict[str, Any] = field(default_factory=dict)
    """What else the solver has found, which also helps it to start on a similar problem."""
    momentum: dict[str, Any] = field(default_factory=dict)
    """The rest of what it needs to go on exactly as it would have. A solver takes these out as it starts."""

    @classmethod
    def after(cls, before: Tensor, f: Tensor, carried: dict[str, Any] | None = None, **momentum: Any) -> "State":
        squares = piecewise(lambda i: (dot(step := f[i] - before[i], step), dot(f[i], f[i])), f)
        moved, size = map(sum, zip(*squares, strict=True))
        return cls(f, (moved / (size or 1)) ** 0.5, carried or {}, momentum)


Solver = Iterator[State]


@dataclass(frozen=True)
class Solution:
    state: State
    changes: list[float]
    converged: bool


class Checkpoint(Protocol):
    """Keeps dicts and lists of numbers and arrays across runs of one step."""

    def is_due(self) -> bool: ...

    def save(self, name: str, content: Any) -> None: ...

    def load(self, name: str) -> Any:
        """None if there is nothing."""


Progress = Callable[[int, int], None]


def solve(solver: Solver, iterations: int, tolerance: float, progress: Progress | None = None) -> Solution:
    """Iterate until two steps running are shorter than `tolerance` times the estimate."""
    return _iterate(solver, [], iterations, tolerance, progress, None)


def solve_resumably(
    solver_from: Callable[[State], Solver],
    start: Callable[[], State],
    model: Tensor,
    iterations: int,
    tolerance: float,
    progress: Progress | None,
    checkpoint: Checkpoint | None,
    name: str = "solver",
) -> Solution:
    """As `solve`, from the checkpoint of this name if there is one. Its arrays go to the device where `model` is."""
    if saved := checkpoint and checkpoint.load(name):
        solver = solver_from(State(**_each_array(partial(beside, model), saved.pop("state"))))
        return _iterate(solver, saved["changes"], iterations, tolerance, progress, checkpoint, name)
    return _iterate(solver_from(start()), [], iterations, tolerance, progress, checkpoint, name)


def repeat(
    step: Callable[[int, dict[str, Any]], None],
    held: dict[str, Any],
    model: Tensor,
    count: int,
    progress: Progress | None,
    checkpoint: Checkpoint | None,
    name: str,
) -> dict[str, Any]:
    """Call `step` with each number below `count` and with `held`, which it updates and a checkpoint keeps.

    Restored arrays go to the device where `model` is, unless they started on the host.
    """
    saved = (checkpoint and checkpoint.load(name)) or {"done": 0, "held": {}}
    for key in list(saved["held"]):
        place = held[key] if isinstance(held[key], np.ndarray) else model
        held[key] = _each_array(partial(beside, place), saved["held"].pop(key))
    for number in range(saved["done"], count):
        step(number, held)
        if progress:
            progress(number + 1, count)
        if checkpoint and checkpoint.is_due():
            checkpoint.save(name, {"done": number + 1, "held": _each_array(off_gpu, held)})
    return held


def _iterate(
    solver: Solver,
    changes: list[float],
    iterations: int,
    tolerance: float,
    progress: Progress | None,
    checkpoint: Checkpoint | None,
    name: str = "",
) -> Solution:
    while True:
        state = next(solver)
        if not isfinite(state.change):
            raise InputError("the iteration diverged: the data hold NaN, or the adjoint is far from the operator's")
        changes.append(state.change)
        if progress:
            progress(len(changes), iterations)
        if (converged := len(changes) > 2 and max(changes[-2:]) <= tolerance) or len(changes) >= iterations:
            return Solution(replace(state, momentum={}), changes, converged)
        if checkpoint and checkpoint.is_due():
            checkpoint.save(name, {"state": _each_array(off_gpu, vars(state)), "changes": changes})
        del state  # or its arrays would outlive the solver's need for them


def _each_array(function: Callable[[Tensor], Tensor], content: Any) -> Any:
    if isinstance(content, dict):
        return {key: _each_array(function, item) for key, item in content.items()}
    if isinstance(content, list | tuple):
        return [_each_array(function, item) for item in content]
    return function(content) if getattr(content, "ndim", 0) else content
