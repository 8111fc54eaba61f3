"""Connected voxels, found as runs along x. A run is a start and a stop in the flattened volume."""

import numpy as np

from tomoloom.base.jit import inlined, kernel
from tomoloom.base.types import Array


def runs_in(mask: Array) -> tuple[Array, Array]:
    """Their starts and stops. The mask's first voxel and the last of each row must be empty."""
    flat = mask.ravel()
    changes = np.flatnonzero(flat[1:] != flat[:-1])
    return changes[::2] + 1, changes[1::2] + 1


@inlined
def root_of(parent: Array, node: int) -> int:
    """Groups are trees, in an array of each node's parent."""
    while parent[node] != node:
        parent[node] = parent[parent[node]]
        node = parent[node]
    return node


@kernel
def components(starts: Array, stops: Array, offsets: Array) -> Array:
    """Numbers from 0 the groups of sorted runs that overlap when one is moved by one of the offsets."""
    parent = np.arange(len(starts))
    for offset in offsets:
        this = that = 0
        while this < len(starts) and that < len(starts):
            if starts[this] + offset < stops[that] and starts[that] < stops[this] + offset:
                a, b = root_of(parent, this), root_of(parent, that)
                parent[max(a, b)] = min(a, b)
            this, that = (this + 1, that) if stops[this] + offset < stops[that] else (this, that + 1)
    count = 0
    for run in range(len(parent)):  # a parent comes before its children
        parent[run], count = (count, count + 1) if parent[run] == run else (parent[parent[run]], count)
    return parent


@kernel
def paint(flat: Array, starts: Array, stops: Array, values: Array) -> None:
    for run in range(len(starts)):
        flat[starts[run] : stops[run]] = values[run]
