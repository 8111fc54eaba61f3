"""What every forward model offers."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from math import prod
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from tomoloom.base.errors import InputError
from tomoloom.base.types import Array

if TYPE_CHECKING:
    from scipy.sparse.linalg import LinearOperator

FOLDS = 8  # cross-validation holds out one datum in so many at a time; a plain choice


class Operator(ABC):
    """A linear map H from an image f to data g, with its adjoint. `H(f)` and `H.adjoint(g)` apply them."""

    image_shape: tuple[int, ...]
    data_shape: tuple[int, ...]
    dtype: type[np.inexact] = np.float32
    exact_adjoint: bool = True
    """False where the adjoint only approximates the transpose, as ASTRA's does."""
    takes_device_arrays: bool = False
    """Whether arrays on a GPU reach `_forward` and `_adjoint` as they are."""

    def __call__(self, image: ArrayLike) -> Array:
        """A single slice may be given as a 2D array. The data of a single row then come as one too."""
        if _is_plane_of(image, self.image_shape):
            return _as_plane(self(np.asarray(image).reshape(self.image_shape)))
        return self._forward(self._checked(image, self.image_shape, "image"))

    def adjoint(self, data: ArrayLike) -> Array:
        if _is_plane_of(data, self.data_shape):
            return _as_plane(self.adjoint(np.asarray(data).reshape(self.data_shape)))
        return self._adjoint(self._checked(data, self.data_shape, "data"))

    def __matmul__(self, other: Any) -> Any:
        """H f for an image, or for a flattened one, which gives flattened data. With an operator, their product."""
        if isinstance(other, Operator):
            return _Product(self, other)
        if np.shape(other) == (prod(self.image_shape),) != self.image_shape:
            return self(np.asarray(other).reshape(self.image_shape)).ravel()
        return self(other)

    @property
    def T(self) -> "Operator":
        """The adjoint as an operator. For a complex one, that is the conjugate transpose."""
        return _Adjoint(self)

    def linear_operator(self) -> "LinearOperator":
        """For SciPy's solvers, on flattened arrays."""
        from scipy.sparse.linalg import LinearOperator

        return LinearOperator(
            (prod(self.data_shape), prod(self.image_shape)),
            matvec=lambda image: self(image.reshape(self.image_shape)).ravel(),
            rmatvec=lambda data: self.adjoint(data.reshape(self.data_shape)).ravel(),
            dtype=self.dtype,
        )

    def normal(self, w: Any) -> Callable[[Array], Array]:
        """The map H' W H, for weights `w` on the data. An operator may override it with a faster form."""
        return lambda image: self.adjoint(w * self(image))

    def subset(self, index: Array) -> "Operator":
        """The operator for some of the data's first axis: in CT, some views."""
        return _Subset(self, index)

    def spectrum(self) -> Array | None:
        """The frequency response of H H', if that is nearly a filter along the data's last axis; otherwise None.

        It is given at the frequencies of a real FFT, and divided by the mean diagonal of H' H. It may span several
        last axes, but not the first. Solvers converge much faster with it.
        """
        return None

    def folds(self) -> Array | None:
        """For each datum, the fold from 0 to FOLDS - 1 that holds it out. With None, the folds are whole views."""
        return None

    def without_negative_weights(self) -> "Operator":
        """For SIRT and MLEM, which divide by sums of weights. An operator that interpolates cubically overrides it."""
        return self

    def as_modeled(self, data: Array) -> Array:
        """Measured data with the blur that this operator's own discretization adds."""
        return data

    def to_device(self, values: Array) -> Any:
        """Host values as the kind of array that this operator works fastest on."""
        return np.ascontiguousarray(values, self.dtype)

    @abstractmethod
    def _forward(self, image: Array) -> Array: ...

    @abstractmethod
    def _adjoint(self, data: Array) -> Array: ...

    def _checked(self, values: ArrayLike, shape: tuple[int, ...], name: str) -> Array:
        if tuple(np.shape(values)) != shape:
            raise InputError(f"the {name} has shape {np.shape(values)}, but this operator takes {shape}")
        return self._as_operand(values)

    def _as_operand(self, values: Any) -> Any:
        is_on_device = hasattr(values, "__dlpack__") and not isinstance(values, np.ndarray)
        if is_on_device and self.takes_device_arrays:
            return values
        return np.ascontiguousarray(values, self.dtype)


def _is_plane_of(values: Any, shape: tuple[int, ...]) -> bool:
    return len(shape) == 3 and tuple(np.shape(values)) == _plane_shape(shape) != shape


def _as_plane(values: Array) -> Array:
    return values.reshape(_plane_shape(values.shape)) if values.ndim == 3 else values


def _plane_shape(shape: tuple[int, ...]) -> tuple[int, ...]:
    """(angle, column) for a single row, and (y, x) for a single slice. Any other shape stays as it is."""
    first, second, last = shape
    if second == 1:
        return first, last
    return (second, last) if first == 1 else shape


class _Adjoint(Operator):
    def __init__(self, original: Operator) -> None:
        self.original = original
        self.image_shape = original.data_shape
        self.data_shape = original.image_shape
        self.dtype = original.dtype
        self.exact_adjoint = original.exact_adjoint

    def _forward(self, image: Array) -> Array:
        return self.original.adjoint(image)

    def _adjoint(self, data: Array) -> Array:
        return self.original(data)


class _Product(Operator):
    """`outer` after `inner`. The shapes between them may differ in axes of length 1, or by being flattened."""

    def __init__(self, outer: Operator, inner: Operator) -> None:
        given, taken = ([size for size in shape if size != 1] for shape in (inner.data_shape, outer.image_shape))
        if prod(given) != prod(taken) or (given != taken and min(len(given), len(taken)) > 1):
            raise InputError(f"one operator gives the shape {inner.data_shape}, but the next takes {outer.image_shape}")
        self.outer = outer
        self.inner = inner
        self.image_shape = inner.image_shape
        self.data_shape = outer.data_shape
        self.dtype = np.result_type(outer.dtype, inner.dtype).type
        self.exact_adjoint = outer.exact_adjoint and inner.exact_adjoint

    def _forward(self, image: Array) -> Array:
        return self.outer(self.inner(image).reshape(self.outer.image_shape))

    def _adjoint(self, data: Array) -> Array:
        return self.inner.adjoint(self.outer.adjoint(data).reshape(self.inner.data_shape))


class _Subset(Operator):
    """Some entries along the first axis of another operator's data. It costs as much as the whole operator."""

    def __init__(self, whole: Operator, index: Array) -> None:
        self.whole = whole
        self.index = index
        self.image_shape = whole.image_shape
        self.data_shape = (len(index), *whole.data_shape[1:])
        self.dtype = whole.dtype
        self.exact_adjoint = whole.exact_adjoint

    def _forward(self, image: Array) -> Array:
        return self.whole(image)[self.index]

    def _adjoint(self, data: Array) -> Array:
        full = np.zeros(self.whole.data_shape, self.dtype)
        full[self.index] = data
        return self.whole.adjoint(full)


class Masked(Operator):
    """Another operator, whose data are multiplied by a mask."""

    def __init__(self, whole: Operator, mask: Array) -> None:
        self.whole = whole
        self.mask = mask
        self.image_shape = whole.image_shape
        self.data_shape = whole.data_shape
        self.dtype = whole.dtype
        self.exact_adjoint = whole.exact_adjoint

    def subset(self, index: Array) -> Operator:
        return Masked(self.whole.subset(index), self.mask[index])

    def without_negative_weights(self) -> Operator:
        return Masked(self.whole.without_negative_weights(), self.mask)

    def spectrum(self) -> Array | None:
        return self.whole.spectrum()

    def _forward(self, image: Array) -> Array:
        return self.mask * self.whole(image)

    def _adjoint(self, data: Array) -> Array:
        return self.whole.adjoint(self.mask * data)
