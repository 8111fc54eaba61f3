"""Grows regions voxel by voxel in a padded, flattened volume."""

from itertools import product

import numpy as np

from tomoloom import Array, in_parallel, kernel, shares


def moves_in(shape: tuple[int, ...], axes_at_once: int) -> Array:
    """To the neighbors through faces (1), or through edges too (2)."""
    strides = (shape[1] * shape[2], shape[2], 1)
    steps = [step for step in product((-1, 0, 1), repeat=3) if 0 < np.count_nonzero(step) <= axes_at_once]
    return np.array(steps) @ strides


def bordering(zones: Array, shape: tuple[int, ...], own: tuple[int, int], other: tuple[int, int]) -> Array:
    """The voxels in one range of zones that have a face on another range."""
    plane = shape[1] * shape[2]

    def within(slices: slice) -> Array:
        with_margins = zones[slices.start * plane : (slices.stop + 2) * plane]
        return slices.start * plane + np.flatnonzero(_bordering(with_margins, plane, shape[2], *own, *other))

    return np.concatenate(in_parallel(within, shares(shape[0] - 2, nanoseconds=len(zones))))


@kernel
def _bordering(zones: Array, plane: int, row: int, low: int, high: int, other_low: int, other_high: int) -> Array:
    found = np.zeros(len(zones), np.bool_)
    out = found[plane:]
    own = zones[plane:]
    below = zones[0:]
    above = zones[2 * plane :]
    back = zones[plane - row :]
    front = zones[plane + row :]
    left = zones[plane - 1 :]
    right = zones[plane + 1 :]
    # Unsigned differences wrap around, so one comparison tests both ends of a range.
    first = np.uint8(other_low)
    span = np.uint8(other_high - other_low)
    for i in range(len(zones) - 2 * plane):
        nearest = min(np.uint8(below[i] - first), np.uint8(above[i] - first), np.uint8(back[i] - first))
        nearest = min(nearest, np.uint8(front[i] - first), np.uint8(left[i] - first), np.uint8(right[i] - first))
        out[i] = (np.uint8(own[i] - np.uint8(low)) <= np.uint8(high - low)) & (nearest <= span)
    return found


def spread(front: Array, moves: Array, zones: Array, old: int, new: int, owners: Array | None = None) -> Array:
    """One step of a flood: the neighbors in zone `old` become `new`, and inherit their owner. Gives the new front."""
    owners = np.zeros(0, np.uint16) if owners is None else owners
    parts = [front[:0]]
    done = 0
    while done < len(front):
        reached = np.empty(2 * (len(front) - done) + len(moves), np.int64)
        done, count = _spread_while_room(front, done, moves, zones, old, new, owners, reached)
        parts.append(reached[:count])
    return np.concatenate(parts) if len(parts) > 2 else parts[-1]


@kernel
def _spread_while_room(
    front: Array, done: int, moves: Array, zones: Array, old: int, new: int, owners: Array, reached: Array
) -> tuple[int, int]:
    count = 0
    while done < len(front) and count + len(moves) <= len(reached):
        index = front[done]
        done += 1
        before = count
        for move in moves:  # without a branch, which could not be predicted
            reached[np.uint64(count)] = index + move
            count += zones[np.uint64(index + move)] == old
        for found in range(before, count):
            zones[np.uint64(reached[found])] = new
            if len(owners):
                owners[np.uint64(reached[found])] = owners[index]
    return done, count
