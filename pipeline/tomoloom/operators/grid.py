"""The voxels that an image is made of."""

from dataclasses import dataclass, replace
from itertools import product
from typing import Self

import numpy as np

from tomoloom.base.types import Array


@dataclass(frozen=True)
class Grid:
    """A box of voxels. Every triple is (z, y, x)."""

    shape: tuple[int, int, int]
    voxel_mm: tuple[float, float, float]
    center_mm: tuple[float, float, float] = (0.0, 0.0, 0.0)

    @property
    def axes(self) -> list[Array]:
        """The voxel centers along z, y and x."""
        return [
            center + (np.arange(count) - (count - 1) / 2) * size
            for count, size, center in zip(self.shape, self.voxel_mm, self.center_mm, strict=True)
        ]

    @property
    def corners(self) -> Array:
        """The centers of the eight corner voxels, as (x, y, z) points. The first voxel's comes first."""
        z_ends, y_ends, x_ends = (axis[[0, -1]] for axis in self.axes)
        return np.array(list(product(x_ends, y_ends, z_ends)))

    def slab(self, slices: slice) -> Self:
        """Some consecutive slices, where they are."""
        z = self.axes[0][slices]
        center = (float(z[0] + z[-1]) / 2, *self.center_mm[1:])
        return replace(self, shape=(len(z), *self.shape[1:]), center_mm=center)
