"""Takes a lattice of voxels from a slab, with what tells the image's noise and blur."""

import numpy as np

from tomoloom import Array, inlined, kernel

HOST, DEFECT, OTHER = range(3)
"""The roles of voxels: the material, what its defects are made of, and anything else."""
_RIPPLE_VOXELS = 3  # far enough for the smoothed noise to be independent


@kernel
def sampled(image: Array, smooth: Array, roles: Array, margin: int, stride: int, deep: int) -> Array:
    """Rows: the role, the depth under an edge, the value, the smoothed value, and both less those a little way off."""
    nz, ny, nx = image.shape
    rows = np.empty((6, (nz - 2 * margin) * len(range(0, ny, stride)) * len(range(0, nx, stride))))
    count = 0
    for z in range(margin, nz - margin):
        for j in range(0, ny, stride):
            for i in range(0, nx, stride):
                # Each slice has a lattice of its own, lest all meet an upright wall at the same depth.
                y = min(j + z % stride, ny - 1)
                x = min(i + (3 * z + j // stride) % stride, nx - 1)
                rows[0, count] = roles[z, y, x]
                rows[1, count] = _depth(roles, z, y, x, deep)
                rows[2, count] = image[z, y, x]
                rows[3, count] = smooth[z, y, x]
                rows[4, count] = _ripple(image, z, y, x)
                rows[5, count] = _ripple(smooth, z, y, x)
                count += 1
    return rows


@inlined
def clamped(index: int, size: int) -> np.uint64:
    """Unsigned, which spares the test for a negative index."""
    return np.uint64(min(max(index, 0), size - 1))


@inlined
def value_at(image: Array, z: int, y: int, x: int) -> float:
    """Beyond the border, that of the nearest voxel."""
    nz, ny, nx = image.shape
    return image[clamped(z, nz), clamped(y, ny), clamped(x, nx)]


@inlined
def _ripple(image: Array, z: int, y: int, x: int) -> float:
    _, ny, nx = image.shape
    around = 0.0
    for move in (-_RIPPLE_VOXELS, _RIPPLE_VOXELS):
        around += image[z, clamped(y + move, ny), x] + image[z, y, clamped(x + move, nx)]
    return image[z, y, x] - around / 4


@inlined
def _depth(roles: Array, z: int, y: int, x: int, deep: int) -> int:
    """The fewest steps along an axis to two voxels of another role, since one speck of noise is no edge."""
    nz, ny, nx = roles.shape
    own = roles[z, y, x]
    differed = 0  # a bit for each of the six ways
    for step in range(1, deep + 1):
        differs = 0
        for move in (-step, step):
            differs = differs << 1 | (roles[clamped(z + move, nz), y, x] != own)
            differs = differs << 1 | (roles[z, clamped(y + move, ny), x] != own)
            differs = differs << 1 | (roles[z, y, clamped(x + move, nx)] != own)
        if differs & differed:
            return step - 1
        differed = differs
    return deep
