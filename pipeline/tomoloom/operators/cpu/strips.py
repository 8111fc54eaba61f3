"""What the cone-beam projector and FDK share: lines of voxels along z, lines of pixels along a column, and strips.

The rays of one detector column lie in one upright plane, so they share their weights within a slice, and whole lines
of voxels are summed at once. Only the scale from z to rows changes along the way. It changes slowly, so a strip of a
few steps shares one resampling: the rays rise as a staircase, which stays within about a third of a voxel of the
steepest true ray.
"""

from math import sqrt
from typing import NamedTuple

import numpy as np

from tomoloom.base.arithmetic import ceil_div
from tomoloom.base.jit import inlined
from tomoloom.base.types import Array
from tomoloom.operators.cpu.footprint import COLUMN, DEPTH, ROW, Footprint
from tomoloom.operators.cpu.layout import CACHE_LINE, aligned_zeros, odd
from tomoloom.operators.cpu.resample import interpolate, margin, overlap
from tomoloom.operators.cpu.simd import REGISTER, store, zeros
from tomoloom.operators.geometry import Geometry

# How far, in voxels, a strip of up to so many steps may stray from its rays. These are plain choices between speed
# and accuracy, which docs/api.md states.
MOST_STEPS = 12
_STRAY_BY_STEPS = {6: 0.35, MOST_STEPS: 0.12}
_TYPICAL_STEP_VOXELS = 1.2  # a step is from 1 to sqrt(2) voxels long

# A square block of voxel lines shares the second-level cache with the pixels. These sizes are chosen for speed, which
# benchmarks/projectors.py measures.
_BLOCK_VALUES = 40_000
_BLOCK_SIDE_LIMITS = (12, 24)


class Layout(NamedTuple):
    """The sizes of lines, strips and blocks."""

    nz: int
    rows: int
    margin: int
    """The zeros before each line of voxels or pixels. They also serve as the zeros after the line before."""
    strip: int
    """The steps that share one resampling."""
    block: int
    """The side of a block of voxel lines: a whole number of strips."""

    @property
    def voxel_line(self) -> int:
        """The room for a line of voxels, with its margin."""
        return _odd_cache_lines(self.margin + self.nz)

    def zero_pixels(self, views: int, columns: int) -> Array:
        """(view, column, line) zeros. A spare column gives the last line its zeros after it."""
        return aligned_zeros(views, columns + 1, _odd_cache_lines(self.margin + self.rows))

    def measured(self, pixels: Array) -> Array:
        """The (view, column, row) part of `zero_pixels` that holds data."""
        return pixels[:, :-1, self.margin : self.margin + self.rows]


class Box(NamedTuple):
    """The voxel lines from y0 to before y1, and from x0 to before x1."""

    y0: int
    y1: int
    x0: int
    x1: int


def layout_of(geometry: Geometry, footprint: Footprint, block: float | None = None) -> Layout:
    """`block` is the side that blocks should have, roughly. By default it suits the cache."""
    grid = geometry.grid
    nz = int(grid.shape[0])
    rise_per_step = _TYPICAL_STEP_VOXELS * geometry.cone_slope * max(grid.voxel_mm[1:]) / grid.voxel_mm[0]

    def steps_within(stray: float) -> int:
        """A strip is level with its ray in the middle, so it strays by half of the ray's rise."""
        return int(1 + 2 * stray / (rise_per_step + 1e-9))  # the rise may be 0

    strip = max(min(steps_within(stray), most) for most, stray in _STRAY_BY_STEPS.items())
    side = block or float(np.clip(sqrt(_BLOCK_VALUES / nz), *_BLOCK_SIDE_LIMITS))
    most_rows_per_voxel = footprint.matrices[:, ROW, 2].max() / footprint.least_depth
    return Layout(nz, int(geometry.rows), margin(most_rows_per_voxel), strip, strip * round(side / strip))


def _odd_cache_lines(values: int) -> int:
    return odd(ceil_div(values, CACHE_LINE)) * CACHE_LINE


@inlined
def on_detector(footprint: Footprint, view: int, axis: int, y: float, x: float) -> tuple[float, float]:
    """The ROW or the COLUMN on which the first voxel of a line falls, and the line's magnification."""
    matrices = footprint.matrices
    depth = matrices[view, DEPTH, 0] * x + matrices[view, DEPTH, 1] * y + matrices[view, DEPTH, 3]
    magnification = 1 / depth
    scaled = matrices[view, axis, 0] * x + matrices[view, axis, 1] * y + matrices[view, axis, 3]
    return scaled * magnification, magnification


@inlined
def rows_of_line(footprint: Footprint, view: int, y: float, x: float) -> tuple[float, float]:
    """The row on which the first voxel of a line falls, and the rows per voxel."""
    row, magnification = on_detector(footprint, view, ROW, y, x)
    return row, magnification * footprint.matrices[view, ROW, 2]


@inlined
def columns_seeing(footprint: Footprint, view: int, box: Box, border: int) -> tuple[int, int]:
    """The range of columns between which a box's voxels fall, with `border` more voxels on each side."""
    low = np.inf
    high = -np.inf
    for y in (box.y0 - border, box.y1 - 1 + border):
        for x in (box.x0 - border, box.x1 - 1 + border):
            column, _ = on_detector(footprint, view, COLUMN, y, x)
            low = min(low, column)
            high = max(high, column)
    # The range takes in the column after `high`, and ends one past that.
    return int(max(low, 0)), int(min(high + 2, footprint.columns))


@inlined
def resample_to_slices(
    layout: Layout,
    pixels: Array,
    view: int,
    column: int,
    row: float,
    rows_per_voxel: float,
    out: Array,
    to: int,
    count: int,
) -> None:
    """Set out[to + z] to a column's value at row + z * rows_per_voxel, for z below `count`, and a register more."""
    first_z, end_z = overlap(row, rows_per_voxel, 1.0, layout.rows, count)
    line = (view * pixels.shape[1] + column) * pixels.shape[2] + layout.margin
    for z in range(0, first_z, len(REGISTER)):
        store(out, to + z, zeros(REGISTER))
    position = line + row + first_z * rows_per_voxel
    interpolate(pixels, position, rows_per_voxel, 1.0, out, to + first_z, end_z - first_z, False)
    for z in range(end_z, count, len(REGISTER)):
        store(out, to + z, zeros(REGISTER))
