"""Connected voxels, found as runs along x. A run is a start and a stop in the flattened volume."""

import numpy as np

from tomoloom.base.jit import inlined, kernel
from tomoloom.base.types import Array


def runs_in(mask: Array) -> tuple[Array, Array]:
    """The starts and the stops of a mask's runs. Its first voxel, and the last of each row, must be empty."""
    flat = mask.ravel()
    changes = np.flatnonzero(flat[1:] != flat[:-1])
    starts = changes[::2] + 1
    stops = changes[1::2] + 1
    return starts, stops


@inlined
def root_of(parent: Array, node: int) -> int:
    """The root of a node in a union-find forest, which is an array of each node's parent. It shortens the path."""
    while parent[node] != node:
        parent[node] = parent[parent[node]]
        node = parent[node]
    return node


@kernel
def components(starts: Array, stops: Array, offsets: Array) -> Array:
    """For each of the sorted runs, the number of its connected component, from 0.

    Two runs are connected if they overlap when the first is moved by one of the offsets.
    """
    parent = np.arange(len(starts))
    for offset in offsets:
        moved = 0
        fixed = 0
        while moved < len(starts) and fixed < len(starts):
            if starts[moved] + offset < stops[fixed] and starts[fixed] < stops[moved] + offset:
                one = root_of(parent, moved)
                other = root_of(parent, fixed)
                parent[max(one, other)] = min(one, other)
            if stops[moved] + offset < stops[fixed]:
                moved += 1
            else:
                fixed += 1

    # Each entry turns into its component's number. A parent comes before its children, so it already has its own.
    count = 0
    for run in range(len(parent)):
        if parent[run] == run:
            parent[run] = count
            count += 1
        else:
            parent[run] = parent[parent[run]]
    return parent


@kernel
def paint(flat: Array, starts: Array, stops: Array, values: Array) -> None:
    """Fill each run of a flattened volume with its value."""
    for run in range(len(starts)):
        flat[starts[run] : stops[run]] = values[run]
