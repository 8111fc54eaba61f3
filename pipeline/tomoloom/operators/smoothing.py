"""Gaussian means over each voxel's neighborhood."""

import numpy as np

from tomoloom.arrays.functions import Tensor, via_host
from tomoloom.base.threads import in_parallel, shares
from tomoloom.base.types import Array

_REACH_SIGMAS = 2.5  # a plain choice, which keeps 99% of the Gaussian along each axis


def smoothed(values: Tensor, sigma: float) -> Tensor:
    """A Gaussian filter, with `sigma` in voxels. The border's values continue outward."""
    from tomoloom.operators.cpu.separable import filter_planes

    reach = round(_REACH_SIGMAS * sigma)
    offsets = np.arange(-reach, reach + 1, dtype=np.float32)
    taps = np.exp(-0.5 * (offsets / sigma) ** 2)
    taps /= taps.sum()

    def smooth(slab: Array) -> Array:
        plane_shape = np.atleast_2d(slab).shape[-2:]
        volume = np.ascontiguousarray(slab, np.float32).reshape(-1, *plane_shape)
        out = np.empty_like(volume)
        in_parallel(lambda planes: filter_planes(volume, taps, planes.start, planes.stop, out), shares(len(out)))
        return out.reshape(slab.shape)

    return via_host(smooth, values, halo=reach)
