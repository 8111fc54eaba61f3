"""The parts that networks are made of. Weights files name their layers, so those names and their order are fixed."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn.functional import pad, pixel_shuffle, pixel_unshuffle

from tomoloom.learn.network import UNetSize
from tomoloom.learn.spline_activation import Spline


def activation(kind: str | None, channels: int, initial: Callable[[Tensor], Tensor] = torch.relu) -> nn.Module:
    """A `relu`, `prelu` or `spline` layer, or the identity for None. A spline starts as the function `initial`."""
    match kind:
        case "spline":
            return Spline(channels, initial)
        case "prelu":
            return nn.PReLU(channels)
        case "relu":
            return nn.ReLU()
        case None:
            return nn.Identity()
    raise ValueError(f"there is no activation {kind!r}")


class _Residual(nn.Sequential):
    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x).add_(x)


class UNet(nn.Module):
    """A residual U-Net between so many channels. With one level, it is a plain convolutional block.

    Untrained, it gives zeros. So a network that adds it to a classical method starts as that method.
    """

    def __init__(self, inputs: int, outputs: int, size: UNetSize, bias: bool = True) -> None:
        super().__init__()
        width = size.widths[0]
        self.fold = size.fold
        self.multiple = size.fold * 2 ** (len(size.widths) - 1)
        """Images are padded to a multiple of this, so that every level can halve them."""
        self.entry = nn.Conv2d(inputs * size.fold**2, width, 3, padding=1, bias=bias)
        self.body = nn.Sequential(*_levels(size.widths, size, bias))
        last = nn.Conv2d(width, outputs * size.fold**2, 3, padding=1, bias=bias)
        for parameter in last.parameters():
            nn.init.zeros_(parameter)
        self.exit = nn.Sequential(activation(size.activation or "relu", width), last)

    def forward(self, *inputs: Tensor) -> Tensor:
        """The inputs are joined along their channels."""
        output, _ = self.continued(None, *inputs)
        return output

    @torch.no_grad()
    def randomize_exit(self, gain: float) -> None:
        """So that it gives no zeros at first, but so many times what a new layer does."""
        last = self.exit[-1]
        assert isinstance(last, nn.Conv2d)
        last.reset_parameters()
        last.weight.mul_(gain)

    def continued(self, memory: Tensor | None, *inputs: Tensor) -> tuple[Tensor, Tensor]:
        """The output and the last features, which another U-Net of this size can take as its `memory`."""
        height, width = inputs[0].shape[2:]
        padded = pad(torch.cat(inputs, 1), (0, -width % self.multiple, 0, -height % self.multiple))
        folded = pixel_unshuffle(padded, self.fold).contiguous(memory_format=torch.channels_last)
        features = self.entry(folded)
        if memory is not None:
            features = features + memory
        features = self.body(features)
        output = pixel_shuffle(self.exit(features), self.fold)
        return output[:, :, :height, :width], features


def _levels(widths: list[int], size: UNetSize, bias: bool) -> list[nn.Module]:
    """The layers of the level with the first of these widths. The coarser levels lie in its middle."""
    width, *coarser = widths
    if not coarser:
        return _convolutions(width, size, bias)
    down = nn.Conv2d(width, coarser[0], 2, stride=2, bias=bias)
    up = nn.Conv2d(coarser[0], 4 * width, 1, bias=bias)
    before = _convolutions(width, size, bias)
    middle = _Residual(down, *_levels(coarser, size, bias), up, nn.PixelShuffle(2))
    after = _convolutions(width, size, bias)
    return [*before, middle, *after]


def _convolutions(width: int, size: UNetSize, bias: bool) -> list[nn.Module]:
    return [
        _Residual(activation(size.activation or "relu", width), nn.Conv2d(width, width, 3, padding=1, bias=bias))
        for _ in range(size.depth)
    ]
