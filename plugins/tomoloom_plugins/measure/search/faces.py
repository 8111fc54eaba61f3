"""Takes the blur out of the part's faces, where it would hide a crack just under one, or within a thin wall.

Blur is symmetric: what a sound face lacks at some depth lies just as far outside it, however wide the blur is there.
Folding that gray back in leaves sound material at 1 right up to the face, and a crack as a plain valley.

The folding is done along the three axes, each weighted by its squared share of the face's normal. So the weights of
one face add up to 1, and a voxel in a wall or at an edge gets its gray back from both faces.
"""

import numpy as np

from tomoloom import Array, in_parallel, inlined, kernel, shares
from tomoloom_plugins.measure.prepare.maps import Maps
from tomoloom_plugins.measure.prepare.sampling import value_at

# These were set on seeds under 7000 of benchmarks/lot.
_INWARD = 6  # voxels along an axis that make up the skin. A deeper crack is a valley anyway
_OUTWARD = 4  # voxels from which gray is taken
_DARK = 0.25  # of the step to the material. A void that is nowhere darker is too narrow to have faces
_NEAR_FACE = 0.95  # a voxel beside a void is darker than this, once smoothed
_WAYS = ((-1, 0, 0), (1, 0, 0), (0, -1, 0), (0, 1, 0), (0, 0, -1), (0, 0, 1))

REACH = _INWARD + _OUTWARD
"""How many slices away a voxel's result may come from."""


def without_faces(gray: Array, smooth: Array, layers: Array, maps: Maps) -> tuple[Array, Array]:
    """The flattened image with all voids filled and their edges folded in, and which voxels lie in the skin."""
    result = np.empty_like(gray)
    is_skin = np.zeros(gray.shape, bool)
    ground = np.ascontiguousarray(maps.ground.repeat(maps.factors[2], axis=2))

    def fold(some: slice) -> None:
        _fill_voids(gray, layers, maps.factors[1], ground, some.start, some.stop, result)
        _fold_faces(gray, smooth, layers, maps.factors[1], ground, some.start, some.stop, result, is_skin)

    in_parallel(fold, shares(len(gray), nanoseconds=gray.size))
    return result, is_skin


@kernel
def _fill_voids(gray: Array, layers: Array, height: int, ground: Array, first: int, end: int, result: Array) -> None:
    """`ground` has a row of voxels for each row of cells, which are `height` voxels high."""
    _, ny, nx = gray.shape
    for z in range(first, end):
        for y in range(ny):
            row = gray[z, y]
            floors = ground[layers[z], y // height]
            out = result[z, y]
            for x in range(nx):
                out[x] = row[x] if row[x] + row[x] >= np.float32(1) + floors[x] else np.float32(1)


@kernel
def _fold_faces(
    gray: Array,
    smooth: Array,
    layers: Array,
    height: int,
    ground: Array,
    first: int,
    end: int,
    result: Array,
    is_skin: Array,
) -> None:
    """Only the slices from `first` to `end` are changed, though by faces that may lie beyond them."""
    nz, ny, nx = gray.shape
    for z in range(max(first - _INWARD, 0), min(end + _INWARD, nz)):
        for y in range(ny):
            row = gray[z, y]
            means = smooth[z, y]
            floors = ground[layers[z], y // height]
            for x in range(nx):
                if (row[x] >= 0.5) & (means[x] < _NEAR_FACE):
                    for way in _WAYS:
                        if 2 * value_at(gray, z + way[0], y + way[1], x + way[2]) < 1 + floors[x]:
                            _fold(gray, smooth, z, y, x, way, floors[x], first, end, result, is_skin)


@inlined
def _fold(
    gray: Array,
    smooth: Array,
    z: int,
    y: int,
    x: int,
    way: tuple[int, int, int],
    ground: float,
    first: int,
    end: int,
    result: Array,
    is_skin: Array,
) -> None:
    """If a face lies between this voxel and the next one that `way`, the voxels behind it get back their gray."""
    _, ny, nx = gray.shape
    dz, dy, dx = way
    darkest = 1.0
    for step in range(1, _OUTWARD + 1):
        darkest = min(darkest, value_at(smooth, z + step * dz, y + step * dy, x + step * dx))
    floor = max(min(ground, darkest), 0)  # the map of a fixture reaches a little beyond it
    half = (1 + floor) / 2
    inner = gray[z, y, x]
    outer = value_at(gray, z + dz, y + dy, x + dx)
    if not outer < half <= inner:
        return
    to_face = (inner - half) / (inner - outer)
    weight = _share_of_normal(smooth, z, y, x, way)
    is_wide = darkest < floor + _DARK * (1 - floor)
    spilled = 1.0
    for depth in range(_INWARD):
        k = z - depth * dz
        j = y - depth * dy
        i = x - depth * dx
        if not (0 <= j < ny and 0 <= i < nx) or value_at(gray, k, j, i) < half:
            break
        mirrored = _between(gray, z, y, x, way, min(2 * to_face + depth, _OUTWARD))
        spilled = min(spilled, max(mirrored - floor, 0))  # what rises again belongs to another face
        if first <= k < end:
            result[k, j, i] += weight * spilled
            is_skin[k, j, i] |= is_wide


@inlined
def _share_of_normal(smooth: Array, z: int, y: int, x: int, way: tuple[int, int, int]) -> float:
    """Squared. The normal is the slope at this voxel and the next."""
    slope_z = slope_y = slope_x = 0.0
    for step in range(2):
        k = z + step * way[0]
        j = y + step * way[1]
        i = x + step * way[2]
        slope_z += value_at(smooth, k + 1, j, i) - value_at(smooth, k - 1, j, i)
        slope_y += value_at(smooth, k, j + 1, i) - value_at(smooth, k, j - 1, i)
        slope_x += value_at(smooth, k, j, i + 1) - value_at(smooth, k, j, i - 1)
    along = slope_z * way[0] + slope_y * way[1] + slope_x * way[2]
    return along**2 / (slope_z**2 + slope_y**2 + slope_x**2 + 1e-9)


@inlined
def _between(gray: Array, z: int, y: int, x: int, way: tuple[int, int, int], steps: float) -> float:
    """The gray so many steps that way, interpolated linearly."""
    whole = int(steps)
    near = value_at(gray, z + whole * way[0], y + whole * way[1], x + whole * way[2])
    far = value_at(gray, z + (whole + 1) * way[0], y + (whole + 1) * way[1], x + (whole + 1) * way[2])
    return near + (steps - whole) * (far - near)
