"""Joseph's weights (see `footprint`), voxel by voxel: the columns that each voxel of a square tile touches."""

from typing import NamedTuple

import numpy as np

from tomoloom.base.jit import inlined
from tomoloom.base.types import Array
from tomoloom.operators.cpu.footprint import DEPTH, Footprint, ray, step_length
from tomoloom.operators.cpu.simd import Lanes, absolute, counting, floor, maximum, minimum, store, store_ints, width
from tomoloom.operators.geometry import ROUNDING

TILE = 8  # voxels along a side, so that two rows fill the widest register
TILE_AREA = TILE * TILE
_TWO_ROWS = width(2 * TILE)


class Table(NamedTuple):
    """Flat (tap, voxel) arrays for one tile. The taps of several views follow each other."""

    offsets: Array
    """Where each tap finds its pixels."""
    weights: Array


class _Shadow(NamedTuple):
    """A tile in one view.

    Voxels are counted from the tile's first, and columns from the one that this falls on. That keeps float32 exact
    enough on any detector.
    """

    a: float
    b: float
    c: float
    """(a, b, c) is the ray to column 0."""
    depth: float
    """Of the first voxel."""
    first_column: float
    """Column 0, as the detector counts it."""
    lowest: float
    highest: float
    """A voxel's first tap is held between these columns, so that taps that miss the detector fall on its margins."""
    offset: float
    """Of column 0's pixels."""
    stride: int
    """From a column's pixels to the next column's."""


@inlined
def ray_factor(footprint: Footprint, view: int, column: int) -> float:
    """The part of a weight that depends on the ray alone. `tabulate` leaves it out."""
    a, b, _ = ray(footprint, view, column)
    return step_length(footprint, a, b) / max(abs(a), abs(b))


@inlined
def tabulate(
    footprint: Footprint, view: int, y0: int, x0: int, table: Table, first_tap: int, origin: int, stride: int
) -> int:
    """Add one view's taps to the table of the tile at (y0, x0), from `first_tap` on. Returns how many it added.

    The detector's column j has the offset (origin + j) * stride.
    """
    depth_per_x = footprint.matrices[view, DEPTH, 0]
    depth_per_y = footprint.matrices[view, DEPTH, 1]
    depth = footprint.matrices[view, DEPTH, 3] + depth_per_x * x0 + depth_per_y * y0
    a, b, c = ray(footprint, view, 0)
    column = np.floor((a * x0 + b * y0 + c) / depth)
    a, b, c = ray(footprint, view, column)
    c += a * x0 + b * y0
    lowest = -footprint.taps - column
    highest = footprint.columns - column
    shadow = _Shadow(a, b, c, depth, column, lowest, highest, (column + origin) * stride, stride)

    if depth_per_x == 0 and depth_per_y == 0:
        return _tabulate_parallel(footprint, shadow, table, first_tap)
    last_x = min(TILE, footprint.nx - x0) - 1
    last_y = min(TILE, footprint.ny - y0) - 1
    return _tabulate_fan(footprint, shadow, depth_per_x, depth_per_y, last_x, last_y, table, first_tap)


@inlined
def _tabulate_parallel(footprint: Footprint, shadow: _Shadow, table: Table, first_tap: int) -> int:
    """All rays have the same (a, b), and the depth is 1."""
    a, b, c = shadow.a, shadow.b, shadow.c
    reach = 1.0 if footprint.interpolate else max(abs(a), abs(b))
    shadow_middle = shadow.first_column + (a + b) * (TILE - 1) / 2  # up to a column too low, as `first_column` is
    shadow_width = (abs(a) + abs(b)) * (TILE - 1)
    if abs(shadow_middle - (footprint.columns - 2) / 2) > (footprint.columns + shadow_width) / 2 + reach:
        return 0  # the shadow misses the detector

    taps = int(np.ceil(2 * reach - ROUNDING))
    for tap in range(taps):
        for row in range(0, TILE, 2):
            x, y = _two_rows(row, TILE, TILE)
            position = a * x + (b * y + c)
            first_touched = floor(position + (1 - reach))
            column = minimum(maximum(first_touched, shadow.lowest), shadow.highest) + tap
            entry = (first_tap + tap) * TILE_AREA + row * TILE
            store(table.weights, entry, maximum(reach - absolute(position - column), 0))
            store_ints(table.offsets, entry, column * shadow.stride + shadow.offset)
    return taps


@inlined
def _tabulate_fan(
    footprint: Footprint,
    shadow: _Shadow,
    depth_per_x: float,
    depth_per_y: float,
    last_x: int,
    last_y: int,
    table: Table,
    first_tap: int,
) -> int:
    """Voxels past `last_x` or `last_y` are outside the grid, and may be behind the source. They repeat the last."""
    a, b, c = shadow.a, shadow.b, shadow.c
    reach = 1.0
    taps = 2
    if not footprint.interpolate:
        # `reach` bounds max(|a|, |b|) over the detector's rays that can touch this tile.
        least_depth = shadow.depth + min(depth_per_x * last_x, 0) + min(depth_per_y * last_y, 0)
        columns = TILE * footprint.taps + 1
        near_tile = max(abs(a) + columns * abs(depth_per_x), abs(b) + columns * abs(depth_per_y))
        reach = min(near_tile, footprint.taps * least_depth / 2)
        taps = int(np.ceil(2 * reach / least_depth - ROUNDING))

    for row in range(0, TILE, 2):
        x, y = _two_rows(row, last_x, last_y)
        scaled_position = a * x + b * y + c  # the voxel's column times its depth
        depth = shadow.depth + depth_per_x * x + depth_per_y * y
        magnification = 1 / depth
        if footprint.interpolate:
            first_touched = scaled_position * magnification
        else:
            first_touched = (scaled_position - reach) * magnification + 1
        column = minimum(maximum(floor(first_touched), shadow.lowest), shadow.highest)
        for entry in range(first_tap * TILE_AREA + row * TILE, (first_tap + taps) * TILE_AREA, TILE_AREA):
            distance = absolute(scaled_position - column * depth)  # |a x + b y + c| for this column's ray
            if footprint.interpolate:
                weight = (depth - distance) * magnification * magnification * magnification
            else:
                weight = maximum(absolute(a - column * depth_per_x), absolute(b - column * depth_per_y)) - distance
            store(table.weights, entry, maximum(weight, 0))
            store_ints(table.offsets, entry, column * shadow.stride + shadow.offset)
            column += 1
    return taps


@inlined
def _two_rows(first_row: int, last_x: int, last_y: int) -> tuple[Lanes, Lanes]:
    """x and y of the voxels in two rows of a tile, held at or below these limits."""
    row = floor(counting(_TWO_ROWS) * (1 / TILE))
    x = counting(_TWO_ROWS) - TILE * row
    return minimum(x, last_x), minimum(row + first_row, last_y)
