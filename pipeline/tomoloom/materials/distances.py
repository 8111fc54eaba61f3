"""The distance map of a mask, up to a limit. With a small limit, that takes only a few vectorized passes."""

from math import prod

import numpy as np

from tomoloom.base.jit import kernel
from tomoloom.base.types import Array


def squared_depths(mask: Array, most: int) -> Array:
    """The squared distance to the nearest voxel outside the mask, or `most` if that is less.

    What lies beyond the volume's border does not count as outside.
    """
    dtype = np.min_scalar_type(2 * most)  # it holds a depth plus a step
    depth = mask * dtype.type(most)
    squared_steps = np.arange(1, most**0.5, dtype=dtype) ** 2
    for axis, length in enumerate(mask.shape):
        lines = depth.reshape(prod(mask.shape[:axis]), length, -1)
        depth = _nearest_along(lines, squared_steps[: length - 1])
    return depth.reshape(mask.shape)


@kernel
def _nearest_along(depth: Array, squared_steps: Array) -> Array:
    """One pass along the middle axis: d[i] <- min over k of d[i + k] + k²."""
    result = depth.copy()
    count, _, stride = depth.shape
    narrow = depth.dtype.type  # numba would widen each sum, which fills the vectors with fewer numbers
    for number in range(count):
        given = depth[number].ravel()
        nearest = result[number].ravel()
        for step, cost in enumerate(squared_steps, 1):
            given_ahead = given[step * stride :]
            nearest_ahead = nearest[step * stride :]
            for index in range(len(given_ahead)):
                nearest[index] = min(nearest[index], narrow(given_ahead[index] + cost))
            for index in range(len(given_ahead)):
                nearest_ahead[index] = min(nearest_ahead[index], narrow(given[index] + cost))
    return result
