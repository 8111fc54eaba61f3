"""Runs any solver: it owns stopping, progress, checkpoints and the check for divergence."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from math import isfinite, sqrt
from typing import Any, Protocol

import numpy as np

from tomoloom.arrays.functions import Tensor, beside, dot, off_gpu, piecewise
from tomoloom.base.errors import InputError
from tomoloom.base.types import Array

_CALM_STEPS = 2  # in a row, to have converged; one short step may be a turning point. The first step never counts


@dataclass(frozen=True)
class State:
    """Where a solver starts, and what it yields after each iteration."""

    f: Tensor
    """The estimate. A solver may overwrite it, in the next iteration or when it starts from here."""
    change: float = 1.0
    """The last step's length, as a share of the estimate's."""
    carried: dict[str, Any] = field(default_factory=dict)
    """What else the solver has found. It outlasts the solve, and helps the solver to start on a similar problem."""
    momentum: dict[str, Any] = field(default_factory=dict)
    """What else the solver needs to resume exactly. It pops these as it starts, so that their memory can be freed."""

    @classmethod
    def after(cls, before: Tensor, f: Tensor, carried: dict[str, Any] | None = None, **momentum: Any) -> "State":
        """The state after a step from `before` to `f`."""

        def squares(piece: Any) -> tuple[float, float]:
            step = f[piece] - before[piece]
            return dot(step, step), dot(f[piece], f[piece])

        moved, size = sums(squares, f)
        return cls(f, sqrt(moved / (size or 1)), carried or {}, momentum)


Solver = Iterator[State]
"""An endless generator, which yields a state after each iteration."""

Progress = Callable[[int, int], None]
"""Takes how many iterations are done, and the most that there will be."""

Callback = Callable[[int, Array], Any]
"""A user's function, which takes the number of an iteration, from 1, and the image after it."""


@dataclass(frozen=True)
class Solution:
    state: State
    changes: list[float]
    """One for each iteration."""
    converged: bool

    @property
    def f(self) -> Tensor:
        return self.state.f


class Checkpoint(Protocol):
    """Keeps dicts and lists of numbers and arrays, so that a step that was stopped can resume."""

    def is_due(self) -> bool:
        """Whether it is time to save again."""

    def save(self, name: str, content: Any) -> None: ...

    def load(self, name: str) -> Any:
        """None if nothing was saved under this name."""


def solve(solver: Solver, iterations: int, tolerance: float, progress: Progress | None = None) -> Solution:
    """Iterate until two changes in a row are within `tolerance`, or else for `iterations`."""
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
    saved = checkpoint.load(name) if checkpoint else None
    if not saved:
        return _iterate(solver_from(start()), [], iterations, tolerance, progress, checkpoint, name)
    solver = solver_from(State(**_each_array(partial(beside, model), saved.pop("state"))))
    return _iterate(solver, saved["changes"], iterations, tolerance, progress, checkpoint, name)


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
    done = 0
    if checkpoint and (saved := checkpoint.load(name)):
        done = saved["done"]
        for key in list(saved["held"]):
            place = held[key] if isinstance(held[key], np.ndarray) else model
            held[key] = _each_array(partial(beside, place), saved["held"].pop(key))
    for number in range(done, count):
        step(number, held)
        if progress:
            progress(number + 1, count)
        if checkpoint and checkpoint.is_due():
            checkpoint.save(name, {"done": number + 1, "held": _each_array(off_gpu, held)})
    return held


def sums(formula: Callable[[Any], tuple[float, ...]], model: Tensor) -> list[float]:
    """The totals of several numbers that `formula` gives for each piece of an array like `model`, in one pass."""
    return [sum(numbers) for numbers in zip(*piecewise(formula, model), strict=True)]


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
        state = _next_state(solver)
        changes.append(state.change)
        if progress:
            progress(len(changes), iterations)
        converged = len(changes) > _CALM_STEPS and max(changes[-_CALM_STEPS:]) <= tolerance
        if converged or len(changes) >= iterations:
            return Solution(replace(state, momentum={}), changes, converged)
        if checkpoint and checkpoint.is_due():
            checkpoint.save(name, {"state": _each_array(off_gpu, vars(state)), "changes": changes})
        del state  # or its arrays would outlive the solver's need for them


def _next_state(solver: Solver) -> State:
    state = next(solver, None) if isinstance(solver, Iterator) else None
    if not isinstance(state, State):
        raise InputError("an algorithm has to yield a `State` after each iteration, in an endless loop")
    if not isfinite(state.change):
        raise InputError("the iteration diverged: the data hold NaN, or the adjoint is far from the operator's")
    return state


def _each_array(function: Callable[[Tensor], Tensor], content: Any) -> Any:
    if isinstance(content, dict):
        return {key: _each_array(function, item) for key, item in content.items()}
    if isinstance(content, list | tuple):
        return [_each_array(function, item) for item in content]
    is_array = getattr(content, "ndim", 0) > 0
    return function(content) if is_array else content
