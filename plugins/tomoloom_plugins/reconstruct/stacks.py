"""Outputs that hold several volumes."""

from collections.abc import Iterable

import numpy as np

from tomoloom.solvers.arrays import Tensor


def stacked(volumes: Iterable[Tensor], count: int) -> Tensor:
    """As np.stack, but without holding two copies of each volume in memory."""
    rest = iter(volumes)
    if not isinstance(first := next(rest), np.ndarray):
        return np.stack([first, *rest])
    stack = np.empty((count, *first.shape), first.dtype)
    stack[0] = first
    for number, volume in enumerate(rest, 1):
        stack[number] = volume
    return stack
