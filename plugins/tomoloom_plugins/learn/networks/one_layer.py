"""Networks that learn a single linear map, with an activation phi after it. The data are g, and the projector is H."""

from math import prod
from typing import Any

import torch
from torch import Tensor, nn

from tomoloom.learn import Inputs, activation

# All three are plain choices. Weights files depend on the first two.
_EXPONENT_GAIN = 10  # a diagonal spans decades, so its logarithm has to move faster than a convolution's weights
_FILTER_SIDE = 15
_FIRST_BIAS = 0.01  # a rectifier at zero would pass no gradient


class _OneLayer(nn.Module):
    def __init__(self, kind: str | None) -> None:
        super().__init__()
        self.activation = activation(kind, 1, initial=lambda x: x)


class Matrix(_OneLayer):
    """f = phi(W g)."""

    def __init__(self, kind: str | None, image_shape: tuple[int, ...], data_shape: tuple[int, ...]) -> None:
        super().__init__(kind)
        self.image_shape = image_shape
        self.W = nn.Linear(prod(data_shape), prod(image_shape))
        nn.init.zeros_(self.W.weight)
        nn.init.constant_(self.W.bias, _FIRST_BIAS)

    def forward(self, inputs: Inputs) -> Tensor:
        g = inputs.data.flatten(1) / self.W.in_features**0.5
        return self.activation(self.W(g).view(-1, 1, *self.image_shape))


class Convolution(_OneLayer):
    """f = phi(B H' g), where the convolution B starts as the identity."""

    def __init__(self, kind: str | None) -> None:
        super().__init__(kind)
        self.B = nn.Conv2d(1, 1, _FILTER_SIDE, padding=_FILTER_SIDE // 2)
        nn.init.dirac_(self.B.weight)
        nn.init.zeros_(self.B.get_parameter("bias"))

    def forward(self, inputs: Inputs) -> Tensor:
        return self.activation(self.B(inputs.H.adjoint(inputs.data)))


class _Diagonal(_OneLayer):
    def __init__(self, kind: str | None, shape: tuple[int, ...]) -> None:
        super().__init__(kind)
        self.exponents = nn.Parameter(torch.zeros(shape))

    @property
    def diagonal(self) -> Tensor:
        return (_EXPONENT_GAIN * self.exponents).exp()


class FourierDiagonal(_Diagonal):
    """f = phi(F' D F H' g), with the Fourier transform F and a diagonal D."""

    def __init__(self, kind: str | None, image_shape: tuple[int, ...]) -> None:
        height, width = image_shape
        super().__init__(kind, (height, width // 2 + 1))

    def forward(self, inputs: Inputs) -> Tensor:
        back = inputs.H.adjoint(inputs.data)
        spectrum = self.diagonal * torch.fft.rfft2(back)
        return self.activation(torch.fft.irfft2(spectrum, back.shape[2:]))


class SingularDiagonal(_Diagonal):
    """f = phi(V D V' H' g), with H's right singular vectors V and a diagonal D."""

    def __init__(self, kind: str | None, image_shape: tuple[int, ...]) -> None:
        pixels = prod(image_shape)
        super().__init__(kind, (pixels,))
        self.V = nn.Buffer(torch.zeros(pixels, pixels))

    def calibrate(self, H: Any) -> None:
        matrix = H.layer.matrix().to_dense()
        self.V.copy_(torch.linalg.eigh(matrix.T @ matrix).eigenvectors)

    def forward(self, inputs: Inputs) -> Tensor:
        back = inputs.H.adjoint(inputs.data)
        coefficients = self.diagonal * (back.flatten(1) @ self.V)
        return self.activation((coefficients @ self.V.T).view_as(back))
