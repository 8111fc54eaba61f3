"""A few slices of a fan beam, too few to fill a vector along z.

A view a quarter turn on sees what this view sees of the turned image, and likewise in a mirror. So where the views
repeat in that way, an eighth of them and eight copies of each slice give the same data, with full vectors.
"""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from tomoloom.base.types import Array
from tomoloom.operators.cpu.footprint import COLUMN, DEPTH, Footprint
from tomoloom.operators.cpu.sizes import FEW_SLICES

# The symmetries of a square, as matrices on (x, y): four turns, and then their mirror images.
_TURNS = [np.linalg.matrix_power([[0, -1], [1, 0]], count) for count in range(4)]
_SYMMETRIES = np.array([*_TURNS, *(turn * [1, -1] for turn in _TURNS)])
_MIRRORED = slice(len(_TURNS), None)
_MIDDLE_OF_FIRST_OCTANT = np.array([np.cos(np.pi / 8), np.sin(np.pi / 8)])

# Plain choices.
_MOST_VOXELS = 2**23  # in all copies together
_WORTHWHILE_COST = 0.7  # of the unfolded cost, since the copies take time too
_SAME_VIEW_DECIMALS = 6  # views are the same if they agree this well at the edge of the grid
_CACHED_FOLDS = 8

# The rough cost of a view, in units of the work for one slice.
_WEIGHTS_COST = 20
_FREE_SLICES = 8  # fewer slices take as long as this many


@dataclass(frozen=True)
class Folded:
    """A scan as its distinct views of several turned and mirrored copies of the image."""

    footprint: Footprint
    """Of the distinct views."""
    copies: int
    view: Array
    copy: Array
    """For each view of the scan, the distinct view and the copy that stand for it."""

    def spread_image(self, image: Array) -> Array:
        """All copies of the image, stacked along z."""
        return np.concatenate([_transformed(image, symmetry) for symmetry in _SYMMETRIES[: self.copies]])

    def gather_image(self, stacked: Array) -> Any:
        """The transpose of `spread_image`."""
        copies = zip(np.split(stacked, self.copies), _SYMMETRIES[: self.copies], strict=True)
        return sum(_transformed(image, symmetry.T) for image, symmetry in copies)

    def gather_data(self, stacked: Array) -> Array:
        """The scan's views, from the distinct views of the stacked copies."""
        views, _, columns = stacked.shape
        by_copy = stacked.reshape(views, self.copies, -1, columns)
        _reverse_mirrored(by_copy)
        return by_copy[self.view, self.copy]

    def spread_data(self, data: Array) -> Array:
        """The transpose of `gather_data`."""
        views = len(self.footprint.matrices)
        _, nz, columns = data.shape
        by_copy = np.zeros((views, self.copies, nz, columns), np.float32)
        by_copy[self.view, self.copy] = data
        _reverse_mirrored(by_copy)
        return by_copy.reshape(views, -1, columns)


def fold(footprint: Footprint, nz: int) -> Folded | None:
    """The quickest way to fold a scan of so many slices. None if none would save a good part of the time."""
    is_square = footprint.nx == footprint.ny and footprint.voxel_x == footprint.voxel_y
    if nz > FEW_SLICES or not is_square or footprint.is_parallel:
        return None
    matrices, *other_fields = footprint
    choices = [
        _cached_fold(matrices.tobytes(), tuple(other_fields), copies)
        for copies in (len(_TURNS), len(_SYMMETRIES))
        if copies * nz * footprint.nx**2 <= _MOST_VOXELS
    ]

    def cost(folded: Folded) -> int:
        return _cost(folded.footprint, folded.copies * nz)

    best = min(choices, key=cost, default=None)
    if best and cost(best) < _WORTHWHILE_COST * _cost(footprint, nz):
        return best
    return None


def _cost(footprint: Footprint, nz: int) -> int:
    return len(footprint.matrices) * (_WEIGHTS_COST + max(nz, _FREE_SLICES))


def _transformed(image: Array, symmetry: Array) -> Array:
    """The image whose value at p is this one's at symmetry @ p."""
    x_order, y_order = symmetry.sum(axis=1)
    flipped = image[:, ::y_order, ::x_order]
    swaps_axes = symmetry[0, 0] == 0
    return flipped.swapaxes(1, 2) if swaps_axes else flipped


def _reverse_mirrored(by_copy: Array) -> None:
    """In (view, copy, z, column) data, reverse the columns of the mirrored copies."""
    by_copy[:, _MIRRORED] = by_copy[:, _MIRRORED, :, ::-1]


@lru_cache(_CACHED_FOLDS)
def _cached_fold(matrix_bytes: bytes, other_fields: tuple[Any, ...], copies: int) -> Folded:
    """The footprint comes in parts that can be hashed."""
    footprint = Footprint(np.frombuffer(matrix_bytes).reshape(-1, 3, 4), *other_fields)
    candidates = _matrices_of_copies(footprint, copies)
    # Each view takes the copy that brings its direction into the first octant.
    copy = (candidates[:, :, DEPTH, :2] @ _MIDDLE_OF_FIRST_OCTANT).argmax(axis=1)
    matrices = candidates[np.arange(len(candidates)), copy]

    # Views with the same matrix now become one. Scaled by the grid's width, x and y show their effect at its edge.
    in_plane = matrices[:, [COLUMN, DEPTH]] * [footprint.nx, footprint.nx, 0, 1]
    rounded = in_plane.reshape(len(matrices), -1).round(_SAME_VIEW_DECIMALS) + 0.0  # which turns -0.0 into 0.0
    _, view = np.unique(rounded, axis=0, return_inverse=True)

    # A view that the scan repeats has the same copy as its twin too, so it needs a distinct view of its own.
    view += len(view) * _earlier_repeats(view * copies + copy)
    _, representatives, view = np.unique(view, return_index=True, return_inverse=True)
    return Folded(footprint._replace(matrices=matrices[representatives]), copies, view, copy)


def _matrices_of_copies(footprint: Footprint, copies: int) -> Array:
    """(view, copy, 3, 4): the matrices that give each view's data from each copy of the image."""
    symmetries = _SYMMETRIES[:copies]
    middle = (footprint.nx - 1) / 2
    about_middle = np.tile(np.eye(4), (copies, 1, 1))
    about_middle[:, :2, :2] = symmetries
    about_middle[:, :2, 3] = middle * (1 - symmetries.sum(axis=2))
    matrices = footprint.matrices[:, None] @ about_middle

    mirrored = matrices[:, _MIRRORED]  # these count their columns from the other end
    mirrored[:, :, COLUMN] = (footprint.columns - 1) * mirrored[:, :, DEPTH] - mirrored[:, :, COLUMN]
    return matrices


def _earlier_repeats(values: Array) -> Array:
    """For each value, how often it has occurred before."""
    order = np.argsort(values, kind="stable")
    ascending = values[order]
    repeats = np.empty_like(values)
    repeats[order] = np.arange(len(values)) - np.searchsorted(ascending, ascending)
    return repeats
