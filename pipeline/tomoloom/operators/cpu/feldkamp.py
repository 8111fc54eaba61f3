"""FDK's last step: each voxel sums its interpolated shadow, times the magnification squared.

As in `cone`, a strip of a few steps shares one resampling along z.
"""

import numpy as np

from tomoloom.base.jit import inlined, kernel
from tomoloom.base.threads import in_parallel, spans
from tomoloom.base.types import Array
from tomoloom.operators.cpu.cone import Cone, Layout, columns_seeing, on_detector, stretch
from tomoloom.operators.cpu.footprint import Footprint, ray
from tomoloom.operators.cpu.layout import swap_last_axes
from tomoloom.operators.cpu.resample import interpolate, overlap
from tomoloom.operators.cpu.simd import aligned_zeros, load, store, width, zeros
from tomoloom.operators.geometry import Geometry

_BLOCK = 16
_CHUNK = width(32)


def back_project(filtered: Array, geometry: Geometry, onto: Array | None = None) -> Array:
    cone = Cone(geometry)
    image = np.empty(geometry.grid.shape, np.float32) if onto is None else onto
    nz, ny, nx = image.shape
    # Here a block chooses its strips' direction, so its size must not depend on a slab's thickness.
    layout = cone.layout._replace(block=cone.layout.strip * round(_BLOCK / cone.layout.strip))
    pixels = cone.pixels(len(filtered))
    swap_last_axes(filtered, cone.data(pixels))

    def project(rows: slice) -> None:
        voxels = aligned_zeros(rows.stop - rows.start + 1, nx | 1, cone.line(nz))
        shadows = aligned_zeros(cone.footprint.taps * 2 * layout.block + 4, cone.line(nz) + len(_CHUNK))
        inside, part = voxels[:-1, :nx, cone.margin : cone.margin + nz], image[:, rows].swapaxes(0, 1)
        if onto is not None:
            swap_last_axes(part, inside)
        _back_project(cone.footprint, layout, voxels, rows.start, pixels, shadows)
        swap_last_axes(inside, part)

    in_parallel(project, spans(ny, layout.block))
    return image


@kernel
def _back_project(footprint: Footprint, layout: Layout, voxels: Array, y0: int, pixels: Array, shadows: Array) -> None:
    y1 = y0 + len(voxels) - 1
    for x0 in range(0, footprint.nx, layout.block):
        x1 = min(x0 + layout.block, footprint.nx)
        for view in range(len(pixels)):
            middle, _ = on_detector(footprint.matrices, view, 1, (y0 + y1 - 1) / 2, (x0 + x1 - 1) / 2)
            a, b, _ = ray(footprint, view, middle)
            along_x = abs(b) > abs(a)
            for step in range(x0 if along_x else y0, x1 if along_x else y1, layout.strip):
                stop = min(step + layout.strip, x1 if along_x else y1)
                box = (y0, y1 - 1, step, stop - 1) if along_x else (step, stop - 1, x0, x1 - 1)
                first, end = columns_seeing(footprint, view, *box)
                for column in range(first, end):
                    to = (column - first) * shadows.shape[1]
                    _shadow_on_strip(footprint, layout, view, column, box, along_x, pixels, shadows, to)
                for y in range(box[0], box[1] + 1):
                    for x in range(box[2], box[3] + 1):
                        position, zoom = on_detector(footprint.matrices, view, 1, y, x)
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
    row, zoom = stretch(footprint.matrices, view, y, x)
    low, high = overlap(row, zoom, 1.0, layout.rows, layout.nz)
    line = (view * pixels.shape[1] + column) * pixels.shape[2] + layout.margin
    for z in range(0, low, len(_CHUNK)):
        store(shadows, to + z, zeros(_CHUNK))
    interpolate(pixels, line + row + low * zoom, zoom, 1.0, shadows, to + low, high - low, False)
    for z in range(high, layout.nz + 1, len(_CHUNK)):
        store(shadows, to + z, zeros(_CHUNK))
