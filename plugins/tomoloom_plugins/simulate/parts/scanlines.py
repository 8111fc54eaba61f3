"""The loops that trace rays through a closed mesh, by drawing each triangle on the detector a row at a time.

A ray's path is the sum of its exits less the sum of its entries, so the order of the triangles does not matter.
"""

import numpy as np
from numba import uint64

from tomoloom import Array, inlined, kernel

ROW, ROW_WEIGHT, COLUMN, WEIGHT, DEPTH = range(5)
"""The columns of the vertices as a view sees them: the first two make the row, as the next two make the column.

The column is COLUMN / WEIGHT, and the depth is how far along its ray a point lies. All but ROW are linear on an edge.
"""

_Point = tuple[float, float, float]
"""A column, one over the weight, and the depth over the weight. The last two are linear along a row."""


@inlined
def _by_row(vertices: Array, face: Array) -> tuple[int, int, int, float]:
    """A triangle's vertices from the lowest to the highest, and -1 if that reverses their order."""
    low, middle, high = face[0], face[1], face[2]
    sense = 1.0
    if vertices[middle, ROW] < vertices[low, ROW]:
        low, middle = middle, low
        sense = -sense
    if vertices[high, ROW] < vertices[middle, ROW]:
        middle, high = high, middle
        sense = -sense
    if vertices[middle, ROW] < vertices[low, ROW]:
        low, middle = middle, low
        sense = -sense
    return low, middle, high, sense


@inlined
def _on_edge(vertices: Array, low: int, high: int, row: int) -> _Point:
    below = (row - vertices[low, ROW]) * vertices[low, ROW_WEIGHT]
    above = (vertices[high, ROW] - row) * vertices[high, ROW_WEIGHT]
    per_weight = 1 / (above * vertices[low, WEIGHT] + below * vertices[high, WEIGHT])
    column = (above * vertices[low, COLUMN] + below * vertices[high, COLUMN]) * per_weight
    depth = (above * vertices[low, DEPTH] + below * vertices[high, DEPTH]) * per_weight
    return column, (above + below) * per_weight, depth


@inlined
def _span(vertices: Array, low: int, middle: int, high: int, row: int) -> tuple[_Point, _Point, float]:
    """Where a row enters and leaves a triangle, and -1 if it leaves by the longest edge."""
    on_long = _on_edge(vertices, low, high, row)
    if row < vertices[middle, ROW]:
        on_short = _on_edge(vertices, low, middle, row)
    else:
        on_short = _on_edge(vertices, middle, high, row)
    if on_long[0] <= on_short[0]:
        return on_long, on_short, 1.0
    return on_short, on_long, -1.0


@inlined
def _first_from(place: float, count: int) -> int:
    """The first of `count` rows or columns at or after a place."""
    return int(np.ceil(min(max(place, 0.0), float(count))))


@kernel
def add_depths(vertices: Array, faces: Array, image: Array) -> None:
    """Adds to each pixel the depths at which its ray crosses the surface, with a sign for the direction."""
    rows, columns = image.shape
    for face in range(len(faces)):
        low, middle, high, sense = _by_row(vertices, faces[face])
        for row in range(_first_from(vertices[low, ROW], rows), _first_from(vertices[high, ROW], rows)):
            left, right, side = _span(vertices, low, middle, high, row)
            per_column = 1 / (right[0] - left[0])
            for column in range(uint64(_first_from(left[0], columns)), uint64(_first_from(right[0], columns))):
                share = (np.int32(column) - left[0]) * per_column
                depth = (left[2] + share * (right[2] - left[2])) / (left[1] + share * (right[1] - left[1]))
                image[uint64(row), column] += sense * side * depth


@kernel
def add_steps(vertices: Array, faces: Array, samples: int, steps: Array) -> None:
    """For parallel rays along x, `samples` squared to a voxel: adds each crossing to the two voxels that it parts.

    The depth is in voxels from the low face of the first. A running sum along x then gives each voxel's filling.
    """
    rows = samples * steps.shape[0]
    columns = samples * steps.shape[1]
    for face in range(len(faces)):
        low, middle, high, sense = _by_row(vertices, faces[face])
        for row in range(_first_from(vertices[low, ROW], rows), _first_from(vertices[high, ROW], rows)):
            left, right, side = _span(vertices, low, middle, high, row)
            for column in range(_first_from(left[0], columns), _first_from(right[0], columns)):
                depth = left[2] + (column - left[0]) / (right[0] - left[0]) * (right[2] - left[2])
                depth = min(max(depth, 0.0), steps.shape[2] - 2.0)
                voxel = int(depth)
                steps[row // samples, column // samples, voxel] += sense * side * (voxel + 1 - depth)
                steps[row // samples, column // samples, voxel + 1] += sense * side * (depth - voxel)
