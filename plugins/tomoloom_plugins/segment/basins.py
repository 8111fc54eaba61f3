"""The watershed of a mask's distance map, in which basins merge unless a clear neck parts them.

The kernels work on the flattened volume, padded by one voxel. A basin is a tree in a union-find forest, and its root is
its deepest voxel.
"""

from itertools import product

import numpy as np

from tomoloom import Array, inlined, kernel
from tomoloom.arrays import root_of
from tomoloom.materials import squared_depths

_OPEN = 0
"""The root of all that holds the largest ball. It is a corner of the padding, and so no voxel's own place."""
_DRY = -1
"""The parent of a voxel that is in no basin yet."""
_LEAST_DROP = 0.9  # voxels from a basin's peak to a neck; a plain choice, so that the grid's steps make no necks


def walls(mask: Array, radius: int, neck: float) -> Array:
    """The voxels to take from the mask, so that no two basins share a face."""
    padded = np.pad(squared_depths(mask, radius**2), 1)
    strides = np.array(padded.strides) // padded.itemsize
    to_neighbors = np.array([strides @ move for move in product((-1, 0, 1), repeat=3) if any(move)])
    depth = padded.ravel()
    order = _deepest_first(depth, radius**2)
    parent = _flood(depth, order, to_neighbors, radius**2, neck)
    is_wall = _between_basins(depth, order, parent, strides)
    return is_wall.reshape(padded.shape)[1:-1, 1:-1, 1:-1]


@kernel
def _deepest_first(depth: Array, limit: int) -> Array:
    """The voxels whose squared depth is between 0 and the limit, by a counting sort."""
    counts = np.zeros(limit + 1, np.int64)
    for value in depth:
        if 0 < value < limit:
            counts[limit - value + 1] += 1
    next_place = np.cumsum(counts)
    order = np.empty(next_place[-1], np.uint32)
    for voxel, value in enumerate(depth):
        if 0 < value < limit:
            order[next_place[limit - value]] = voxel
            next_place[limit - value] += 1
    return order


@kernel
def _flood(depth: Array, order: Array, to_neighbors: Array, limit: int, neck: float) -> Array:
    """Each voxel's parent. A voxel joins the basin of its deepest neighbor, and may merge those that meet at it."""
    parent = np.full(len(depth), _DRY, np.int32)
    parent[_OPEN] = _OPEN
    for voxel, value in enumerate(depth):
        if value == limit:
            parent[voxel] = _OPEN
    for voxel in order:
        deepest = _deepest_wet_neighbor(depth, parent, voxel, to_neighbors)
        basin = voxel if deepest == _DRY else root_of(parent, deepest)
        parent[voxel] = basin
        radius = np.sqrt(depth[voxel])
        for number in range(len(to_neighbors)):
            neighbor = voxel + to_neighbors[number]
            if parent[neighbor] == _DRY or parent[neighbor] == basin or neighbor == _OPEN:
                continue
            other = root_of(parent, neighbor)
            if other == basin:
                continue
            if other == _OPEN or (basin != _OPEN and depth[basin] < depth[other]):
                smaller, larger = basin, other
            else:
                smaller, larger = other, basin
            peak = np.sqrt(depth[smaller])
            if larger == _OPEN or radius > min(neck * peak, peak - _LEAST_DROP):
                parent[smaller] = larger
                basin = larger
    return parent


@inlined
def _deepest_wet_neighbor(depth: Array, parent: Array, voxel: int, to_neighbors: Array) -> int:
    deepest = _DRY
    for number in range(len(to_neighbors)):
        neighbor = voxel + to_neighbors[number]
        is_wet = neighbor != _OPEN and parent[neighbor] != _DRY
        if is_wet and (deepest == _DRY or depth[neighbor] > depth[deepest]):
            deepest = neighbor
    return deepest


@kernel
def _between_basins(depth: Array, order: Array, parent: Array, strides: Array) -> Array:
    """Where two basins share a face, the shallower of its voxels is a wall. Of two as deep, the earlier one is."""
    is_wall = np.zeros(len(depth), np.bool_)
    for voxel in order:
        for stride in strides:
            for neighbor in (voxel - stride, voxel + stride):
                is_deeper = depth[neighbor] > depth[voxel] or (depth[neighbor] == depth[voxel] and neighbor > voxel)
                if is_deeper and root_of(parent, neighbor) != root_of(parent, voxel):
                    is_wall[voxel] = True
    return is_wall
