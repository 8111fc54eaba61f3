"""Cone beams with an upright detector.

The rays of one detector column lie in one upright plane, so they share their weights within a slice, and
whole lines of voxels along z are summed at once. Only the stretch from z to rows changes along the way.
It changes slowly, so a strip of a few steps shares one resampling: the rays rise as a staircase, which
stays within about a third of a voxel of the steepest true ray.
"""

from itertools import product
from typing import Any, NamedTuple

import numpy as np
from numba import float32, uint64

from tomoloom.base.jit import inlined, kernel
from tomoloom.base.threads import in_parallel, shares
from tomoloom.base.types import Array
from tomoloom.operators.cpu.footprint import PATH, Footprint, bordered, crossing, footprint_of, trace
from tomoloom.operators.cpu.layout import swap_last_axes
from tomoloom.operators.cpu.resample import FIXED_ONE, interpolate, margin, overlap, sum_triangles
from tomoloom.operators.cpu.simd import LANES, Width, aligned_zeros, load, store, width, zeros
from tomoloom.operators.geometry import Geometry

_MOST_STEPS = 12
_STAIR_VOXELS = {6: 0.35, _MOST_STEPS: 0.12}  # how far a strip of up to so many steps may stray from its rays
_BLOCK_VALUES = 40_000  # a block of voxel lines shares the second-level cache with the pixels
_VIEWS_PER_TASK = 48
_LONG, _SHORT = width(64), width(16)
_STRIP = np.dtype(
    [
        *((name, "i8") for name in ("line", "steps", "across", "low", "high")),
        ("row", "f8"),
        ("zoom", "f8"),
        ("offsets", "i8", _MOST_STEPS),
        ("near", "f4", _MOST_STEPS),
        ("far", "f4", _MOST_STEPS),
    ],
    align=True,
)
"""A few steps of the rays of one `line` of pixels. Each step weighs the line of voxels at its offset and the one
`across` from it. Voxel z falls on row + zoom * z, which is near the detector from `low` to before `high`."""


class Layout(NamedTuple):
    nz: int
    rows: int
    margin: int
    """The zeros before each line of voxels or pixels."""
    strip: int
    """The steps that share one resampling."""
    block: int


class Cone:
    def __init__(self, geometry: Geometry) -> None:
        self.geometry, grid = geometry, geometry.grid
        self.footprint = footprint_of(geometry)
        rise = 1.2 * geometry.cone_slope * max(grid.voxel_mm[1:]) / grid.voxel_mm[0]  # in an average step
        strip = max(min(int(1 + 2 * stray / (rise + 1e-9)), steps) for steps, stray in _STAIR_VOXELS.items())
        self.margin = margin(self.footprint.matrices[:, 0, 2].max() / self.footprint.nearest)
        self.block = strip * round(np.clip((_BLOCK_VALUES / grid.shape[0]) ** 0.5, 12, 24) / strip)
        self.layout = Layout(int(grid.shape[0]), int(geometry.rows), self.margin, strip, self.block)
        self._nanoseconds = geometry.shape[0] * grid.shape[1] * grid.shape[2] * (6 + grid.shape[0] / 5)  # roughly

    def forward(self, image: Array) -> Array:
        data = np.empty(self.geometry.shape, np.float32)
        voxels = bordered(self.footprint, self.line(len(image)))
        swap_last_axes(image.swapaxes(0, 1), self._image(voxels))

        def project(views: slice) -> None:
            pixels = self.pixels(views.stop - views.start)
            self._sweep(voxels, pixels, views.start, self._blocks(), forward=True)
            self._lengthen(pixels, views)
            swap_last_axes(self.data(pixels), data[views])

        in_parallel(project, shares(len(data), _VIEWS_PER_TASK, self._nanoseconds))
        return data

    def adjoint(self, data: Array) -> Array:
        voxels, pixels = (bordered(self.footprint, self.line(self.geometry.grid.shape[0])), self.pixels(len(data)))

        def arrange(views: slice) -> None:
            swap_last_axes(data[views], self.data(pixels[views]))
            self._lengthen(pixels[views], views)

        in_parallel(arrange, shares(len(data), 4, nanoseconds=2 * data.size))
        # A block writes up to half a strip past its edges, so blocks that are near each other never run together.
        blocks, period = self._blocks(), 1 + -(-(self.layout.strip + 4) // self.block)
        for color in product(range(period), repeat=2):
            apart = blocks[(blocks // self.block % period == color).all(axis=1)]
            in_parallel(
                lambda part: self._sweep(voxels, pixels, 0, part, forward=False),
                [apart[part] for part in shares(len(apart), 8, self._nanoseconds / period**2)],
            )
        image = np.empty(self.geometry.grid.shape, np.float32)
        swap_last_axes(self._image(voxels), image.swapaxes(0, 1))
        return image

    def line(self, length: int) -> int:
        """Room for a line after its zero margin. An odd number of cache lines spreads lines over the cache."""
        return (-(-(self.margin + length) // 16) | 1) * 16

    def pixels(self, views: int) -> Array:
        return aligned_zeros(views, self.geometry.columns + 1, self.line(self.geometry.rows))

    def data(self, pixels: Array) -> Array:
        return pixels[:, :-1, self.margin : self.margin + self.geometry.rows]

    def _image(self, voxels: Array) -> Array:
        nz, ny, nx = self.geometry.grid.shape
        return voxels[1 : ny + 1, 1 : nx + 1, self.margin : self.margin + nz]

    def _blocks(self) -> Array:
        return np.array(list(product(*(range(0, size, self.block) for size in self.geometry.grid.shape[1:]))))

    def _lengthen(self, pixels: Array, views: slice) -> None:
        part = self.geometry.views(views)
        _lengthen_rays(part.corner - part.source, part.u, part.v, pixels, self.margin, part.rows)

    def _sweep(self, voxels: Array, pixels: Array, first_view: int, blocks: Array, forward: bool) -> None:
        sums = aligned_zeros(voxels.shape[2] + self.margin + 2 * len(_SHORT))
        _sweep(self.footprint, self.layout, voxels, blocks, pixels, first_view, sums, forward)


@kernel
def _lengthen_rays(corner: Array, u: Array, v: Array, pixels: Array, margin: int, rows: int) -> None:
    """A step is longer, the steeper its ray rises out of the slice."""
    for view in range(len(pixels)):
        for column in range(pixels.shape[1] - 1):
            run = np.hypot(corner[view, 0] + column * u[view, 0], corner[view, 1] + column * u[view, 1])
            slope, per_row = float32(corner[view, 2] / run), float32(v[view, 2] / run)
            for row in range(rows):
                rise = slope + per_row * float32(np.int32(row))
                pixels[view, column, uint64(margin + row)] *= np.sqrt(float32(1) + rise * rise)


@inlined
def on_detector(matrices: Array, view: int, axis: int, y: float, x: float) -> tuple[float, float]:
    """The row (axis 0) or column (1) of a line's first voxel, and the magnification."""
    zoom = 1 / (matrices[view, 2, 0] * x + matrices[view, 2, 1] * y + matrices[view, 2, 3])
    return (matrices[view, axis, 0] * x + matrices[view, axis, 1] * y + matrices[view, axis, 3]) * zoom, zoom


@inlined
def columns_seeing(footprint: Footprint, view: int, y0: float, y1: float, x0: float, x1: float) -> tuple[int, int]:
    low, high = np.inf, -np.inf
    for y, x in ((y0, x0), (y0, x1), (y1, x0), (y1, x1)):
        column, _ = on_detector(footprint.matrices, view, 1, y, x)
        low, high = min(low, column), max(high, column)
    return int(max(low, 0)), int(min(high + 2, footprint.columns))


@inlined
def stretch(matrices: Array, view: int, y: float, x: float) -> tuple[float, float]:
    """The row on which a line's first voxel falls, and the rows per voxel."""
    row, zoom = on_detector(matrices, view, 0, y, x)
    return row, zoom * matrices[view, 0, 2]


@kernel
def _sweep(
    footprint: Footprint,
    layout: Layout,
    voxels: Array,
    blocks: Array,
    pixels: Array,
    first_view: int,
    sums: Array,
    forward: bool,
) -> None:
    """Project blocks of voxel lines, or do the transpose. A strip belongs to the block that holds its middle."""
    paths = np.empty(footprint.columns, PATH)
    strips = np.empty(footprint.columns, _STRIP)
    for index in range(len(blocks)):
        y0, x0 = blocks[index, 0], blocks[index, 1]
        y1, x1 = min(y0 + layout.block, footprint.ny), min(x0 + layout.block, footprint.nx)
        for local in range(len(pixels)):
            view = first_view + local
            first, end = columns_seeing(footprint, view, y0 - 1, y1, x0 - 1, x1)
            for column in range(first, end):
                trace(footprint, view, column, voxels, paths[uint64(column)])
            # Neighboring rays take a strip in turn, while the lines that they share are in the nearest cache.
            for step in range(0, layout.block, layout.strip):
                count = 0
                for column in range(first, end):
                    strip = strips[uint64(count)]
                    strip.line = (local * pixels.shape[1] + column) * pixels.shape[2] + layout.margin
                    count += _plan(footprint, layout, view, paths[uint64(column)], (y0, y1, x0, x1), step, strip)
                for i in range(count):
                    if forward:
                        _strip_to_pixels(layout, strips[uint64(i)], voxels, sums, pixels)
                    else:
                        _pixels_to_strip(layout, strips[uint64(i)], voxels, sums, pixels)


@inlined
def _plan(
    footprint: Footprint, layout: Layout, view: int, path: Any, box: tuple[int, int, int, int], step: int, strip: Any
) -> bool:
    """Describe the strip that starts `step` steps into a block, if the block holds its middle."""
    y0, y1, x0, x1 = box
    step, left, right, breadth = (
        (x0 + step, y0, y1, footprint.ny) if path.along_x else (y0 + step, x0, x1, footprint.nx)
    )
    first, end = max(step, path.first), min(step + layout.strip, path.end)
    along = (first + end - 1) / 2
    across = (path.start + along * path.slope) / FIXED_ONE - 1
    if first >= end or not left <= min(max(across, 0), breadth - 1) < right:
        return False
    for i in range(_MOST_STEPS):  # a fixed count keeps LLVM from vectorizing so short a loop
        if i == end - first:
            break
        strip.offsets[i], far = crossing(path, first + i)
        strip.near[i], strip.far[i] = path.length * (float32(FIXED_ONE) - far), path.length * far
    y, x = (across, along) if path.along_x else (along, across)
    row, zoom = stretch(footprint.matrices, view, y, x)
    strip.steps, strip.across, strip.row, strip.zoom = end - first, path.across, row, zoom
    strip.low, strip.high = overlap(row, zoom, zoom, layout.rows, layout.nz)
    return True


@inlined
def _strip_to_pixels(layout: Layout, strip: Any, voxels: Array, sums: Array, pixels: Array) -> None:
    start = layout.margin + max(strip.low - 1, 0) // LANES * LANES
    stop = layout.margin + min(strip.high + 1, layout.nz)
    rest = _gather(strip, voxels, sums, start, stop - len(_LONG) + len(_SHORT), _LONG)
    _gather(strip, voxels, sums, rest, stop, _SHORT)
    store(sums, stop, zeros(_SHORT))
    per_row = 1 / strip.zoom
    low, high = overlap(-strip.row * per_row, per_row, 1.0, layout.nz, layout.rows)
    interpolate(
        sums, layout.margin + (low - strip.row) * per_row, per_row, 1.0, pixels, strip.line + low, high - low, True
    )


@inlined
def _pixels_to_strip(layout: Layout, strip: Any, voxels: Array, sums: Array, pixels: Array) -> None:
    first, stop = layout.margin + strip.low, layout.margin + strip.high
    start = first // LANES * LANES
    store(sums, start, zeros(_SHORT))
    sum_triangles(
        pixels, strip.line + strip.row + strip.low * strip.zoom, strip.zoom, 1.0, sums, first, stop - first, False
    )
    store(sums, stop, zeros(_SHORT))
    rest = _scatter(strip, voxels, sums, start, stop - len(_LONG) + len(_SHORT), _LONG)
    _scatter(strip, voxels, sums, rest, stop, _SHORT)


@inlined
def _gather(strip: Any, voxels: Array, sums: Array, z: int, stop: int, lanes: Width) -> int:
    while z < stop:
        total = zeros(lanes)
        for i in range(strip.steps):
            total += strip.near[i] * load(voxels, strip.offsets[i] + z, lanes)
            total += strip.far[i] * load(voxels, strip.offsets[i] + strip.across + z, lanes)
        store(sums, z, total)
        z += len(lanes)
    return z


@inlined
def _scatter(strip: Any, voxels: Array, sums: Array, z: int, stop: int, lanes: Width) -> int:
    while z < stop:
        values = load(sums, z, lanes)
        for i in range(strip.steps):
            near, far = strip.offsets[i] + z, strip.offsets[i] + strip.across + z
            store(voxels, near, load(voxels, near, lanes) + strip.near[i] * values)
            store(voxels, far, load(voxels, far, lanes) + strip.far[i] * values)
        z += len(lanes)
    return z
