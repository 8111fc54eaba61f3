"""The triangles of each of the 256 cases of marching cubes.

A cube's corner is numbered 4 z + 2 y + x. In a case, the bit of that number tells whether the corner is inside.
"""

from itertools import pairwise, product

import numpy as np

Edge = tuple[int, int]
"""Its two corners, the lower first."""
Triangle = tuple[Edge, Edge, Edge]

# The corners of each face go counterclockwise, as seen from outside the cube.
_FACES = [(0, 2, 3, 1), (4, 5, 7, 6), (0, 1, 5, 4), (2, 6, 7, 3), (0, 4, 6, 2), (1, 3, 7, 5)]


def _is_inside(corner: int, case: int) -> bool:
    return bool(case >> corner & 1)


def _edge(one: int, other: int) -> Edge:
    return min(one, other), max(one, other)


def _loops(case: int) -> list[list[Edge]]:
    """The edges that the boundary crosses, in the order of each loop that it makes around the cube."""
    following: dict[Edge, Edge] = {}
    for face in _FACES:
        sides = pairwise((*face, face[0]))
        crossed = [(start, end) for start, end in sides if _is_inside(start, case) != _is_inside(end, case)]
        for side, next_side in pairwise(crossed + crossed[:1]):
            if _is_inside(side[0], case):  # then the corners between the two sides are outside, and are cut off
                following[_edge(*next_side)] = _edge(*side)
    loops = []
    while following:
        loop = []
        edge = next(iter(following))
        while edge in following:
            loop.append(edge)
            edge = following.pop(edge)
        loops.append(loop)
    return loops


def _fan(loop: list[Edge]) -> list[Triangle]:
    """From a point whose diagonals do not lie in a face of the cube, where the next cube might put one too."""

    def diagonals_in_faces(points: list[Edge]) -> int:
        apex = points[0]
        return sum({*apex, *other} <= set(face) for other, face in product(points[2:-1], _FACES))

    rotations = [loop[start:] + loop[:start] for start in range(len(loop))]
    apex, *others = min(rotations, key=diagonals_in_faces)
    return [(apex, one, other) for one, other in pairwise(others)]


_BY_CASE = [[triangle for loop in _loops(case) for triangle in _fan(loop)] for case in range(256)]
TRIANGLES = np.array([triangle for triangles in _BY_CASE for triangle in triangles], np.uint8)
"""Those of all cases, as (triangle, point, corner): each point lies on the edge between two corners."""
FIRST_TRIANGLE = np.cumsum([0, *map(len, _BY_CASE)])
"""Where each case's triangles begin. They end where the next case's begin."""
