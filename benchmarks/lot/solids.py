"""Ellipsoids, boxes and cylinders. Lengths are in voxels, and points are (x, y, z)."""

from dataclasses import dataclass, field, replace

import numpy as np
from scipy.spatial.transform import Rotation

BALL, BOX, CYLINDER = range(3)
AIR, PLASTIC, ALUMINUM, STEEL = np.r_[np.zeros((1, 3)), np.eye(3)]
"""What a solid is filled with: its shares of the three materials."""
FOAM = 0.04 * PLASTIC
_UNIT_VOLUMES = {BALL: 4 / 3 * np.pi, BOX: 8, CYLINDER: 2 * np.pi}


@dataclass(frozen=True)
class Solid:
    form: int
    center: np.ndarray
    half: np.ndarray
    """Its half-axes. A cylinder lies along the third."""
    fill: np.ndarray
    axes: np.ndarray = field(default_factory=lambda: np.eye(3))
    """As columns."""

    @property
    def volume(self):
        return _UNIT_VOLUMES[self.form] * np.prod(self.half)

    @property
    def corners(self):
        signs = np.array(np.meshgrid(*[[-1, 1]] * 3)).reshape(3, -1).T
        return self.center + (signs * self.half) @ self.axes.T

    def holds(self, points):
        local = np.abs((points - self.center) @ self.axes / self.half)
        if self.form == BALL:
            return (local**2).sum(axis=-1) <= 1
        if self.form == BOX:
            return local.max(axis=-1) <= 1
        return (local[..., 0] ** 2 + local[..., 1] ** 2 <= 1) & (local[..., 2] <= 1)

    def sample(self, random, count):
        """Evenly scattered points inside it; somewhat fewer than `count`, unless it is a box."""
        points = self.center + (random.uniform(-1, 1, (count, 3)) * self.half) @ self.axes.T
        return points[self.holds(points)]

    def grown(self, margin):
        return replace(self, half=self.half + margin)

    def moved(self, turn, shift):
        return replace(self, center=turn @ self.center + shift, axes=turn @ self.axes)


def solid(form, center, half, fill, axes=None):
    axes = np.eye(3) if axes is None else axes
    return Solid(form, np.array(center, float), np.ones(3) * half, np.array(fill, float), axes)


def turn(axes, degrees):
    return Rotation.from_euler(axes, degrees, degrees=True).as_matrix()


def any_turn(random):
    return Rotation.random(random_state=random).as_matrix()


def fill_at(solids, points):
    """Where solids overlap, the later one counts."""
    fills = np.zeros((len(points), 3))
    for item in solids:
        fills[item.holds(points)] = item.fill
    return fills
