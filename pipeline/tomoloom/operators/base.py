"""What every forward model offers."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tomoloom.base.errors import InputError
from tomoloom.base.types import Array

FOLDS = 8  # one datum in so many is held out at a time


class Operator(ABC):
    """A linear map H from an image f to data g, with its adjoint."""

    image_shape: tuple[int, ...]
    data_shape: tuple[int, ...]
    dtype: type[np.inexact] = np.float32
    exact_adjoint: bool = True
    takes_device_arrays: bool = False

    def __call__(self, image: ArrayLike) -> Array:
        return self._forward(self._checked(image, self.image_shape, "image"))

    def adjoint(self, data: ArrayLike) -> Array:
        return self._adjoint(self._checked(data, self.data_shape, "data"))

    def normal(self, w: Any) -> Callable[[Array], Array]:
        """H' W H. An operator with far more data than unknowns may know a shorter way."""
        return lambda image: self.adjoint(w * self(image))

    def subset(self, index: Array) -> "Operator":
        """The operator for some of the data's first axis: in CT, some views."""
        return _Subset(self, index)

    def spectrum(self) -> Array | None:
        """If H H' is nearly a filter along the data's last axis: its response at the frequencies of a real FFT,
        over the mean diagonal of H' H. It may span several last axes, but not the first. Solvers converge much
        faster with it."""
        return None

    def folds(self) -> Array | None:
        """For each datum, the turn from 0 to FOLDS - 1 in which it is held out. By default, whole views take turns."""
        return None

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
        is_elsewhere = hasattr(values, "__dlpack__") and self.takes_device_arrays and not isinstance(values, np.ndarray)
        return values if is_elsewhere else np.ascontiguousarray(values, self.dtype)  # type: ignore[return-value]


class _Subset(Operator):
    def __init__(self, whole: Operator, index: Array) -> None:
        self.whole, self.index, self.dtype, self.exact_adjoint = whole, index, whole.dtype, whole.exact_adjoint
        self.image_shape, self.data_shape = whole.image_shape, (len(index), *whole.data_shape[1:])

    def _forward(self, image: Array) -> Array:
        return self.whole(image)[self.index]

    def _adjoint(self, data: Array) -> Array:
        full = np.zeros(self.whole.data_shape, self.dtype)
        full[self.index] = data
        return self.whole.adjoint(full)


class Masked(Operator):
    """Blind to the data where the mask is 0."""

    def __init__(self, whole: Operator, mask: Array) -> None:
        self.whole, self.mask, self.dtype, self.exact_adjoint = whole, mask, whole.dtype, whole.exact_adjoint
        self.image_shape, self.data_shape = whole.image_shape, whole.data_shape

    def subset(self, index: Array) -> Operator:
        return Masked(self.whole.subset(index), self.mask[index])

    def spectrum(self) -> Array | None:
        return self.whole.spectrum()

    def _forward(self, image: Array) -> Array:
        return self.mask * self.whole(image)

    def _adjoint(self, data: Array) -> Array:
        return self.whole.adjoint(self.mask * data)
