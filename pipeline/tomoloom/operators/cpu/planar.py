"""Parallel and fan beams: every slice has the same weights, so each weight is applied to many at once.

Both directions gather. The loops are nested so that what they read stays in the nearest caches.
"""

from typing import Any

import numpy as np
from numba import float32, uint64

from tomoloom.base.jit import inlined, kernel
from tomoloom.base.threads import in_parallel, shares, spans
from tomoloom.base.types import Array
from tomoloom.operators.cpu import symmetry, thin
from tomoloom.operators.cpu.footprint import (
    PATH,
    TILE,
    TILE_AREA,
    Footprint,
    bordered,
    crossing,
    ray_factor,
    tabulate,
    trace,
)
from tomoloom.operators.cpu.layout import swap_last_axes
from tomoloom.operators.cpu.resample import FIXED_ONE
from tomoloom.operators.cpu.simd import LANES, Lanes, Width, aligned_zeros, load, prefetch, store, width, zeros

_WIDTHS = (1, 4, 8, *range(16, 81, LANES))  # each is compiled when first needed
_RAYS, _STEPS, _NEIGHBOR_VIEWS, _VIEWS_PER_TASK = 16, 16, 4, 64
_VIEWS_PER_TABLE, _VIEWS_PER_PASS = 8, 32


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


def _batches(depth: int) -> list[slice]:
    return spans(depth, len(_lanes(-(-depth // -(-depth // _WIDTHS[-1])))))


def _lanes(count: int) -> Width:
    return width(next(lanes for lanes in _WIDTHS if lanes >= count))


def _nanoseconds(footprint: Footprint, lanes: Width) -> float:
    """Roughly, for a batch in either direction."""
    return len(footprint.matrices) * footprint.nx * footprint.ny * (1.5 + len(lanes) / 20)


def _forward_batch(footprint: Footprint, image: Array, data: Array) -> None:
    count, ny, nx = image.shape
    lanes = _lanes(count)
    voxels = bordered(footprint, len(lanes))
    swap_last_axes(image.swapaxes(0, 1), voxels[1 : ny + 1, 1 : nx + 1, :count])

    def project(views: slice) -> None:
        pixels = aligned_zeros(views.stop - views.start, footprint.columns, len(lanes))
        _sum_along_rays(footprint, views.start, voxels, pixels, lanes)
        swap_last_axes(pixels[:, :, :count], data[views])

    in_parallel(project, shares(len(data), _VIEWS_PER_TASK, _nanoseconds(footprint, lanes)))


def _backward_batch(footprint: Footprint, data: Array, image: Array) -> None:
    count, ny, nx = image.shape
    lanes, margin = _lanes(count), footprint.taps
    pixels = aligned_zeros(len(data), footprint.columns + 2 * margin, len(lanes))

    def arrange(views: slice) -> None:
        swap_last_axes(data[views], pixels[views, margin:-margin, :count])
        if not footprint.interpolate:
            _weigh_rays(footprint, views.start, pixels[views], lanes)

    def project(tiles: slice) -> None:
        y0, y1 = tiles.start * TILE, min(tiles.stop * TILE, ny)
        voxels = aligned_zeros(tiles.stop * TILE - y0, -(-nx // TILE) * TILE, len(lanes))
        _sum_over_views(footprint, y0, pixels, voxels, lanes)
        swap_last_axes(voxels[: y1 - y0, :nx, :count], image[:, y0:y1].swapaxes(0, 1))

    in_parallel(arrange, shares(len(data), 16, nanoseconds=2 * pixels.size))
    in_parallel(project, shares(-(-ny // TILE), 4, _nanoseconds(footprint, lanes)))


@kernel
def _sum_along_rays(footprint: Footprint, first_view: int, voxels: Array, pixels: Array, lanes: Width) -> None:
    views, columns, _ = pixels.shape
    paths = np.empty((views, columns), PATH)
    for view in range(views):
        for column in range(columns):
            trace(footprint, first_view + view, column, voxels, paths[view, column])
    for column0 in range(0, columns, _RAYS):
        for step0 in range(0, max(footprint.nx, footprint.ny), _STEPS):
            for view0 in range(0, views, _NEIGHBOR_VIEWS):
                for column in range(column0, min(column0 + _RAYS, columns)):
                    for view in range(view0, min(view0 + _NEIGHBOR_VIEWS, views)):
                        path, to = paths[uint64(view), uint64(column)], (view * columns + column) * len(lanes)
                        first, end = max(path.first, step0), min(path.end, step0 + _STEPS)
                        if first < end:
                            # Between them, the views fetch the voxels of the next steps.
                            ahead, _ = crossing(path, step0 + _STEPS + view % _STEPS)
                            for at in range(ahead, ahead + len(lanes), 16):
                                prefetch(voxels, at)
                            total = _sum_of_steps(voxels, path, first, end, lanes)
                            store(pixels, to, load(pixels, to, lanes) + path.length * total)


@inlined
def _sum_of_steps(voxels: Array, path: Any, first: int, end: int, lanes: Width) -> Lanes:
    total = zeros(lanes)
    for step in range(first, end):
        at, far = crossing(path, step)
        total = _add_two(total, voxels, at, float32(FIXED_ONE) - far, at + path.across, far, lanes)
    return total


@kernel
def _weigh_rays(footprint: Footprint, first_view: int, pixels: Array, lanes: Width) -> None:
    for view in range(len(pixels)):
        for column in range(footprint.columns):
            at = (view * pixels.shape[1] + footprint.taps + column) * len(lanes)
            store(pixels, at, ray_factor(footprint, first_view + view, column) * load(pixels, at, lanes))


@kernel
def _sum_over_views(footprint: Footprint, first_y: int, pixels: Array, voxels: Array, lanes: Width) -> None:
    columns = np.empty(_VIEWS_PER_TABLE * footprint.taps * TILE_AREA, np.int32)
    weights = np.empty(len(columns), np.float32)
    height, nx, _ = voxels.shape
    views, stride, _ = pixels.shape
    for start in range(0, views, _VIEWS_PER_PASS):
        for x0 in range(0, nx, TILE):
            for y0 in range(0, height, TILE):
                for view0 in range(start, min(start + _VIEWS_PER_PASS, views), _VIEWS_PER_TABLE):
                    taps = 0
                    for view in range(view0, min(view0 + _VIEWS_PER_TABLE, views)):
                        origin = (view - view0) * stride + footprint.taps
                        taps = tabulate(footprint, view, first_y + y0, x0, columns, weights, taps, origin, len(lanes))
                    _add_to_tile(voxels, y0, x0, pixels[view0], columns, weights, taps, lanes)


@inlined
def _add_to_tile(
    voxels: Array, y0: int, x0: int, pixels: Array, columns: Array, weights: Array, taps: int, lanes: Width
) -> None:
    for spare in range(taps * TILE_AREA, (taps + taps % 2) * TILE_AREA):
        columns[spare], weights[spare] = 0, 0
    for voxel in range(TILE_AREA):
        at = ((y0 + voxel // TILE) * voxels.shape[1] + x0 + voxel % TILE) * len(lanes)
        total = zeros(lanes)
        for pair in range((taps + 1) // 2):
            i, j = uint64(2 * pair * TILE_AREA + voxel), uint64((2 * pair + 1) * TILE_AREA + voxel)
            total = _add_two(total, pixels, columns[i], weights[i], columns[j], weights[j], lanes)
        store(voxels, at, load(voxels, at, lanes) + total)


@inlined
def _add_two(
    total: Lanes, values: Array, one: int, weight: float, other: int, other_weight: float, lanes: Width
) -> Lanes:
    if len(lanes) > 4 * LANES:
        return total + weight * load(values, one, lanes) + other_weight * load(values, other, lanes)
    # With few registers at work, the running sum should wait for one addition and not for two multiplications.
    return total + (weight * load(values, one, lanes) + other_weight * load(values, other, lanes))
