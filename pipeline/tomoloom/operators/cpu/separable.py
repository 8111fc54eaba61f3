"""A filter with the same taps along each axis."""

import numpy as np

from tomoloom.base.jit import inlined, kernel
from tomoloom.base.types import Array


@kernel
def filter_planes(volume: Array, taps: Array, first: int, end: int, out: Array) -> None:
    (nz, ny, nx), reach = volume.shape, len(taps) // 2
    plane, padded = np.empty((ny, nx), np.float32), np.empty(nx + 2 * reach, np.float32)
    for z in range(first, end):
        for y in range(ny):
            plane[y] = 0
            for tap in range(len(taps)):
                _add(plane[y], taps[tap], volume[min(max(z + tap - reach, 0), nz - 1), y])
        for y in range(ny):
            padded[:], out[z, y] = 0, 0
            for tap in range(len(taps)):
                _add(padded[reach : reach + nx], taps[tap], plane[min(max(y + tap - reach, 0), ny - 1)])
            padded[:reach], padded[reach + nx :] = padded[reach], padded[reach + nx - 1]
            for tap in range(len(taps)):
                _add(out[z, y], taps[tap], padded[tap:])


@inlined
def _add(line: Array, factor: float, values: Array) -> None:
    for x in range(len(line)):
        line[x] += factor * values[x]
