"""What the algorithms minimize: J(f) = data(H f) + the sum of the penalties, subject to the constraint."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import prod, sqrt
from typing import Self

from tomoloom.arrays.functions import Tensor, beside, dot, library, noise_like, norm, piecewise
from tomoloom.base.errors import InputError
from tomoloom.base.types import Array
from tomoloom.operators.base import Masked, Operator
from tomoloom.solvers.data_terms import LeastSquares
from tomoloom.solvers.priors import Constraint, Penalty


@dataclass(frozen=True)
class Problem:
    H: Operator
    data: LeastSquares
    penalties: tuple[Penalty, ...] = ()
    constraint: Constraint = field(default_factory=Constraint)
    known_curvatures: tuple[float, float] | None = None

    @cached_property
    def curvatures(self) -> tuple[float, float]:
        """The mean diagonals of H' W H and of H' H, from one image of random signs."""
        if self.known_curvatures:
            return self.known_curvatures
        p, w, count = self.H(noise_like(self.zeros())), self.data.w, prod(self.H.image_shape)
        if not (plain := dot(p, p) / count):
            raise InputError("no ray passes through the grid, or the operator is zero")
        return sum(piecewise(lambda i: dot(w[i] * p[i], p[i]), p)) / count, plain

    @property
    def is_quadratic(self) -> bool:
        plain = type(self.data) is LeastSquares and not self.constraint.has_bounds
        return plain and all(penalty.is_quadratic for penalty in self.penalties)

    def weighted(self, weight: float) -> Self:
        return replace(
            self, penalties=tuple(replace(term, weight=weight * term.weight) for term in self.penalties if weight)
        )

    def subset(self, index: Array) -> Self:
        """With only some views, each weighted up to make good the others."""
        xp, share = library(self.data.g), len(index) / self.H.data_shape[0]
        g, w = (xp.take(values, beside(values, index), axis=0) for values in (self.data.g, self.data.w))
        known = self.known_curvatures and (self.known_curvatures[0], self.known_curvatures[1] * share)
        return replace(self, H=self.H.subset(index), data=replace(self.data, g=g, w=w / share), known_curvatures=known)

    def masked(self, kept: Array) -> Self:
        """As `subset`, for any data and not only whole views."""
        mask, share = kept.astype(self.data.w.dtype), float(kept.mean())
        data = replace(self.data, g=mask * self.data.g, w=mask * self.data.w / share)
        return replace(self, H=Masked(self.H, mask), data=data, known_curvatures=self.curvatures)

    def zeros(self) -> Tensor:
        g = self.data.g
        return library(g).zeros(self.H.image_shape, dtype=g.dtype, device=g.device)

    def value(self, f: Tensor) -> float:
        return self.data.value(self.H(f)) + sum(penalty.value(f) for penalty in self.penalties)

    def data_gradient(self, f: Tensor) -> Tensor:
        return self.H.adjoint(self.data.gradient(self.H(f)))

    def gradient(self, f: Tensor) -> Tensor:
        return sum((penalty.gradient(f) for penalty in self.penalties), self.data_gradient(f))

    def data_curvature(self) -> Tensor:
        if (curvature := self.data.curvature()) is None:
            raise InputError("this data term has no bounded curvature: use the algorithm pdhg")
        return curvature

    def data_lipschitz(self) -> float:
        w = self.data_curvature()
        return largest_eigenvalue(lambda f: self.H.adjoint(w * self.H(f)), self.zeros())


def largest_eigenvalue(apply: Callable[[Tensor], Tensor], model: Tensor) -> float:
    """By power iteration, with a margin for stopping early."""
    f, value = 1 + 0.3 * noise_like(model), 0.0
    for _ in range(50):
        f = apply(f / norm(f))
        value, before = norm(f), value
        if abs(value - before) <= 0.003 * value:
            break
    return 1.05 * value


def image_scale(H: Operator, g: Tensor) -> float:
    """A typical value of the image: the root mean square of the best multiple of H' g."""
    back = H.adjoint(g / (size := norm(g) or 1.0))
    length = norm(back) or 1.0
    return size * length / (norm(H(back / length)) ** 2 or 1.0) / sqrt(back.size) or 1.0
