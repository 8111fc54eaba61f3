"""The design of the network, which its weights file names. It needs no PyTorch."""

from math import prod
from typing import TYPE_CHECKING

from tomoloom.base.arithmetic import ceil_div
from tomoloom.learn.folds import fold_count
from tomoloom.learn.footprint import peak_bytes
from tomoloom.learn.network import Network
from tomoloom.learn.refining.sizes import REACH, TILE, WIDTH

if TYPE_CHECKING:
    from torch import nn

# Plain choices.
_ENOUGH_VOXELS = 2**23  # in all the folds together
_MANY_VIEWS = 128  # with fewer, one fold shows the object from too few sides


class Refiner(Network):
    """A small 3D U-Net that corrects the image of `tv`. It is trained by `learned: {weights: self}`, not by `train`."""

    name = "refiner"
    takes = "tv"

    def build(self, image_shape: tuple[int, ...], data_shape: tuple[int, ...]) -> "nn.Module":
        from tomoloom.learn.refining.layers import VolumeUNet

        return VolumeUNet()

    @staticmethod
    def lesson_count(views: int, voxels: int) -> int:
        """How many folds it trains on. Each takes a solve, so a large volume gets few. One more fold checks it."""
        least = 1 if views >= _MANY_VIEWS else 2
        return min(max(ceil_div(_ENOUGH_VOXELS, voxels), least), fold_count(views) - 1)

    @staticmethod
    def memory(shape: tuple[int, ...]) -> int:
        """In bytes, with PyTorch's own, for a volume of this shape. Training takes less than a tile does."""
        voxels = prod(min(length, side + 2 * REACH) for length, side in zip(shape, TILE, strict=True))
        return peak_bytes(WIDTH * voxels, training=True)
