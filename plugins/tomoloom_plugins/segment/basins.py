"""The watershed of a mask's distance map, in which basins merge unless a clear neck parts them."""

from itertools import product

import numpy as np

from tomoloom import Array, kernel
from tomoloom.arrays import root_of
from tomoloom_plugins.segment.distances import squared_depths


def walls(mask: Array, radius: int, neck: float) -> Array:
    """The voxels to take from the mask, so that no two basins share a face."""
    depth = np.pad(squared_depths(mask, radius**2), 1)
    steps = np.array(depth.strides) // depth.itemsize
    around = np.array([steps @ move for move in product((-1, 0, 1), repeat=3) if any(move)])
    return _flood(depth.ravel(), around, steps, radius**2, neck).reshape(depth.shape)[1:-1, 1:-1, 1:-1]


@kernel
def _flood(depth: Array, around: Array, steps: Array, deepest: int, neck: float) -> Array:
    """Voxels join basins from the deepest down, so a basin's root is its peak. All the deepest are basin 0."""
    ends = np.zeros(deepest + 1, np.int64)
    for value in depth:
        if 0 < value < deepest:
            ends[deepest - value + 1] += 1
    ends = np.cumsum(ends)
    order, parent = np.empty(ends[-1], np.uint32), np.full(len(depth), -1, np.int32)
    for index, value in enumerate(depth):
        if value == deepest or index == 0:
            parent[index] = 0
        elif value:
            order[ends[deepest - value]] = index
            ends[deepest - value] += 1
    for index in order:
        uphill, here = -1, np.sqrt(depth[index])
        for other in range(len(around)):
            neighbor = index + around[other]
            if neighbor and parent[neighbor] >= 0 and (uphill < 0 or depth[neighbor] > depth[uphill]):
                uphill = neighbor
        mine = parent[index] = index if uphill < 0 else root_of(parent, uphill)
        for other in range(len(around)):
            neighbor = index + around[other]
            if parent[neighbor] >= 0 and parent[neighbor] != mine and neighbor:
                theirs = root_of(parent, neighbor)
                low, high = (mine, theirs) if not theirs or (mine and depth[mine] < depth[theirs]) else (theirs, mine)
                peak = np.sqrt(depth[low])
                if low != high and (not high or here > min(neck * peak, peak - 0.9)):
                    parent[low] = mine = high
    is_wall = np.zeros(len(depth), np.bool_)
    for index in order:
        for step in steps:
            for neighbor in (index - step, index + step):
                is_deeper = depth[neighbor] > depth[index] or (depth[neighbor] == depth[index] and neighbor > index)
                is_wall[index] |= is_deeper and root_of(parent, neighbor) != root_of(parent, index)
    return is_wall
