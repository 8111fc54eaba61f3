"""What every forward model offers."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array = NDArray[Any]


class InputError(ValueError):
    """A fault in what the user gave. The message names the cause and needs no traceback."""


class Operator(ABC):
    """A linear map H from an image f to data g, with its adjoint."""

    image_shape: tuple[int, ...]
    data_shape: tuple[int, ...]
    dtype: type[np.inexact] = np.float32
    exact_adjoint: bool = True

    def __call__(self, image: ArrayLike) -> Array:
        return self._forward(self._checked(image, self.image_shape, "image"))

    def adjoint(self, data: ArrayLike) -> Array:
        return self._adjoint(self._checked(data, self.data_shape, "data"))

    @abstractmethod
    def _forward(self, image: Array) -> Array: ...

    @abstractmethod
    def _adjoint(self, data: Array) -> Array: ...

    def _checked(self, values: ArrayLike, shape: tuple[int, ...], name: str) -> Array:
        if np.shape(values) != shape:
            raise InputError(f"the {name} has shape {np.shape(values)}, but this operator takes {shape}")
        return np.ascontiguousarray(values, self.dtype)
