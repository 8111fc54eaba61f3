"""Where lines along x cross a closed surface, which tells inside from outside."""

from typing import NamedTuple

import numpy as np

from tomoloom.base.jit import inlined, kernel
from tomoloom.base.types import Array

_ROUNDING = 1e-6  # of the lattice's spacing: ample for double precision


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


class Crossings(NamedTuple):
    points: Array
    faces: Array
    senses: Array
    """1 where the line leaves the material, and -1 where it enters."""


def lattice_crossings(vertices: Array, faces: Array, axis: int, low: Array, high: Array) -> Crossings:
    """Of the lines along an axis through whole coordinates, from the corner `low` to `high`."""
    order = (axis + np.arange(3)) % 3
    arguments = (np.ascontiguousarray(vertices[:, order]), faces, low[order].astype(float), high[order].astype(float))
    rows = np.empty((_cross_lattice(*arguments, np.empty((0, 5))), 5))
    _cross_lattice(*arguments, rows)
    return Crossings(rows[:, np.argsort(order)], rows[:, 3].astype(int), rows[:, 4].astype(int))


@kernel
def _cross_lattice(vertices: Array, faces: Array, low: Array, high: Array, rows: Array) -> int:
    """Counts the crossings. If there are `rows`, each gets x, y, z, the triangle and the sense."""
    count = 0
    for face in range(len(faces)):
        a, b, c = faces[face, 0], faces[face, 1], faces[face, 2]
        bottom = max(min(vertices[a, 2], vertices[b, 2], vertices[c, 2]), low[2])
        top = min(max(vertices[a, 2], vertices[b, 2], vertices[c, 2]), high[2])
        for z in range(int(np.ceil(bottom)), int(np.floor(top)) + 1):
            first = np.inf
            last = -np.inf
            for corner in range(3):
                start, end = faces[face, corner], faces[face, (corner + 1) % 3]
                rise = vertices[end, 2] - vertices[start, 2]
                if rise != 0 and (z - vertices[start, 2]) * (z - vertices[end, 2]) <= 0:
                    cut = vertices[start, 1] + (z - vertices[start, 2]) / rise * (vertices[end, 1] - vertices[start, 1])
                    first = min(first, cut - _ROUNDING)
                    last = max(last, cut + _ROUNDING)
            if first > last:
                continue
            for y in range(int(np.ceil(max(first, low[1]))), int(np.floor(min(last, high[1]))) + 1):
                sense, x = crossing(vertices, a, b, c, float(y), float(z))
                if sense and len(rows):
                    rows[count, 0], rows[count, 1], rows[count, 2] = x, y, z
                    rows[count, 3] = face
                    rows[count, 4] = sense
                count += abs(sense)
    return count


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
