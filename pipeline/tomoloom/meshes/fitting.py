"""Rigid motions, as matrices of 4 x 4, and the one that best explains a surface's offsets."""

import numpy as np

from tomoloom.base.types import Array
from tomoloom.materials.statistics import spread

_ROUNDS = 8
_CAUCHY_WIDTH = 2.385  # standard deviations, which keeps 95% of the efficiency of least squares
_DAMPING = 1e-7  # holds still what the surface does not fix, such as the turn of a shaft


def mapped(pose: Array, points: Array) -> Array:
    return points @ pose[:3, :3].T + pose[:3, 3]


def effects_of(points: Array, normals: Array) -> Array:
    """How far each point moves along its normal under three turns, three shifts, an even allowance and a growth."""
    arms = points - points.mean(axis=0)
    arms /= _size_of(points)
    return np.c_[np.cross(arms, normals), normals, np.ones(len(arms)), np.einsum("ij,ij->i", arms, normals)]


def _size_of(points: Array) -> float:
    return float(np.sqrt(points.var(axis=0).sum()))


def best_motion(points: Array, normals: Array, offsets: Array, least_width: float) -> Array:
    """The small motion that moves the points along their normals by the offsets, but for those that stand out.

    An even allowance and a shrinkage are fitted too, and then left out, so that they do not pull it to one side.
    """
    from scipy.spatial.transform import Rotation

    center = points.mean(axis=0)
    effects = effects_of(points, normals)
    weights = np.ones(len(offsets))
    for _ in range(_ROUNDS):
        weighted = effects.T * weights
        amounts = np.linalg.solve(weighted @ effects + _DAMPING * weights.sum() * np.eye(8), weighted @ offsets)
        left = offsets - effects @ amounts
        weights = 1 / (1 + (left / max(_CAUCHY_WIDTH * spread(left), least_width)) ** 2) ** 2
    motion = np.eye(4)
    motion[:3, :3] = Rotation.from_rotvec(amounts[:3] / _size_of(points)).as_matrix()
    motion[:3, 3] = center + amounts[3:6] - motion[:3, :3] @ center
    return motion
