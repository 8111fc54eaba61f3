"""Convex functions of a magnitude t >= 0, which priors sum over an image or its transform."""

from dataclasses import dataclass
from math import inf

from tomoloom.solvers.arrays import Tensor, at_least, library


class Potential:
    curvature: float = 1.0
    """A bound on the second derivative; infinite at a corner."""

    def value(self, t: Tensor) -> Tensor:
        raise NotImplementedError

    def slope_over_t(self, t: Tensor) -> Tensor:
        raise NotImplementedError

    def shrink(self, t: Tensor, step: float) -> Tensor:
        """The s that minimizes (s - t)^2 / 2 + step value(s); by default, found by reweighting."""
        s = t
        for _ in range(20):
            s = t / (1 + step * self.slope_over_t(s))
        return s


@dataclass(frozen=True)
class Power(Potential):
    """t^p / p, for p from 1 to 2."""

    p: float

    @property
    def curvature(self) -> float:  # type: ignore[override]
        return 1.0 if self.p == 2 else inf

    def value(self, t: Tensor) -> Tensor:
        return t**self.p / self.p

    def slope_over_t(self, t: Tensor) -> Tensor:
        return at_least(t, 1e-12) ** (self.p - 2)

    def shrink(self, t: Tensor, step: float) -> Tensor:
        if self.p in (1, 2):
            return at_least(t - step, 0.0) if self.p == 1 else t / (1 + step)
        return super().shrink(t, step)


@dataclass(frozen=True)
class EdgePreserving(Potential):
    """Like t^2 / (2 corner) for small t, and like t for large."""

    corner: float

    @property
    def curvature(self) -> float:  # type: ignore[override]
        return 1 / self.corner


class Huber(EdgePreserving):
    def value(self, t: Tensor) -> Tensor:
        return (t**2 - at_least(t - self.corner, 0.0) ** 2) / (2 * self.corner)

    def slope_over_t(self, t: Tensor) -> Tensor:
        return 1 / at_least(t, self.corner)

    def shrink(self, t: Tensor, step: float) -> Tensor:
        return t - step * t / at_least(t, self.corner + step)


class Hyperbolic(EdgePreserving):
    def value(self, t: Tensor) -> Tensor:
        return (t**2 + self.corner**2) ** 0.5 - self.corner

    def slope_over_t(self, t: Tensor) -> Tensor:
        return (t**2 + self.corner**2) ** -0.5


class Fair(EdgePreserving):
    def value(self, t: Tensor) -> Tensor:
        return t - self.corner * library(t).log1p(t / self.corner)

    def slope_over_t(self, t: Tensor) -> Tensor:
        return 1 / (t + self.corner)
