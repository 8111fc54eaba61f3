"""Where the boundary passes between two voxels, for the kernels of both marching cubes and marching squares."""

import numpy as np

from tomoloom import inlined
from tomoloom_plugins.segment.surfaces.boundary import Crossing, Plane


@inlined
def distance_from_level(plane: Plane, y: int, x: int, crossing: Crossing) -> float:
    """That of a voxel's value. The place counts the border, where the value is that of the voxel beside it.

    The boundary divides the way between two voxels in the ratio of their distances.
    """
    height, width = plane.values.shape
    row = min(max(y - 1, 0), height - 1)
    column = min(max(x - 1, 0), width - 1)
    distance = abs(plane.values[row, column] - crossing.level)
    if crossing.least_distance < distance < np.inf:
        return distance
    return crossing.least_distance
