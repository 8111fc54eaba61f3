"""Networks from an image to an image."""

from functools import partial

import torch
from torch import Tensor, nn
from torch.nn.functional import conv2d, conv_transpose2d

from tomoloom.learn import Inputs, UNet, UNetSize, activation

_FILTER_SIDE = 5  # a plain choice, which weights files depend on
_LEAST_THRESHOLD = 1e-9  # so that an image without noise is not divided by zero
_FILTERED_GAIN = 4  # set by trial on parts; weights files depend on it


def soft_threshold(x: Tensor, threshold: Tensor | float) -> Tensor:
    return x.sign() * (x.abs() - threshold).relu()


class Correction(nn.Module):
    def __init__(self, size: UNetSize) -> None:
        super().__init__()
        self.unet = UNet(1, 1, size)

    def forward(self, inputs: Inputs) -> Tensor:
        return inputs.image + self.unet(inputs.image)


class UNetDenoiser(nn.Module):
    """It has no bias, so scaling the image and the noise scales its result."""

    def __init__(self, size: UNetSize) -> None:
        super().__init__()
        self.unet = UNet(2, 1, size, bias=False)

    def forward(self, inputs: Inputs) -> Tensor:
        return inputs.image + self.unet(inputs.image, inputs.noise.expand_as(inputs.image))


class ShrinkageDenoiser(nn.Module):
    """Convolves with the filters D, and shrinks by S in units of the noise. What S removed is taken from the image."""

    def __init__(self, width: int, kind: str | None) -> None:
        super().__init__()
        filters = nn.init.orthogonal_(torch.empty(width, 1, _FILTER_SIDE, _FILTER_SIDE))
        self.D = nn.Parameter(filters - filters.mean((2, 3), keepdim=True))
        self.threshold = nn.Parameter(torch.ones(width, 1, 1))
        shrink = partial(soft_threshold, threshold=1)
        self.S = activation(kind, width, initial=shrink) if kind else shrink

    def forward(self, inputs: Inputs) -> Tensor:
        padding = _FILTER_SIDE // 2
        threshold = inputs.noise * self.threshold.abs() + _LEAST_THRESHOLD
        coefficients = conv2d(inputs.image, self.D, padding=padding) / threshold
        removed = threshold * (coefficients - self.S(coefficients))
        # Each pixel lies under this many places of a filter.
        return inputs.image - conv_transpose2d(removed, self.D, padding=padding) / _FILTER_SIDE**2


class Unchanged(nn.Module):
    """Returns the input of this name."""

    def __init__(self, name: str) -> None:
        super().__init__()
        self.name = name

    def forward(self, inputs: Inputs) -> Tensor:
        return getattr(inputs, self.name)


class Filtered(nn.Module):
    """Returns the data, with each view filtered."""

    def forward(self, inputs: Inputs) -> Tensor:
        return _FILTERED_GAIN * inputs.H.filter(inputs.data)
