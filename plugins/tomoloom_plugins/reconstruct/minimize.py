"""What the regularized stages share: they build a problem from their priors, choose its weight, and solve it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import reduce
from operator import and_
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt

from tomoloom import Array, Chart, Doubt, InputError, NamedAlgorithm, Operator, Outputs, Scene, Value
from tomoloom.arrays import Tensor, library
from tomoloom.inversion import Inversion, inversion_of
from tomoloom.operators import Backend
from tomoloom.prior import Constraint, Domain, Penalty, Prior
from tomoloom.solvers import (
    Callback,
    Checkpoint,
    LeastSquares,
    Problem,
    Progress,
    State,
    choose_weight,
    solve_resumably,
)
from tomoloom_plugins.reconstruct.algorithms import Auto
from tomoloom_plugins.reconstruct.data_terms import KullbackLeibler, Robust, Transmission
from tomoloom_plugins.reconstruct.guided import Guided, grid_in

# Plain choices.
_OUTLIER_SIGMAS = 3
_LEAST_OUTLIER_NOISE = 0.02  # in clean data, the operator's own error would otherwise count as outliers
_MINIATURE_SHAPE = (8, 8, 8)

_MINIATURE = Domain(_MINIATURE_SHAPE, (1, 1, 1), scale=1, load=lambda _: np.ones(_MINIATURE_SHAPE, np.float32))
"""An image on which priors and algorithms are tried before any work."""


class _MiniatureIdentity(Operator):
    image_shape = _MINIATURE_SHAPE
    data_shape = _MINIATURE_SHAPE

    def _forward(self, image: Array) -> Array:
        return image.copy()

    def _adjoint(self, data: Array) -> Array:
        return data.copy()


@dataclass(frozen=True)
class Minimum:
    """A solved problem, in the solvers' units."""

    problem: Problem
    f: Tensor
    noise: float
    iterations: int
    facts: Outputs
    """The values and charts of the solve, and its doubt if it did not converge."""


class Minimize(Guided):
    weight: NonNegativeFloat | Literal["auto"] = "auto"
    """How much the priors count against the data. It has no unit; 0.01 to 1 is usual."""
    criterion: Literal["holdout", "gcv", "discrepancy", "lcurve"] = "holdout"
    """How `auto` chooses the weight: by predicting held-out views, by generalized cross-validation, by fitting the
    data down to their noise, or at the corner of the L-curve."""
    noise: PositiveFloat | None = None
    """The standard deviation of a datum; in CT, of a line integral through air. By default it is estimated."""
    data_term: Literal["weighted", "least_squares", "poisson", "kullback_leibler", "robust"] = "weighted"
    """`weighted` is least squares by photon counts; `poisson` is their exact likelihood; `kullback_leibler` is for
    data that are emission counts; `robust` is `weighted`, but gives way to outliers."""
    algorithm: NamedAlgorithm = Auto()
    """A name, or a name with parameters. `tomoloom stages` lists them. `auto` takes the fastest that suits."""
    nonnegative: bool | None = None
    """Whether to keep the image at or above zero. By default it is, unless the data are clearly negative."""
    iterations: PositiveInt = 500
    """The most iterations to run. If they do not reach `tolerance`, the result has the doubt `unconverged`."""
    tolerance: NonNegativeFloat = 3e-4
    """Stop once two iterations in a row change the image by less than this share."""

    def chosen_priors(self) -> list[Prior]:
        raise NotImplementedError

    def volumes(self) -> list[Path]:
        """Those that the priors load are found by checking their terms on the miniature."""
        loaded = super().volumes()

        def load(path: Path) -> Array:
            loaded.append(path)
            return _MINIATURE.load(path)

        for prior in self.chosen_priors():
            prior.checked_terms(replace(_MINIATURE, load=load))
        return loaded

    def describe(self, scene: Scene) -> Outputs:
        outputs = super().describe(scene)
        if self.weight == "auto" and self.criterion in ("holdout", "lcurve"):
            self.require_enough_to_hold_out(scene, "a weight")
        if self.data_term == "poisson" and "model" in scene:
            raise InputError("`poisson` is for X-rays; for data that are counts themselves, use `kullback_leibler`")
        self.algorithm.check(self._miniature())
        return {**outputs, "weight": Value()}

    def copies(self) -> tuple[int, int]:
        return self.algorithm.copies(self._miniature())

    def memory(self, scene: Scene, block_bytes: int, thickness: int) -> int:
        return super().memory(scene, block_bytes, thickness) + self._priors_memory(scene)

    def least_memory(self, scene: Scene) -> int:
        if "model" in scene:
            return self.memory(scene, 0, 0)
        return super().least_memory(scene) + self._priors_memory(scene)

    def run(
        self,
        data: Array,
        scene: Scene,
        backend: Backend,
        progress: Progress,
        checkpoint: Checkpoint,
        callback: Callback | None,
    ) -> Outputs:
        inversion = self.inversion(data, scene, backend)
        minimum = self.minimum(inversion, progress, checkpoint, callback)
        return {**minimum.facts, **inversion.results(minimum.f)}

    def inversion(self, data: Tensor, scene: Scene, backend: Backend) -> Inversion:
        """With the weights that its data term takes."""
        if self.data_term in ("least_squares", "kullback_leibler"):
            return inversion_of(data, scene, backend)
        return inversion_of(data, scene, backend, "exact" if self.data_term == "poisson" else "smoothed")

    def minimum(
        self,
        inversion: Inversion,
        progress: Progress | None = None,
        checkpoint: Checkpoint | None = None,
        callback: Callback | None = None,
    ) -> Minimum:
        nonnegative = self.nonnegative
        if nonnegative is None:
            nonnegative = self.algorithm.takes_bounds and inversion.is_nonnegative()
        noise = self.noise or inversion.noise
        scaled_noise = noise / inversion.noise_unit

        def problem_of(part: Inversion) -> Problem:
            return self._completed(part.problem, part.domain(), scaled_noise, nonnegative)

        problem = problem_of(inversion)
        self.algorithm.check(problem)
        facts: Outputs = {}
        weight = 0.0 if self.weight == "auto" else self.weight
        if self.weight == "auto" and problem.penalties:
            weight, facts["weight_choice"] = self._chosen_weight(
                inversion.sample(), problem_of, scaled_noise, checkpoint
            )
        problem = problem.weighted(weight)
        if not self.noise:
            noise = inversion.refined_noise(problem, self.algorithm.iterate)

        def first_state() -> State:
            given = self.given_start(inversion)
            return State(inversion.first_estimate(problem) if given is None else problem.constraint.project(given))

        solution = solve_resumably(
            lambda state: inversion.watched(self.algorithm.iterate(problem, state), callback),
            first_state,
            problem.data.g,
            self.iterations,
            self.tolerance,
            progress,
            checkpoint,
        )
        if not solution.converged:
            facts["unconverged"] = Doubt(
                f"The solve had not converged after {self.iterations} iterations: give more `iterations`."
            )
        facts = {"noise": Value(noise), **facts, "weight": Value(weight), **self.convergence(solution)}
        return Minimum(problem, solution.f, noise / inversion.noise_unit, len(solution.changes), facts)

    def _chosen_weight(
        self, sample: Inversion, problem_of: Callable[[Inversion], Problem], noise: float, checkpoint: Checkpoint | None
    ) -> tuple[float, Chart]:
        iterate = self.algorithm.iterate
        choice = choose_weight(problem_of(sample), iterate, sample.first_estimate, noise, self.criterion, checkpoint)
        chart = Chart.line(
            "Choice of the weight",
            "log10 of the weight",
            f"{self.criterion} score",
            np.log10(choice.trials).tolist(),
            choice.scores,
            marks=[np.log10(choice.value)],
        )
        return choice.value, chart

    def _completed(self, problem: Problem, domain: Domain, noise: float, nonnegative: bool) -> Problem:
        """A least-squares problem with this stage's data term and priors."""
        terms = [term for prior in (*self.chosen_priors(), *self.masking()) for term in prior.terms(domain)]
        penalties = tuple(term for term in terms if isinstance(term, Penalty))
        constraint = reduce(and_, [term for term in terms if isinstance(term, Constraint)], Constraint())
        if nonnegative and constraint.low is None:
            constraint = replace(constraint, low=0.0)
        if constraint.low is not None and constraint.high is not None and constraint.low > constraint.high:
            raise InputError("the lower bound is above the upper one")
        data = self._data_term(problem.data, domain.scale, noise)
        return replace(problem, data=data, penalties=penalties, constraint=constraint)

    def _data_term(self, data: LeastSquares, scale: float, noise: float) -> LeastSquares:
        if self.data_term == "poisson":
            return Transmission(data.g, data.w, scale)
        if self.data_term == "kullback_leibler":
            return KullbackLeibler(library(data.g).maximum(data.g, 0.0), data.w)
        if self.data_term == "robust":
            return Robust(data.g, data.w, _OUTLIER_SIGMAS * max(noise, _LEAST_OUTLIER_NOISE))
        return data

    def _miniature(self) -> Problem:
        """A tiny problem with this stage's data term and priors."""
        ones = np.ones(_MINIATURE_SHAPE, np.float32)
        problem = Problem(_MiniatureIdentity(), LeastSquares(ones, ones))
        return self._completed(problem, _MINIATURE, noise=1, nonnegative=bool(self.nonnegative))

    def _priors_memory(self, scene: Scene) -> int:
        _, rows, columns = grid_in(scene).shape
        return sum(prior.memory(rows * columns) for prior in self.chosen_priors())
