"""The rays of one band that have a twin across the axis, as the edges that they show from the front and from behind."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from tomoloom import Array
from tomoloom_plugins.measure.scan.rays import Rays
from tomoloom_plugins.measure.scan.shifts import edges_of

# Plain choices.
_LEAST_COLUMNS = 6  # on each side of the axis
_LEAST_VIEWS = 24


@dataclass(frozen=True)
class Facing:
    rays: Rays
    offsets: Array
    """Of the rays from the axis, in columns. They reach equally far to both sides."""
    measured: Array
    """As (view, offset), at rising angles."""

    @classmethod
    def in_bands(cls, sinograms: Array, rays: Rays) -> list[Self]:
        """There are none if the scan has too few views, or too few columns on one side."""
        reach = int(min(rays.left, rays.right))
        if reach < _LEAST_COLUMNS or rays.count < _LEAST_VIEWS:
            return []
        offsets = np.arange(-reach, reach + 1.0)
        return [cls(rays, offsets, rays.as_measured(sinogram, offsets)) for sinogram in sinograms]

    @property
    def directions(self) -> tuple[float, float]:
        """The first and the last in which it has all its rays."""
        return self.rays.directions(self.offsets)

    def front(self, directions: Array, blur: float) -> Array:
        """As (direction, offset)."""
        return edges_of(self.rays.at(self.measured, directions, self.offsets), blur)

    def back(self, directions: Array, blur: float) -> Array:
        """The mirror image of `front`. It equals the front of half a turn before."""
        return edges_of(self.rays.at(self.measured[:, ::-1], directions, -self.offsets), blur)
