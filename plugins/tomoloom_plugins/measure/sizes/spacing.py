"""How far defects are from each other and from the surface.

The search is in an octree with tight boxes. scipy's KDTree bounds a node by its splitting planes, so that a search
from deep inside a round part visits most of the surface, and it cannot pass over a defect's own points.
"""

from functools import partial

import numpy as np

from tomoloom import Array, in_parallel, inlined, kernel, shares

_LEAF, _GROUP = 32, 16  # points in a leaf, and points that search together
_MIXED, _NOBODY = -2, -1
# Spreads a number's bits to every third place.
_SPREAD = np.sum([(np.arange(2**15) >> bit & 1) << 3 * bit for bit in range(15)], axis=0)


def distances(points: Array, owners: Array, targets: Array, their_owners: Array | None, voxel: Array) -> Array:
    """From edge to edge, from each owner's points to the nearest target that is not its own; infinite if there is none.

    Points and targets are voxel indices, and `owners` rises from 0. No target may come more than a few times.
    """
    ends = np.searchsorted(owners, np.arange(owners.max(initial=-1) + 2))
    if not (len(points) and len(targets)):
        return np.full(len(ends) - 1, np.inf)
    keys = _SPREAD[targets[:, 0]] | _SPREAD[targets[:, 1]] << 1 | _SPREAD[targets[:, 2]] << 2
    order, size = np.argsort(keys), voxel.astype(np.float32)
    others = np.full(len(order), _NOBODY) if their_owners is None else their_owners[order]
    places, targets = points * size, targets[order] * size
    nodes, boxes = np.empty((2 * len(keys), 4), np.int32), np.empty((2 * len(keys), 6), np.float32)
    _plant(keys[order], targets, others, nodes, boxes)
    squares = np.empty(len(ends) - 1)
    search = partial(_search, places, ends, targets, others, nodes, boxes, squares)
    in_parallel(lambda some: search(some.start, some.stop), shares(len(squares), 2000))
    return np.maximum(np.sqrt(squares) - voxel[1:].mean(), 0)


@kernel
def _plant(keys: Array, targets: Array, owners: Array, nodes: Array, boxes: Array) -> None:
    """A node has a start, a stop, its first child or 0, and the owner of all its points; and a box, low and high."""
    nodes[0, 0], nodes[0, 1], count, node = 0, len(keys), 1, 0
    while node < count:
        start, stop, nodes[node, 2] = nodes[node, 0], nodes[node, 1], 0
        if stop - start > _LEAF:  # it splits where the highest bit that differs does
            middle, first, last = start + 1, keys[start], keys[stop - 1]
            while middle < stop - 1 and keys[middle] ^ first < keys[middle] ^ last:
                middle += 1
            nodes[count, 0], nodes[count, 1], nodes[count + 1, 0], nodes[count + 1, 1] = start, middle, middle, stop
            nodes[node, 2], count = count, count + 2
        node += 1
    for node in range(count - 1, -1, -1):
        start, stop, child = nodes[node, 0], nodes[node, 1], nodes[node, 2]
        for axis in range(3):
            boxes[node, axis] = boxes[node, axis + 3] = targets[start, axis]
        nodes[node, 3] = owners[start]
        for part in range(child, child + 2) if child else range(np.int64(start), np.int64(stop)):
            for axis in range(3):
                low, high = (
                    (boxes[part, axis], boxes[part, axis + 3]) if child else (targets[part, axis], targets[part, axis])
                )
                boxes[node, axis], boxes[node, axis + 3] = min(boxes[node, axis], low), max(boxes[node, axis + 3], high)
            if (nodes[part, 3] if child else owners[part]) != owners[start]:
                nodes[node, 3] = _MIXED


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
    waiting, box = np.empty(64, np.int64), np.empty(6, np.float32)
    group, found = np.empty((3, _GROUP), np.float32), np.empty(_GROUP, np.float32)
    for owner in range(first, end):
        best = np.float32(np.inf)
        for start in range(ends[owner], ends[owner + 1], _GROUP):
            for axis in range(3):
                box[axis] = box[axis + 3] = points[start, axis]
                for i in range(_GROUP):
                    place = points[min(start + i, ends[owner + 1] - 1), axis]
                    group[axis, i], found[i] = place, best
                    box[axis], box[axis + 3] = min(box[axis], place), max(box[axis + 3], place)
            waiting[0], count = 0, 1
            while count:
                count -= 1
                node = waiting[count]
                child = nodes[node, 2]
                if nodes[node, 3] == owner or _apart(box, boxes, node) >= best:
                    continue
                if child:
                    swap = _apart(box, boxes, child) < _apart(box, boxes, child + 1)  # the nearer comes first
                    waiting[count], waiting[count + 1] = child + swap, child + 1 - swap
                    count += 2
                    continue
                for target in range(nodes[node, 0], nodes[node, 1]):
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
        gap = max(boxes[node, axis] - box[axis + 3], box[axis] - boxes[node, axis + 3], np.float32(0))
        square += gap * gap
    return square
