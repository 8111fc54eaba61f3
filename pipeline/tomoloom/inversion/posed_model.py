"""Any forward model, posed for the solvers. They see only real numbers: a complex one is two channels."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from math import inf, prod
from pathlib import Path

import numpy as np

from tomoloom.base.errors import InputError
from tomoloom.base.types import Array
from tomoloom.inversion.posed import Posed, volume_on
from tomoloom.operators.base import Operator
from tomoloom.plugin.model import ForwardModel, Unknowns, model_of
from tomoloom.plugin.opening import reading
from tomoloom.plugin.prior import Domain
from tomoloom.plugin.scene import Outputs, Scene
from tomoloom.solvers.data_terms import LeastSquares
from tomoloom.solvers.problem import Problem
from tomoloom.solvers.selection import prediction_error


class RealOperator(Operator):
    """Its images are (z, y, x), or (channel, y, x) for one slice, or else (channel, z, y, x)."""

    def __init__(self, inner: Operator, unknowns: Unknowns, folds: Array | None = None) -> None:
        self.inner, self.unknowns, self._folds, self.exact_adjoint = inner, unknowns, folds, inner.exact_adjoint
        self._is_complex = issubclass(inner.dtype, np.complexfloating)
        (nz, *plane), parts = unknowns.padded, unknowns.parts
        self.image_shape = (parts * nz, *plane) if 1 in (parts, nz) else (parts, nz, *plane)
        self.data_shape = (*inner.data_shape[:-1], inner.data_shape[-1] * (1 + self._is_complex))

    def joined(self, f: Array) -> Array:
        """As the model's unknowns."""
        f = f.reshape(-1, *self.unknowns.padded)
        return f[0::2] + 1j * f[1::2] if self.unknowns.is_complex else f

    def split(self, values: Array) -> Array:
        values = values.reshape(-1, *self.unknowns.padded)
        parts = np.stack([values.real, values.imag], 1) if self.unknowns.is_complex else values.real
        return np.ascontiguousarray(parts, np.float32).reshape(self.image_shape)

    def as_real(self, data: Array) -> Array:
        return np.ascontiguousarray(data, self.inner.dtype).reshape(self.inner.data_shape).view(np.float32)

    def subset(self, index: Array) -> Operator:
        return (
            super().subset(index)
            if len(self.data_shape) == 1
            else RealOperator(self.inner.subset(index), self.unknowns)
        )

    def spectrum(self) -> Array | None:
        return None if self._is_complex else self.inner.spectrum()

    def folds(self) -> Array | None:
        return self._folds

    def normal(self, w: Array) -> Callable[[Array], Array]:
        if np.ptp(w):
            return super().normal(w)
        inner, shape = self.inner.normal(w.flat[0]), self.inner.image_shape
        return lambda f: self.split(inner(self.joined(f).reshape(shape)))

    def _forward(self, image: Array) -> Array:
        data = self.as_real(self.inner(self.joined(image).reshape(self.inner.image_shape)))
        return data.copy() if np.may_share_memory(data, image) else data  # solvers overwrite what they are given

    def _adjoint(self, data: Array) -> Array:
        image = self.split(self.inner.adjoint(data.view(self.inner.dtype)))
        return image.copy() if np.may_share_memory(data, image) else image


@dataclass(frozen=True)
class PosedModel(Posed):
    scene: Scene
    is_weighted: bool = True
    operator: Operator | None = None
    """The model's, if it is at hand already."""

    @cached_property
    def model(self) -> ForwardModel:
        return model_of(self.scene)

    @cached_property
    def H(self) -> RealOperator:
        inner, unknowns = self.operator or self.model.operator(self.scene), self.model.unknowns(self.scene)
        sizes = unknowns.channels * prod(unknowns.padded), self.scene["data"].size
        if (found := (prod(inner.image_shape), prod(inner.data_shape))) != sizes:
            raise InputError(f"the operator is for {found} unknowns and data, but the model has {sizes}")
        return RealOperator(inner, unknowns, self._for_each_datum(self.model.folds(self.scene), inner))

    def unscaled(self) -> Problem:
        weights = self._for_each_datum(self.model.weights(self.scene) if self.is_weighted else 1.0, self.H.inner)
        return Problem(self.H, LeastSquares(self.H.as_real(self.scene["data"].values), weights.astype(np.float32)))

    @cached_property
    def noise(self) -> float:
        if (known := self.model.noise(self.scene)) is None:
            return prediction_error(self.problem) / self.scaled_noise(1)
        return known if self.is_weighted else known * float(np.mean(1 / self.model.weights(self.scene))) ** 0.5

    def knows_noise(self) -> bool:
        return self.model.noise(self.scene) is not None

    def least_noise(self, found: float) -> float:
        return found / 2

    def is_nonnegative(self) -> bool:
        return self.model.is_nonnegative(self.scene)

    def first_estimate(self, problem: Problem) -> Array:
        start = self.model.start(self.scene)
        return problem.zeros() if start is None else problem.constraint.project(self.H.split(start / self.scale))

    def domain(self) -> Domain:
        unknowns = self.H.unknowns
        spacing = self.scene["model"].grid.voxel_mm if unknowns.have_neighbors else (inf,) * 3
        if unknowns.parts > 1:
            spacing = (inf, *spacing[unknowns.padded[0] == 1 :])
        return Domain(self.H.image_shape, spacing, self.scale, self._load)

    def crop(self, f: Array) -> Array:
        return self.H.unknowns.crop(f)

    def estimate(self, f: Array) -> Array:
        """An iterate as the model's unknowns, without their margins."""
        return self.crop(self.H.joined(f)) * np.float32(self.scale)

    def image(self, f: Array) -> Array:
        return self.model.image(self.estimate(f), self.scene).astype(np.float32, copy=False)

    def results(self, f: Array) -> Outputs:
        return self.model.results(self.estimate(f), self.scene)

    def std(self, f: Array, std: Array) -> Array:
        """From how far the image moves with each channel."""
        parts, here = self.H.unknowns.parts, self.image(f)
        moves = ((np.eye(parts, dtype=np.float32)[part, :, None] * std.reshape(parts, -1)) for part in range(parts))
        return np.sqrt(sum((self.image(f + move.reshape(f.shape)) - here) ** 2 for move in moves))

    def _for_each_datum(self, values: Array | float, inner: Operator) -> Array:
        each = np.broadcast_to(values, self.scene["data"].shape).reshape(inner.data_shape)
        return each.repeat(1 + issubclass(inner.dtype, np.complexfloating), axis=-1)

    def _load(self, path: Path) -> Array:
        """The same volume for each channel."""
        unknowns = self.H.unknowns
        with reading(path):
            if (volume := volume_on(path, self.scene["model"]).read()).shape != unknowns.shape:
                raise InputError("this model's unknowns do not lie on a grid")
        padded = np.pad(volume.astype(np.float32), unknowns.margins, "edge")
        return np.broadcast_to(padded, (unknowns.parts, *padded.shape)).reshape(self.H.image_shape)
