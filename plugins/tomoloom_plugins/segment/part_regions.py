"""The voxels of a region that is given in the part's coordinates, at each of the parts that `align` has placed."""

from dataclasses import dataclass
from functools import cached_property
from math import ceil
from typing import Any

import numpy as np

from tomoloom import Array, Grid
from tomoloom.materials import grown, squared_depths
from tomoloom.meshes import Nominal, mapped

_MARGIN = 0.1  # of the nominal's diagonal: how far around it a region reaches. A plain choice
_BETWEEN_CENTERS = 0.4  # voxels: what a distance between their centers adds to that from a surface


@dataclass(frozen=True)
class PartBlock:
    nominal: Nominal
    whole: Grid
    block: slice

    @property
    def grid(self) -> Grid:
        return self.whole.slab(self.block)

    def within_ranges(self, region: Any) -> Array:
        """A voxel has the coordinates of the part that is nearest to it."""
        mesh = self.nominal.mesh()
        margin = _MARGIN * mesh.diagonal
        axes = self.grid.axes
        voxels = np.zeros(self.grid.shape, bool)
        for number, pose in enumerate(self.nominal.poses()):
            placed = mapped(pose, mesh.corners)[:, ::-1]
            ends = np.transpose([placed.min(axis=0) - margin, placed.max(axis=0) + margin])
            slices, rows, columns = (slice(*np.searchsorted(*pair)) for pair in zip(axes, ends, strict=True))
            inverse = np.linalg.inv(pose)[:3, :, None, None]
            in_slice = inverse[:, 0] * axes[2][columns] + inverse[:, 1] * axes[1][rows, None] + inverse[:, 3]
            for z in range(slices.start, slices.stop):
                is_own = self._owners[z, rows, columns] == number
                voxels[z, rows, columns] |= is_own & region.holds(*(in_slice + inverse[:, 2] * axes[0][z]))
        return voxels

    def at_depth(self, depth_mm: tuple[float, float]) -> Array:
        """Under the nominal's surface. A range from 0 also holds what stands out of it within the tolerance."""
        shallowest, deepest = sorted(depth_mm)
        halo = self.halo(self.nominal, self.whole, depth_mm)
        first = max(self.block.start - halo, 0)
        inside = self.nominal.voxels(self.nominal.mesh(), self.whole.slab(slice(first, self.block.stop + halo)))
        voxel = min(self.whole.voxel_mm)
        least, most = ((depth / voxel + _BETWEEN_CENTERS) ** 2 for depth in (shallowest, deepest))
        if np.allclose(self.whole.voxel_mm, voxel, rtol=0.01):
            squares = squared_depths(inside, halo**2)
        else:
            from scipy.ndimage import distance_transform_edt

            squares = distance_transform_edt(inside, np.divide(self.whole.voxel_mm, voxel)) ** 2
        voxels = squares <= most
        if shallowest > 0:
            voxels &= squares >= least
        else:
            voxels &= grown(inside, ceil(self.nominal.tolerance_mm / voxel))
        return voxels[self.block.start - first : self.block.stop - first]

    @staticmethod
    def halo(nominal: Nominal, grid: Grid, depth_mm: tuple[float, float]) -> int:
        """In voxels. An end of the range that is deeper than any part in the volume can be costs nothing."""
        deepest_possible = np.multiply(grid.shape, grid.voxel_mm).min() / 2
        reach = max([nominal.tolerance_mm, *(depth for depth in depth_mm if depth < deepest_possible)])
        return ceil(reach / min(grid.voxel_mm)) + 2

    @cached_property
    def _owners(self) -> Array:
        if len(self.nominal.poses()) == 1:
            return np.broadcast_to(0, self.grid.shape)
        _, height, width = self.grid.shape
        return self.nominal.owners_at(*np.ogrid[self.block, :height, :width])
