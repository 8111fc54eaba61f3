"""Marching cubes and squares. Voids connect through faces alone, as in `measure`, so material also does across corners.

A plane is a pair: which voxels are inside, with a margin of outside all around; and values, without the margin. The
boundary crosses between two voxels where their values would meet the level, but keeps a little away from both.
"""

from itertools import pairwise, product

import numpy as np

from tomoloom import Array, inlined, kernel

Plane = tuple[Array, Array]
Edge = tuple[int, int]
# A corner is 4 z + 2 y + x. Those of a face go counterclockwise, as seen from outside.
_FACES = [(0, 2, 3, 1), (4, 5, 7, 6), (0, 1, 5, 4), (2, 6, 7, 3), (0, 4, 6, 2), (1, 3, 7, 5)]


def _loops(case: int) -> list[list[Edge]]:
    """The edges that the boundary crosses, in a cube whose corners inside are the bits of the case."""
    following: dict[Edge, Edge] = {}
    for face in _FACES:
        crossed = [(a, b) for a, b in pairwise(face + face[:1]) if (case >> a ^ case >> b) & 1]
        for (a, b), (c, d) in pairwise(crossed + crossed[:1]):
            if case >> a & 1:  # the corners between the two are outside
                following[min(c, d), max(c, d)] = min(a, b), max(a, b)
    loops = []
    while following:
        loops.append([next(iter(following))])
        while (edge := following.pop(loops[-1][-1])) != loops[-1][0]:
            loops[-1].append(edge)
    return loops


def _fan(loop: list[Edge]) -> list[tuple[Edge, Edge, Edge]]:
    """From a point with no diagonal in a face of the cube: the next cube might put one there too."""

    def diagonals_in_faces(turned: list[Edge]) -> int:
        return sum({*turned[0], *other} <= set(face) for other, face in product(turned[2:-1], _FACES))

    apex, *others = min((loop[start:] + loop[:start] for start in range(len(loop))), key=diagonals_in_faces)
    return [(apex, *pair) for pair in pairwise(others)]


_CASES = [[triangle for loop in _loops(case) for triangle in _fan(loop)] for case in range(256)]
_TRIANGLES = np.array([triangle for case in _CASES for triangle in case], np.uint8)
_FIRSTS = np.cumsum([0, *map(len, _CASES)])


@inlined
def _margin(values: Array, y: int, x: int, level: float, least: float) -> float:
    """How far a voxel's value is from the level. In the plane's margin, it is that of the voxel beside it."""
    size = abs(values[min(max(y - 1, 0), len(values) - 1), min(max(x - 1, 0), values.shape[1] - 1)] - level)
    return size if least < size < np.inf else least


@kernel
def facets(
    below: Plane, above: Plane, z: int, first: int, end: int, level: float, least: float, origin: Array, voxel: Array
) -> tuple[Array, float]:
    """The triangles of some rows of cubes, and their area. Each is a normal and three corners, as x, y and z."""
    width = below[0].shape[1]
    low, high, cases = below[0][first:].ravel(), above[0][first:].ravel(), np.empty((end - first) * width - 1, np.uint8)
    a, b, c, d, e, f = low[1:], low[width:], low[width + 1 :], high[1:], high[width:], high[width + 1 :]
    for i in range(len(cases)):
        cases[i] = low[i] | a[i] << 1 | b[i] << 2 | c[i] << 3 | high[i] << 4 | d[i] << 5 | e[i] << 6 | f[i] << 7
    cubes, crossed, count = np.empty(len(cases), np.int64), 0, 0
    for i, case in enumerate(cases):
        if 0 < case < 255:
            cubes[crossed], crossed, count = i, crossed + 1, count + _FIRSTS[case + 1] - _FIRSTS[case]
    result, margins, done, area = np.empty((count, 4, 3), np.float32), np.empty(8), 0, 0.0
    for cube in cubes[:crossed]:
        y, x = first + cube // width, cube % width
        for corner in range(4):
            margins[corner] = _margin(below[1], y + corner // 2, x + corner % 2, level, least)
            margins[corner + 4] = _margin(above[1], y + corner // 2, x + corner % 2, level, least)
        for triangle in range(_FIRSTS[cases[cube]], _FIRSTS[cases[cube] + 1]):
            for point in range(3):
                start, stop = _TRIANGLES[triangle, point, 0], _TRIANGLES[triangle, point, 1]
                share = margins[start] / (margins[start] + margins[stop])
                for axis, index in enumerate((x, y, z)):
                    place = index + (start >> axis & 1) + share * ((start ^ stop) >> axis & 1)
                    result[done, 1 + point, axis] = origin[axis] + voxel[axis] * place
            area, done = area + _set_normal(result, done), done + 1
    return result, area


@inlined
def _set_normal(facets: Array, i: int) -> float:
    """Returns the triangle's area."""
    ux, uy, uz = facets[i, 2, 0] - facets[i, 1, 0], facets[i, 2, 1] - facets[i, 1, 1], facets[i, 2, 2] - facets[i, 1, 2]
    vx, vy, vz = facets[i, 3, 0] - facets[i, 1, 0], facets[i, 3, 1] - facets[i, 1, 1], facets[i, 3, 2] - facets[i, 1, 2]
    x, y, z = float(uy * vz - uz * vy), float(uz * vx - ux * vz), float(ux * vy - uy * vx)
    length = np.sqrt(x * x + y * y + z * z) + 1e-30
    facets[i, 0, 0], facets[i, 0, 1], facets[i, 0, 2] = x / length, y / length, z / length
    return length / 2


@kernel
def outlines(plane: Plane, level: float, least: float) -> Array:
    """Rows of the outline's number from 0, y and x. Each has the inside on its left, and ends where it began."""
    (inside, values), width, flat = plane, plane[0].shape[1], plane[0].ravel()
    is_start, crossings = flat[:-1] > flat[1:], np.count_nonzero(flat[width:] != flat[:-width])
    points, count, number = np.empty((crossings + 3 * np.count_nonzero(is_start), 3)), 0, 0
    for start in range(len(is_start)):
        if not is_start[start]:
            continue
        # It walks between a voxel inside and its neighbor at (dy, dx), and so it heads along (dx, -dy).
        (y, x), dy, dx, is_open = divmod(start, width), 0, 1, True
        while is_open:
            inner, outer = _margin(values, y, x, level, least), _margin(values, y + dy, x + dx, level, least)
            share = inner / (inner + outer)
            points[count, 0], points[count, 1], points[count, 2], count = (
                number,
                y + share * dy,
                x + share * dx,
                count + 1,
            )
            if dx == 1:
                is_open, is_start[y * width + x] = is_start[y * width + x], False
            if inside[y + dy + dx, x + dx - dy]:
                y, x, dy, dx = y + dy + dx, x + dx - dy, -dx, dy
            elif inside[y + dx, x - dy]:
                y, x = y + dx, x - dy
            else:
                dy, dx = dx, -dy
        number += 1
    return points[:count]
