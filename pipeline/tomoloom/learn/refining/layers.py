"""The network's layers, and the ways to turn and mirror what it sees."""

from itertools import product
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from tomoloom.learn.refining.sizes import WIDTH

_INPUTS = 3  # the volumes of an `Evidence`


class VolumeUNet(nn.Module):
    """From (batch, input, z, y, x) to a correction, as (batch, z, y, x). Untrained, it gives zeros."""

    def __init__(self) -> None:
        super().__init__()
        self.entry = nn.Conv3d(_INPUTS, WIDTH, 3, padding=1)
        self.down = nn.Conv3d(WIDTH, 2 * WIDTH, 2, stride=2)
        self.coarse = nn.Conv3d(2 * WIDTH, 2 * WIDTH, 3, padding=1)
        self.up = nn.ConvTranspose3d(2 * WIDTH, WIDTH, 2, stride=2)
        self.exit = nn.Conv3d(WIDTH, 1, 3, padding=1)
        self.amplify(0)

    def forward(self, inputs: Tensor) -> Tensor:
        depth, height, width = inputs.shape[2:]
        even = pad(inputs, (0, width % 2, 0, height % 2, 0, depth % 2))
        fine = self.entry(even.contiguous(memory_format=torch.channels_last_3d))
        coarse = self.down(fine)
        coarse = coarse + self.coarse(coarse.relu())
        fine = self.up(coarse).add_(fine)
        return self.exit(fine.relu_())[:, 0, :depth, :height, :width]

    @torch.no_grad()
    def amplify(self, factor: float) -> None:
        """Multiply all its corrections by a factor."""
        for parameter in self.exit.parameters():
            parameter.mul_(factor)


class Symmetry(NamedTuple):
    """A way to turn and mirror volumes that keeps z along the axis. Noise and streaks look alike under all of them."""

    mirrored: tuple[int, ...]
    swaps_y_and_x: bool

    def applied(self, volumes: Tensor) -> Tensor:
        return self._swapped(volumes.flip(self.mirrored))

    def undone(self, volumes: Tensor) -> Tensor:
        return self._swapped(volumes).flip(self.mirrored)

    def _swapped(self, volumes: Tensor) -> Tensor:
        return volumes.mT if self.swaps_y_and_x else volumes


SYMMETRIES = [
    Symmetry(axes, swaps)
    for axes, swaps in [
        *product([(), (-3, -2, -1), (-3, -2), (-1,)], [False, True]),
        *product([(-3,), (-2, -1), (-2,), (-3, -1)], [False, True]),
    ]
]
"""All 16. The first 4 and the first 8 each mirror every axis as often as not."""
