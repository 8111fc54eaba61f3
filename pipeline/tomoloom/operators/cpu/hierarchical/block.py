"""Back-projects a block's merged views (see `merge`) onto its voxels.

The voxels are sorted into a few layers by their depth in a view. All columns are resampled along z for each layer with
the same weights, and each line of voxels then adds the two columns of its layer that it falls between.
"""

from typing import NamedTuple

import numpy as np

from tomoloom.base.jit import inlined, kernel
from tomoloom.base.types import Array
from tomoloom.operators.cpu.footprint import COLUMN, DEPTH, Footprint, ray
from tomoloom.operators.cpu.hierarchical.merge import center_of, half_width
from tomoloom.operators.cpu.resample import cubic_weights
from tomoloom.operators.cpu.simd import Lanes, counting, floor, load, maximum, minimum, store, store_ints, width, zeros
from tomoloom.operators.cpu.sizes import HIERARCHY_BLOCK, HIERARCHY_DEPTH, HIERARCHY_LANES
from tomoloom.operators.cpu.strips import Box, on_detector

# benchmarks/fdk.py measures the speed, the edges and the noise that these give.
VIEWS_AT_ONCE = 6
_SHARPNESS = 1.15  # see `cubic_weights`

_ROW = width(HIERARCHY_BLOCK)
_SLICES = width(HIERARCHY_DEPTH)
_LANES = width(HIERARCHY_LANES)
_AREA = HIERARCHY_BLOCK**2

LAYERS = np.dtype(
    [
        ("count", "i8"),
        ("reach", "i8"),  # the columns that are in use on each side of the middle one
        ("first_depth", "f8"),  # in the middle of the first layer
        ("thickness", "f8"),
        ("tile_depth", "f8"),  # of the tile's center
    ]
)
"""A block in one view."""


class Views(NamedTuple):
    """What all blocks share."""

    footprint: Footprint
    source_slices: Array
    """For each view, the slice that is level with the source."""
    halo: int
    """The sample of a merged view that the first slice has at the tile's center."""
    layer_depth: float
    """The thickest that a layer may be."""
    is_squared: bool
    """Whether a view counts by the magnification squared, or just by the magnification."""


class Work(NamedTuple):
    """Room for VIEWS_AT_ONCE views."""

    layers: Array
    offsets: Array
    """(view, voxel): where the left one of its two columns lies in `shadows`."""
    left_weights: Array
    right_weights: Array
    shadows: Array
    """(column, z): the resampled columns of all layers, one after another."""


@kernel
def add_views(
    views: Views, merged: Array, tile: Box, block: Box, nz: int, is_linear: bool, work: Work, voxels: Array
) -> None:
    """Add to a block's part of the tile's (y, x, z) voxels. Interpolation along z `is_linear`, or else cubic."""
    for first_view in range(0, len(merged), VIEWS_AT_ONCE):
        count = min(VIEWS_AT_ONCE, len(merged) - first_view)
        shadow = 0
        for slot in range(count):
            layers = work.layers[slot]
            _sort_into_layers(views, first_view + slot, tile, block, layers)
            _tabulate(views, first_view + slot, block, work, slot, shadow)
            shadow += layers.count * (2 * layers.reach + 1)

        for z in range(0, nz, HIERARCHY_DEPTH):
            shadow = 0
            for slot in range(count):
                layers = work.layers[slot]
                for layer in range(layers.count):
                    scale = layers.tile_depth / (layers.first_depth + layer * layers.thickness)
                    _resample(
                        views, merged, first_view + slot, layers.reach, scale, z, nz, is_linear, work.shadows, shadow
                    )
                    shadow += 2 * layers.reach + 1
            _add_shadows(work, count, tile, block, z, voxels)


@inlined
def _sort_into_layers(views: Views, view: int, tile: Box, block: Box, layers: Array) -> None:
    footprint = views.footprint
    tile_y, tile_x = center_of(tile)
    y, x = center_of(block)
    _, tile_magnification = on_detector(footprint, view, COLUMN, tile_y, tile_x)
    _, magnification = on_detector(footprint, view, COLUMN, y, x)
    extent = abs(footprint.matrices[view, DEPTH, 0]) * (block.x1 - block.x0)
    extent += abs(footprint.matrices[view, DEPTH, 1]) * (block.y1 - block.y0)
    layers["count"] = int(extent / views.layer_depth) + 1
    layers["reach"] = half_width(footprint, view, block)
    layers["thickness"] = extent / layers["count"]
    layers["first_depth"] = 1 / magnification - (extent - layers["thickness"]) / 2
    layers["tile_depth"] = 1 / tile_magnification


@inlined
def _tabulate(views: Views, view: int, block: Box, work: Work, slot: int, first_shadow: int) -> None:
    """Fill in a view's offsets and weights. Places and columns are counted from the block's center."""
    footprint = views.footprint
    layers = work.layers[slot]
    center_y, center_x = center_of(block)
    middle, center_magnification = on_detector(footprint, view, COLUMN, center_y, center_x)
    a, b, _ = ray(footprint, view, middle)
    x = minimum(counting(_ROW), block.x1 - block.x0 - 1) + (block.x0 - center_x)
    for row in range(block.y1 - block.y0):
        y = block.y0 + row - center_y
        farther = footprint.matrices[view, DEPTH, 0] * x + footprint.matrices[view, DEPTH, 1] * y
        magnification = 1 / (farther + 1 / center_magnification)
        position = (a * x + b * y) * magnification
        column = floor(position)
        layer = floor(farther * (1 / layers.thickness) + layers.count / 2)
        layer = minimum(maximum(layer, 0), layers.count - 1)
        shadow = layer * (2 * layers.reach + 1) + column + (first_shadow + layers.reach)

        weight = magnification * magnification if views.is_squared else magnification
        right_weight = weight * (position - column)
        entry = slot * _AREA + row * HIERARCHY_BLOCK
        store_ints(work.offsets, entry, shadow * HIERARCHY_DEPTH)
        store(work.left_weights, entry, weight - right_weight)
        store(work.right_weights, entry, right_weight)


@inlined
def _resample(
    views: Views,
    merged: Array,
    view: int,
    reach: int,
    scale: float,
    z: int,
    nz: int,
    is_linear: bool,
    shadows: Array,
    shadow: int,
) -> None:
    """Resample a view's columns for the slices from z on, stretched about the source's height by `scale`.

    The scale is near 1. So each lane lies less than two samples past where it would be in a plain load, and five loads
    hold the four taps of all lanes.
    """
    _, columns, line = merged.shape
    source = views.source_slices[view]
    for first in range(z, min(z + HIERARCHY_DEPTH, nz), HIERARCHY_LANES):
        position = views.halo + source + (first - source) * scale
        start = np.floor(position + min(scale - 1, 0) * (HIERARCHY_LANES - 1))
        past = counting(_LANES) * (scale - 1) + (position - start)
        # For any lane, one of the two sets of weights is just a 1 for the middle load, which is taken off again.
        low = _weights(minimum(past, 1), is_linear)
        high = _weights(maximum(past - 1, 0), is_linear)
        weights = (low[0], low[1] + high[0], low[2] + high[1] - 1, low[3] + high[2], high[3])

        offset = (view * columns + columns // 2 - reach) * line + int(start) - 1
        to = shadow * HIERARCHY_DEPTH + first - z
        for _ in range(2 * reach + 1):
            total = weights[0] * load(merged, offset, _LANES)
            total += weights[1] * load(merged, offset + 1, _LANES)
            total += weights[2] * load(merged, offset + 2, _LANES)
            total += weights[3] * load(merged, offset + 3, _LANES)
            total += weights[4] * load(merged, offset + 4, _LANES)
            store(shadows, to, total)
            offset += line
            to += HIERARCHY_DEPTH


@inlined
def _weights(part: Lanes, is_linear: bool) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    if is_linear:
        return zeros(_LANES), 1 - part, part, zeros(_LANES)
    return cubic_weights(part, _SHARPNESS)


@inlined
def _add_shadows(work: Work, count: int, tile: Box, block: Box, z: int, voxels: Array) -> None:
    _, voxel_columns, line = voxels.shape
    for row in range(block.y1 - block.y0):
        first_line = (block.y0 - tile.y0 + row) * voxel_columns + block.x0 - tile.x0
        for x in range(block.x1 - block.x0):
            place = (first_line + x) * line + z
            total = load(voxels, place, _SLICES)
            for slot in range(count):
                entry = np.uint64(slot * _AREA + row * HIERARCHY_BLOCK + x)
                offset = work.offsets[entry]
                total += work.left_weights[entry] * load(work.shadows, offset, _SLICES)
                total += work.right_weights[entry] * load(work.shadows, offset + HIERARCHY_DEPTH, _SLICES)
            store(voxels, place, total)
