"""Seeks the square, in any plane through a defect, that holds the most void. Defects are taken for ellipsoids."""

from itertools import combinations

import numpy as np
from scipy.spatial import KDTree

from tomoloom import Array, inlined, kernel
from tomoloom_plugins.measure.drawing.voids import Bounded, Voids

# Plain choices. A test holds the search against sections that were cut at random.
_PARTNERS = 8  # the largest neighbors, through whose centers planes are laid
_TURNS = 4  # of the square in its plane, over a quarter turn
_SHIFTS = 7  # of the square, along each of its sides
_MOST_WORK = 1_000_000  # neighbors, over all anchors. Squares with so many pores are much alike
_SEARCH_MARGIN = 0.1  # what so few planes and squares may miss
_RAGGED_MARGIN = 0.2  # for a defect that is no pore, and so may be far from an ellipsoid
_PAIRS = np.array(list(combinations(range(_PARTNERS), 2)))


def worst_areas(voids: Voids, anchors: Array, sides: Array) -> Bounded:
    """For each of the defects `anchors`, the void's area in the worst square of that side about it.

    The likeliest must come first, since in a dense cloud the search stops early and leaves 0 for the rest.
    """
    reach = voids.length.high
    sections = voids.volume.value / np.sqrt(np.linalg.eigvalsh(voids.shapes)[:, 0])
    trees = [(members, KDTree(voids.centers[members])) for members in _by_size(reach)]
    low_share, high_share = _area_shares(voids)
    areas = np.zeros((3, len(anchors)))
    work = 0
    for number, (anchor, side) in enumerate(zip(anchors, sides, strict=True)):
        center = voids.centers[anchor]
        near = np.concatenate(
            [
                members[tree.query_ball_point(center, np.sqrt(2) * side + reach[members].max())]
                for members, tree in trees
            ]
        )
        near = near[(voids.body[near] == voids.body[anchor]) & (near != anchor)]
        near = np.r_[anchor, near[np.argsort(-sections[near], kind="stable")]]
        offsets = voids.centers[near] - center
        frames = _frames(offsets[1:], voids.shapes[anchor], side)
        each = _in_worst_square(offsets, voids.shapes[near], voids.volume.value[near], frames, side)
        work += len(near)
        areas[:, number] = each.sum(), each @ low_share[near], each @ high_share[near] * (1 + _SEARCH_MARGIN)
        if work > _MOST_WORK:
            break
    return Bounded(*areas)


def _by_size(reach: Array) -> list[Array]:
    """Groups within a factor of four, so that one long crack does not widen the search for all."""
    classes = np.log2(reach) // 2
    return [np.flatnonzero(classes == number) for number in np.unique(classes)]


def _area_shares(voids: Voids) -> tuple[Array, Array]:
    """The ends of each defect's area, over its value."""
    value, low, high = voids.volume
    power = np.where(voids.is_pore, 2 / 3, 1)
    margin = np.where(voids.is_pore, 0, _RAGGED_MARGIN)
    less, more = ((end / np.maximum(value, 1e-30)) ** power for end in (low, high))
    return np.where(voids.is_sure, less * (1 - margin), 0), more * (1 + margin)


def _frames(offsets: Array, shape: Array, side: float) -> Array:
    """Planes through the origin, each as its normal and two directions in it.

    One is the anchor's own broadest. The others pass through one or two of its largest neighbors.
    """
    distances = np.linalg.norm(offsets, axis=1)
    partners = offsets[(distances > 0) & (distances < np.sqrt(2) * side)][:_PARTNERS]
    _, middle, longest = np.linalg.eigh(shape)[1].T
    pairs = _PAIRS[_PAIRS[:, 1] < len(partners)]
    first = np.r_[[longest], partners, partners, partners[pairs[:, 0]]]
    second = np.r_[[middle], np.repeat([longest, middle], len(partners), axis=0), partners[pairs[:, 1]]]
    normals = np.cross(first, second)
    kept = np.linalg.norm(normals, axis=1) > 1e-9
    frames = np.stack([normals, first, np.cross(normals, first)], axis=1)[kept]
    return frames / np.linalg.norm(frames, axis=2, keepdims=True)


@kernel
def _in_worst_square(offsets: Array, shapes: Array, volumes: Array, frames: Array, side: float) -> Array:
    """Each defect's area in it. A section counts as a rectangle, which the square's edge may cut."""
    count = len(offsets)
    worst = np.zeros(count)
    most = 0.0
    cut = np.empty(count, np.int64)
    patches = np.empty((count, 5))  # of the sections: the area, and the middle and the half-width along each side
    along = np.empty((2, 3))
    for frame in frames:
        for turn in range(_TURNS):
            angle = np.pi / 2 * turn / _TURNS
            for axis in range(3):
                along[0, axis] = np.cos(angle) * frame[1, axis] + np.sin(angle) * frame[2, axis]
                along[1, axis] = np.cos(angle) * frame[2, axis] - np.sin(angle) * frame[1, axis]
            found = 0
            for defect in range(count):
                if _cut(offsets[defect], shapes[defect], volumes[defect], frame[0], along, patches[found]):
                    cut[found] = defect
                    found += 1
            for shift in range(_SHIFTS**2):
                room = max(side / 2 - min(patches[0, 2], patches[0, 4]), side / 4)
                u = room * (2 * (shift // _SHIFTS) / (_SHIFTS - 1) - 1)
                v = room * (2 * (shift % _SHIFTS) / (_SHIFTS - 1) - 1)
                total = 0.0
                for patch in range(found):
                    total += _within(patches[patch], u, v, side)
                if total > most:
                    most = total
                    worst[:] = 0
                    for patch in range(found):
                        worst[cut[patch]] = _within(patches[patch], u, v, side)
    return worst


@inlined
def _cut(offset: Array, shape: Array, volume: float, normal: Array, along: Array, patch: Array) -> bool:
    """Whether the plane cuts an ellipsoid. If so, it fills in the `patch`."""
    squared_reach = _form(normal, shape, normal)
    height = _dot(offset, normal)
    left = 1 - height**2 / squared_reach
    if left <= 0:
        return False
    patch[0] = 0.75 * volume / np.sqrt(squared_reach) * left
    for number in range(2):
        slant = _form(along[number], shape, normal) / squared_reach
        squared_radius = left * (_form(along[number], shape, along[number]) - slant**2 * squared_reach)
        patch[1 + 2 * number] = _dot(offset, along[number]) - slant * height
        patch[2 + 2 * number] = np.sqrt(np.pi / 4 * squared_radius)  # half the side of a square of a disc's area
    return True


@inlined
def _within(patch: Array, u: float, v: float, side: float) -> float:
    return patch[0] * _overlap(patch[1] - u, patch[2], side) * _overlap(patch[3] - v, patch[4], side)


@inlined
def _overlap(middle: float, half_width: float, side: float) -> float:
    return max(min(middle + half_width, side / 2) - max(middle - half_width, -side / 2), 0.0) / (2 * half_width)


@inlined
def _dot(one: Array, other: Array) -> float:
    return one[0] * other[0] + one[1] * other[1] + one[2] * other[2]


@inlined
def _form(one: Array, matrix: Array, other: Array) -> float:
    return one[0] * _dot(matrix[0], other) + one[1] * _dot(matrix[1], other) + one[2] * _dot(matrix[2], other)
