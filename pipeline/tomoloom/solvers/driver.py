"""Runs any solver: it owns stopping, progress and the check for divergence."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from math import isfinite
from typing import Any

from tomoloom.operators.base import InputError
from tomoloom.solvers.arrays import Tensor, dot, piecewise


@dataclass(frozen=True)
class State:
    f: Tensor
    """The estimate. A solver may overwrite it, in the next iteration or when it starts from here."""
    change: float = 1.0
    """The last step's length over the estimate's."""
    carried: dict[str, Any] = field(default_factory=dict)
    """What else the solver needs in order to go on from here."""

    @classmethod
    def after(cls, before: Tensor, f: Tensor, **carried: Any) -> "State":
        squares = piecewise(lambda i: (dot(step := f[i] - before[i], step), dot(f[i], f[i])), f)
        moved, size = map(sum, zip(*squares, strict=True))
        return cls(f, (moved / (size or 1)) ** 0.5, carried)


Solver = Iterator[State]


@dataclass(frozen=True)
class Solution:
    state: State
    changes: list[float]
    converged: bool


def solve(
    solver: Solver, iterations: int, tolerance: float, progress: Callable[[int, int], None] | None = None
) -> Solution:
    """Iterate until two steps running are shorter than `tolerance` times the estimate."""
    changes: list[float] = []
    for state in islice(solver, iterations):
        if not isfinite(state.change):
            raise InputError("the iteration diverged: the data hold NaN, or the adjoint is far from the operator's")
        changes.append(state.change)
        if progress:
            progress(len(changes), iterations)
        if converged := len(changes) > 2 and max(changes[-2:]) <= tolerance:
            break
    return Solution(state, changes, converged)
