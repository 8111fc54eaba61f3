"""Groups held as trees, in an array of each node's parent."""

from tomoloom import Array
from tomoloom.operators.jit import inlined


@inlined
def root_of(parent: Array, node: int) -> int:
    while parent[node] != node:
        parent[node] = parent[parent[node]]
        node = parent[node]
    return node
