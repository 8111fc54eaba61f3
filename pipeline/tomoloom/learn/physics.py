"""An operator as the networks see it: scaled to norm 1, with a filtered adjoint that nearly inverts it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import torch
from torch import Tensor

from tomoloom.learn.bridge import Layer


@dataclass(frozen=True)
class Physics:
    layer: Layer
    norm: float = 1.0
    filtered_norm: float = 1.0
    """Of H' F H, before the filter F is divided by it."""

    @classmethod
    def measured(cls, layer: Layer) -> Self:
        plain = cls(layer)
        scaled = replace(plain, norm=plain._largest_eigenvalue(lambda f: plain.adjoint(plain(f))) ** 0.5)
        return replace(
            scaled, filtered_norm=scaled._largest_eigenvalue(lambda f: scaled.adjoint(scaled.filter(scaled(f))))
        )

    def __call__(self, image: Tensor) -> Tensor:
        return self.layer(image) / self.norm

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
        return None if spectrum is None else torch.tensor(1 / (spectrum * self.filtered_norm), dtype=torch.float32)

    def _largest_eigenvalue(self, apply: Callable[[Tensor], Tensor]) -> float:
        f = torch.rand(self.layer.image_shape, generator=torch.Generator().manual_seed(0))
        for _ in range(15):
            f = apply(f / f.norm())
        return float(f.norm())
