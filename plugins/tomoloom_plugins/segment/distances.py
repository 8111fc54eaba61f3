"""The distance map of a mask, up to a limit. That takes a few passes of whole vectors."""

from math import prod

import numpy as np

from tomoloom import Array, kernel


def squared_depths(mask: Array, most: int) -> Array:
    """To the nearest voxel outside the mask, or `most` if that is less. The volume's border does not count."""
    depth = mask * np.min_scalar_type(2 * most).type(most)
    costs = np.arange(1, most**0.5, dtype=depth.dtype) ** 2
    for axis, length in enumerate(mask.shape):
        depth = _nearest_along(depth.reshape(prod(mask.shape[:axis]), length, -1), costs[: length - 1])
    return depth.reshape(mask.shape)


@kernel
def _nearest_along(squares: Array, costs: Array) -> Array:
    """One pass, along the middle axis."""
    result, (count, _, inner), narrow = squares.copy(), squares.shape, squares.dtype.type
    for outer in range(count):
        lines, nearest = squares[outer].ravel(), result[outer].ravel()
        for step, cost in enumerate(costs, 1):
            later, ahead = lines[step * inner :], nearest[step * inner :]
            for index in range(len(later)):
                nearest[index] = min(nearest[index], narrow(later[index] + cost))
            for index in range(len(later)):
                ahead[index] = min(ahead[index], narrow(lines[index] + cost))
    return result
