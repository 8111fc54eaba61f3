"""A matrix as an operator."""

from typing import Any

import numpy as np

from tomoloom import Array, Operator


class Product(Operator):
    """The product with a dense or a sparse matrix."""

    def __init__(self, matrix: Any) -> None:
        self.dtype = np.complex64 if matrix.dtype.kind == "c" else np.float32
        self.matrix = matrix.astype(self.dtype, copy=False)
        self.data_shape = matrix.shape[:1]
        self.image_shape = matrix.shape[1:]
        self._transposed = self.matrix.T

    def _forward(self, image: Array) -> Array:
        return self.matrix @ image

    def _adjoint(self, data: Array) -> Array:
        return (self._transposed @ data.conj()).conj()
