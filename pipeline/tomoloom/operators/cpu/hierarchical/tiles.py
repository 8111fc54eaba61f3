"""Takes a batch of views through the tiles of a slab, and through their blocks."""

from itertools import pairwise
from math import dist, floor, hypot
from threading import local

import numpy as np

from tomoloom.base.arithmetic import round_up
from tomoloom.base.threads import in_parallel
from tomoloom.base.types import Array
from tomoloom.operators.coverage import TURN
from tomoloom.operators.cpu.footprint import DEPTH, footprint_of
from tomoloom.operators.cpu.hierarchical.block import LAYERS, VIEWS_AT_ONCE, Views, Work, add_views
from tomoloom.operators.cpu.hierarchical.hierarchy import Hierarchy, farthest_height
from tomoloom.operators.cpu.hierarchical.merge import (
    LINEAR_TAPS,
    TRACK,
    Merging,
    Terms,
    center_of,
    merge_for_block,
    merge_for_tile,
    shift_weights,
)
from tomoloom.operators.cpu.layout import CACHE_LINE, aligned_zeros, swap_last_axes
from tomoloom.operators.cpu.sizes import HIERARCHY_BLOCK, HIERARCHY_DEPTH, HIERARCHY_TAPS
from tomoloom.operators.cpu.strips import Box, layout_of
from tomoloom.operators.geometry import Geometry

_LAYER_VOXELS_PER_STEP = 1.13  # layers then stray from the rays as much as strips of so many steps do, in RMS
_TIE_BREAKER = 0.25  # the axis usually lies on a voxel, or halfway between two


class Batch:
    """Some filtered views, and their back-projection onto the voxels within a radius of the axis."""

    def __init__(
        self, hierarchy: Hierarchy, geometry: Geometry, angles: Array, radius: float, is_squared: bool
    ) -> None:
        self.hierarchy = hierarchy
        self.geometry = geometry
        self.radius = radius
        self.scan = footprint_of(geometry)
        self.layout = layout_of(geometry, self.scan)
        self.pixels = self.layout.zero_pixels(len(angles), geometry.columns)

        self.for_tiles, tile_angles = Merging.onto_multiples(TURN / hierarchy.tile_views, angles)
        self.for_blocks, block_angles = Merging.onto_multiples(TURN / hierarchy.block_views, tile_angles)
        grid = geometry.grid
        self.tile_footprint = footprint_of(hierarchy.merged_geometry(tile_angles, grid))
        of_blocks = hierarchy.merged_geometry(block_angles, grid)
        footprint = footprint_of(of_blocks)
        source_slices = (of_blocks.source[:, 2] - grid.axes[0][0]) / grid.voxel_mm[0]
        self.depth_per_voxel = float(np.linalg.norm(footprint.matrices[:, DEPTH, :2], axis=1).max())
        layer_depth = _LAYER_VOXELS_PER_STEP * self.layout.strip * self.depth_per_voxel
        self.views = Views(footprint, source_slices, hierarchy.halo(farthest_height(geometry)), layer_depth, is_squared)
        _, self._y, self._x = (axis.tolist() for axis in grid.axes)
        self._axis = (-self._y[0] / grid.voxel_mm[1], -self._x[0] / grid.voxel_mm[2])
        self._threads = local()

    def set(self, views: slice, filtered: Array) -> None:
        """Give it some of its views, as (view, row, column)."""
        swap_last_axes(filtered, self.layout.measured(self.pixels[views]))

    def add_to(self, image: Array, is_empty: bool) -> None:
        """An image that `is_empty` holds only zeros, and is not read. One tile is centered on the axis."""
        _, ny, nx = image.shape
        side = self.hierarchy.tile
        axis_y, axis_x = self._axis
        rows = _cuts(0, ny, side, through=floor(axis_y + _TIE_BREAKER) + 1 - side // 2)
        columns = _cuts(0, nx, side, through=floor(axis_x + _TIE_BREAKER) + 1 - side // 2)
        tiles = self._boxes(rows, columns)
        in_parallel(lambda tile: self._add_tile(tile, image, is_empty), tiles)

    def _add_tile(self, tile: Box, image: Array, is_empty: bool) -> None:
        if not hasattr(self._threads, "room"):
            self._threads.room = _Room(self)
        room = self._threads.room
        nz = len(image)
        part = image[:, tile.y0 : tile.y1, tile.x0 : tile.x1].swapaxes(0, 1)
        inside = room.voxels[: tile.y1 - tile.y0, : tile.x1 - tile.x0, :nz]
        if is_empty:
            room.voxels.fill(0)
        else:
            swap_last_axes(part, inside)
        merge_for_tile(
            self.scan,
            self.layout,
            self.pixels,
            self.for_tiles,
            self.tile_footprint,
            tile,
            self.views.halo,
            self.hierarchy.spare_columns,
            room.terms,
            room.tracks,
            room.resampled,
            room.tile_views,
        )
        # Direct back-projection interpolates linearly along z, once. That was just done, unless the tile lies on the
        # axis, where the rows and the slices are alike.
        is_linear = dist(center_of.py_func(tile), self._axis) < 1
        rows = _cuts(tile.y0, tile.y1, HIERARCHY_BLOCK, through=tile.y0)
        columns = _cuts(tile.x0, tile.x1, HIERARCHY_BLOCK, through=tile.x0)
        for block in self._boxes(rows, columns):
            merge_for_block(
                self.tile_footprint,
                tile,
                room.tile_views,
                self.for_blocks,
                self.views.footprint,
                block,
                shift_weights(),
                room.terms,
                room.block_views,
            )
            add_views(self.views, room.block_views, tile, block, nz, is_linear, room.work, room.voxels)
        swap_last_axes(inside, part)

    def _boxes(self, rows: list[int], columns: list[int]) -> list[Box]:
        """Of the boxes between these cuts, those that have a voxel within the radius."""
        y = self._y
        x = self._x

        def distance(box: Box) -> float:
            return hypot(max(y[box.y0], -y[box.y1 - 1], 0), max(x[box.x0], -x[box.x1 - 1], 0))

        boxes = (Box(*along_y, *along_x) for along_y in pairwise(rows) for along_x in pairwise(columns))
        return [box for box in boxes if distance(box) <= self.radius]


def _cuts(start: int, stop: int, step: int, through: int) -> list[int]:
    """The two ends, and between them the numbers that are a whole number of steps from `through`."""
    return [start, *range(start + 1 + (through - start - 1) % step, stop, step), stop]


class _Room:
    """The working space of one thread."""

    def __init__(self, batch: Batch) -> None:
        hierarchy = batch.hierarchy
        slab = batch.geometry
        tile_columns = hierarchy.merged_columns(hierarchy.tile)
        block_columns = hierarchy.merged_columns(HIERARCHY_BLOCK)
        line = round_up(slab.grid.shape[0] + 2 * batch.views.halo, CACHE_LINE)
        # A spare view or column takes the vectors that overrun the last line.
        self.tile_views = aligned_zeros(len(batch.tile_footprint.matrices), tile_columns, line)
        self.block_views = aligned_zeros(len(batch.views.source_slices) + 1, block_columns, line)[:-1]
        most_for_tile = np.diff(batch.for_tiles.starts).max()
        most_terms = max(most_for_tile, np.diff(batch.for_blocks.starts).max())
        self.tracks = np.zeros(most_for_tile, TRACK)
        self.resampled = aligned_zeros(most_for_tile, LINEAR_TAPS, line + CACHE_LINE)
        self.terms = Terms(np.zeros(most_terms, np.int64), np.zeros((most_terms, HIERARCHY_TAPS), np.float32))
        voxel_line = round_up(slab.grid.shape[0], HIERARCHY_DEPTH) + CACHE_LINE  # an odd number of cache lines
        self.voxels = aligned_zeros(hierarchy.tile, hierarchy.tile + 1, voxel_line)

        entries = VIEWS_AT_ONCE * HIERARCHY_BLOCK**2
        most_layers = int(2 * HIERARCHY_BLOCK * batch.depth_per_voxel / batch.views.layer_depth) + 1
        self.work = Work(
            layers=np.zeros(VIEWS_AT_ONCE, LAYERS),
            offsets=np.zeros(entries, np.int32),
            left_weights=aligned_zeros(entries),
            right_weights=aligned_zeros(entries),
            shadows=aligned_zeros(VIEWS_AT_ONCE * most_layers * block_columns, HIERARCHY_DEPTH),
        )
