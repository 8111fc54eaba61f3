"""A forward model's operator as the solvers see it: with real numbers only. A complex one is two channels."""

from collections.abc import Callable

import numpy as np

from tomoloom.base.types import Array
from tomoloom.operators.base import Operator
from tomoloom.plugin.model import Unknowns


def reals_per_datum(operator: Operator) -> int:
    return 2 if issubclass(operator.dtype, np.complexfloating) else 1


class RealOperator(Operator):
    """Its images are (z, y, x) for one channel, (channel, y, x) for one slice, and otherwise (channel, z, y, x)."""

    def __init__(self, inner: Operator, unknowns: Unknowns, folds: Array | None = None) -> None:
        self.inner = inner
        self.unknowns = unknowns
        self.exact_adjoint = inner.exact_adjoint
        self._folds = folds
        nz, ny, nx = unknowns.padded
        if unknowns.parts == 1:
            self.image_shape = (nz, ny, nx)
        elif nz == 1:
            self.image_shape = (unknowns.parts, ny, nx)
        else:
            self.image_shape = (unknowns.parts, nz, ny, nx)
        *outer, last = inner.data_shape
        self.data_shape = (*outer, last * reals_per_datum(inner))

    def to_unknowns(self, f: Array) -> Array:
        """One of its images as the model's unknowns, with their margins."""
        parts = f.reshape(-1, *self.unknowns.padded)
        if self.unknowns.is_complex:
            return parts[0::2] + 1j * parts[1::2]
        return parts

    def from_unknowns(self, values: Array) -> Array:
        values = values.reshape(-1, *self.unknowns.padded)
        parts = np.stack([values.real, values.imag], 1) if self.unknowns.is_complex else values.real
        return np.ascontiguousarray(parts, np.float32).reshape(self.image_shape)

    def from_data(self, data: Array) -> Array:
        """The model's data as its own."""
        return np.ascontiguousarray(data, self.inner.dtype).reshape(self.inner.data_shape).view(np.float32)

    def subset(self, index: Array) -> Operator:
        if len(self.data_shape) == 1:  # the index then counts real numbers, and not the model's data
            return super().subset(index)
        return RealOperator(self.inner.subset(index), self.unknowns)

    def spectrum(self) -> Array | None:
        return self.inner.spectrum() if reals_per_datum(self.inner) == 1 else None

    def folds(self) -> Array | None:
        return self._folds

    def normal(self, w: Array) -> Callable[[Array], Array]:
        """With equal weights, the model's operator may have a faster form."""
        if np.ptp(w):
            return super().normal(w)
        normal = self.inner.normal(w.flat[0])
        return lambda f: self.from_unknowns(normal(self._as_inner_image(f)))

    def _forward(self, image: Array) -> Array:
        return _apart_from(image, self.from_data(self.inner(self._as_inner_image(image))))

    def _adjoint(self, data: Array) -> Array:
        return _apart_from(data, self.from_unknowns(self.inner.adjoint(data.view(self.inner.dtype))))

    def _as_inner_image(self, f: Array) -> Array:
        return self.to_unknowns(f).reshape(self.inner.image_shape)


def _apart_from(given: Array, result: Array) -> Array:
    """Solvers overwrite an operator's results, and a plugin's operator may return its argument."""
    return result.copy() if np.may_share_memory(given, result) else result
