"""Where lines along x cross a closed surface, which tells inside from outside."""

import numpy as np

from tomoloom.base.jit import inlined, kernel
from tomoloom.base.types import Array


def windings(vertices: Array, faces: Array, points: Array) -> Array:
    """How often the surface encloses each point: 1 in the material, and 0 in the air."""
    order = np.argsort(points[:, 2])
    counts = np.zeros(len(points), np.int32)
    _count_exits(vertices, faces, np.ascontiguousarray(points[order].T, float), counts)
    unsorted = np.empty_like(counts)
    unsorted[order] = counts
    return unsorted


@kernel
def _count_exits(vertices: Array, faces: Array, points: Array, counts: Array) -> None:
    """`points` has the rows x, y and z, and rises in z."""
    for face in range(len(faces)):
        a, b, c = faces[face, 0], faces[face, 1], faces[face, 2]
        first = np.searchsorted(points[2], min(vertices[a, 2], vertices[b, 2], vertices[c, 2]))
        top = max(vertices[a, 2], vertices[b, 2], vertices[c, 2])
        for point in range(first, points.shape[1]):
            if points[2, point] > top:
                break
            sense, x = crossing(vertices, a, b, c, points[1, point], points[2, point])
            if sense and x > points[0, point]:
                counts[point] += sense


@inlined
def crossing(vertices: Array, a: int, b: int, c: int, y: float, z: float) -> tuple[int, float]:
    """1 if the line at y and z leaves the material through a triangle, -1 if it enters, or else 0; and at which x."""
    side_a, weight_a = _side(vertices, b, c, y, z)
    side_b, weight_b = _side(vertices, c, a, y, z)
    side_c, weight_c = _side(vertices, a, b, y, z)
    total = weight_a + weight_b + weight_c
    if side_a != side_b or side_a != side_c or total == 0:
        return 0, 0.0
    return side_a, (weight_a * vertices[a, 0] + weight_b * vertices[b, 0] + weight_c * vertices[c, 0]) / total


@inlined
def _side(vertices: Array, start: int, end: int, y: float, z: float) -> tuple[int, float]:
    """On which side of an edge the line lies, and twice the signed area that it spans with the edge.

    The two triangles at an edge compute the same number, and a line right on it counts as moved a little up in z, and
    less in y. So no line slips between them, or is counted twice.
    """
    low, high = min(start, end), max(start, end)
    along_y = vertices[high, 1] - vertices[low, 1]
    along_z = vertices[high, 2] - vertices[low, 2]
    area = along_y * (z - vertices[low, 2]) - along_z * (y - vertices[low, 1])
    lean = area
    if lean == 0:
        lean = along_y if along_y != 0 else -along_z
    side = 1 if lean > 0 else -1
    return (side, area) if start == low else (-side, -area)
