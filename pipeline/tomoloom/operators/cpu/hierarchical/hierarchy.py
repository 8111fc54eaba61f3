"""Whether a cone beam is back-projected hierarchically, and with what sizes. Asking loads no kernels.

A small part of the grid sees little change from one view to the next, once each view is shifted to the part's center.
So a few views, each merged from several, serve it as well as all (Basu and Bresler 2000). The scan's views are merged
for each tile of the grid, a tile's views again for each of its blocks, and only those are back-projected.
"""

from dataclasses import dataclass, replace
from math import ceil, hypot, prod, sqrt
from typing import Self

import numpy as np

from tomoloom.base.types import Array
from tomoloom.operators.coverage import TURN
from tomoloom.operators.cpu.sizes import (
    HIERARCHY_BLOCK,
    HIERARCHY_LANES,
    HIERARCHY_OVERSAMPLING,
    HIERARCHY_TAPS,
    LINE_PADDING,
)
from tomoloom.operators.geometry import Geometry, Grid
from tomoloom.operators.orbit import Orbit

_VIEWS_PER_VOXEL = TURN  # in a turn, for each voxel from a part's center to its corner: that corner moves by one voxel

# benchmarks/fdk.py measures the speed that these give.
_TILE_SIDES = (32, 48, 64, 96, 128)
_SCAN_VIEWS_PER_TILE_AREA = 0.3  # a tile of about this area balances the work for tiles with that for blocks
_LEAST_VIEWS_PER_BLOCK_VIEW = 4  # with fewer, direct back-projection is as fast

# Plain choices.
_LEAST_UPDATES = 10**10  # views times voxels, which take about a second
_MOST_DEVIATION = 1e-3  # from the orbit; it moves a tile's corner by under a tenth of a voxel
_MOST_ROWS_PER_VOXEL = 1.3  # views are resampled to the slices, which would blur them if those were much coarser
_RIM_POINTS = 64

_CUBIC_REACH = 2  # samples to each side
_SPARE_SAMPLES = 2  # for rounding
_MORE_VIEWS = 8  # an allowance for the merged views beyond the ends of a batch


@dataclass(frozen=True)
class Hierarchy:
    orbit: Orbit
    tile: int
    """The side of a tile, in voxels."""
    tile_views: int
    block_views: int
    """The merged views in a turn."""
    columns_per_voxel: float
    """The most that a step of one voxel moves in a merged view."""
    clearance: float
    """From the source to the grid at least, in voxels."""

    @classmethod
    def of(cls, geometry: Geometry) -> Self | None:
        """For a whole scan with an upright detector. None if the method does not suit it."""
        orbit = Orbit.of(geometry)
        voxel_height = geometry.grid.voxel_mm[0]
        voxel_width = max(geometry.grid.voxel_mm[1:])
        grid_radius = np.hypot(*geometry.grid.corners[:, :2].T).max() + 2 * voxel_width
        clearance = float(orbit.radius - grid_radius) / voxel_width
        # Within a tile, the scale along z must change by less than one sample over the lanes of a vector.
        sides = [side for side in _TILE_SIDES if _radius(side) * HIERARCHY_LANES < clearance]
        is_coarse = voxel_height > _MOST_ROWS_PER_VOXEL * geometry.pixel_at_axis_mm[0]
        if not sides or is_coarse or orbit.deviation() > _MOST_DEVIATION:
            return None

        best_side = sqrt(orbit.views_per_turn / _SCAN_VIEWS_PER_TILE_AREA)
        tile = min(sides, key=lambda side: abs(side - best_side))
        # The rays through a point near the source turn faster than the source does.
        field_radius = min(geometry.columns / 2 * geometry.pixel_at_axis_mm[1], grid_radius)
        views_per_voxel = _VIEWS_PER_VOXEL * orbit.radius / (orbit.radius - field_radius)
        # Views are shifted along z to a tile's center only, so they move along z too, as a block sees them.
        slope = geometry.cone_slope * voxel_width / voxel_height
        block_radius = hypot(_radius(HIERARCHY_BLOCK), slope * _radius(tile - HIERARCHY_BLOCK + 1))
        tile_views = ceil(views_per_voxel * _radius(tile))
        block_views = ceil(views_per_voxel * block_radius)
        columns_per_voxel = HIERARCHY_OVERSAMPLING * _columns_per_voxel(geometry, grid_radius)
        return cls(orbit, tile, tile_views, block_views, columns_per_voxel, clearance)

    @property
    def is_faster(self) -> bool:
        """Than direct back-projection."""
        return self.orbit.views_per_turn >= _LEAST_VIEWS_PER_BLOCK_VIEW * self.block_views

    @property
    def spare_slices(self) -> int:
        """The slices past each end of a slab whose rows it needs too, since interpolation reaches them."""
        turned = _CUBIC_REACH * TURN * (1 / self.tile_views + 1 / self.block_views)
        geometry = self.orbit.geometry
        slices_per_voxel = geometry.cone_slope * max(geometry.grid.voxel_mm[1:]) / geometry.grid.voxel_mm[0]
        return _CUBIC_REACH + ceil(turned * slices_per_voxel * _radius(self.tile))

    @property
    def spare_columns(self) -> int:
        """How much farther a tile's views reach than its voxels, for the sake of its blocks' views."""
        return HIERARCHY_TAPS // 2 + _SPARE_SAMPLES + ceil(2 * self.columns_per_voxel)

    def halo(self, height_mm: float) -> int:
        """The samples that a merged view has past each end of a slab that is within this height of the source."""
        beyond_batch = 2 * _CUBIC_REACH * TURN / self.block_views * abs(self.orbit.rise_per_radian)
        slices = (height_mm + beyond_batch) / self.orbit.geometry.grid.voxel_mm[0]
        return _CUBIC_REACH + _SPARE_SAMPLES + ceil(slices * _radius(self.tile) / self.clearance)

    def merged_geometry(self, angles: Array, grid: Grid) -> Geometry:
        """Of merged views at these angles. Their columns are finer than the detector's, and count from anywhere."""
        geometry = self.orbit.at(angles)
        return replace(geometry, u=geometry.u / HIERARCHY_OVERSAMPLING, grid=grid)

    def merged_columns(self, side: int) -> int:
        """The room for a merged view of a tile or a block with this side."""
        half_width = ceil(_radius(side) * self.columns_per_voxel) + _SPARE_SAMPLES
        if side > HIERARCHY_BLOCK:
            half_width += self.spare_columns
        return 2 * half_width + 1

    def values_per_thread(self, slab: Geometry, views: int, reach_mm: float | None) -> int:
        """The working space for a batch of so many views. On a helix, a view adds to the slices within its reach."""
        turns = views / self.orbit.views_per_turn
        height = farthest_height(slab)
        if reach_mm is not None:
            height = min(height, reach_mm + turns * TURN * abs(self.orbit.rise_per_radian))
        line = slab.grid.shape[0] + 2 * self.halo(height) + LINE_PADDING
        of_tile = (turns * self.tile_views + _MORE_VIEWS) * self.merged_columns(self.tile)
        of_block = (turns * self.block_views + _MORE_VIEWS) * self.merged_columns(HIERARCHY_BLOCK)
        return ceil(line * (of_tile + of_block + self.tile**2))


def farthest_height(slab: Geometry) -> float:
    """How far any slice is above or below the source, in mm."""
    return float(np.abs(slab.grid.axes[0][[0, -1]] - slab.source[:, 2:]).max())


def is_large(geometry: Geometry) -> bool:
    """Whether back-projection takes long enough to be worth compiling more kernels."""
    return geometry.shape[0] * prod(geometry.grid.shape) >= _LEAST_UPDATES


def _radius(side: int) -> float:
    """From the center of a square of voxels to that of its corner voxel."""
    return (side - 1) / sqrt(2)


def _columns_per_voxel(geometry: Geometry, radius: float) -> float:
    """The column is a ratio of two linear functions of the place, so its gradient is steepest on the rim."""
    around = np.linspace(0, TURN, _RIM_POINTS)
    rim = np.stack([radius * np.cos(around), radius * np.sin(around), 0 * around, np.ones_like(around)])
    _, by_column, by_depth = geometry.views(slice(1)).matrices()[0]
    depths = by_depth @ rim
    columns = by_column @ rim / depths
    gradients = (by_column[:2, None] - columns * by_depth[:2, None]) / depths
    return float(np.hypot(*gradients).max() * max(geometry.grid.voxel_mm[1:]))
