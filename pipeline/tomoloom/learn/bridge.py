"""Operators as differentiable layers. The gradient of a linear map is its adjoint, so one function serves all."""

import warnings
from collections.abc import Callable
from functools import partial
from math import prod
from typing import Any

import numpy as np
import torch
from torch import Tensor

from tomoloom.base.threads import spans
from tomoloom.base.types import Array
from tomoloom.learn.slices import stacked
from tomoloom.operators.backend import Backend, projector_for
from tomoloom.operators.base import Operator
from tomoloom.operators.geometry import Geometry

Map = Callable[[Tensor], Tensor]
# Both are plain choices, which bound the time and the memory that finding a matrix takes.
_MOST_MATRIX_ENTRIES = 2**29  # counting the zeros
_ROWS_AT_ONCE = 80


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, values: Tensor, apply: Map, adjoint: Map) -> Tensor:
        context.maps = (adjoint, apply)
        context.is_complex = values.is_complex()
        return apply(values.detach())

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        result = _Linear.apply(gradient, *context.maps)
        if not context.is_complex:
            result = result.real
        return result, None, None


class Layer:
    """An operator on tensors, with any number of batch axes before its own.

    ```python
    import torch
    import tomoloom
    from tomoloom.learn.bridge import Layer

    H = Layer(tomoloom.projector({"angles_deg": {"stop": 180, "count": 30}, "detector": {"columns": 64}}))
    images = torch.rand(8, 1, 64, 64, requires_grad=True)
    back = torch.autograd.grad(H(images).square().sum(), images)
    ```

    `Slices` projects a batch of slices in one call, which is several times as fast.
    """

    def __init__(self, operator: Operator) -> None:
        self.operator = operator
        self.image_shape = operator.image_shape
        self.data_shape = operator.data_shape
        self._matrices: dict[bool, Tensor] = {}
        """After `keep_on`, under whether each is the adjoint's."""

    def __call__(self, image: Tensor) -> Tensor:
        return _Linear.apply(image, partial(self._apply, False), partial(self._apply, True))

    def adjoint(self, data: Tensor) -> Tensor:
        return _Linear.apply(data, partial(self._apply, True), partial(self._apply, False))

    def matrix(self) -> Tensor:
        """As a sparse (data, voxels) matrix. Each row is the adjoint of a single datum."""
        count = prod(self.data_shape)
        parts = []
        for rows in spans(count, _ROWS_AT_ONCE):
            unit_data = np.eye(rows.stop - rows.start, count, rows.start, np.float32)
            images = self._batch(True, unit_data.reshape(-1, *self.data_shape))
            parts.append(torch.from_numpy(images.reshape(len(images), -1).conj()).to_sparse())
        return torch.cat(parts)

    def keep_on(self, device: torch.device) -> None:
        """Hold a small operator as a matrix on this device. That is faster than copying to the host and back."""
        if prod(self.image_shape) * prod(self.data_shape) > _MOST_MATRIX_ENTRIES:
            return
        matrix = self.matrix()
        with warnings.catch_warnings(action="ignore"):  # that sparse tensors are in beta
            self._matrices[False] = matrix.coalesce().to_sparse_csr().to(device)
            self._matrices[True] = matrix.t().conj().coalesce().to_sparse_csr().to(device)

    def _apply(self, adjoint: bool, values: Tensor) -> Tensor:
        given_shape = self.data_shape if adjoint else self.image_shape
        result_shape = self.image_shape if adjoint else self.data_shape
        batch_shape = values.shape[: -len(given_shape)]
        count = prod(batch_shape)
        if self._matrices:
            columns = values.reshape(count, -1).T.contiguous()
            result = (self._matrices[adjoint] @ columns).T.contiguous()
        else:
            arrays = values.reshape(count, *values.shape[len(batch_shape) :]).numpy(force=True)
            result = torch.from_numpy(np.ascontiguousarray(self._batch(adjoint, arrays)))
        dtype = torch.promote_types(values.dtype, result.dtype)
        return result.reshape(*batch_shape, *result_shape).to(values.device, dtype)

    def _batch(self, adjoint: bool, arrays: Array) -> Array:
        apply = self.operator.adjoint if adjoint else self.operator
        return np.stack([apply(array) for array in arrays])


class Slices(Layer):
    """One slice of a parallel or fan beam, from (y, x) to (angle, column). A batch is projected as one volume."""

    def __init__(self, geometry: Geometry, backend: Backend = "cpu") -> None:
        super().__init__(projector_for(stacked(geometry, 1), backend))
        self.geometry = geometry
        self.backend = backend
        self.image_shape = geometry.grid.shape[1:]
        self.data_shape = geometry.shape[::2]
        self._projectors: dict[int, Operator] = {1: self.operator}
        """One for each size of a batch."""

    def _batch(self, adjoint: bool, arrays: Array) -> Array:
        count = len(arrays)
        if count not in self._projectors:
            self._projectors[count] = projector_for(stacked(self.geometry, count), self.backend)
        H = self._projectors[count]
        if adjoint:
            return H.adjoint(arrays.swapaxes(0, 1))
        return H(arrays).swapaxes(0, 1)
