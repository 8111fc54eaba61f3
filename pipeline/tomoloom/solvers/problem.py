"""What the algorithms minimize: J(f) = data(H f) + the sum of the penalties, subject to the constraint."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import prod, sqrt
from typing import NamedTuple, Self

from tomoloom.arrays.functions import Tensor, beside, dot, library, noise_like, norm, piecewise
from tomoloom.base.errors import InputError
from tomoloom.base.types import Array
from tomoloom.operators.base import Masked, Operator
from tomoloom.solvers.driver import Solver, State
from tomoloom.solvers.least_squares import LeastSquares
from tomoloom.solvers.potentials import Power
from tomoloom.solvers.priors import Constraint, Penalty
from tomoloom.solvers.transforms import Gradient

# The step of the splitting methods decides how soon they converge, and not to what. These were set by trial;
# benchmarks/quality.py counts the iterations that `tv` then takes.
_STRIDE = 0.12  # how far the priors may move an image of size 1 in an iteration
_STRIDE_IF_NOT_SMOOTH = 0.02  # such a data term's duals have far to go where the data are near zero
_DATA_SHARE = 0.003  # of the data term's curvature, which bounds the step where the priors are weak

# Plain choices for the power iteration.
_START_ROUGHNESS = 0.3
_MOST_POWERS = 50
_POWER_TOLERANCE = 0.003
_POWER_MARGIN = 1.05  # the iteration comes from below, and stops early


class Curvatures(NamedTuple):
    weighted: float
    """The mean diagonal of H' W H."""
    plain: float
    """The mean diagonal of H' H."""


@dataclass(frozen=True)
class Problem:
    """An operator, a data term, penalties and a constraint. The image's values should be about 1."""

    H: Operator
    data: LeastSquares
    penalties: tuple[Penalty, ...] = ()
    constraint: Constraint = field(default_factory=Constraint)
    known_curvatures: tuple[float, float] | None = None

    @cached_property
    def curvatures(self) -> Curvatures:
        """Unless they are known, they are estimated from one image of random signs."""
        if self.known_curvatures:
            return Curvatures(*self.known_curvatures)
        count = prod(self.H.image_shape)
        w = self.data.w
        p = self.H(noise_like(self.zeros()))
        plain = dot(p, p)
        if not plain:
            raise InputError("no ray passes through the grid, or the operator is zero")
        weighted = sum(piecewise(lambda piece: dot(w[piece] * p[piece], p[piece]), p))
        return Curvatures(weighted / count, plain / count)

    @property
    def is_quadratic(self) -> bool:
        """Whether it is least squares with quadratic penalties and no bounds."""
        if type(self.data) is not LeastSquares or self.constraint.has_bounds:
            return False
        return all(penalty.is_quadratic for penalty in self.penalties)

    @property
    def is_plain_variation(self) -> bool:
        """Whether its only prior, beside bounds, is a function of the gradient's length."""
        if len(self.penalties) != 1 or self.constraint.support is not None:
            return False
        (term,) = self.penalties
        if term.reference is not None or term.denoiser:
            return False
        return type(term.transform) is Gradient and (term.isotropic or term.potential == Power(2))

    def weighted(self, weight: float) -> Self:
        """With all penalties multiplied by a weight."""
        if not weight:
            return replace(self, penalties=())
        return replace(self, penalties=tuple(replace(term, weight=weight * term.weight) for term in self.penalties))

    def subset(self, index: Array) -> Self:
        """With only some views. Their weights are raised, so that the data count as much as before."""
        xp = library(self.data.g)
        share = len(index) / self.H.data_shape[0]
        index_there = beside(self.data.g, index)
        g = xp.take(self.data.g, index_there, axis=0)
        w = xp.take(self.data.w, index_there, axis=0) / share
        known = None
        if self.known_curvatures:
            known = Curvatures(self.curvatures.weighted, self.curvatures.plain * share)
        return replace(self, H=self.H.subset(index), data=replace(self.data, g=g, w=w), known_curvatures=known)

    def masked(self, kept: Array) -> Self:
        """As `subset`, for any data and not only whole views."""
        mask = kept.astype(self.data.w.dtype)
        share = float(kept.mean())
        data = replace(self.data, g=mask * self.data.g, w=mask * self.data.w / share)
        return replace(self, H=Masked(self.H, mask), data=data, known_curvatures=self.curvatures)

    def zeros(self) -> Tensor:
        """An empty image, on the device where the data are."""
        g = self.data.g
        return library(g).zeros(self.H.image_shape, dtype=g.dtype, device=g.device)

    def value(self, f: Tensor) -> float:
        """J(f)."""
        return self.data.value(self.H(f)) + sum(penalty.value(f) for penalty in self.penalties)

    def gradient(self, f: Tensor) -> Tensor:
        """The gradient of J."""
        return sum((penalty.gradient(f) for penalty in self.penalties), self.data_gradient(f))

    def data_gradient(self, f: Tensor) -> Tensor:
        """The gradient of the data term alone."""
        return self.H.adjoint(self.data.gradient(self.H(f)))

    def data_lipschitz(self) -> float:
        """The Lipschitz constant of `data_gradient`, for a smooth data term. Its inverse is a safe step."""
        w = self.data.curvature()
        return largest_eigenvalue(lambda f: self.H.adjoint(w * self.H(f)), self.zeros())

    def primal_step(self) -> float:
        """The step of a splitting method in the image: tau of PDHG, or 1 / rho of ADMM."""
        stride = _STRIDE if self.data.is_smooth else _STRIDE_IF_NOT_SMOOTH
        weight = sum(penalty.weight for penalty in self.penalties)
        return 1 / (weight / stride + _DATA_SHARE * self.curvatures.weighted)


Minimizer = Callable[[Problem, State], Solver]
"""Starts to solve a problem from a state, as `pdhg` and `Algorithm.iterate` do."""


def largest_eigenvalue(apply: Callable[[Tensor], Tensor], model: Tensor) -> float:
    """A bound on that of a symmetric map of arrays like `model`, by power iteration."""
    f = 1 + _START_ROUGHNESS * noise_like(model)
    value = 0.0
    for _ in range(_MOST_POWERS):
        before = value
        f = apply(f / norm(f))
        value = norm(f)
        if abs(value - before) <= _POWER_TOLERANCE * value:
            break
    return _POWER_MARGIN * value


def image_scale(H: Operator, g: Tensor) -> float:
    """A typical value of the image: the root mean square of the multiple of H' g that fits g best."""
    data_norm = norm(g) or 1.0
    back = H.adjoint(g / data_norm)  # each vector is scaled to length 1, so that no square leaves float32's range
    back_norm = norm(back) or 1.0
    curvature = norm(H(back / back_norm)) ** 2 or 1.0
    return data_norm * back_norm / curvature / sqrt(back.size) or 1.0
