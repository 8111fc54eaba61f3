"""FDK's last step: each voxel sums its interpolated shadow, times the magnification squared.

A strip here is a few rows of a block of voxel lines, across the rays. Each detector column that sees it is resampled
to the voxels' z once (see `strips`), and every line of the strip then adds its two nearest columns.
"""

import numpy as np

from tomoloom.base.jit import inlined, kernel
from tomoloom.base.threads import in_parallel, spans
from tomoloom.base.types import Array
from tomoloom.operators.cpu.footprint import COLUMN, Footprint, footprint_of, ray
from tomoloom.operators.cpu.layout import aligned_zeros, odd, swap_last_axes
from tomoloom.operators.cpu.simd import load, store, width
from tomoloom.operators.cpu.sizes import FDK_BLOCK
from tomoloom.operators.cpu.strips import (
    Box,
    Layout,
    columns_seeing,
    layout_of,
    on_detector,
    resample_to_slices,
    rows_of_line,
)
from tomoloom.operators.geometry import Geometry

_VECTOR = width(32)  # chosen for speed, which benchmarks/whole_runs.py measures
_SPARE_COLUMNS = 4  # beside those that a strip's voxels fall on, for rounding and interpolation


def back_project(filtered: Array, geometry: Geometry, onto: Array | None = None, is_squared: bool = True) -> Array:
    """The image of (view, row, column) filtered data. If an image is given as `onto`, it is added to that.

    Without `is_squared`, a view counts by the magnification itself, as on a helix.
    """
    footprint = footprint_of(geometry)
    # A block chooses its strips' direction, so its size must not depend on a slab's thickness.
    layout = layout_of(geometry, footprint, FDK_BLOCK)
    image = np.empty(geometry.grid.shape, np.float32) if onto is None else onto
    nz, ny, nx = image.shape
    pixels = layout.zero_pixels(len(filtered), geometry.columns)
    swap_last_axes(filtered, layout.measured(pixels))
    most_columns = footprint.taps * 2 * layout.block + _SPARE_COLUMNS

    def project(rows: slice) -> None:
        # A spare row takes the vectors that overrun the last line.
        voxels = aligned_zeros(rows.stop - rows.start + 1, odd(nx), layout.voxel_line)
        inside = voxels[:-1, :nx, layout.margin : layout.margin + nz]
        shadows = aligned_zeros(most_columns, layout.voxel_line + len(_VECTOR))
        part = image[:, rows].swapaxes(0, 1)
        if onto is not None:
            swap_last_axes(part, inside)
        _back_project(footprint, layout, voxels, rows.start, pixels, shadows, is_squared)
        swap_last_axes(inside, part)

    in_parallel(project, spans(ny, layout.block))
    return image


@kernel
def _back_project(
    footprint: Footprint, layout: Layout, voxels: Array, y0: int, pixels: Array, shadows: Array, is_squared: bool
) -> None:
    """Add all views to one row of blocks, which starts at `y0`. `shadows` is room for a strip's resampled columns."""
    y1 = y0 + len(voxels) - 1
    for x0 in range(0, footprint.nx, layout.block):
        x1 = min(x0 + layout.block, footprint.nx)
        for view in range(len(pixels)):
            middle_column, _ = on_detector(footprint, view, COLUMN, (y0 + y1 - 1) / 2, (x0 + x1 - 1) / 2)
            a, b, _ = ray(footprint, view, middle_column)
            along_x = abs(b) > abs(a)
            first_step = x0 if along_x else y0
            end_step = x1 if along_x else y1
            for start in range(first_step, end_step, layout.strip):
                stop = min(start + layout.strip, end_step)
                strip = Box(y0, y1, start, stop) if along_x else Box(start, stop, x0, x1)
                first_column, end_column = columns_seeing(footprint, view, strip, 0)
                for column in range(first_column, end_column):
                    to = (column - first_column) * shadows.shape[1]
                    _resample_column(footprint, layout, view, column, strip, along_x, pixels, shadows, to)
                _add_shadows(footprint, layout, view, strip, first_column, end_column, shadows, voxels, y0, is_squared)


@inlined
def _resample_column(
    footprint: Footprint,
    layout: Layout,
    view: int,
    column: int,
    strip: Box,
    along_x: bool,
    pixels: Array,
    shadows: Array,
    to: int,
) -> None:
    """Resample a detector column to the voxels' z, at the place where its ray crosses the middle of a strip."""
    a, b, c = ray(footprint, view, column)
    y = (strip.y0 + strip.y1 - 1) / 2
    x = (strip.x0 + strip.x1 - 1) / 2
    if along_x:
        y = min(max(-(a * x + c) / b, strip.y0 - 1), strip.y1)
    else:
        x = min(max(-(b * y + c) / a, strip.x0 - 1), strip.x1)
    row, rows_per_voxel = rows_of_line(footprint, view, y, x)
    resample_to_slices(layout, pixels, view, column, row, rows_per_voxel, shadows, to, layout.nz)


@inlined
def _add_shadows(
    footprint: Footprint,
    layout: Layout,
    view: int,
    strip: Box,
    first_column: int,
    end_column: int,
    shadows: Array,
    voxels: Array,
    y0: int,
    is_squared: bool,
) -> None:
    """Add to each line of a strip the two resampled columns that it falls between."""
    for y in range(strip.y0, strip.y1):
        for x in range(strip.x0, strip.x1):
            position, magnification = on_detector(footprint, view, COLUMN, y, x)
            if not 0 <= position < end_column - 1:
                continue
            column = max(int(position), first_column)
            weight = magnification * magnification if is_squared else magnification
            right_weight = (position - column) * weight
            left_weight = weight - right_weight
            left = (column - first_column) * shadows.shape[1]
            right = left + shadows.shape[1]
            line = ((y - y0) * voxels.shape[1] + x) * voxels.shape[2] + layout.margin
            for z in range(0, layout.nz, len(_VECTOR)):
                total = load(voxels, line + z, _VECTOR)
                total += left_weight * load(shadows, left + z, _VECTOR)
                total += right_weight * load(shadows, right + z, _VECTOR)
                store(voxels, line + z, total)
