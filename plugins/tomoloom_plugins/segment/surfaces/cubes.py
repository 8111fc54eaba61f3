"""Marching cubes between two planes, so that a volume of any size streams through."""

import numpy as np

from tomoloom import Array, inlined, kernel
from tomoloom_plugins.segment.surfaces.boundary import Crossing, Plane
from tomoloom_plugins.segment.surfaces.crossings import distance_from_level
from tomoloom_plugins.segment.surfaces.cube_cases import FIRST_TRIANGLE, TRIANGLES

_ALL_INSIDE = 255
_LEAST_LENGTH = 1e-30  # so that a triangle without area has a finite normal


@kernel
def march_cubes(
    below: Plane, above: Plane, z: int, first_row: int, end_row: int, crossing: Crossing, origin: Array, voxel: Array
) -> tuple[Array, float]:
    """The facets of some rows of cubes, and their area. A facet is a normal and three points, each as x, y and z."""
    width = below.inside.shape[1]
    cases = _cases(below.inside[first_row : end_row + 1], above.inside[first_row : end_row + 1])
    cubes, count = _crossed_cubes(cases)
    facets = np.empty((count, 4, 3), np.float32)
    distances = np.empty(8)
    done = 0
    area = 0.0
    for cube in cubes:
        y = first_row + cube // width
        x = cube % width
        for corner in range(4):
            distances[corner] = distance_from_level(below, y + corner // 2, x + corner % 2, crossing)
            distances[corner + 4] = distance_from_level(above, y + corner // 2, x + corner % 2, crossing)
        for triangle in range(FIRST_TRIANGLE[cases[cube]], FIRST_TRIANGLE[cases[cube] + 1]):
            for point in range(3):
                start = TRIANGLES[triangle, point, 0]
                end = TRIANGLES[triangle, point, 1]
                share = distances[start] / (distances[start] + distances[end])
                for axis, index in enumerate((x, y, z)):
                    of_start = start >> axis & 1
                    along_edge = (start ^ end) >> axis & 1
                    place = index + of_start + share * along_edge
                    facets[done, 1 + point, axis] = origin[axis] + voxel[axis] * place
            area += _set_normal(facets, done)
            done += 1
    return facets, area


@kernel
def _cases(below: Array, above: Array) -> Array:
    """The case of the cube at each place of the flattened rows. One that wraps around lies wholly in the border."""
    width = below.shape[1]
    cases = np.zeros(below.size - width - 1, np.uint8)
    for corner in range(8):
        plane = above if corner >= 4 else below
        offset = width * (corner // 2 % 2) + corner % 2
        inside = plane.ravel()[offset:]
        bit = np.uint8(1 << corner)
        for cube in range(len(cases)):
            cases[cube] |= inside[cube] * bit
    return cases


@kernel
def _crossed_cubes(cases: Array) -> tuple[Array, int]:
    """Those that the boundary passes through, and the number of their triangles."""
    cubes = np.empty(len(cases), np.int64)
    count = 0
    triangles = 0
    for cube, case in enumerate(cases):
        if 0 < case < _ALL_INSIDE:
            cubes[count] = cube
            count += 1
            triangles += FIRST_TRIANGLE[case + 1] - FIRST_TRIANGLE[case]
    return cubes[:count], triangles


@inlined
def _set_normal(facets: Array, number: int) -> float:
    """It is the cross product of two sides, scaled to length 1. Returns the facet's area."""
    ux, uy, uz = _side(facets, number, 2)
    vx, vy, vz = _side(facets, number, 3)
    x = float(uy * vz - uz * vy)
    y = float(uz * vx - ux * vz)
    z = float(ux * vy - uy * vx)
    length = np.sqrt(x * x + y * y + z * z) + _LEAST_LENGTH
    facets[number, 0, 0] = x / length
    facets[number, 0, 1] = y / length
    facets[number, 0, 2] = z / length
    return length / 2


@inlined
def _side(facets: Array, number: int, row: int) -> tuple[float, float, float]:
    """From a facet's first point to the point in this row."""
    x = facets[number, row, 0] - facets[number, 1, 0]
    y = facets[number, row, 1] - facets[number, 1, 1]
    z = facets[number, row, 2] - facets[number, 1, 2]
    return x, y, z
