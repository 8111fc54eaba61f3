"""How a prediction p = H f is held to the data g. Each term is a sum over the data, with weights w."""

from dataclasses import dataclass, replace
from typing import Any, Self

from tomoloom.arrays.functions import Tensor, at_least, library, total


@dataclass(frozen=True)
class LeastSquares:
    """w (p - g)^2 / 2. The others agree with it where p is near g."""

    g: Tensor
    w: Tensor

    def __getitem__(self, index: Any) -> Self:
        return replace(self, g=self.g[index], w=self.w[index])

    def value(self, p: Tensor) -> float:
        return total(self.w * abs(p - self.g) ** 2) / 2

    def gradient(self, p: Tensor) -> Tensor:
        return self.w * (p - self.g)

    def curvature(self) -> Tensor | None:
        """A bound on the second derivative, if there is one."""
        return self.w

    def dual(self, v: Tensor, step: float) -> Tensor:
        """The proximal map of the convex conjugate: the gradient at the p where p + gradient / step = v / step."""
        return self.w * (v - step * self.g) / (self.w + step)


@dataclass(frozen=True)
class Robust(LeastSquares):
    """Huber's: a residual past `corner` / sqrt(w) counts only linearly, so outliers cannot pull."""

    corner: float

    def value(self, p: Tensor) -> float:
        size = self.w**0.5 * abs(p - self.g)
        return total(size**2 - at_least(size - self.corner, 0.0) ** 2) / 2

    def gradient(self, p: Tensor) -> Tensor:
        return self._limited(super().gradient(p))

    def dual(self, v: Tensor, step: float) -> Tensor:
        return self._limited(super().dual(v, step))

    def _limited(self, pull: Tensor) -> Tensor:
        limit = self.corner * self.w**0.5 + 1e-30
        return pull * (limit / library(pull).maximum(abs(pull), limit))


@dataclass(frozen=True)
class Transmission(LeastSquares):
    """Poisson photon counts, whose number is proportional to w and whose mean falls as exp(-unit p)."""

    unit: float

    def value(self, p: Tensor) -> float:
        excess = self.unit * (p - self.g)
        return total(self.w * (library(p).expm1(-excess) + excess)) / self.unit**2

    def gradient(self, p: Tensor) -> Tensor:
        return -self.w * library(p).expm1(self.unit * (self.g - p)) / self.unit

    def curvature(self) -> Tensor:
        return self.w * library(self.g).exp(self.unit * at_least(self.g, 0.0))  # that of the open beam

    def dual(self, v: Tensor, step: float) -> Tensor:
        p = (v - super().dual(v, step)) / step
        for _ in range(5):  # Newton's method, from the least-squares answer
            pull = self.gradient(p)
            p = p - (step * p + pull - v) / (step + self.w - self.unit * pull)
        return self.gradient(p)


@dataclass(frozen=True)
class Emission(LeastSquares):
    """The Kullback-Leibler divergence of data that are themselves Poisson counts with mean p."""

    def value(self, p: Tensor) -> float:
        xp = library(p)
        return total(self.w * (p - self.g + self.g * xp.log(at_least(self.g, 1e-30) / at_least(p, 1e-9))))

    def gradient(self, p: Tensor) -> Tensor:
        return self.w * (1 - self.g / at_least(p, 1e-9))

    def curvature(self) -> None:
        return None

    def dual(self, v: Tensor, step: float) -> Tensor:
        return (v + self.w - ((v - self.w) ** 2 + 4 * step * self.w * self.g) ** 0.5) / 2
