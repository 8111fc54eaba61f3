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
from tomoloom.learn.placement import stacked
from tomoloom.operators.backend import Backend, projector_for
from tomoloom.operators.base import Operator
from tomoloom.operators.geometry import Geometry

Map = Callable[[Tensor], Tensor]
_MOST_MATRIX_ENTRIES = 2**29


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, values: Tensor, apply: Map, adjoint: Map) -> Tensor:
        context.maps, context.is_complex = (adjoint, apply), values.is_complex()
        return apply(values.detach())

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        result = _Linear.apply(gradient, *context.maps)
        return result if context.is_complex else result.real, None, None


class Layer:
    """An operator on tensors, with any number of batch axes before its own."""

    def __init__(self, operator: Operator) -> None:
        self.operator = operator
        self.image_shape, self.data_shape = operator.image_shape, operator.data_shape
        self._matrices: tuple[Tensor, Tensor] | None = None

    def __call__(self, image: Tensor) -> Tensor:
        return _Linear.apply(image, partial(self._apply, False), partial(self._apply, True))

    def adjoint(self, data: Tensor) -> Tensor:
        return _Linear.apply(data, partial(self._apply, True), partial(self._apply, False))

    def matrix(self) -> Tensor:
        """Sparse, (data, voxels), found by applying the adjoint to each datum."""
        count = prod(self.data_shape)
        units = (np.eye(rows.stop - rows.start, count, rows.start, np.float32) for rows in spans(count, 80))
        parts = (self._batch(True, part.reshape(-1, *self.data_shape)) for part in units)
        return torch.cat([torch.from_numpy(part.reshape(len(part), -1).conj()).to_sparse() for part in parts])

    def keep_on(self, device: torch.device) -> None:
        """A small operator becomes a matrix there: its work is less than the wait for two copies."""
        if prod(self.image_shape) * prod(self.data_shape) <= _MOST_MATRIX_ENTRIES:
            matrix = self.matrix()
            with warnings.catch_warnings(action="ignore"):  # that sparse tensors are in beta
                forward, back = (part.coalesce().to_sparse_csr().to(device) for part in (matrix, matrix.t().conj()))
            self._matrices = forward, back

    def _apply(self, adjoint: bool, values: Tensor) -> Tensor:
        given, wanted = (self.data_shape, self.image_shape) if adjoint else (self.image_shape, self.data_shape)
        batch = values.shape[: -len(given)]
        if self._matrices:
            result = (self._matrices[adjoint] @ values.reshape(prod(batch), -1).T.contiguous()).T.contiguous()
        else:
            arrays = values.reshape(prod(batch), *values.shape[len(batch) :]).numpy(force=True)
            result = torch.from_numpy(np.ascontiguousarray(self._batch(adjoint, arrays)))
        return result.reshape(*batch, *wanted).to(values.device, torch.promote_types(values.dtype, result.dtype))

    def _batch(self, adjoint: bool, arrays: Array) -> Array:
        return np.stack([self.operator.adjoint(array) if adjoint else self.operator(array) for array in arrays])


class Slices(Layer):
    """One slice of a parallel or fan beam, from (y, x) to (angle, column). A batch is projected as one volume."""

    def __init__(self, geometry: Geometry, backend: Backend = "cpu") -> None:
        super().__init__(projector_for(stacked(geometry, 1), backend))
        self.geometry, self.backend = geometry, backend
        self.image_shape, self.data_shape = geometry.grid.shape[1:], geometry.shape[::2]
        self._stacks: dict[int, Operator] = {1: self.operator}

    def _batch(self, adjoint: bool, arrays: Array) -> Array:
        if len(arrays) not in self._stacks:
            self._stacks[len(arrays)] = projector_for(stacked(self.geometry, len(arrays)), self.backend)
        H = self._stacks[len(arrays)]
        return H.adjoint(arrays.swapaxes(0, 1)) if adjoint else H(arrays).swapaxes(0, 1)
