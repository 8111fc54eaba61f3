"""A few slices of a fan beam, too few to fill a vector along z.

A view a quarter turn on sees what this view sees of the turned image, and likewise in a mirror. So where the views
repeat in that way, an eighth of them and eight copies of each slice give the same data, with full vectors.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from tomoloom.base.types import Array
from tomoloom.operators.cpu.footprint import Footprint

_TURNS = [np.linalg.matrix_power([[0, -1], [1, 0]], count) for count in range(4)]
_MOVES = np.array([*_TURNS, *(turn * [1, -1] for turn in _TURNS)])  # of (x, y); the last four mirror
_MOST_VOXELS = 2**23  # in all copies together


@dataclass(frozen=True)
class Folded:
    footprint: Footprint
    """Of the distinct views."""
    copies: int
    view: Array
    copy: Array
    """For each view of the scan, the distinct view and the copy that stand for it."""

    def spread_image(self, image: Array) -> Array:
        return np.concatenate([_moved(image, move) for move in _MOVES[: self.copies]])

    def gather_image(self, copies: Array) -> Array:
        return sum(_moved(part, move.T) for part, move in zip(np.split(copies, self.copies), _MOVES, strict=False))  # type: ignore[return-value]

    def spread_data(self, data: Array) -> Array:
        copies = np.zeros((len(self.footprint.matrices), self.copies, *data.shape[1:]), np.float32)
        copies[self.view, self.copy] = data
        copies[:, 4:] = copies[:, 4:, :, ::-1]
        return copies.reshape(len(copies), -1, data.shape[2])

    def gather_data(self, copies: Array) -> Array:
        copies = copies.reshape(len(copies), self.copies, -1, copies.shape[2])
        copies[:, 4:] = copies[:, 4:, :, ::-1]
        return copies[self.view, self.copy]


def fold(footprint: Footprint, depth: int) -> Folded | None:
    """None where it would not save a good part of the time."""
    is_square = (footprint.nx, footprint.voxel_x) == (footprint.ny, footprint.voxel_y)
    if depth > 4 or not is_square or not footprint.matrices[:, 2, :2].any():
        return None
    choices = [
        _folded(footprint.matrices.tobytes(), footprint[1:], copies)
        for copies in (4, 8)
        if copies * depth * footprint.nx**2 <= _MOST_VOXELS
    ]

    def cost(folded: Folded) -> int:
        return len(folded.footprint.matrices) * (20 + max(8, folded.copies * depth))

    best = min(choices, key=cost, default=None)
    return best if best and cost(best) < 0.7 * len(footprint.matrices) * (20 + 8) else None


def _moved(image: Array, move: Array) -> Array:
    """The image whose value at p is this one's at move @ p."""
    x_order, y_order = move.sum(axis=1)
    flipped = image[:, ::y_order, ::x_order]
    return flipped if move[0, 0] else flipped.swapaxes(1, 2)


@lru_cache(8)
def _folded(matrix_bytes: bytes, rest: tuple, copies: int) -> Folded:
    footprint = Footprint(np.frombuffer(matrix_bytes).reshape(-1, 3, 4), *rest)
    about_middle = np.tile(np.eye(4), (copies, 1, 1))
    about_middle[:, :2, :2] = _MOVES[:copies]
    about_middle[:, :2, 3] = (footprint.nx - 1) / 2 * (1 - _MOVES[:copies].sum(axis=2))
    moved = footprint.matrices[:, None] @ about_middle
    moved[:, 4:, 1] = (footprint.columns - 1) * moved[:, 4:, 2] - moved[:, 4:, 1]

    # Each view takes the copy that brings it into the first octant.
    copy = (moved[:, :, 2, :2] @ [np.cos(np.pi / 8), np.sin(np.pi / 8)]).argmax(axis=1)
    moved = moved[np.arange(len(moved)), copy]
    lines = moved[:, 1:].reshape(len(moved), -1) * np.tile([footprint.nx, footprint.nx, 0, 1], 2)
    view = np.unique(lines.round(6) + 0.0, axis=0, return_inverse=True)[1]
    # A view that the scan repeats cannot share a place with its twin.
    place = view * copies + copy
    order = np.argsort(place, kind="stable")
    view[order] += len(view) * (np.arange(len(view)) - np.searchsorted(place[order], place[order]))
    _, first, view = np.unique(view, return_index=True, return_inverse=True)
    return Folded(footprint._replace(matrices=moved[first]), copies, view, copy)
