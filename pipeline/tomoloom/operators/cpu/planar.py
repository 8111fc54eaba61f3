"""Parallel and fan beams: every slice has the same weights, so each weight is applied to a vector of slices.

Both directions gather: a ray sums its voxels, and a voxel sums its pixels. The loops are nested so that what they
read stays in the nearest caches.
"""

from typing import Any

import numpy as np
from numba import float32, uint64

from tomoloom.base.arithmetic import ceil_div, round_up
from tomoloom.base.jit import inlined, kernel
from tomoloom.base.threads import in_parallel, shares, spans
from tomoloom.base.types import Array
from tomoloom.operators.cpu import symmetry, thin
from tomoloom.operators.cpu.footprint import Footprint
from tomoloom.operators.cpu.layout import CACHE_LINE, COPY_NS, aligned_zeros, swap_last_axes
from tomoloom.operators.cpu.paths import PATH, bordered, crossing, trace
from tomoloom.operators.cpu.resample import FIXED_ONE
from tomoloom.operators.cpu.simd import LANES, Lanes, Width, accumulate, load, prefetch, store, width, zeros
from tomoloom.operators.cpu.tables import TILE, TILE_AREA, Table, ray_factor, tabulate

# These sizes are chosen for speed, which benchmarks/projectors.py measures.
_MOST_SLICES = 80  # in a batch
_WIDTHS = (1, 4, 8, *range(16, _MOST_SLICES + 1, LANES))  # each is compiled when first needed
_FEW_REGISTERS = 4  # see `_add_two`
# Forward:
_VIEWS_PER_TASK = 64
_COLUMNS_PER_BUNDLE = 16  # a bundle of neighboring rays takes a stretch of steps while its voxels are in the cache
_VIEWS_PER_BUNDLE = 4
_STEPS_PER_STRETCH = 16
# Backward:
_VIEWS_PER_COPY = 16  # in a task that lays out the pixels
_TILE_ROWS_PER_TASK = 4
_VIEWS_PER_PASS = 32  # over a task's tiles
_VIEWS_PER_TABLE = 8

# Rough times, for deciding whether threads are worth waking.
_WEIGHT_NS = 1.5  # for a voxel's weights in one view
_SLICE_NS = 0.05  # for applying them to one slice


def forward(footprint: Footprint, image: Array) -> Array:
    """(z, y, x) to (view, z, column)."""
    if folded := symmetry.fold(footprint, len(image)):
        return folded.gather_data(_forward(folded.footprint, folded.spread_image(image)))
    return _forward(footprint, image)


def backward(footprint: Footprint, data: Array) -> Array:
    """(view, z, column) to (z, y, x)."""
    if folded := symmetry.fold(footprint, data.shape[1]):
        return folded.gather_image(_backward(folded.footprint, folded.spread_data(data)))
    return _backward(footprint, data)


def _forward(footprint: Footprint, image: Array) -> Array:
    data = np.empty((len(footprint.matrices), len(image), footprint.columns), np.float32)
    project = thin.forward if thin.suits(footprint, len(image)) else _forward_batch
    for slices in _batches(len(image)):
        project(footprint, image[slices], data[:, slices])
    return data


def _backward(footprint: Footprint, data: Array) -> Array:
    image = np.empty((data.shape[1], footprint.ny, footprint.nx), np.float32)
    project = thin.backward if thin.suits(footprint, len(image)) else _backward_batch
    for slices in _batches(len(image)):
        project(footprint, data[:, slices], image[slices])
    return image


def _batches(nz: int) -> list[slice]:
    """As few batches of slices as can be. They are about equal, and all but the last fill their vectors."""
    count = ceil_div(nz, _MOST_SLICES)
    return spans(nz, len(_width_for(ceil_div(nz, count))))


def _width_for(nz: int) -> Width:
    return width(min(lanes for lanes in _WIDTHS if lanes >= nz))


def _nanoseconds(footprint: Footprint, lanes: Width) -> float:
    """Roughly the time of a batch, in either direction."""
    return len(footprint.matrices) * footprint.nx * footprint.ny * (_WEIGHT_NS + _SLICE_NS * len(lanes))


def _forward_batch(footprint: Footprint, image: Array, data: Array) -> None:
    nz, ny, nx = image.shape
    lanes = _width_for(nz)
    voxels = bordered(footprint, len(lanes))
    swap_last_axes(image.swapaxes(0, 1), voxels[1 : ny + 1, 1 : nx + 1, :nz])

    def project(views: slice) -> None:
        pixels = aligned_zeros(views.stop - views.start, footprint.columns, len(lanes))
        _sum_along_rays(footprint, views.start, voxels, pixels, lanes)
        swap_last_axes(pixels[:, :, :nz], data[views])

    in_parallel(project, shares(len(data), _VIEWS_PER_TASK, _nanoseconds(footprint, lanes)))


def _backward_batch(footprint: Footprint, data: Array, image: Array) -> None:
    nz, ny, nx = image.shape
    lanes = _width_for(nz)
    margin = footprint.taps
    pixels = aligned_zeros(len(data), footprint.columns + 2 * margin, len(lanes))

    def lay_out(views: slice) -> None:
        swap_last_axes(data[views], pixels[views, margin:-margin, :nz])
        if not footprint.interpolate:
            _weigh_rays(footprint, views.start, pixels[views], lanes)

    def project(tile_rows: slice) -> None:
        y0 = tile_rows.start * TILE
        y1 = min(tile_rows.stop * TILE, ny)
        voxels = aligned_zeros(round_up(y1 - y0, TILE), round_up(nx, TILE), len(lanes))
        _sum_over_views(footprint, y0, pixels, voxels, lanes)
        swap_last_axes(voxels[: y1 - y0, :nx, :nz], image[:, y0:y1].swapaxes(0, 1))

    in_parallel(lay_out, shares(len(data), _VIEWS_PER_COPY, 2 * COPY_NS * pixels.size))
    in_parallel(project, shares(ceil_div(ny, TILE), _TILE_ROWS_PER_TASK, _nanoseconds(footprint, lanes)))


@kernel
def _sum_along_rays(footprint: Footprint, first_view: int, voxels: Array, pixels: Array, lanes: Width) -> None:
    """Add the line integrals of `bordered` voxels to (view, column, z) pixels."""
    views, columns, _ = pixels.shape
    paths = np.empty((views, columns), PATH)
    for view in range(views):
        for column in range(columns):
            trace(footprint, first_view + view, column, voxels, paths[view, column])

    for column0 in range(0, columns, _COLUMNS_PER_BUNDLE):
        for step0 in range(0, max(footprint.nx, footprint.ny), _STEPS_PER_STRETCH):
            for view0 in range(0, views, _VIEWS_PER_BUNDLE):
                for column in range(column0, min(column0 + _COLUMNS_PER_BUNDLE, columns)):
                    for view in range(view0, min(view0 + _VIEWS_PER_BUNDLE, views)):
                        path = paths[uint64(view), uint64(column)]
                        first = max(path.first, step0)
                        end = min(path.end, step0 + _STEPS_PER_STRETCH)
                        if first >= end:
                            continue
                        # Each view fetches another step of the next stretch, so together they fetch them all.
                        ahead, _ = crossing(path, step0 + _STEPS_PER_STRETCH + view % _STEPS_PER_STRETCH)
                        for offset in range(ahead, ahead + len(lanes), CACHE_LINE):
                            prefetch(voxels, offset)
                        total = _sum_of_steps(voxels, path, first, end, lanes)
                        accumulate(pixels, (view * columns + column) * len(lanes), path.length * total)


@inlined
def _sum_of_steps(voxels: Array, path: Any, first: int, end: int, lanes: Width) -> Lanes:
    total = zeros(lanes)
    for step in range(first, end):
        offset, part = crossing(path, step)
        total = _add_two(total, voxels, offset, float32(FIXED_ONE) - part, offset + path.across, part, lanes)
    return total


@kernel
def _weigh_rays(footprint: Footprint, first_view: int, pixels: Array, lanes: Width) -> None:
    """Multiply each pixel by its `ray_factor`."""
    for view in range(len(pixels)):
        for column in range(footprint.columns):
            offset = (view * pixels.shape[1] + footprint.taps + column) * len(lanes)
            store(pixels, offset, ray_factor(footprint, first_view + view, column) * load(pixels, offset, lanes))


@kernel
def _sum_over_views(footprint: Footprint, first_y: int, pixels: Array, voxels: Array, lanes: Width) -> None:
    """Add the back-projection of (view, column, z) pixels to (y, x, z) voxels, which are the rows from `first_y` on."""
    entries = _VIEWS_PER_TABLE * footprint.taps * TILE_AREA
    table = Table(np.empty(entries, np.int32), np.empty(entries, np.float32))
    height, nx, _ = voxels.shape
    views, padded_columns, _ = pixels.shape
    for pass_start in range(0, views, _VIEWS_PER_PASS):
        pass_stop = min(pass_start + _VIEWS_PER_PASS, views)
        for x0 in range(0, nx, TILE):
            for y0 in range(0, height, TILE):
                for view0 in range(pass_start, pass_stop, _VIEWS_PER_TABLE):
                    taps = 0
                    for view in range(view0, min(view0 + _VIEWS_PER_TABLE, views)):
                        origin = (view - view0) * padded_columns + footprint.taps
                        taps += tabulate(footprint, view, first_y + y0, x0, table, taps, origin, len(lanes))
                    _add_to_tile(voxels, y0, x0, pixels[view0], table, taps, lanes)


@inlined
def _add_to_tile(voxels: Array, y0: int, x0: int, pixels: Array, table: Table, taps: int, lanes: Width) -> None:
    """The taps are taken in pairs, so an odd last one gets a partner of no weight."""
    offsets, weights = table
    pairs = (taps + 1) // 2
    for entry in range(taps * TILE_AREA, 2 * pairs * TILE_AREA):
        offsets[entry] = 0
        weights[entry] = 0
    for voxel in range(TILE_AREA):
        total = zeros(lanes)
        for pair in range(pairs):
            one = uint64(2 * pair * TILE_AREA + voxel)
            other = uint64((2 * pair + 1) * TILE_AREA + voxel)
            total = _add_two(total, pixels, offsets[one], weights[one], offsets[other], weights[other], lanes)
        y = y0 + voxel // TILE
        x = x0 + voxel % TILE
        accumulate(voxels, (y * voxels.shape[1] + x) * len(lanes), total)


@inlined
def _add_two(
    total: Lanes, values: Array, one: int, weight: float, other: int, other_weight: float, lanes: Width
) -> Lanes:
    """`total` plus the weighted values at two offsets."""
    if len(lanes) > _FEW_REGISTERS * LANES:
        return total + weight * load(values, one, lanes) + other_weight * load(values, other, lanes)
    # With few registers at work, the running sum should wait for one addition and not for two multiplications.
    return total + (weight * load(values, one, lanes) + other_weight * load(values, other, lanes))
