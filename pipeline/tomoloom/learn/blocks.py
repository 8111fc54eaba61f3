"""The parts that the networks are made of."""

from collections.abc import Callable
from typing import TypeVar

import torch
from torch import Tensor, nn
from torch.nn.functional import pad, pixel_shuffle, pixel_unshuffle

from tomoloom.learn.card import Activation, Block
from tomoloom.learn.splines import Spline

M = TypeVar("M", bound=nn.Module)


def activation(kind: Activation | None, channels: int, initial: Callable[[Tensor], Tensor] = torch.relu) -> nn.Module:
    """None is the identity. A spline starts as `initial`."""
    if kind == "spline":
        return Spline(channels, initial)
    return nn.PReLU(channels) if kind == "prelu" else nn.ReLU() if kind else nn.Identity()


def conv(inputs: int, outputs: int, size: int = 3, bias: bool = True) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, size, padding=size // 2, bias=bias)


def zeroed(layer: M) -> M:
    """A correction that starts at nothing, so that an untrained network is the classical method."""
    for parameter in layer.parameters():
        nn.init.zeros_(parameter)
    return layer


def soft_threshold(x: Tensor, threshold: Tensor | float) -> Tensor:
    return x.sign() * (x.abs() - threshold).relu()


class Residual(nn.Sequential):
    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x).add_(x)


class UNet(nn.Module):
    """With one level, it is a plain convolutional block. Untrained, it gives zeros."""

    def __init__(self, inputs: int, outputs: int, size: Block, bias: bool = True) -> None:
        super().__init__()
        kind, width = size.activation or "relu", size.widths[0]
        self.fold, self.multiple = size.fold, size.fold * 2 ** (len(size.widths) - 1)

        def level(width: int, *coarser: int) -> list[nn.Module]:
            def side() -> list[nn.Module]:
                return [Residual(activation(kind, width), conv(width, width, bias=bias)) for _ in range(size.depth)]

            if not coarser:
                return side()
            down = nn.Conv2d(width, coarser[0], 2, 2, bias=bias)
            up = conv(coarser[0], 4 * width, 1, bias)
            return [*side(), Residual(down, *level(*coarser), up, nn.PixelShuffle(2)), *side()]

        self.entry = conv(inputs * self.fold**2, width, bias=bias)
        self.body = nn.Sequential(*level(*size.widths))
        self.exit = nn.Sequential(activation(kind, width), zeroed(conv(width, outputs * self.fold**2, bias=bias)))

    def forward(self, *inputs: Tensor) -> Tensor:
        return self.continued(None, *inputs)[0]

    def continued(self, memory: Tensor | None, *inputs: Tensor) -> tuple[Tensor, Tensor]:
        """The output and the last features, which another U-Net of this size can take as its `memory`."""
        height, width = inputs[0].shape[2:]
        x = pad(torch.cat(inputs, 1), (0, -width % self.multiple, 0, -height % self.multiple))
        x = self.entry(pixel_unshuffle(x, self.fold).contiguous(memory_format=torch.channels_last))
        x = self.body(x if memory is None else x + memory)
        return pixel_shuffle(self.exit(x), self.fold)[:, :, :height, :width], x
