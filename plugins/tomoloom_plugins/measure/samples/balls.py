"""The largest ball about each voxel, and the largest that covers it. Radii are whole numbers of the shortest side.

Both are done one axis at a time, in loops that vectorize. Painting each ball would take the cube of its radius.
"""

import numpy as np
from numba import uint64

from tomoloom import Array, inlined, kernel
from tomoloom_plugins.measure.samples.limits import FAR, MOST_RADIUS

_STRIP = 4096  # voxels, which stay in the fastest cache
_STEPS_BETWEEN_LOOKS = 8


@kernel
def count_steps(is_target: Array, since: Array, backward: bool, steps: Array) -> None:
    """Goes through the slices, and lowers `steps` to their number since the last target along z.

    `since` holds that number for the slice before the first, and is left at that for the last.
    """
    latest = since.ravel()
    for number in range(len(is_target)):
        z = len(is_target) - 1 - number if backward else number
        targets = is_target[z].ravel()
        nearest = steps[z].ravel()
        for i in range(len(latest)):
            count = np.uint8(0) if targets[i] else min(np.uint8(latest[i] + np.uint8(1)), np.uint8(FAR))
            latest[i] = count
            nearest[i] = min(nearest[i], count)


@kernel
def inscribe(steps: Array, sides: Array) -> None:
    """Turns the steps along z to the other phase into the distance to it in any direction, rounded down."""
    _, rows, columns = steps.shape
    squares = np.empty(rows * columns, np.uint16)
    nearest = np.empty(rows * columns, np.uint16)
    for plane in steps:
        _square(plane.ravel(), sides[0], MOST_RADIUS**2, squares)
        _nearest_along(squares, columns, sides[1], nearest)
        for y in range(rows):  # transposed, so that the step along x is a whole line too
            for x in range(columns):
                squares[uint64(x * rows + y)] = nearest[uint64(y * columns + x)]
        _nearest_along(squares, rows, sides[2], nearest)
        for i in range(len(nearest)):
            nearest[i] = np.uint16(np.sqrt(np.float32(nearest[i]) + np.float32(0.5)))
        for y in range(rows):
            for x in range(columns):
                plane[y, x] = nearest[uint64(x * rows + y)]


@kernel
def cover(steps: Array, radius: int, sides: Array, largest: Array, first_row: int) -> None:
    """Raises `largest` to `radius` within that distance of a center, given the `steps` along z to the centers.

    `steps` starts at `first_row`. Its rows go on for `radius` empty columns, which keep them apart when flattened.
    """
    _, rows, pitch = steps.shape
    squares = np.empty(max(_STRIP // pitch, 1) * pitch, np.uint16)
    nearest = np.empty_like(squares)
    reach = np.empty(rows * pitch, np.uint8)
    for z in range(len(steps)):
        plane = steps[z].ravel()
        for start in range(0, len(plane), len(squares)):
            strip = plane[start : start + len(squares)]
            _square(strip, sides[0], radius**2, squares)
            _nearest_along(squares[: len(strip)], 1, sides[2], nearest[: len(strip)])
            _rows_within(nearest, radius**2, sides[1], reach[start : start + len(strip)])
        _paint(reach, pitch, np.uint8(radius), largest[z, first_row : first_row + rows])


@inlined
def _square(steps: Array, side: float, most: int, squares: Array) -> None:
    for i in range(len(steps)):
        length = np.float32(steps[i]) * np.float32(side)
        squares[i] = np.int32(min(length * length + np.float32(0.5), np.float32(most)))


@inlined
def _nearest_along(squares: Array, stride: int, side: float, nearest: Array) -> None:
    """nearest[i] = min over k of squares[i + k stride] + (k side)², until no further k can lower any."""
    least = np.uint16(MOST_RADIUS**2)
    for i in range(len(squares)):
        nearest[i] = squares[i]
        least = min(least, squares[i])
    most = least
    for step in range(1, len(squares) // stride):
        if step % _STEPS_BETWEEN_LOOKS == 1:
            most = least
            for i in range(len(nearest)):
                most = max(most, nearest[i])
        if least + (step * side) ** 2 >= most:
            return
        cost = np.uint16((step * side) ** 2 + 0.5)
        ahead = squares[step * stride :]
        nearest_ahead = nearest[step * stride :]
        for i in range(len(ahead)):
            nearest[i] = min(nearest[i], np.uint16(ahead[i] + cost))
        for i in range(len(ahead)):
            nearest_ahead[i] = min(nearest_ahead[i], np.uint16(squares[i] + cost))


@inlined
def _rows_within(squares: Array, limit: int, side: float, reach: Array) -> None:
    """How many steps along y, counting that of 0, keep the squared distance under the limit."""
    per_side = np.float32(1 / side)
    for i in range(len(reach)):
        left = np.float32(limit) - np.float32(squares[i]) - np.float32(0.5)
        rows = np.int32(np.sqrt(max(left, np.float32(0))) * per_side + np.float32(1))
        reach[i] = np.uint8(rows) if left > 0 else np.uint8(0)


@inlined
def _paint(reach: Array, pitch: int, radius: np.uint8, largest: Array) -> None:
    rows, columns = largest.shape
    for y in range(1, rows):
        _carry(reach[(y - 1) * pitch : y * pitch], reach[y * pitch : (y + 1) * pitch])
    for y in range(rows - 1, -1, -1):
        row = reach[y * pitch : (y + 1) * pitch]
        if y:
            _carry(row, reach[(y - 1) * pitch : y * pitch])
        for x in range(columns):
            largest[y, x] = max(largest[y, x], radius if row[x] else np.uint8(0))


@inlined
def _carry(source: Array, following: Array) -> None:
    for x in range(len(source)):
        following[x] = max(following[x], np.uint8(max(source[x], np.uint8(1)) - np.uint8(1)))
