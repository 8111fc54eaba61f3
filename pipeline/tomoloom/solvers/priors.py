"""What is believed about the image before any data: penalties, which add up, and a constraint."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Self

from tomoloom.arrays.functions import TINY, Tensor, at_least, library, pointwise, total
from tomoloom.base.errors import InputError
from tomoloom.solvers.potentials import Potential, Power
from tomoloom.solvers.transforms import Transform


@dataclass(frozen=True)
class Penalty:
    """weight * the sum of potential(|K (f - reference)|)."""

    potential: Potential
    transform: Transform = field(default_factory=Transform)
    weight: float = 1.0
    isotropic: bool = False
    """Take the magnitude of all parts of K f together, and not of each."""
    reference: Tensor | None = None
    denoiser: Callable[[Tensor], Tensor] | None = None
    """Makes the reference follow the image (regularization by denoising, Romano et al. 2017)."""

    @property
    def is_quadratic(self) -> bool:
        return self.potential == Power(2) and not self.denoiser

    @property
    def lipschitz(self) -> float:
        """Of its gradient. It is infinite if the potential has a corner."""
        return self.weight * self.potential.curvature * self.transform.norm_squared

    def at(self, f: Tensor) -> Self:
        """With the reference that its denoiser, if it has one, gives for this image."""
        if not self.denoiser:
            return self
        denoised = self.denoiser(f)
        shape = getattr(denoised, "shape", None)
        if shape != f.shape:
            raise InputError(f"a denoiser was given an image of shape {f.shape}, and returned one of shape {shape}")
        if denoised.dtype != f.dtype:
            denoised = library(f).astype(denoised, f.dtype)
        return replace(self, reference=denoised, denoiser=None)

    def check(self, shape: tuple[int, ...]) -> None:
        """Refuse faulty parts, by trying them on a small image of this shape."""
        if not isinstance(self.potential, Potential) or not isinstance(self.transform, Transform):
            raise InputError("a penalty takes a potential and a transform, as in Penalty(Power(1), domain.gradient)")
        if not self.weight > 0:
            raise InputError(f"a penalty's weight has to be positive, not {self.weight}")
        self.potential.check()
        self.transform.check(shape)

    def coefficients(self, f: Tensor) -> Tensor:
        return self.transform(self._difference(f))

    def value(self, f: Tensor) -> float:
        sizes = self._magnitude(self.at(f).coefficients(f))
        return self.weight * total(self.potential.value(sizes))

    def gradient(self, f: Tensor) -> Tensor:
        if self.is_quadratic:  # this needs no room for the coefficients
            return self.transform.normal(self._difference(f), self.weight)
        parts = self.at(f).coefficients(f)
        return self.weight * self.transform.adjoint(parts * self.potential.slope_over_t(self._magnitude(parts)))

    def shrink(self, parts: Tensor, step: float) -> Tensor:
        """The proximal map, on coefficients."""
        size = self._magnitude(parts)
        return parts * (self.potential.shrink(size, step * self.weight) / at_least(size, TINY))

    def _difference(self, f: Tensor) -> Tensor:
        return f if self.reference is None else f - self.reference

    def _magnitude(self, parts: Tensor) -> Tensor:
        if self.isotropic:
            return library(parts).sum(abs(parts) ** 2, axis=0, keepdims=True) ** 0.5
        return abs(parts)


@dataclass(frozen=True)
class Constraint:
    """Values lie between `low` and `high`, and are zero wherever `support` is."""

    low: float | None = None
    high: float | None = None
    support: Tensor | None = None

    def __and__(self, other: "Constraint") -> "Constraint":
        lows = [low for low in (self.low, other.low) if low is not None]
        highs = [high for high in (self.high, other.high) if high is not None]
        support = other.support if self.support is None else other._supported(self.support)
        return Constraint(max(lows, default=None), min(highs, default=None), support)

    @property
    def has_bounds(self) -> bool:
        return self.low is not None or self.high is not None

    def project(self, f: Tensor) -> Tensor:
        return self._supported(self._clipped(f))

    def moved(self, f: Tensor, step: Tensor, direction: Tensor) -> Tensor:
        """The projection of f + step * direction."""

        def clipped_step(f: Tensor, step: Tensor, direction: Tensor) -> Tensor:
            return self._clipped(f + step * direction)

        return self._supported(pointwise(clipped_step, f, step, direction))

    def _clipped(self, f: Tensor) -> Tensor:
        """Through the array API, CuPy's `clip` is far slower than this."""
        if self.low is not None:
            f = at_least(f, self.low)
        if self.high is not None:
            f = library(f).minimum(f, self.high)
        return f

    def _supported(self, f: Tensor) -> Tensor:
        return f if self.support is None else f * self.support
