"""Outputs that hold several volumes."""

from collections.abc import Iterable
from itertools import chain

from tomoloom.arrays import Tensor, library


def empty_stack(volume: Tensor, count: int) -> Tensor:
    return library(volume).zeros((count, *volume.shape), dtype=volume.dtype, device=volume.device)


def stacked(volumes: Iterable[Tensor], count: int) -> Tensor:
    """As np.stack, but without holding two copies of each volume."""
    rest = iter(volumes)
    stack = empty_stack(first := next(rest), count)
    for number, volume in enumerate(chain([first], rest)):
        stack[number] = volume
    return stack
