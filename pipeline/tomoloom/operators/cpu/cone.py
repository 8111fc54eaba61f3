"""Cone beams with an upright detector.

The rays of one detector column lie in one upright plane, so they share their weights within a slice, and
whole lines of voxels along z are summed at once. Only the stretch from z to rows changes along the way.
It changes slowly, so a strip of a few steps shares one resampling: the rays rise as a staircase, which
stays within about a third of a voxel of the steepest true ray.
"""

from itertools import product
from typing import NamedTuple

import numpy as np
from numba import float32, uint64

from tomoloom.operators.base import Array
from tomoloom.operators.cpu.footprint import PATH, Footprint, bordered, crossing, footprint_of, ray, trace
from tomoloom.operators.cpu.layout import swap_last_axes
from tomoloom.operators.cpu.resample import FIXED_ONE, interpolate, margin, overlap, sum_triangles
from tomoloom.operators.cpu.simd import LANES, aligned_zeros, load, store, width, zeros
from tomoloom.operators.geometry import Geometry
from tomoloom.operators.jit import inlined, kernel
from tomoloom.operators.threads import in_parallel, shares, spans

_STAIR_VOXELS = 0.35
_MOST_STEPS = 6
_BLOCK_SIDE = 16  # about as many lines of voxels as the second-level cache holds
_VIEWS_PER_TASK = 24
_CHUNK = width(32)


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
        strip = min(int(1 + 2 * _STAIR_VOXELS / (rise + 1e-9)), _MOST_STEPS)
        self.margin = margin(self.footprint.matrices[:, 0, 2].max() / self.footprint.nearest)
        self.block = strip * -(-_BLOCK_SIDE // strip)
        self.layout = Layout(int(grid.shape[0]), int(geometry.rows), self.margin, strip, self.block)

    def forward(self, image: Array) -> Array:
        data = np.empty(self.geometry.shape, np.float32)
        voxels = bordered(self.footprint, self._line(len(image)))
        swap_last_axes(image.swapaxes(0, 1), self._image(voxels))

        def project(views: slice) -> None:
            pixels = self._pixels(views.stop - views.start)
            self._sweep(voxels, pixels, views.start, self._blocks(), forward=True)
            self._lengthen(pixels, views)
            swap_last_axes(self._data(pixels), data[views])

        in_parallel(project, shares(len(data), at_most=_VIEWS_PER_TASK))
        return data

    def adjoint(self, data: Array) -> Array:
        voxels, pixels = (bordered(self.footprint, self._line(self.geometry.grid.shape[0])), self._pixels(len(data)))

        def arrange(views: slice) -> None:
            swap_last_axes(data[views], self._data(pixels[views]))
            self._lengthen(pixels[views], views)

        in_parallel(arrange, spans(len(data), 4))
        # A block writes a little past its edges, so blocks that touch never run together.
        blocks = self._blocks()
        for color in product((0, 1), repeat=2):
            apart = blocks[(blocks // self.block % 2 == color).all(axis=1)]
            in_parallel(
                lambda part: self._sweep(voxels, pixels, 0, part, forward=False),
                [apart[part] for part in shares(len(apart), at_most=8)],
            )
        image = np.empty(self.geometry.grid.shape, np.float32)
        swap_last_axes(self._image(voxels), image.swapaxes(0, 1))
        return image

    def back_project(self, filtered: Array, onto: Array | None = None) -> Array:
        """FDK's last step: each voxel sums its interpolated shadow, times the magnification squared."""
        image = np.empty(self.geometry.grid.shape, np.float32) if onto is None else onto
        nz, ny, nx = image.shape
        pixels = self._pixels(len(filtered))
        swap_last_axes(filtered, self._data(pixels))

        def project(rows: slice) -> None:
            voxels = aligned_zeros(rows.stop - rows.start + 1, nx | 1, self._line(nz))
            shadows = aligned_zeros(self.footprint.taps * 2 * self.block + 4, self._line(nz) + len(_CHUNK))
            inside, part = voxels[:-1, :nx, self.margin : self.margin + nz], image[:, rows].swapaxes(0, 1)
            if onto is not None:
                swap_last_axes(part, inside)
            _back_project(self.footprint, self.layout, voxels, rows.start, pixels, shadows)
            swap_last_axes(inside, part)

        in_parallel(project, spans(ny, self.block))
        return image

    def _line(self, length: int) -> int:
        """Room for a line after its zero margin. An odd number of cache lines spreads lines over the cache."""
        return (-(-(self.margin + length) // 16) | 1) * 16

    def _pixels(self, views: int) -> Array:
        return aligned_zeros(views, self.geometry.columns + 1, self._line(self.geometry.rows))

    def _data(self, pixels: Array) -> Array:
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
        sums = aligned_zeros(voxels.shape[2] + self.margin + len(_CHUNK))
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
def _on_detector(matrices: Array, view: int, axis: int, y: float, x: float) -> tuple[float, float]:
    """The row (axis 0) or column (1) of a line's first voxel, and the magnification."""
    zoom = 1 / (matrices[view, 2, 0] * x + matrices[view, 2, 1] * y + matrices[view, 2, 3])
    return (matrices[view, axis, 0] * x + matrices[view, axis, 1] * y + matrices[view, axis, 3]) * zoom, zoom


@inlined
def _columns_seeing(footprint: Footprint, view: int, y0: float, y1: float, x0: float, x1: float) -> tuple[int, int]:
    low, high = np.inf, -np.inf
    for y, x in ((y0, x0), (y0, x1), (y1, x0), (y1, x1)):
        column, _ = _on_detector(footprint.matrices, view, 1, y, x)
        low, high = min(low, column), max(high, column)
    return int(max(low, 0)), int(min(high + 2, footprint.columns))


@inlined
def _stretch(matrices: Array, view: int, y: float, x: float) -> tuple[float, float]:
    """The row on which a line's first voxel falls, and the rows per voxel."""
    row, zoom = _on_detector(matrices, view, 0, y, x)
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
    paths = np.empty(1, PATH)
    offsets, weights = np.empty(2 * layout.strip, np.int64), np.empty(2 * layout.strip, np.float32)
    for index in range(len(blocks)):
        y0, x0 = blocks[index, 0], blocks[index, 1]
        y1, x1 = min(y0 + layout.block, footprint.ny), min(x0 + layout.block, footprint.nx)
        for local in range(len(pixels)):
            view = first_view + local
            for column in range(*_columns_seeing(footprint, view, y0 - 1, y1, x0 - 1, x1)):
                path = paths[0]
                trace(footprint, view, column, voxels, path)
                line = (local * pixels.shape[1] + column) * pixels.shape[2] + layout.margin
                start, stop, left, right = (x0, x1, y0, y1) if path.along_x else (y0, y1, x0, x1)
                last = (footprint.ny if path.along_x else footprint.nx) - 1
                for step in range(start, stop, layout.strip):
                    first, end = max(step, path.first), min(step + layout.strip, path.end)
                    along = (first + end - 1) / 2
                    across = (path.start + along * path.slope) / FIXED_ONE - 1
                    if first >= end or not left <= min(max(across, 0), last) < right:
                        continue
                    for i in range(end - first):
                        offsets[2 * i], far = crossing(path, first + i)
                        offsets[2 * i + 1] = offsets[2 * i] + path.across
                        weights[2 * i], weights[2 * i + 1] = path.length * (1 - far), path.length * far
                    y, x = (across, along) if path.along_x else (along, across)
                    row, zoom = _stretch(footprint.matrices, view, y, x)
                    taps = offsets, weights, 2 * (end - first)
                    if forward:
                        _strip_to_pixels(layout, voxels, taps, sums, row, zoom, pixels, line)
                    else:
                        _pixels_to_strip(layout, voxels, taps, sums, row, zoom, pixels, line)


@inlined
def _strip_to_pixels(
    layout: Layout,
    voxels: Array,
    taps: tuple[Array, Array, int],
    sums: Array,
    row: float,
    zoom: float,
    pixels: Array,
    line: int,
) -> None:
    offsets, weights, count = taps
    low, high = overlap(row, zoom, zoom, layout.rows, layout.nz)
    start, stop = layout.margin + low - 1, layout.margin + high + 1
    for z in range(start // LANES * LANES, stop, len(_CHUNK)):
        total = zeros(_CHUNK)
        for tap in range(count):
            total += weights[tap] * load(voxels, offsets[tap] + z, _CHUNK)
        store(sums, z, total)
    store(sums, stop, zeros(_CHUNK))
    low, high = overlap(-row / zoom, 1 / zoom, 1.0, layout.nz, layout.rows)
    interpolate(sums, layout.margin + (low - row) / zoom, 1 / zoom, 1.0, pixels, line + low, high - low, True)


@inlined
def _pixels_to_strip(
    layout: Layout,
    voxels: Array,
    taps: tuple[Array, Array, int],
    sums: Array,
    row: float,
    zoom: float,
    pixels: Array,
    line: int,
) -> None:
    offsets, weights, count = taps
    low, high = overlap(row, zoom, zoom, layout.rows, layout.nz)
    start, stop = layout.margin + low, layout.margin + high
    store(sums, start // LANES * LANES, zeros(_CHUNK))
    sum_triangles(pixels, line + row + low * zoom, zoom, 1.0, sums, start, high - low, False)
    store(sums, stop, zeros(_CHUNK))
    for z in range(start // LANES * LANES, stop, len(_CHUNK)):
        values = load(sums, z, _CHUNK)
        for tap in range(count):
            store(voxels, offsets[tap] + z, load(voxels, offsets[tap] + z, _CHUNK) + weights[tap] * values)


@kernel
def _back_project(footprint: Footprint, layout: Layout, voxels: Array, y0: int, pixels: Array, shadows: Array) -> None:
    y1 = y0 + len(voxels) - 1
    for x0 in range(0, footprint.nx, layout.block):
        x1 = min(x0 + layout.block, footprint.nx)
        for view in range(len(pixels)):
            middle, _ = _on_detector(footprint.matrices, view, 1, (y0 + y1 - 1) / 2, (x0 + x1 - 1) / 2)
            a, b, _ = ray(footprint, view, middle)
            along_x = abs(b) > abs(a)
            for step in range(x0 if along_x else y0, x1 if along_x else y1, layout.strip):
                stop = min(step + layout.strip, x1 if along_x else y1)
                box = (y0, y1 - 1, step, stop - 1) if along_x else (step, stop - 1, x0, x1 - 1)
                first, end = _columns_seeing(footprint, view, *box)
                for column in range(first, end):
                    to = (column - first) * shadows.shape[1]
                    _shadow_on_strip(footprint, layout, view, column, box, along_x, pixels, shadows, to)
                for y in range(box[0], box[1] + 1):
                    for x in range(box[2], box[3] + 1):
                        position, zoom = _on_detector(footprint.matrices, view, 1, y, x)
                        if 0 <= position < end - 1:
                            column = max(int(position), first)
                            far, at = (position - column) * zoom * zoom, (column - first) * shadows.shape[1]
                            to = ((y - y0) * voxels.shape[1] + x) * voxels.shape[2] + layout.margin
                            for z in range(0, layout.nz, len(_CHUNK)):
                                total = load(voxels, to + z, _CHUNK)
                                total += (zoom * zoom - far) * load(shadows, at + z, _CHUNK)
                                total += far * load(shadows, at + shadows.shape[1] + z, _CHUNK)
                                store(voxels, to + z, total)


@inlined
def _shadow_on_strip(
    footprint: Footprint,
    layout: Layout,
    view: int,
    column: int,
    box: tuple[int, int, int, int],
    along_x: bool,
    pixels: Array,
    shadows: Array,
    to: int,
) -> None:
    """Resample a detector column to the voxels' z, where its ray crosses the middle of a strip."""
    a, b, c = ray(footprint, view, column)
    y, x = (box[0] + box[1]) / 2, (box[2] + box[3]) / 2
    if along_x:
        y = min(max(-(a * x + c) / b, box[0] - 1), box[1] + 1)
    else:
        x = min(max(-(b * y + c) / a, box[2] - 1), box[3] + 1)
    row, zoom = _stretch(footprint.matrices, view, y, x)
    low, high = overlap(row, zoom, 1.0, layout.rows, layout.nz)
    line = (view * pixels.shape[1] + column) * pixels.shape[2] + layout.margin
    for z in range(0, low, len(_CHUNK)):
        store(shadows, to + z, zeros(_CHUNK))
    interpolate(pixels, line + row + low * zoom, zoom, 1.0, shadows, to + low, high - low, False)
    for z in range(high, layout.nz + 1, len(_CHUNK)):
        store(shadows, to + z, zeros(_CHUNK))
