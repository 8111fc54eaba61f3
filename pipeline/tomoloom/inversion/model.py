"""The inversion of any forward model."""

from dataclasses import dataclass
from functools import cached_property
from math import inf, prod, sqrt
from pathlib import Path

import numpy as np

from tomoloom.base.errors import InputError
from tomoloom.base.types import Array
from tomoloom.inversion.base import Inversion
from tomoloom.inversion.real_operator import RealOperator, reals_per_datum
from tomoloom.inversion.volumes import volume_on
from tomoloom.operators.base import FOLDS, Operator
from tomoloom.plugin.model import ForwardModel, model_of
from tomoloom.plugin.opening import reading
from tomoloom.plugin.prior import Domain
from tomoloom.plugin.scene import Outputs, Scene
from tomoloom.solvers.conjugate_gradients import conjugate_gradient
from tomoloom.solvers.holdout import folds_of
from tomoloom.solvers.least_squares import LeastSquares
from tomoloom.solvers.problem import Minimizer, Problem
from tomoloom.solvers.stopping import choose_iterations
from tomoloom.solvers.weight import Trials

_NOISE_ITERATIONS = 30  # the most of least squares, for a first bound on the noise; a plain choice


@dataclass(frozen=True)
class ModelInversion(Inversion):
    """For a scene that holds a `ForwardModel`."""

    scene: Scene
    is_weighted: bool = True
    operator: Operator | None = None
    """The model's, if it is at hand already."""

    least_noise_share = 0.5  # a plain choice

    @cached_property
    def model(self) -> ForwardModel:
        return model_of(self.scene)

    @cached_property
    def H(self) -> RealOperator:
        inner = self.operator or self.model.operator(self.scene)
        unknowns = self.model.unknowns(self.scene)
        expected = (unknowns.channels * prod(unknowns.padded), self.scene["data"].size)
        found = (prod(inner.image_shape), prod(inner.data_shape))
        if found != expected:
            raise InputError(f"the operator is for {found} unknowns and data, but the model has {expected}")
        return RealOperator(inner, unknowns, self._for_each_datum(self.model.folds(self.scene), inner))

    @cached_property
    def noise(self) -> float:
        known = self.model.noise(self.scene)
        if known is None:
            return self.noise_unit * _prediction_error(self.problem)
        if self.is_weighted:
            return known
        return known * sqrt(np.mean(1 / self.model.weights(self.scene)))

    def knows_noise(self) -> bool:
        return self.model.noise(self.scene) is not None

    def refined_noise(self, problem: Problem, minimizer: Minimizer) -> float:
        if self.knows_noise():
            return self.noise
        return min(self.noise, self.noise_unit * _prediction_error(problem, minimizer))

    def is_nonnegative(self) -> bool:
        return self.model.is_nonnegative(self.scene)

    def domain(self) -> Domain:
        unknowns = self.H.unknowns
        spacing = self.scene["model"].grid.voxel_mm if unknowns.have_neighbors else (inf, inf, inf)
        if unknowns.parts > 1:  # the first axis is that of the channels, which may stand in the place of z
            spatial_axes = len(self.H.image_shape) - 1
            spacing = (inf, *spacing[-spatial_axes:])
        return Domain(self.H.image_shape, spacing, self.scale, self._load)

    def first_estimate(self, problem: Problem) -> Array:
        start = self.model.start(self.scene)
        if start is None:
            return problem.zeros()
        return problem.constraint.project(self.H.from_unknowns(start / self.scale))

    def crop(self, f: Array) -> Array:
        return self.H.unknowns.crop(f)

    def unknowns(self, f: Array) -> Array:
        """An estimate as the model's unknowns, in their unit and without their margins."""
        return self.crop(self.H.to_unknowns(f)) * np.float32(self.scale)

    def image(self, f: Array) -> Array:
        return self.model.image(self.unknowns(f), self.scene).astype(np.float32, copy=False)

    def std(self, f: Array, std: Array) -> Array:
        """From how far the image moves when each channel moves by its own."""
        parts = self.H.unknowns.parts
        image = self.image(f)
        variance = np.zeros_like(image)
        for part in range(parts):
            moved = f.reshape(parts, -1).copy()
            moved[part] += std.reshape(parts, -1)[part]
            variance += (self.image(moved) - image) ** 2
        return np.sqrt(variance)

    def results(self, f: Array) -> Outputs:
        return self.model.results(self.unknowns(f), self.scene)

    def _unscaled(self) -> Problem:
        weights = self.model.weights(self.scene) if self.is_weighted else 1.0
        w = self._for_each_datum(weights, self.H.inner).astype(np.float32)
        return Problem(self.H, LeastSquares(self.H.from_data(self.scene["data"].values), w))

    def _for_each_datum(self, values: Array | float, inner: Operator) -> Array:
        """Values that broadcast to the model's data, for each real number of them."""
        each = np.broadcast_to(values, self.scene["data"].shape).reshape(inner.data_shape)
        return each.repeat(reals_per_datum(inner), axis=-1)

    def _load(self, path: Path) -> Array:
        """The same volume for each channel."""
        unknowns = self.H.unknowns
        with reading(path):
            volume = volume_on(path, self.scene["model"].grid).read()
            if volume.shape != unknowns.shape:
                raise InputError("this model's unknowns do not lie on a grid")
        padded = np.pad(volume.astype(np.float32), unknowns.margins, "edge")
        return np.broadcast_to(padded, (unknowns.parts, *padded.shape)).reshape(self.H.image_shape)


def _prediction_error(problem: Problem, minimizer: Minimizer | None = None) -> float:
    """That of a held-out datum of weight 1, which bounds the noise. By default, of least squares at its best stop."""
    count = prod(problem.H.data_shape)
    folds = folds_of(problem)
    if not folds:
        return sqrt(2 * problem.data.value(0 * problem.data.g) / count)
    if minimizer:
        score = sum(fold.error(Trials(fold.training, minimizer, problem.zeros()).image(1)) for fold in folds)
    else:
        score = min(choose_iterations(problem, conjugate_gradient, problem.zeros(), 0, _NOISE_ITERATIONS).scores)
    return sqrt(2 * score / len(folds) * FOLDS / count)
