"""Takes the blur out of the part's faces, where it would hide a crack just under one, or within a thin wall.

Blur is symmetric: what a sound face lacks at some depth lies just as far outside it, however wide the blur is there.
Folding that gray back in leaves sound material at 1 right up to the face, and a crack as a dim patch.

The folding is done along the three axes, each weighted by its squared share of the face's normal. So the weights of
one face add up to 1, and a voxel in a wall or at an edge gets its gray back from both faces.
"""

from typing import NamedTuple

import numpy as np

from tomoloom import Array, in_parallel, inlined, kernel, shares
from tomoloom_plugins.measure.prepare.maps import Maps
from tomoloom_plugins.measure.prepare.sampling import value_at

# These were set on seeds under 7000 of benchmarks/lot, and on drawn parts with a blur of up to 3 voxels.
INWARD = 6  # voxels along an axis that make up the skin. A deeper crack is a valley anyway
_OUTWARD = 4  # voxels from which gray is taken
_DARK = 0.25  # of the step to the material. A void that is nowhere darker is too narrow to have faces
_NEAR_FACE = 0.9  # a voxel beside a void is darker than this, once smoothed
_HOLLOW = 0.8  # a hollow face lacks at most this, times the blur's variance and the Laplacian
_STRIDE = 2  # voxels, of the Laplacian's differences
_STRETCH = 64  # voxels of a row that are ruled out at once
_WAYS = ((-1, 0, 0), (1, 0, 0), (0, -1, 0), (0, 1, 0), (0, 0, -1), (0, 0, 1))

REACH = INWARD + _OUTWARD
"""How many slices away a voxel's result may come from."""

Triple = tuple[int, int, int]


class _Images(NamedTuple):
    gray: Array
    smooth: Array
    folded: Array
    is_skin: Array


def without_faces(
    gray: Array, smooth: Array, wanted: slice, layers: Array, maps: Maps, blur: float
) -> tuple[Array, Array]:
    """Slices of the flattened image with all voids filled and their edges folded in, and which voxels are skin."""
    images = _Images(gray, smooth, np.empty_like(gray), np.zeros(gray.shape, bool))
    ground = np.ascontiguousarray(maps.ground.repeat(maps.factors[2], axis=2))
    rows = np.arange(gray.shape[1]) // maps.factors[1]
    slices = range(len(gray))[wanted]

    def fold(share: slice) -> None:
        some = slice(slices[share].start, slices[share].stop)
        _fill_voids(gray[some], ground, layers[some], rows, images.folded[some])
        _fold_faces(images, ground, layers, rows, float(blur), (some.start, some.stop))

    in_parallel(fold, shares(len(slices), nanoseconds=gray.size))
    return images.folded[wanted], images.is_skin[wanted]


@kernel
def _fill_voids(gray: Array, ground: Array, layers: Array, rows: Array, result: Array) -> None:
    """`ground` has a row of voxels for each row of cells. `layers` and `rows` give each voxel's cell along z and y."""
    nz, ny, nx = gray.shape
    for z in range(nz):
        for y in range(ny):
            row = gray[z, y]
            floors = ground[layers[z], rows[y]]
            out = result[z, y]
            for x in range(nx):
                out[x] = row[x] if row[x] + row[x] >= np.float32(1) + floors[x] else np.float32(1)


@kernel
def _fold_faces(images: _Images, ground: Array, layers: Array, rows: Array, blur: float, own: tuple[int, int]) -> None:
    """Only the range of slices `own` is changed, though by faces that may lie beyond it."""
    gray = images.gray
    nz, ny, nx = gray.shape
    for z in range(max(own[0] - INWARD, 0), min(own[1] + INWARD, nz)):
        for y in range(ny):
            row = gray[z, y]
            means = images.smooth[z, y]
            floors = ground[layers[z], rows[y]]
            for start in range(0, nx, _STRETCH):
                end = min(start + _STRETCH, nx)
                if not _count_near_face(row[start:end], means[start:end]):
                    continue
                for x in range(start, end):
                    if _is_near_face(row[x], means[x]):
                        for way in _WAYS:
                            if 2 * _ahead(gray, (z, y, x), way, 1) < 1 + floors[x]:
                                _fold(images, (z, y, x), way, floors[x], blur, own)


@inlined
def _is_near_face(value: np.float32, mean: np.float32) -> np.bool:
    return (value >= np.float32(0.5)) & (mean < np.float32(_NEAR_FACE))


@inlined
def _count_near_face(values: Array, means: Array) -> int:
    """It has no branch, and so takes many voxels at a time."""
    count = 0
    for index in range(len(values)):
        count += _is_near_face(values[index], means[index])
    return count


@inlined
def _fold(images: _Images, voxel: Triple, way: Triple, ground: float, blur: float, own: tuple[int, int]) -> None:
    """If a face lies between this voxel and the next one that `way`, the voxels behind it get back their gray."""
    gray, smooth, folded, is_skin = images
    darkest = 1.0
    for step in range(1, _OUTWARD + 1):
        darkest = min(darkest, _ahead(smooth, voxel, way, step))
    floor = max(min(ground, darkest), 0)  # the map of a fixture reaches a little beyond it
    half = (1 + floor) / 2
    inner = gray[voxel]
    outer = _ahead(gray, voxel, way, 1)
    if not outer < half <= inner:
        return

    to_face = (inner - half) / (inner - outer)
    beyond = _moved(voxel, way, 1)
    laplacian = (1 - to_face) * _laplacian(smooth, voxel) + to_face * _laplacian(smooth, beyond)
    for_hollow = _HOLLOW * blur**2 * max(laplacian, 0)
    weight = _share_of_normal(smooth, voxel, beyond, way)
    is_wide = darkest < floor + _DARK * (1 - floor)

    _, ny, nx = gray.shape
    spilled = 1.0
    for depth in range(INWARD):
        z, y, x = _moved(voxel, way, -depth)
        if not (0 <= y < ny and 0 <= x < nx) or value_at(gray, z, y, x) < half:
            break
        mirrored = _between(gray, voxel, way, min(2 * to_face + depth, _OUTWARD))
        spilled = min(spilled, max(mirrored - floor, 0))  # what rises again belongs to another face
        if own[0] <= z < own[1]:
            folded[z, y, x] += weight * (spilled + for_hollow)
            is_skin[z, y, x] |= is_wide


@inlined
def _share_of_normal(smooth: Array, inner: Triple, outer: Triple, way: Triple) -> float:
    """Squared. The normal is the slope at the two voxels on each side of the face."""
    along = _slope(smooth, inner, way) + _slope(smooth, outer, way)
    total = 1e-9
    for axis in _WAYS:
        total += (_slope(smooth, inner, axis) + _slope(smooth, outer, axis)) ** 2 / 2
    return along**2 / total


@inlined
def _slope(image: Array, voxel: Triple, way: Triple) -> float:
    return _ahead(image, voxel, way, 1) - _ahead(image, voxel, way, -1)


@inlined
def _laplacian(image: Array, voxel: Triple) -> float:
    """It is 0 on a flat face, and positive on a hollow one."""
    total = 0.0
    for way in _WAYS:
        total += _ahead(image, voxel, way, _STRIDE) - _ahead(image, voxel, way, 0)
    return total / _STRIDE**2


@inlined
def _between(image: Array, voxel: Triple, way: Triple, steps: float) -> float:
    """The value so many steps that way, interpolated linearly."""
    whole = int(steps)
    near = _ahead(image, voxel, way, whole)
    far = _ahead(image, voxel, way, whole + 1)
    return near + (steps - whole) * (far - near)


@inlined
def _ahead(image: Array, voxel: Triple, way: Triple, steps: int) -> float:
    z, y, x = _moved(voxel, way, steps)
    return value_at(image, z, y, x)


@inlined
def _moved(voxel: Triple, way: Triple, steps: int) -> Triple:
    return voxel[0] + steps * way[0], voxel[1] + steps * way[1], voxel[2] + steps * way[2]
