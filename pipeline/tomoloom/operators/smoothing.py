"""Gaussian means over each voxel's neighborhood."""

import numpy as np

from tomoloom.arrays.functions import Tensor, via_host
from tomoloom.base.threads import in_parallel, shares
from tomoloom.base.types import Array


def smoothed(values: Tensor, sigma: float) -> Tensor:
    """`sigma` is in voxels. The border's values continue outward."""
    from tomoloom.operators.cpu.separable import filter_planes

    reach = round(2.5 * sigma)
    taps = np.exp(-0.5 * (np.arange(-reach, reach + 1, dtype=np.float32) / sigma) ** 2)

    def on_host(part: Array) -> Array:
        volume = np.ascontiguousarray(part, np.float32).reshape(-1, *np.atleast_2d(part).shape[-2:])
        out = np.empty_like(volume)
        in_parallel(
            lambda planes: filter_planes(volume, taps / taps.sum(), planes.start, planes.stop, out), shares(len(out))
        )
        return out.reshape(part.shape)

    return via_host(on_host, values, halo=reach)
