"""The networks that make images. Tensors are (batch, 1, height, width), scaled so that values are about 1."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from math import prod
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn.functional import conv2d, conv_transpose2d

from tomoloom.learn.blocks import UNet, activation, conv, soft_threshold, zeroed
from tomoloom.learn.card import Block, Network
from tomoloom.learn.physics import Physics

Shape = tuple[int, ...]
_PACE = 10  # a diagonal spans decades, so its logarithm has to move faster than a convolution's weights


@dataclass(frozen=True)
class Given:
    """A network finds here what its kind takes."""

    g: Tensor = None  # type: ignore[assignment]
    H: Physics = None  # type: ignore[assignment]
    image: Tensor = None  # type: ignore[assignment]
    """The filtered back-projection, or the image to work on."""
    noise: Tensor = None  # type: ignore[assignment]
    """For a denoiser, each image's standard deviation."""


class _OneLayer(nn.Module):
    def __init__(self, spec: Network) -> None:
        super().__init__()
        self.activation = activation(spec.activation, 1, lambda x: x)


class Dense(_OneLayer):
    """f = phi(W g), with nothing known of H."""

    def __init__(self, spec: Network, image: Shape, data: Shape) -> None:
        super().__init__(spec)
        self.shape, self.W = image, zeroed(nn.Linear(prod(data), prod(image)))
        nn.init.constant_(self.W.bias, 0.01)  # a rectifier at zero would pass no gradient

    def forward(self, x: Given) -> Tensor:
        return self.activation(self.W(x.g.flatten(1) / self.W.in_features**0.5).view(-1, 1, *self.shape))


class Filter(_OneLayer):
    """f = B H' g, where B is a convolution."""

    def __init__(self, spec: Network, *_: Shape) -> None:
        super().__init__(spec)
        self.B = conv(1, 1, 15)
        nn.init.dirac_(zeroed(self.B).weight)

    def forward(self, x: Given) -> Tensor:
        return self.activation(self.B(x.H.adjoint(x.g)))


class Fourier(_OneLayer):
    """f = F' D F H' g, with a diagonal D."""

    def __init__(self, spec: Network, image: Shape, _: Shape) -> None:
        super().__init__(spec)
        self.exponents = nn.Parameter(torch.zeros(image[0], image[1] // 2 + 1))

    @property
    def diagonal(self) -> Tensor:
        return (_PACE * self.exponents).exp()

    def forward(self, x: Given) -> Tensor:
        back = x.H.adjoint(x.g)
        return self.activation(torch.fft.irfft2(self.diagonal * torch.fft.rfft2(back), back.shape[2:]))


class Svd(_OneLayer):
    """f = V D V' H' g, with H's right singular vectors V and a diagonal D."""

    def __init__(self, spec: Network, image: Shape, _: Shape) -> None:
        super().__init__(spec)
        self.exponents = nn.Parameter(torch.zeros(prod(image)))
        self.V = nn.Buffer(torch.zeros(prod(image), prod(image)))

    def decompose(self, H: Physics) -> None:
        matrix = H.layer.matrix().to_dense()
        self.V.copy_(torch.linalg.eigh(matrix.T @ matrix).eigenvectors)

    def forward(self, x: Given) -> Tensor:
        back = x.H.adjoint(x.g)
        return self.activation((((_PACE * self.exponents).exp() * (back.flatten(1) @ self.V)) @ self.V.T).view_as(back))


class _Iteration(nn.Module):
    """f <- S(f + step H'(g - H f) + R f). R starts at zero; S is the identity, or ISTA's soft threshold."""

    def __init__(self, spec: Network) -> None:
        super().__init__()
        width = spec.widths[0]
        self.step = nn.Parameter(torch.tensor(1.0))
        self.R = nn.Sequential(conv(1, width, bias=False), activation(spec.activation, width), zeroed(conv(width, 1)))
        self.threshold = nn.Parameter(torch.tensor(spec.threshold)) if spec.kind == "ista" else None

    def forward(self, f: Tensor, x: Given) -> Tensor:
        f = f + self.step * x.H.adjoint(x.g - x.H(f)) + self.R(f)
        return f if self.threshold is None else soft_threshold(f, self.threshold.abs())


def _iterations(spec: Network, make: Callable[[Network], nn.Module]) -> nn.ModuleList:
    return nn.ModuleList(make(spec) for _ in range(1 if spec.tied else spec.iterations))


class Unrolled(nn.Module):
    """Gradient descent or ISTA from zero, each iteration a layer."""

    def __init__(self, spec: Network, *_: Shape) -> None:
        super().__init__()
        self.count, self.layers = spec.iterations, _iterations(spec, _Iteration)

    def forward(self, x: Given) -> Tensor:
        f = x.g.new_zeros(len(x.g), 1, *x.H.layer.image_shape)
        for k in range(self.count):
            f = self.layers[k % len(self.layers)](f, x)
        return f


class _PrimalDualIteration(nn.Module):
    def __init__(self, spec: Network) -> None:
        super().__init__()
        self.dual = UNet(2, 2, Block(widths=[spec.dual_width], depth=0, fold=spec.fold, activation=spec.activation))
        self.primal = UNet(2, 1, spec)
        # A step toward the data would bring back the noise that a trained start has removed.
        self.step = nn.Parameter(torch.tensor(0.0 if spec.start else 1.0))


class PrimalDual(nn.Module):
    """Learned Primal-Dual (Adler and Oktem 2018), with a filtered adjoint. The U-Nets' features are its memory."""

    def __init__(self, spec: Network, image: Shape, data: Shape) -> None:
        super().__init__()
        self.start = spec.start and build(spec.start, image, data)
        self.count, self.layers = spec.iterations, _iterations(spec, _PrimalDualIteration)
        self.limit = spec.dual_limit
        self.size = 0.05 if spec.start else 1  # of the corrections; after a trained start, little is left to correct

    def forward(self, x: Given) -> Tensor:
        f = self.start(x) if self.start else x.H.adjoint(x.H.filter(x.g))
        primal = dual = None
        for k in range(self.count):
            layer = cast(_PrimalDualIteration, self.layers[k % len(self.layers)])
            residual = x.H.filter(x.g - x.H(f))
            h, dual = layer.dual.continued(dual, residual, x.g)
            weight, offset = 1 + h[:, :1].clamp(-self.limit, self.limit), self.size * h[:, 1:]
            back = x.H.adjoint(weight * residual + offset)
            change, primal = layer.primal.continued(primal, f, back)
            f = f + layer.step * back + self.size * change
        return f


class Corrected(nn.Module):
    """The filtered back-projection plus a U-Net's correction (Jin et al. 2017)."""

    def __init__(self, spec: Network, *_: Shape) -> None:
        super().__init__()
        self.unet = UNet(1, 1, spec)

    def forward(self, x: Given) -> Tensor:
        return x.image + self.unet(x.image)


class Denoiser(nn.Module):
    """A U-Net that is told the noise. It has no bias, so scaling the image and the noise scales its result."""

    def __init__(self, spec: Network, *_: Shape) -> None:
        super().__init__()
        self.unet = UNet(2, 1, spec, bias=False)

    def forward(self, x: Given) -> Tensor:
        return x.image + self.unet(x.image, x.noise.expand_as(x.image))


class Shrinkage(nn.Module):
    """f = D S(D' g): convolve, threshold in units of the noise, and convolve back. What S removes is subtracted."""

    def __init__(self, spec: Network, *_: Shape) -> None:
        super().__init__()
        filters = nn.init.orthogonal_(torch.empty(spec.widths[0], 1, 5, 5))
        self.D = nn.Parameter(filters - filters.mean((2, 3), keepdim=True))
        self.threshold = nn.Parameter(torch.ones(spec.widths[0], 1, 1))
        self.S = spec.activation and activation(spec.activation, spec.widths[0], partial(soft_threshold, threshold=1))

    def forward(self, x: Given) -> Tensor:
        unit = x.noise * self.threshold.abs() + 1e-9
        z = conv2d(x.image, self.D, padding=2) / unit
        removed = unit * (z - (self.S(z) if self.S else soft_threshold(z, 1)))
        return x.image - conv_transpose2d(removed, self.D, padding=2) / 25


class Passed(nn.Module):
    """For a task alone: the image, or for a direct network the data, as they are."""

    def __init__(self, spec: Network, *_: Shape) -> None:
        super().__init__()
        self.is_direct = spec.kind == "direct"

    def forward(self, x: Given) -> Tensor:
        return x.g if self.is_direct else x.image


_CLASSES = {
    "dense": Dense,
    "filter": Filter,
    "fourier": Fourier,
    "svd": Svd,
    "descent": Unrolled,
    "ista": Unrolled,
    "primal_dual": PrimalDual,
    "unet": Corrected,
    "shrinkage": Shrinkage,
    "denoiser": Denoiser,
}


def build(spec: Network, image: Shape = (), data: Shape = ()) -> nn.Module:
    """Only the kinds of a fixed size need the shapes."""
    return _CLASSES.get(spec.kind, Passed)(spec, image, data)
