"""Data terms other than least squares. Each holds a prediction p = H f to the data g, by a sum with weights w."""

from dataclasses import dataclass

from tomoloom.arrays import Tensor, library, total
from tomoloom.solvers import LeastSquares

# Plain choices.
_NEWTON_STEPS = 5
_LEAST_MEAN = 1e-9
_TINY = 1e-30  # keeps a divisor or a logarithm's argument above zero


@dataclass(frozen=True)
class Robust(LeastSquares):
    """Huber's: a residual past `corner` / sqrt(w) counts only linearly, so outliers cannot pull."""

    corner: float

    def value(self, p: Tensor) -> float:
        size = self.w**0.5 * abs(p - self.g)
        excess = library(p).maximum(size - self.corner, 0.0)
        return total(size**2 - excess**2) / 2

    def gradient(self, p: Tensor) -> Tensor:
        return self._limited(super().gradient(p))

    def dual(self, v: Tensor, step: float) -> Tensor:
        return self._limited(super().dual(v, step))

    def _limited(self, pull: Tensor) -> Tensor:
        limit = self.corner * self.w**0.5 + _TINY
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
        """That of the open beam."""
        xp = library(self.g)
        return self.w * xp.exp(self.unit * xp.maximum(self.g, 0.0))

    def dual(self, v: Tensor, step: float) -> Tensor:
        """By Newton's method, from the least-squares answer."""
        p = (v - super().dual(v, step)) / step
        for _ in range(_NEWTON_STEPS):
            pull = self.gradient(p)
            p = p - (step * p + pull - v) / (step + self.w - self.unit * pull)
        return self.gradient(p)


@dataclass(frozen=True)
class KullbackLeibler(LeastSquares):
    """For data that are themselves Poisson counts, with the mean p."""

    is_smooth = False

    def value(self, p: Tensor) -> float:
        xp = library(p)
        ratio = xp.maximum(self.g, _TINY) / xp.maximum(p, _LEAST_MEAN)
        return total(self.w * (p - self.g + self.g * xp.log(ratio)))

    def gradient(self, p: Tensor) -> Tensor:
        return self.w * (1 - self.g / library(p).maximum(p, _LEAST_MEAN))

    def dual(self, v: Tensor, step: float) -> Tensor:
        return (v + self.w - ((v - self.w) ** 2 + 4 * step * self.w * self.g) ** 0.5) / 2
