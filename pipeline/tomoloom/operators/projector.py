"""What the CT operators of every back end share."""

from copy import copy
from typing import Self

import numpy as np

from tomoloom.base.types import Array
from tomoloom.operators.base import Operator
from tomoloom.operators.geometry import Geometry

_INTERPOLATION_VARIANCE = 0.125  # in voxels squared
_TRIANGLE_SQUARED = 0.63  # the mean sum of a voxel's squared Joseph weights in one view


class Projector(Operator):
    def __init__(self, geometry: Geometry) -> None:
        self.geometry = geometry
        self.image_shape, self.data_shape = geometry.grid.shape, geometry.shape

    def subset(self, index: Array) -> Self:
        part = copy(self)
        part.__init__(self.geometry.views(index))  # type: ignore[misc]
        return part

    def as_modeled(self, data: Array) -> Array:
        """Without it, an image that overshoots at its edges would predict the data better than the true one."""
        from scipy.ndimage import correlate1d

        pixel, voxel = self.geometry.pixel_at_axis_mm, self.geometry.grid.voxel_mm
        ratios = {2: max(voxel[1:]) / pixel[1], 1: voxel[0] / pixel[0] * (self.geometry.beam == "cone")}
        for axis, ratio in ratios.items():
            variance = _INTERPOLATION_VARIANCE * ratio**2
            for _ in range(passes := int(np.ceil(2 * variance))):
                side = variance / passes / 2
                data = correlate1d(data, [side, 1 - 2 * side, side], axis, mode="nearest")
        return data

    def spectrum(self) -> Array:
        """Views reinforce each other as 1 / frequency, until they are too far apart and each stands alone."""
        from scipy.fft import next_fast_len, rfftfreq

        (views, _, columns), grid = self.geometry.shape, self.geometry.grid
        across = max(grid.shape[1:])
        per_voxel = (
            rfftfreq(2 * next_fast_len(-(-columns // 2), True))
            * max(grid.voxel_mm[1:])
            / self.geometry.pixel_at_axis_mm[1]
        )
        return (1 / (np.pi * np.clip(per_voxel, 0.4 / across, 0.5)) + across / views) / _TRIANGLE_SQUARED
