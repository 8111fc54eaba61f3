"""A filter with the same taps along each axis."""

import numpy as np

from tomoloom.base.jit import inlined, kernel
from tomoloom.base.types import Array


@kernel
def filter_planes(volume: Array, taps: Array, first: int, end: int, out: Array) -> None:
    """Fill the planes of `out` from `first` to before `end`. The volume's outer values continue outward."""
    nz, ny, nx = volume.shape
    reach = len(taps) // 2
    plane = np.empty((ny, nx), np.float32)  # filtered along z
    row = np.empty(nx + 2 * reach, np.float32)  # filtered along y too, and padded
    for z in range(first, end):
        for y in range(ny):
            plane[y] = 0
            for tap in range(len(taps)):
                _add(plane[y], taps[tap], volume[_clamped(z + tap - reach, nz), y])
        for y in range(ny):
            row[:] = 0
            for tap in range(len(taps)):
                _add(row[reach : reach + nx], taps[tap], plane[_clamped(y + tap - reach, ny)])
            row[:reach] = row[reach]
            row[reach + nx :] = row[reach + nx - 1]
            out[z, y] = 0
            for tap in range(len(taps)):
                _add(out[z, y], taps[tap], row[tap:])


@inlined
def _clamped(index: int, length: int) -> int:
    return min(max(index, 0), length - 1)


@inlined
def _add(line: Array, factor: float, values: Array) -> None:
    for x in range(len(line)):
        line[x] += factor * values[x]
