"""What the CT operators of every back end share."""

from copy import copy
from math import ceil
from typing import Self

import numpy as np

from tomoloom.base.arithmetic import ceil_div
from tomoloom.base.types import Array
from tomoloom.operators.base import Operator
from tomoloom.operators.geometry import Geometry

# Approximate figures for Joseph's method. benchmarks/quality.py measures the automatic weights and the convergence
# that depend on them.
_INTERPOLATION_VARIANCE = 0.125  # of the blur that projecting adds, in voxels squared
_SQUARED_WEIGHTS = 0.63  # the mean sum of a voxel's squared weights in one view
_LOWEST_CYCLES = 0.4  # across the grid: below this frequency, the response of H H' stops rising

_NYQUIST = 0.5  # in cycles per voxel


class Projector(Operator):
    """Line integrals through a grid of voxels."""

    def __init__(self, geometry: Geometry) -> None:
        self.geometry = geometry
        self.image_shape = geometry.grid.shape
        self.data_shape = geometry.shape

    def subset(self, index: Array) -> Self:
        part = copy(self)  # keeps any settings of this instance
        part.__init__(self.geometry.views(index))  # type: ignore[misc]
        return part

    def as_modeled(self, data: Array) -> Array:
        """Without this blur, an image that overshoots at its edges would predict the data better than the true one."""
        pixel_height, pixel_width = self.geometry.pixel_at_axis_mm
        voxel_height = self.geometry.grid.voxel_mm[0]
        voxel_width = max(self.geometry.grid.voxel_mm[1:])
        data = _blurred(data, _INTERPOLATION_VARIANCE * (voxel_width / pixel_width) ** 2, axis=2)
        if self.geometry.beam == "cone":
            data = _blurred(data, _INTERPOLATION_VARIANCE * (voxel_height / pixel_height) ** 2, axis=1)
        return data

    def spectrum(self) -> Array:
        """Views reinforce each other as 1 / frequency, until they are too far apart and each stands alone."""
        from scipy.fft import next_fast_len, rfftfreq

        views, _, columns = self.geometry.shape
        _, pixel_width = self.geometry.pixel_at_axis_mm
        voxel_width = max(self.geometry.grid.voxel_mm[1:])
        voxels_across = max(self.geometry.grid.shape[1:])

        length = 2 * next_fast_len(ceil_div(columns, 2), real=True)
        cycles_per_voxel = rfftfreq(length) * voxel_width / pixel_width
        together = 1 / (np.pi * np.clip(cycles_per_voxel, _LOWEST_CYCLES / voxels_across, _NYQUIST))
        alone = voxels_across / views
        return (together + alone) / _SQUARED_WEIGHTS


def _blurred(data: Array, variance: float, axis: int) -> Array:
    """Blur by passes of three taps. A pass adds at most a variance of a half, which the taps (1, 2, 1) / 4 have."""
    from scipy.ndimage import correlate1d

    passes = ceil(2 * variance)
    for _ in range(passes):
        side = variance / passes / 2
        data = correlate1d(data, [side, 1 - 2 * side, side], axis, mode="nearest")
    return data
