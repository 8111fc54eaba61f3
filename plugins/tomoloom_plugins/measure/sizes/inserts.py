"""Tells designed inserts from inclusions, by their size and shape."""

import numpy as np

from tomoloom import Array, Grid
from tomoloom_plugins.measure.phase import dimensions_of, side_of
from tomoloom_plugins.measure.sizes.pieces import Pieces

# These were set on seeds under 3000 of benchmarks/lot, or are plain choices.
_LONG_FROM = 0.2  # of the part's size: a longer dense body may be designed
_EXPOSED_SHARE = 0.2  # of its voxels lie in runs that end near the air
_PIN_ASPECT = 2
_ROUND = 0.9  # one axis over the next
_HOLLOW = 0.75  # a solid cylinder fills 0.93
_ELLIPSOID_PER_AXES = 4 / 3 * np.pi * 5**1.5
_NO_BALL_FROM = 1.2  # its longest axis over its shortest
_ALIKE = 0.12  # of each axis
_SET_OF = 3
_BORE_PER_AXIS = 1.5  # how far from a bushing's center the haze in its bore lies


def is_inclusion(dense: Pieces, part_voxels: float, grid: Grid) -> Array:
    """Which dense bodies are not designed. An insert is long, and also bare, a pin, a bushing or one of a set."""
    length = dense.widths[:, 3] / side_of(grid)
    is_long = length > _LONG_FROM * part_voxels ** (1 / dimensions_of(grid.shape))
    axes = dense.axes(grid)
    is_bare = (dense.sums["exposed"] > _EXPOSED_SHARE * dense.voxels) | dense.borders(grid).any(axis=(1, 2))
    is_pin = axes[:, -1] > _PIN_ASPECT * axes[:, 0]
    is_insert = is_long & (is_bare | is_pin | _is_bushing(dense, axes))
    is_insert[is_long] |= _is_one_of_a_set(axes[is_long])

    is_haze = np.zeros_like(is_insert)
    for center, shortest in zip(dense.centers[is_insert], axes[is_insert, 0], strict=True):
        is_haze |= np.linalg.norm(dense.centers - center, axis=1) < _BORE_PER_AXIS * shortest
    return ~is_insert & ~is_haze


def _is_bushing(dense: Pieces, axes: Array) -> Array:
    """Round, and hollow: it fills little of the ellipsoid that has its axes."""
    is_round = (axes[:, :-1] > _ROUND * axes[:, 1:]).any(axis=1)
    return is_round & (dense.voxels < _HOLLOW * _ELLIPSOID_PER_AXES * axes.prod(axis=1))


def _is_one_of_a_set(axes: Array) -> Array:
    """Chance makes balls of one size, but no other shape."""
    is_alike = (np.abs(axes[:, None] / axes[None] - 1) < _ALIKE).all(axis=2)
    return (is_alike.sum(axis=1) >= _SET_OF) & (axes[:, -1] > _NO_BALL_FROM * axes[:, 0])
