"""The projector for cone beams, or parallel ones that climb, with an upright detector. `strips` explains the method."""

from itertools import product
from typing import Any

import numpy as np
from numba import float32, uint64

from tomoloom.base.arithmetic import ceil_div
from tomoloom.base.jit import inlined, kernel
from tomoloom.base.threads import in_parallel, shares
from tomoloom.base.types import Array
from tomoloom.operators.cpu.footprint import Footprint, footprint_of
from tomoloom.operators.cpu.layout import COPY_NS, aligned_zeros, swap_last_axes
from tomoloom.operators.cpu.paths import PATH, bordered, crossing, trace
from tomoloom.operators.cpu.resample import FIXED_ONE, interpolate, overlap, sum_triangles
from tomoloom.operators.cpu.simd import LANES, Width, accumulate, load, store, width, zeros
from tomoloom.operators.cpu.strips import MOST_STEPS, Box, Layout, columns_seeing, layout_of, rows_of_line
from tomoloom.operators.geometry import Geometry

# These sizes are chosen for speed, which benchmarks/projectors.py measures.
_VIEWS_PER_TASK = 48  # forward
_VIEWS_PER_COPY = 4  # in a task that lays out the pixels for the adjoint
_BLOCKS_PER_TASK = 8  # in the adjoint
_LONG = width(64)  # a line of voxels is taken in long vectors, and its rest in short ones
_SHORT = width(16)

# Rough times, for deciding whether threads are worth waking.
_LINE_NS = 6  # for the weights of a line of voxels in one view
_VOXEL_NS = 0.2  # for applying them to one voxel

_SPILL_VOXELS = 2  # how far a block's strips reach past its edge, beyond half of their length

_STRIP = np.dtype(
    [
        ("pixels", "i8"),  # the offset of the line of pixels whose rays these are
        ("steps", "i8"),
        ("across", "i8"),  # the stride from a step's first line of voxels to its second
        ("first_z", "i8"),  # the voxels from `first_z` to before `end_z` fall near the detector
        ("end_z", "i8"),
        ("row", "f8"),  # voxel z falls on row + rows_per_voxel * z
        ("rows_per_voxel", "f8"),
        ("offsets", "i8", MOST_STEPS),  # of each step's first line of voxels
        ("first_weights", "f4", MOST_STEPS),
        ("second_weights", "f4", MOST_STEPS),
    ],
    align=True,
)
"""A few steps of the rays to one column. Each step falls between two lines of voxels."""


class Cone:
    def __init__(self, geometry: Geometry) -> None:
        self.geometry = geometry
        self.data_shape = geometry.shape
        self.footprint = footprint_of(geometry)
        self.layout = layout_of(geometry, self.footprint)
        nz, ny, nx = geometry.grid.shape
        self._nanoseconds = geometry.shape[0] * ny * nx * (_LINE_NS + _VOXEL_NS * nz)

    def forward(self, image: Array) -> Array:
        data = np.empty(self.data_shape, np.float32)
        voxels = bordered(self.footprint, self.layout.voxel_line)
        swap_last_axes(image.swapaxes(0, 1), self._inside(voxels))
        blocks = self._blocks()

        def project(views: slice) -> None:
            pixels = self.layout.zero_pixels(views.stop - views.start, self.geometry.columns)
            self._sweep(voxels, blocks, pixels, views.start, forward=True)
            self._lengthen(pixels, views)
            self._to_data(pixels, views, data[views])

        in_parallel(project, shares(len(data), _VIEWS_PER_TASK, self._nanoseconds))
        return data

    def adjoint(self, data: Array) -> Array:
        voxels = bordered(self.footprint, self.layout.voxel_line)
        pixels = self.layout.zero_pixels(len(data), self.geometry.columns)

        def lay_out(views: slice) -> None:
            self._to_pixels(data[views], views, pixels[views])
            self._lengthen(pixels[views], views)

        def project(blocks: Array) -> None:
            self._sweep(voxels, blocks, pixels, first_view=0, forward=False)

        in_parallel(lay_out, shares(len(data), _VIEWS_PER_COPY, 2 * COPY_NS * data.size))
        rounds = self._blocks_far_apart()
        for blocks in rounds:
            parts = shares(len(blocks), _BLOCKS_PER_TASK, self._nanoseconds / len(rounds))
            in_parallel(project, [blocks[part] for part in parts])
        image = np.empty(self.geometry.grid.shape, np.float32)
        swap_last_axes(self._inside(voxels), image.swapaxes(0, 1))
        return image

    def _to_data(self, pixels: Array, views: slice, data: Array) -> None:
        """Set some views' data from their pixels in the kernels' layout."""
        swap_last_axes(self.layout.measured(pixels), data)

    def _to_pixels(self, data: Array, views: slice, pixels: Array) -> None:
        """The transpose of `_to_data`."""
        swap_last_axes(data, self.layout.measured(pixels))

    def _inside(self, voxels: Array) -> Array:
        """The (y, x, z) part of `bordered` voxels that holds the image."""
        nz, ny, nx = self.geometry.grid.shape
        margin = self.layout.margin
        return voxels[1 : ny + 1, 1 : nx + 1, margin : margin + nz]

    def _blocks(self) -> Array:
        """The first (y, x) of each block."""
        _, ny, nx = self.geometry.grid.shape
        side = self.layout.block
        return np.array(list(product(range(0, ny, side), range(0, nx, side))))

    def _blocks_far_apart(self) -> list[Array]:
        """The blocks in sets whose members can run together, although each writes up to half a strip past its edges."""
        blocks = self._blocks()
        gap = ceil_div(self.layout.strip + 2 * _SPILL_VOXELS, self.layout.block)
        period = gap + 1
        colors = blocks // self.layout.block % period
        return [blocks[(colors == color).all(axis=1)] for color in product(range(period), repeat=2)]

    def _lengthen(self, pixels: Array, views: slice) -> None:
        part = self.geometry.views(views)
        if part.beam == "parallel":
            no_steps = np.zeros_like(part.u)
            _lengthen_rays(-part.source, no_steps, no_steps, pixels, self.layout.margin, part.rows)
        else:
            _lengthen_rays(part.corner - part.source, part.u, part.v, pixels, self.layout.margin, part.rows)

    def _sweep(self, voxels: Array, blocks: Array, pixels: Array, first_view: int, forward: bool) -> None:
        line = aligned_zeros(self.layout.voxel_line + self.layout.margin + 2 * len(_SHORT))
        _sweep(self.footprint, self.layout, voxels, blocks, pixels, first_view, line, forward)


@kernel
def _lengthen_rays(corner: Array, u: Array, v: Array, pixels: Array, margin: int, rows: int) -> None:
    """Multiply each pixel by its ray's length over its level run. `corner` is the ray to the first pixel."""
    for view in range(len(pixels)):
        for column in range(pixels.shape[1] - 1):
            run = np.hypot(corner[view, 0] + column * u[view, 0], corner[view, 1] + column * u[view, 1])
            first_slope = float32(corner[view, 2] / run)
            slope_per_row = float32(v[view, 2] / run)
            for row in range(rows):
                slope = first_slope + slope_per_row * float32(np.int32(row))
                pixels[view, column, uint64(margin + row)] *= np.sqrt(float32(1) + slope * slope)


@kernel
def _sweep(
    footprint: Footprint,
    layout: Layout,
    voxels: Array,
    blocks: Array,
    pixels: Array,
    first_view: int,
    line: Array,
    forward: bool,
) -> None:
    """Add the projection of some blocks of voxels to the pixels, or do the transpose. `line` is working space."""
    paths = np.empty(footprint.columns, PATH)
    strips = np.empty(footprint.columns, _STRIP)
    for index in range(len(blocks)):
        y0 = blocks[index, 0]
        x0 = blocks[index, 1]
        block = Box(y0, min(y0 + layout.block, footprint.ny), x0, min(x0 + layout.block, footprint.nx))
        for view_in_task in range(len(pixels)):
            view = first_view + view_in_task
            first_column, end_column = columns_seeing(footprint, view, block, 1)
            for column in range(first_column, end_column):
                trace(footprint, view, column, voxels, paths[uint64(column)])
            # Neighboring rays take a strip in turn, while the lines that they share are in the nearest cache.
            for step in range(0, layout.block, layout.strip):
                count = 0
                for column in range(first_column, end_column):
                    strip = strips[uint64(count)]
                    strip.pixels = (view_in_task * pixels.shape[1] + column) * pixels.shape[2] + layout.margin
                    if _plan_strip(footprint, layout, view, paths[uint64(column)], block, step, strip):
                        count += 1
                for number in range(count):
                    if forward:
                        _strip_to_pixels(layout, strips[uint64(number)], voxels, line, pixels)
                    else:
                        _pixels_to_strip(layout, strips[uint64(number)], voxels, line, pixels)


@inlined
def _plan_strip(footprint: Footprint, layout: Layout, view: int, path: Any, block: Box, step: int, strip: Any) -> bool:
    """Fill in the _STRIP of a path that starts `step` steps into a block. False if it is empty or not this block's.

    A strip belongs to the block that holds its middle, or to the nearest one if that is outside the grid.
    """
    if path.along_x:
        start = block.x0 + step
        left, right = block.y0, block.y1
        breadth = footprint.ny
    else:
        start = block.y0 + step
        left, right = block.x0, block.x1
        breadth = footprint.nx
    first = max(start, path.first)
    end = min(start + layout.strip, path.end)
    middle_along = (first + end - 1) / 2
    middle_across = (path.start + middle_along * path.slope) / FIXED_ONE - 1  # a path counts from the border
    if first >= end or not left <= min(max(middle_across, 0), breadth - 1) < right:
        return False

    strip.steps = end - first
    strip.across = path.across
    for i in range(MOST_STEPS):  # a fixed count keeps LLVM from vectorizing so short a loop
        if i == end - first:
            break
        offset, part = crossing(path, first + i)
        strip.offsets[i] = offset
        strip.first_weights[i] = path.length * (float32(FIXED_ONE) - part)
        strip.second_weights[i] = path.length * part

    y = middle_across if path.along_x else middle_along
    x = middle_along if path.along_x else middle_across
    row, rows_per_voxel = rows_of_line(footprint, view, y, x)
    strip.row = row
    strip.rows_per_voxel = rows_per_voxel
    strip.first_z, strip.end_z = overlap(row, rows_per_voxel, rows_per_voxel, layout.rows, layout.nz)
    return True


@inlined
def _strip_to_pixels(layout: Layout, strip: Any, voxels: Array, line: Array, pixels: Array) -> None:
    """Sum a strip's lines of voxels into one, and add that to the pixels, interpolated at their rows."""
    start = layout.margin + max(strip.first_z - 1, 0) // LANES * LANES
    stop = layout.margin + min(strip.end_z + 1, layout.nz)
    rest = _gather(strip, voxels, line, start, stop - len(_LONG) + len(_SHORT), _LONG)
    _gather(strip, voxels, line, rest, stop, _SHORT)
    store(line, stop, zeros(_SHORT))

    voxels_per_row = 1 / strip.rows_per_voxel
    first_row, end_row = overlap(-strip.row * voxels_per_row, voxels_per_row, 1.0, layout.nz, layout.rows)
    position = layout.margin + (first_row - strip.row) * voxels_per_row
    interpolate(line, position, voxels_per_row, 1.0, pixels, strip.pixels + first_row, end_row - first_row, True)


@inlined
def _pixels_to_strip(layout: Layout, strip: Any, voxels: Array, line: Array, pixels: Array) -> None:
    """The transpose of `_strip_to_pixels`."""
    first = layout.margin + strip.first_z
    stop = layout.margin + strip.end_z
    start = first // LANES * LANES
    # Whole vectors are scattered, so the line needs zeros on both sides of its values.
    store(line, start, zeros(_SHORT))
    position = strip.pixels + strip.row + strip.first_z * strip.rows_per_voxel
    sum_triangles(pixels, position, strip.rows_per_voxel, 1.0, line, first, stop - first, False)
    store(line, stop, zeros(_SHORT))

    rest = _scatter(strip, voxels, line, start, stop - len(_LONG) + len(_SHORT), _LONG)
    _scatter(strip, voxels, line, rest, stop, _SHORT)


@inlined
def _gather(strip: Any, voxels: Array, line: Array, z: int, stop: int, lanes: Width) -> int:
    """Set the line to the strip's weighted sum, in vectors that start before `stop`. Returns the next z."""
    while z < stop:
        total = zeros(lanes)
        for i in range(strip.steps):
            total += strip.first_weights[i] * load(voxels, strip.offsets[i] + z, lanes)
            total += strip.second_weights[i] * load(voxels, strip.offsets[i] + strip.across + z, lanes)
        store(line, z, total)
        z += len(lanes)
    return z


@inlined
def _scatter(strip: Any, voxels: Array, line: Array, z: int, stop: int, lanes: Width) -> int:
    """The transpose of `_gather`."""
    while z < stop:
        values = load(line, z, lanes)
        for i in range(strip.steps):
            first = strip.offsets[i] + z
            second = first + strip.across
            accumulate(voxels, first, strip.first_weights[i] * values)
            accumulate(voxels, second, strip.second_weights[i] * values)
        z += len(lanes)
    return z
