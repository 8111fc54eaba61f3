"""Convex functions of a magnitude t >= 0, which priors sum over an image or its transform."""

from dataclasses import dataclass
from math import inf

import numpy as np

from tomoloom.arrays.functions import Tensor, at_least
from tomoloom.base.errors import InputError

# Plain choices, for images whose values are about 1.
_NEAR_ZERO = 1e-6
_LEAST_MAGNITUDE = 1e-12  # keeps negative powers finite
_REWEIGHTINGS = 20
_CHECKED_MAGNITUDES = np.geomspace(1e-3, 3, 12)
_CHECK_STEP = 1e-3  # of the central difference, as a share of t
_CHECK_TOLERANCE = 0.01


class Potential:
    """A function that grows no faster than t^2, so that its `slope_over_t` never rises."""

    def value(self, t: Tensor) -> Tensor:
        raise InputError(f"{type(self).__name__} needs a method `value(self, t)`")

    def slope_over_t(self, t: Tensor) -> Tensor:
        """The derivative of `value`, divided by t. It has to be finite at t = 0 too."""
        raise InputError(f"{type(self).__name__} needs a method `slope_over_t(self, t)`")

    @property
    def curvature(self) -> float:
        """A bound on the second derivative. It is infinite if the function has a corner."""
        return float(np.max(self.slope_over_t(np.array([0, _NEAR_ZERO]))))

    def check(self) -> None:
        """Refuse a `slope_over_t` that does not belong to `value`."""
        name = type(self).__name__
        t = _CHECKED_MAGNITUDES
        step = _CHECK_STEP * t
        slope = (self.value(t + step) - self.value(t - step)) / (2 * step)
        negligible = _CHECK_STEP * np.abs(slope).max()
        if not np.allclose(t * self.slope_over_t(t), slope, rtol=_CHECK_TOLERANCE, atol=negligible):
            raise InputError(f"`slope_over_t` of {name} is not the derivative of its `value`, divided by t")
        with np.errstate(all="ignore"):
            at_zero = self.slope_over_t(np.zeros(1, np.float32))
        if not np.isfinite(at_zero).all():
            raise InputError(f"`slope_over_t` of {name} is not finite at 0: divide by t + 1e-9, not by t")

    def shrink(self, t: Tensor, step: float) -> Tensor:
        """The s that minimizes (s - t)^2 / 2 + step value(s). By default it is found by reweighting."""
        s = t
        for _ in range(_REWEIGHTINGS):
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
        return at_least(t, _LEAST_MAGNITUDE) ** (self.p - 2)

    def shrink(self, t: Tensor, step: float) -> Tensor:
        if self.p == 1:
            return at_least(t - step, 0.0)
        if self.p == 2:
            return t / (1 + step)
        return super().shrink(t, step)


@dataclass(frozen=True)
class Huber(Potential):
    """t^2 / (2 corner) up to the corner, and t - corner / 2 beyond it."""

    corner: float

    def value(self, t: Tensor) -> Tensor:
        return (t**2 - at_least(t - self.corner, 0.0) ** 2) / (2 * self.corner)

    def slope_over_t(self, t: Tensor) -> Tensor:
        return 1 / at_least(t, self.corner)

    def shrink(self, t: Tensor, step: float) -> Tensor:
        return t - step * t / at_least(t, self.corner + step)
