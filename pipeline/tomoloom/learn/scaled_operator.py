"""An operator as the networks see it: scaled to norm 1, with a filtered adjoint that nearly inverts it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import torch
from torch import Tensor

from tomoloom.learn.bridge import Layer, Map

_POWER_ITERATIONS = 15  # a plain choice: the norms only scale the network's inputs, and are stored with its weights


@dataclass(frozen=True)
class ScaledOperator:
    layer: Layer
    norm: float = 1.0
    """The layer's, which it is divided by."""
    filtered_norm: float = 1.0
    """That of H' F H, which the filter F is divided by."""
    view_weights: Tensor | float = 1.0
    """As (angle, 1). Projections are multiplied by them, so a view with a weight of 0 is as if it were not measured."""

    @classmethod
    def measured(cls, layer: Layer) -> Self:
        norm = _largest_eigenvalue(lambda f: layer.adjoint(layer(f)), layer.image_shape) ** 0.5
        H = cls(layer, norm)
        filtered_norm = _largest_eigenvalue(lambda f: H.adjoint(H.filter(H(f))), layer.image_shape)
        return cls(layer, norm, filtered_norm)

    def __call__(self, image: Tensor) -> Tensor:
        return self.layer(image) * (self.view_weights / self.norm)

    def adjoint(self, data: Tensor) -> Tensor:
        return self.layer.adjoint(data) / self.norm

    def filter(self, data: Tensor) -> Tensor:
        """In CT, a ramp that levels off where the views are too few. Other operators may have none."""
        if self._response is None:
            return data / self.filtered_norm
        length = 2 * (len(self._response) - 1)
        spectrum = torch.fft.rfft(data, length) * self._response.to(data.device)
        return torch.fft.irfft(spectrum, length)[..., : data.shape[-1]]

    @cached_property
    def _response(self) -> Tensor | None:
        spectrum = self.layer.operator.spectrum()
        if spectrum is None:
            return None
        return torch.tensor(1 / (spectrum * self.filtered_norm), dtype=torch.float32)


def _largest_eigenvalue(apply: Map, shape: tuple[int, ...]) -> float:
    """By the power method."""
    f = torch.rand(shape, generator=torch.Generator().manual_seed(0))
    for _ in range(_POWER_ITERATIONS):
        f = apply(f / f.norm())
    return float(f.norm())
