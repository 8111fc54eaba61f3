"""Joseph's weights within a slice, seen from a ray and seen from a voxel.

In voxel indices, the ray to column j is the line a x + b y + c = 0, where (a, b, c) is the projection
matrix's column row minus j times its depth row. Joseph steps along the ray's main axis and interpolates
across it, which gives the voxel at (x, y) the weight

    step length * max(0, 1 - |a x + b y + c| / max(|a|, |b|)).

Both views evaluate this one formula, so forward and adjoint are exact transposes.
"""

from typing import Any, NamedTuple

import numpy as np

from tomoloom.base.jit import inlined
from tomoloom.base.types import Array
from tomoloom.operators.cpu.resample import FIXED_ONE, whole_and_rest
from tomoloom.operators.cpu.simd import (
    Lanes,
    absolute,
    aligned_zeros,
    counting,
    floor,
    maximum,
    minimum,
    store,
    store_ints,
    width,
)
from tomoloom.operators.geometry import Geometry

TILE = 8
TILE_AREA = TILE * TILE
_TWO_ROWS = width(2 * TILE)


class Footprint(NamedTuple):
    matrices: Array
    """(view, 3, 4), from voxel indices (x, y, z, 1) to the detector."""
    columns: int
    nx: int
    ny: int
    voxel_x: float
    voxel_y: float
    nearest: float
    """The least depth of a voxel: one over the largest magnification."""
    taps: int
    """The most columns that a voxel touches, and the number of zero columns on each side of a view."""
    interpolate: bool
    """Use filtered back-projection's weights instead: linear interpolation times magnification squared."""


def footprint_of(geometry: Geometry, interpolate: bool = False) -> Footprint:
    grid = geometry.grid
    geometry.require_clear_source()
    to_mm = np.diag([*grid.voxel_mm[::-1], 1.0])
    to_mm[:3, 3] = grid.corners[0]
    matrices = geometry.matrices() @ to_mm
    _, ny, nx = map(int, grid.shape)
    _, voxel_y, voxel_x = map(float, grid.voxel_mm)
    nearest = (matrices[:, 2] @ np.array([[x, y, 0, 1] for x in (-1, nx) for y in (-1, ny)]).T).min()
    steepest = np.abs([matrices[:, 1, :2] - j * matrices[:, 2, :2] for j in (0, geometry.columns - 1)]).max()
    taps = 2 if interpolate else int(np.ceil(2 * steepest / nearest - 1e-6))
    return Footprint(matrices, int(geometry.columns), nx, ny, voxel_x, voxel_y, float(nearest), taps, interpolate)


@inlined
def ray(footprint: Footprint, view: int, column: float) -> tuple[float, float, float]:
    """The line (a, b, c)."""
    matrices = footprint.matrices
    return (
        matrices[view, 1, 0] - column * matrices[view, 2, 0],
        matrices[view, 1, 1] - column * matrices[view, 2, 1],
        matrices[view, 1, 3] - column * matrices[view, 2, 3],
    )


@inlined
def step_length(footprint: Footprint, a: float, b: float) -> float:
    return np.sqrt((a * footprint.voxel_y) ** 2 + (b * footprint.voxel_x) ** 2) / max(abs(a), abs(b))


@inlined
def ray_factor(footprint: Footprint, view: int, column: int) -> float:
    """The part of a weight that depends on the ray alone. `tabulate` leaves it out."""
    a, b, _ = ray(footprint, view, column)
    return step_length(footprint, a, b) / max(abs(a), abs(b))


PATH = np.dtype(
    [
        ("start", "i8"),
        ("slope", "i8"),
        ("along", "i8"),
        ("across", "i8"),
        ("first", "i4"),
        ("end", "i4"),
        ("length", "f4"),
        ("along_x", "?"),
    ],
    align=True,
)
"""A ray through voxels that have a border of one zero. At step s, from `first` to before `end`, it is at
start + s * slope across its main axis, in fixed point. `along` and `across` are strides in memory, and
`length` is a step's, over FIXED_ONE."""


def bordered(footprint: Footprint, line: int) -> Array:
    """Zeros for (y, x, line) voxels and their border. An odd row length spreads rows over the cache."""
    return aligned_zeros(footprint.ny + 4, (footprint.nx + 3) | 1, line)


@inlined
def trace(footprint: Footprint, view: int, column: int, voxels: Array, path: Any) -> None:
    a, b, c = ray(footprint, view, column)
    path.length, path.along_x = step_length(footprint, a, b) / FIXED_ONE, abs(b) > abs(a)
    steps, breadth = footprint.ny, footprint.nx
    path.along, path.across = voxels.shape[1] * voxels.shape[2], voxels.shape[2]
    if path.along_x:
        a, b, steps, breadth = b, a, breadth, steps
        path.along, path.across = path.across, path.along
    start, slope = 1 - c / a, -b / a
    path.start, path.slope = start * FIXED_ONE, slope * FIXED_ONE
    if abs(slope) < 1e-9:
        path.first, path.end, path.slope = 0, steps if 0 < start < breadth + 1 else 0, 0
    else:
        enter, leave = (4e-6 - start) / slope, (breadth + 1 - start) / slope
        path.first = min(max(np.ceil(min(enter, leave)), 0), steps)
        path.end = min(max(np.floor(max(enter, leave)) + 1, 0), steps)


@inlined
def crossing(path: Any, step: int) -> tuple[int, float]:
    """The offset of the nearer of the two voxels that a step falls between, and the farther one's part of FIXED_ONE."""
    before, far = whole_and_rest(path.start + step * path.slope)
    return (step + 1) * path.along + before * path.across, far


@inlined
def tabulate(
    footprint: Footprint,
    view: int,
    y0: int,
    x0: int,
    offsets: Array,
    weights: Array,
    first: int,
    origin: int,
    line: int,
) -> int:
    """Fill a tile's (tap, voxel) tables from tap `first`, and return the next free tap.

    Column j has the offset (origin + j) * line. Taps that miss the detector fall on its zero margins.
    """
    matrices = footprint.matrices
    dx, dy = matrices[view, 2, 0], matrices[view, 2, 1]
    depth0 = matrices[view, 2, 3] + dx * x0 + dy * y0
    last_x, last_y = min(TILE, footprint.nx - x0) - 1, min(TILE, footprint.ny - y0) - 1

    # Counting from the tile's corner and its shadow keeps float32 exact enough on any detector.
    a, b, c = ray(footprint, view, 0)
    corner = np.floor((a * x0 + b * y0 + c) / depth0)
    a, b, c = ray(footprint, view, corner)
    c += a * x0 + b * y0
    low, high, base = -footprint.taps - corner, footprint.columns - corner, (corner + origin) * line

    if dx == 0 and dy == 0:  # parallel rays share their direction, and the depth is 1
        reach = 1.0 if footprint.interpolate else max(abs(a), abs(b))
        taps, middle = int(np.ceil(2 * reach - 1e-6)), corner + (a + b) * (TILE - 1) / 2
        if abs(middle - (footprint.columns - 2) / 2) > (footprint.columns + (abs(a) + abs(b)) * (TILE - 1)) / 2 + reach:
            return first  # the tile's shadow misses the detector
        for tap in range(taps):
            for row in range(0, TILE, 2):
                x, y = _two_rows(row, TILE, TILE)
                level, at = a * x + (b * y + c), (first + tap) * TILE_AREA + row * TILE
                column = minimum(maximum(floor(level + (1 - reach)), low), high) + tap
                store(weights, at, maximum(reach - absolute(level - column), 0))
                store_ints(offsets, at, column * line + base)
        return first + taps

    reach, taps = 1.0, 2
    if not footprint.interpolate:
        # A bound on max(|a|, |b|) over the detector's rays that can touch this tile.
        nearest = depth0 + min(dx * last_x, 0) + min(dy * last_y, 0)
        spread = TILE * footprint.taps + 1
        reach = min(max(abs(a) + spread * abs(dx), abs(b) + spread * abs(dy)), footprint.taps * nearest / 2)
        taps = int(np.ceil(2 * reach / nearest - 1e-6))
    for row in range(0, TILE, 2):
        x, y = _two_rows(row, last_x, last_y)
        level, depth = a * x + b * y + c, depth0 + dx * x + dy * y
        zoom = 1 / depth
        start = level * zoom if footprint.interpolate else (level - reach) * zoom + 1
        column = minimum(maximum(floor(start), low), high)
        for at in range(first * TILE_AREA + row * TILE, (first + taps) * TILE_AREA, TILE_AREA):
            distance = absolute(level - column * depth)
            if footprint.interpolate:
                weight = (depth - distance) * zoom * zoom * zoom
            else:
                weight = maximum(absolute(a - column * dx), absolute(b - column * dy)) - distance
            store(weights, at, maximum(weight, 0))
            store_ints(offsets, at, column * line + base)
            column += 1
    return first + taps


@inlined
def _two_rows(first: int, last_x: int, last_y: int) -> tuple[Lanes, Lanes]:
    """x and y within a tile, held inside the grid."""
    second = floor(counting(_TWO_ROWS) * (1 / TILE))
    return minimum(counting(_TWO_ROWS) - TILE * second, last_x), minimum(second + first, last_y)
