"""Gaussian means over each voxel's neighborhood."""

import numpy as np

from tomoloom.operators.base import Array
from tomoloom.operators.jit import inlined, kernel
from tomoloom.operators.threads import in_parallel, shares
from tomoloom.solvers.arrays import Tensor, via_host


def smoothed(values: Tensor, sigma: float) -> Tensor:
    """`sigma` is in voxels. The border's values continue outward."""
    reach = round(2.5 * sigma)
    taps = np.exp(-0.5 * (np.arange(-reach, reach + 1, dtype=np.float32) / sigma) ** 2)

    def on_host(part: Array) -> Array:
        volume = np.ascontiguousarray(part, np.float32).reshape(-1, *np.atleast_2d(part).shape[-2:])
        out = np.empty_like(volume)
        in_parallel(lambda planes: _smooth(volume, taps / taps.sum(), planes.start, planes.stop, out), shares(len(out)))
        return out.reshape(part.shape)

    return via_host(on_host, values, halo=reach)


@kernel
def _smooth(volume: Array, taps: Array, first: int, end: int, out: Array) -> None:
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
