"""What the network sees of a solved problem."""

from dataclasses import dataclass
from math import sqrt
from typing import NamedTuple, Self

import numpy as np

from tomoloom.arrays.functions import TINY, Tensor, filtered, norm, off_gpu, via_host
from tomoloom.base.types import Array
from tomoloom.solvers.problem import Problem

Box = tuple[slice, slice, slice]


class Levels(NamedTuple):
    """The root mean squares of a whole scan's evidence. The network sees it in these units, whatever the dose."""

    image: float
    detail: float
    leftover: float


@dataclass(frozen=True)
class Evidence:
    """Three volumes, in memory or on disk."""

    image: Tensor
    """The problem's minimum."""
    detail: Tensor
    """That image less its local mean."""
    leftover: Tensor
    """A filtered back-projection of what the image leaves unexplained: noise, and the detail that the prior erased."""

    @classmethod
    def of(cls, problem: Problem, f: Tensor, spectrum: Array) -> Self:
        """`spectrum` is that of the whole scan's operator, so that a part of the views is filtered as all are."""
        H = problem.H
        root = problem.data.w**0.5
        residual = root * (problem.data.g - H(f))
        leftover = H.adjoint(root * filtered(residual, 1 / spectrum))
        image = off_gpu(f)
        return cls(image, via_host(_less_local_mean, image, halo=1), off_gpu(leftover))

    def levels(self) -> Levels:
        return Levels(*(norm(volume) / sqrt(volume.size) + TINY for volume in self._volumes))

    def within(self, box: Box, levels: Levels) -> Array:
        """As (input, z, y, x)."""
        return np.stack([volume[box] / level for volume, level in zip(self._volumes, levels, strict=True)])

    @property
    def _volumes(self) -> list[Tensor]:
        return [self.image, self.detail, self.leftover]


def _less_local_mean(image: Array) -> Array:
    from scipy.ndimage import uniform_filter

    return image - uniform_filter(image, 3)
