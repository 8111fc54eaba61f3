"""How far defects are from each other and from the surface.

The search is in an octree with tight boxes. scipy's KDTree bounds a node by its splitting planes, so that a search
from deep inside a round part visits most of the surface, and it cannot pass over a defect's own points.
"""

from functools import partial

import numpy as np

from tomoloom import Array, in_parallel, inlined, kernel, shares

_LEAF = 32  # points in a leaf
_GROUP = 16  # points that search together
_OWNERS_PER_THREAD = 2000  # fewer are not worth a thread
_DEEPEST = 64  # levels of the tree, for keys of 45 bits
_NOBODY = -1
_MIXED = -2
# The columns of a node. Its second child follows the first, and a leaf has the child 0.
_START, _STOP, _CHILD, _OWNER = range(4)
# A box has its three low ends first, and then its three high ones.
_HIGH = 3
# Spreads a number's bits to every third place, for Morton's order.
_SPREAD = np.sum([(np.arange(2**15) >> bit & 1) << 3 * bit for bit in range(15)], axis=0)


def distances(points: Array, owners: Array, targets: Array, their_owners: Array | None, voxel: Array) -> Array:
    """From edge to edge, from each owner's points to the nearest target that is not its own; infinite if there is none.

    Points and targets are voxel indices, and `owners` rises from 0. No target may come more than a few times.
    """
    ends = np.searchsorted(owners, np.arange(owners.max(initial=-1) + 2))
    if not (len(points) and len(targets)):
        return np.full(len(ends) - 1, np.inf)
    keys = _SPREAD[targets[:, 0]] | _SPREAD[targets[:, 1]] << 1 | _SPREAD[targets[:, 2]] << 2
    order = np.argsort(keys)
    size = voxel.astype(np.float32)
    targets = targets[order] * size
    others = np.full(len(order), _NOBODY) if their_owners is None else their_owners[order]
    nodes = _split(keys[order])
    boxes = _bound(nodes, targets, others)
    squares = np.empty(len(ends) - 1)
    search = partial(_search, points * size, ends, targets, others, nodes, boxes, squares)
    in_parallel(lambda some: search(some.start, some.stop), shares(len(squares), _OWNERS_PER_THREAD))
    return np.maximum(np.sqrt(squares) - voxel[1:].mean(), 0)


@kernel
def _split(keys: Array) -> Array:
    """The nodes over some sorted keys. Each splits where the highest bit that differs does."""
    nodes = np.empty((2 * len(keys), 4), np.int32)
    nodes[0, _START] = 0
    nodes[0, _STOP] = len(keys)
    count = 1
    node = 0
    while node < count:
        start = nodes[node, _START]
        stop = nodes[node, _STOP]
        nodes[node, _CHILD] = 0
        if stop - start > _LEAF:
            middle = start + 1
            while middle < stop - 1 and keys[middle] ^ keys[start] < keys[middle] ^ keys[stop - 1]:
                middle += 1
            nodes[node, _CHILD] = count
            nodes[count, _START] = start
            nodes[count, _STOP] = middle
            nodes[count + 1, _START] = middle
            nodes[count + 1, _STOP] = stop
            count += 2
        node += 1
    return nodes[:count]


@kernel
def _bound(nodes: Array, targets: Array, owners: Array) -> Array:
    """Each node's box, from the leaves up. It also sets the owner that all of a node's points have."""
    boxes = np.empty((len(nodes), 6), np.float32)
    for node in range(len(nodes) - 1, -1, -1):
        start = nodes[node, _START]
        child = nodes[node, _CHILD]
        box = boxes[node]
        owner = owners[start]
        for axis in range(3):
            box[axis] = box[_HIGH + axis] = targets[start, axis]
        if child:
            for half in range(child, child + 2):
                for axis in range(3):
                    _widen(box, axis, boxes[half, axis], boxes[half, _HIGH + axis])
                if nodes[half, _OWNER] != owner:
                    owner = _MIXED
        else:
            for target in range(start, nodes[node, _STOP]):
                for axis in range(3):
                    _widen(box, axis, targets[target, axis], targets[target, axis])
                if owners[target] != owner:
                    owner = _MIXED
        nodes[node, _OWNER] = owner
    return boxes


@inlined
def _widen(box: Array, axis: int, low: float, high: float) -> None:
    box[axis] = min(box[axis], low)
    box[_HIGH + axis] = max(box[_HIGH + axis], high)


@kernel
def _search(
    points: Array,
    ends: Array,
    targets: Array,
    owners: Array,
    nodes: Array,
    boxes: Array,
    squares: Array,
    first: int,
    end: int,
) -> None:
    """Sets the squared distances of some owners."""
    waiting = np.empty(_DEEPEST, np.int64)
    box = np.empty(6, np.float32)
    group = np.empty((3, _GROUP), np.float32)
    found = np.empty(_GROUP, np.float32)
    for owner in range(first, end):
        best = np.float32(np.inf)
        for start in range(ends[owner], ends[owner + 1], _GROUP):
            found[:] = best
            for axis in range(3):
                box[axis] = box[_HIGH + axis] = points[start, axis]
                for i in range(_GROUP):
                    place = points[min(start + i, ends[owner + 1] - 1), axis]
                    group[axis, i] = place
                    box[axis] = min(box[axis], place)
                    box[_HIGH + axis] = max(box[_HIGH + axis], place)
            waiting[0] = 0
            count = 1
            while count:
                count -= 1
                node = waiting[count]
                child = nodes[node, _CHILD]
                if nodes[node, _OWNER] == owner or _apart(box, boxes, node) >= best:
                    continue
                if child:  # the nearer goes on top
                    first_is_nearer = _apart(box, boxes, child) < _apart(box, boxes, child + 1)
                    waiting[count] = child + 1 if first_is_nearer else child
                    waiting[count + 1] = child if first_is_nearer else child + 1
                    count += 2
                    continue
                for target in range(nodes[node, _START], nodes[node, _STOP]):
                    if owners[target] != owner:
                        _approach(found, group, targets[target, 0], targets[target, 1], targets[target, 2])
                for i in range(_GROUP):
                    best = min(best, found[i])
        squares[owner] = best


@inlined
def _approach(squares: Array, group: Array, z: float, y: float, x: float) -> None:
    for i in range(_GROUP):
        dz, dy, dx = group[0, i] - z, group[1, i] - y, group[2, i] - x
        square = dz * dz + dy * dy + dx * dx
        squares[i] = square if square < squares[i] else squares[i]


@inlined
def _apart(box: Array, boxes: Array, node: int) -> np.float32:
    square = np.float32(0)
    for axis in range(3):
        gap = max(boxes[node, axis] - box[_HIGH + axis], box[axis] - boxes[node, _HIGH + axis], np.float32(0))
        square += gap * gap
    return square
