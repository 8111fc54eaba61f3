"""Convex functions of a magnitude t >= 0, which priors sum over an image or its transform."""

from dataclasses import dataclass
from math import inf

import numpy as np

from tomoloom.arrays.functions import Tensor, at_least, library
from tomoloom.base.errors import InputError


class Potential:
    """One that grows no faster than t^2, so that its `slope_over_t` never rises."""

    def value(self, t: Tensor) -> Tensor:
        raise InputError(f"{type(self).__name__} needs a method `value(self, t)`")

    def slope_over_t(self, t: Tensor) -> Tensor:
        """The derivative of `value`, divided by t. It has to be finite at t = 0 too."""
        raise InputError(f"{type(self).__name__} needs a method `slope_over_t(self, t)`")

    @property
    def curvature(self) -> float:
        """A bound on the second derivative; infinite at a corner."""
        return float(np.max(self.slope_over_t(np.array([0, 1e-6]))))

    def check(self) -> None:
        t, name = np.geomspace(1e-3, 3, 12), type(self).__name__
        slope = (self.value(1.001 * t) - self.value(0.999 * t)) / (0.002 * t)
        if not np.allclose(t * self.slope_over_t(t), slope, rtol=0.01, atol=1e-3 * np.abs(slope).max()):
            raise InputError(f"`slope_over_t` of {name} is not the derivative of its `value`, divided by t")
        with np.errstate(all="ignore"):
            if not np.isfinite(self.slope_over_t(np.zeros(1, np.float32))).all():
                raise InputError(f"`slope_over_t` of {name} is not finite at 0: divide by t + 1e-9, not by t")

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
    def curvature(self) -> float:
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
