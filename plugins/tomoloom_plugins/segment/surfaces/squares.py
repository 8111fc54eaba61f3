"""Marching squares, which follows each outline around until it closes."""

import numpy as np

from tomoloom import Array, kernel
from tomoloom_plugins.segment.surfaces.boundary import Crossing, Plane
from tomoloom_plugins.segment.surfaces.crossings import distance_from_level


@kernel
def march_squares(plane: Plane, crossing: Crossing) -> tuple[Array, Array]:
    """Each point's outline, numbered from 1, and the points as y and x in pixels from the border's corner.

    An outline has the inside on its left, and ends where it began.
    """
    inside = plane.inside
    width = inside.shape[1]
    flat = inside.ravel()
    # Every outline passes to the right of some pixel inside. Each such place is struck off once it is passed.
    is_start = flat[:-1] > flat[1:]
    between_rows = np.count_nonzero(flat[width:] != flat[:-width])
    # There are as many crossings to the left of a pixel as to the right, and each outline repeats one point.
    most = between_rows + 3 * np.count_nonzero(is_start)
    numbers = np.empty(most, np.int64)
    points = np.empty((most, 2))
    count = 0
    number = 0
    for start in range(len(is_start)):
        if not is_start[start]:
            continue
        number += 1
        # It walks between the pixel (y, x) inside and its neighbor at (dy, dx) outside. So it heads along (dx, -dy).
        y, x = divmod(start, width)
        dy = 0
        dx = 1
        while True:
            inner = distance_from_level(plane, y, x, crossing)
            outer = distance_from_level(plane, y + dy, x + dx, crossing)
            share = inner / (inner + outer)
            numbers[count] = number
            points[count, 0] = y + share * dy
            points[count, 1] = x + share * dx
            count += 1
            if dx == 1:
                if not is_start[y * width + x]:
                    break
                is_start[y * width + x] = False
            if inside[y + dy + dx, x + dx - dy]:  # turn toward the outside, onto the pixel diagonally ahead
                y += dy + dx
                x += dx - dy
                dy, dx = -dx, dy
            elif inside[y + dx, x - dy]:  # go straight on
                y += dx
                x -= dy
            else:  # turn around this pixel's corner
                dy, dx = dx, -dy
    return numbers[:count], points[:count]
