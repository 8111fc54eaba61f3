"""What is believed about the image before any data: penalties, which add up, and a constraint."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Self

from tomoloom.arrays.functions import Tensor, at_least, library, pointwise, total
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
        return self.weight * self.potential.curvature * self.transform.norm_squared

    def at(self, f: Tensor) -> Self:
        if not self.denoiser:
            return self
        if (shape := getattr(denoised := self.denoiser(f), "shape", None)) != f.shape:
            raise InputError(f"a denoiser was given an image of shape {f.shape}, and returned one of shape {shape}")
        denoised = denoised if denoised.dtype == f.dtype else library(f).astype(denoised, f.dtype)
        return replace(self, reference=denoised, denoiser=None)

    def check(self, shape: tuple[int, ...]) -> None:
        """On a small image of this shape."""
        if not isinstance(self.potential, Potential) or not isinstance(self.transform, Transform):
            raise InputError("a penalty takes a potential and a transform, as in Penalty(Power(1), domain.gradient)")
        if not self.weight > 0:
            raise InputError(f"a penalty's weight has to be positive, not {self.weight}")
        self.potential.check()
        self.transform.check(shape)

    def coefficients(self, f: Tensor) -> Tensor:
        return self.transform(f if self.reference is None else f - self.reference)

    def value(self, f: Tensor) -> float:
        return self.weight * total(self.potential.value(self._magnitude(self.at(f).coefficients(f))))

    def gradient(self, f: Tensor) -> Tensor:
        if self.is_quadratic:  # this needs no room for the coefficients
            return self.transform.normal(f if self.reference is None else f - self.reference, self.weight)
        parts = self.at(f).coefficients(f)
        return self.weight * self.transform.adjoint(parts * self.potential.slope_over_t(self._magnitude(parts)))

    def shrink(self, parts: Tensor, step: float) -> Tensor:
        """The proximal map, on coefficients."""
        size = self._magnitude(parts)
        return parts * (self.potential.shrink(size, step * self.weight) / at_least(size, 1e-30))

    def _magnitude(self, parts: Tensor) -> Tensor:
        return library(parts).sum(abs(parts) ** 2, axis=0, keepdims=True) ** 0.5 if self.isotropic else abs(parts)


@dataclass(frozen=True)
class Constraint:
    """Values lie between `low` and `high`, and are zero wherever `support` is."""

    low: float | None = None
    high: float | None = None
    support: Tensor | None = None

    def __and__(self, other: "Constraint") -> "Constraint":
        lows, highs, supports = (
            [side for side in pair if side is not None]
            for pair in zip(vars(self).values(), vars(other).values(), strict=True)
        )
        support = supports[0] * supports[-1] if supports else None
        return Constraint(max(lows, default=None), min(highs, default=None), support)

    @property
    def has_bounds(self) -> bool:
        return self.low is not None or self.high is not None

    def project(self, f: Tensor) -> Tensor:
        return self._supported(self._clipped(f))

    def moved(self, f: Tensor, step: Tensor, direction: Tensor) -> Tensor:
        """The projection of f + step * direction."""
        return self._supported(pointwise(lambda f, step, d: self._clipped(f + step * d), f, step, direction))

    def _clipped(self, f: Tensor) -> Tensor:
        f = f if self.low is None else at_least(f, self.low)  # CuPy's `clip` is far slower, through the array API
        return f if self.high is None else library(f).minimum(f, self.high)

    def _supported(self, f: Tensor) -> Tensor:
        return f if self.support is None else f * self.support
