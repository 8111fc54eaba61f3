"""What every forward model offers."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tomoloom.base.errors import InputError
from tomoloom.base.types import Array

FOLDS = 8  # cross-validation holds out one datum in so many at a time; a plain choice


class Operator(ABC):
    """A linear map H from an image f to data g, with its adjoint."""

    image_shape: tuple[int, ...]
    data_shape: tuple[int, ...]
    dtype: type[np.inexact] = np.float32
    exact_adjoint: bool = True
    """False where the adjoint only approximates the transpose, as ASTRA's does."""
    takes_device_arrays: bool = False
    """Whether arrays on a GPU reach `_forward` and `_adjoint` as they are."""

    def __call__(self, image: ArrayLike) -> Array:
        return self._forward(self._checked(image, self.image_shape, "image"))

    def adjoint(self, data: ArrayLike) -> Array:
        return self._adjoint(self._checked(data, self.data_shape, "data"))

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
