"""Smoother relatives of Huber's potential. Each is like t^2 / (2 corner) for small t, and like t for large."""

from dataclasses import dataclass

from tomoloom.arrays import Tensor, library
from tomoloom.prior import Potential


@dataclass(frozen=True)
class Hyperbolic(Potential):
    corner: float

    def value(self, t: Tensor) -> Tensor:
        return (t**2 + self.corner**2) ** 0.5 - self.corner

    def slope_over_t(self, t: Tensor) -> Tensor:
        return (t**2 + self.corner**2) ** -0.5


@dataclass(frozen=True)
class Fair(Potential):
    corner: float

    def value(self, t: Tensor) -> Tensor:
        return t - self.corner * library(t).log1p(t / self.corner)

    def slope_over_t(self, t: Tensor) -> Tensor:
        return 1 / (t + self.corner)
