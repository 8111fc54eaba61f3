"""A scan as one view that turns about the z axis, and may rise steadily as it does."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from tomoloom.base.types import Array
from tomoloom.operators.coverage import TURN
from tomoloom.operators.geometry import UP, Geometry


@dataclass(frozen=True)
class Orbit:
    """The circle or the helix that fits a cone beam's views. It also gives views at angles that the scan lacks."""

    geometry: Geometry
    angles: Array
    """Of the scan's views, in radians, without jumps of a whole turn."""
    rise_per_radian: float

    @classmethod
    def of(cls, geometry: Geometry) -> Self:
        angles = np.unwrap(geometry.angles)
        turned = angles - angles.mean()
        rise = turned @ geometry.source[:, 2] / max(turned @ turned, 1e-30)  # there may be just one angle
        return cls(geometry, angles, float(rise))

    @property
    def radius(self) -> float:
        """The source's distance from the axis."""
        return float(np.hypot(*self.geometry.source[0, :2]))

    @property
    def views_per_turn(self) -> float:
        """Counted along the way that the views go, so it is small if they come in no order."""
        return TURN * len(self.angles) / max(float(np.abs(np.diff(self.angles)).sum()), 1e-30)

    def at(self, angles: Array) -> Geometry:
        """The first view, turned and raised to each of these angles."""
        turned = angles - self.angles[0]
        rise = self.rise_per_radian * turned[:, None] * UP

        def turn(vectors: Array) -> Array:
            x, y, z = vectors[0]
            level = (x + 1j * y) * np.exp(1j * turned)
            return np.stack([level.real, level.imag, np.full(len(turned), z)], axis=1)

        scan = self.geometry
        source = turn(scan.source) + rise
        detector = turn(scan.detector) + rise
        return replace(scan, source=source, detector=detector, u=turn(scan.u), v=turn(scan.v))

    def deviation(self) -> float:
        """How far the scan is off it at most, as a share of each length. A detector may shift within its plane."""
        scan = self.geometry
        fitted = self.at(self.angles)
        normal = np.cross(fitted.u, fitted.v)
        off_plane = np.vecdot(scan.detector - fitted.detector, normal) / np.vecdot(
            fitted.detector - fitted.source, normal
        )
        shares = [
            np.abs(off_plane).max(),
            np.abs(scan.source - fitted.source).max() / self.radius,
            np.abs(scan.u - fitted.u).max() / np.linalg.norm(scan.u[0]),
            np.abs(scan.v - fitted.v).max() / np.linalg.norm(scan.v[0]),
        ]
        return float(max(shares))
