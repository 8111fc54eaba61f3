"""Stages that minimize a data term plus weighted priors."""

from dataclasses import dataclass, replace
from functools import partial, reduce
from operator import and_
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from tomoloom import Array, Chart, Doubt, InputError, Outputs, Scene, Value
from tomoloom.arrays import Tensor, slabwise
from tomoloom.formats import open_path
from tomoloom.inversion import (
    Iterative,
    Posed,
    convergence,
    is_nonnegative,
    pose,
    require_enough_to_hold_out,
    volume_on,
)
from tomoloom.operators import Backend
from tomoloom.prior import Constraint, Domain, NamedPrior, Penalty, Prior
from tomoloom.solvers import (
    ALGORITHMS,
    Checkpoint,
    Choice,
    Criterion,
    Emission,
    LeastSquares,
    Problem,
    Progress,
    Robust,
    State,
    Transmission,
    choose_weight,
    chosen_once,
    is_plain_variation,
    noise_growth,
    prediction_error,
    require_suited,
    solve_resumably,
)
from tomoloom_plugins.reconstruct import priors

CORNER = 0.03
_OUTLIER_SIGMAS = 3
_MINIATURE = Domain((8, 8, 8), (1, 1, 1), 1, lambda _: np.ones((8, 8, 8), np.float32))


@dataclass(frozen=True)
class Minimum:
    """A solved problem, in the solvers' units."""

    posed: Posed
    problem: Problem
    f: Tensor
    noise: float
    iterations: int
    facts: Outputs


class _Minimize(Iterative):
    weight: NonNegativeFloat | Literal["auto"] = "auto"
    """Of the priors against the data. It has no unit; 0.01 to 1 is usual."""
    criterion: Criterion = "holdout"
    """How `auto` chooses: by predicting held-out views, generalized cross-validation, the noise, or the L-curve."""
    noise: PositiveFloat | None = None
    """The standard deviation of a datum; in CT, of a line integral through air. By default it is estimated."""
    data_term: Literal["weighted", "least_squares", "poisson", "kullback_leibler", "robust"] = "weighted"
    """`weighted` is least squares by photon counts; `poisson` is their exact likelihood; `kullback_leibler` is for
    data that are emission counts; `robust` is `weighted`, but gives way to outliers."""
    algorithm: Literal["auto", "gradient_descent", "cg", "ista", "fista", "admm", "pdhg"] = "auto"
    """`auto` takes the fastest that suits the problem."""
    nonnegative: bool | None = None
    """By default, unless the data are clearly negative."""
    iterations: PositiveInt = 500
    """The most to run."""
    tolerance: NonNegativeFloat = 3e-4
    """Stop once an iteration changes the image by less than this share."""

    def chosen_priors(self) -> list[Prior]:
        raise NotImplementedError

    def files(self) -> list[Path]:
        named = [path for prior in self.chosen_priors() for path in prior.files()]
        return [*named, *(file for path in (self._volumes() if named else ()) for file in open_path(path).files)]

    def _volumes(self) -> list[Path]:
        """The files that the priors load as volumes, found by checking them on a small image."""
        loaded: list[Path] = []

        def load(path: Path) -> Array:
            loaded.append(path)
            return _MINIATURE.load(path)

        for prior in self.chosen_priors():
            prior.checked_terms(replace(_MINIATURE, load=load))
        return loaded

    def describe(self, scene: Scene) -> Outputs:
        outputs = super().describe(scene)
        for path in self._volumes():
            volume_on(path, scene["model" if "model" in scene else "geometry"])
        if self.weight == "auto" and self.criterion == "holdout":
            require_enough_to_hold_out(scene, "a weight")
        if self.data_term == "poisson" and "model" in scene:
            raise InputError("`poisson` is for X-rays; for data that are counts themselves, use `kullback_leibler`")
        require_suited(self.algorithm, self._miniature())
        return {**outputs, "weight": Value()}

    def memory(self, scene: Scene, block_bytes: int, thickness: int) -> int:
        return super().memory(scene, block_bytes, thickness) + self._priors_memory(scene)

    def least_memory(self, scene: Scene) -> int:
        return super().least_memory(scene) + self._priors_memory(scene) * ("model" not in scene)

    def _priors_memory(self, scene: Scene) -> int:
        shape = scene["model" if "model" in scene else "geometry"].grid.shape
        return sum(prior.memory(shape[1] * shape[2]) for prior in self.chosen_priors())

    def copies(self) -> tuple[int, int]:
        problem = self._miniature()
        parts = [penalty.transform.count() for penalty in problem.penalties]
        if self.algorithm in ("auto", "pdhg") and is_plain_variation(problem):
            return (12, 9) if problem.is_quadratic else (10, 8)
        return 12 + 2 * sum(parts) + 5 * max(parts, default=0), 9

    def _miniature(self) -> Problem:
        """The problem's terms, with no operator and next to no data."""
        trial = _MINIATURE.load(Path())
        posed = Problem(None, LeastSquares(trial, trial))  # type: ignore[arg-type]
        return self._complete(posed, _MINIATURE, 1, bool(self.nonnegative))

    def run(self, data: Array, scene: Scene, backend: Backend, progress: Progress, checkpoint: Checkpoint) -> Outputs:
        found = self.solved(self.posed(data, scene, backend), progress, checkpoint)
        return {**found.facts, **found.posed.results(found.f)}

    def posed(self, data: Tensor, scene: Scene, backend: Backend) -> Posed:
        if self.data_term in ("least_squares", "kullback_leibler"):
            return pose(data, scene, backend)
        return pose(data, scene, backend, partial(self._weights, from_counts="gain" in scene))

    def solved(self, posed: Posed, progress: Progress | None = None, checkpoint: Checkpoint | None = None) -> Minimum:
        nonnegative = is_nonnegative(posed, self.nonnegative if self.algorithm != "cg" else False)
        sigma = self.noise or posed.noise
        noise = posed.scaled_noise(sigma)
        problem = self._complete(posed.problem, posed.domain(), noise, nonnegative)
        fastest = "cg" if problem.is_quadratic else "pdhg"
        algorithm = ALGORITHMS[fastest if self.algorithm == "auto" else self.algorithm]

        def search() -> Choice:
            sample = posed.sample()
            small = self._complete(sample.problem, sample.domain(), noise, nonnegative)
            return choose_weight(small, algorithm, sample.first_estimate, noise, self.criterion)

        outputs: Outputs = {"noise": Value(sigma)}
        weight = 0.0 if self.weight == "auto" else self.weight
        if self.weight == "auto" and problem.penalties:
            choice = chosen_once(search, checkpoint)
            weight, outputs["weight_choice"] = choice.value, self._plot(choice)

        problem = problem.weighted(weight)
        if not self.noise and not posed.knows_noise():
            noise = min(noise, prediction_error(problem, algorithm))
            outputs["noise"] = Value(noise / posed.scaled_noise(1))
        solution = solve_resumably(
            partial(algorithm, problem),
            lambda: State(posed.first_estimate(problem)),
            problem.data.g,
            self.iterations,
            self.tolerance,
            progress,
            checkpoint,
        )
        if not solution.converged:
            outputs["unconverged"] = Doubt(f"The solve had not converged after {self.iterations} iterations.")
        outputs |= {"weight": Value(weight), **convergence(solution)}
        return Minimum(posed, problem, solution.state.f, noise, len(solution.changes), outputs)

    def _plot(self, choice: Choice) -> Chart:
        trials, chosen = np.log10(choice.trials).tolist(), [np.log10(choice.value)]
        labels = "Choice of the weight", "log10 of the weight", f"{self.criterion} score"
        return Chart.line(*labels, trials, choice.scores, chosen)

    def _weights(self, data: Tensor, from_counts: bool) -> Tensor:
        """Photon counts relative to the open beam's. Where those are not known, the noise tells how they fall."""
        from scipy.ndimage import uniform_filter1d

        if self.data_term == "poisson":
            return np.exp(-data)
        growth = 1 if from_counts else noise_growth(data)

        def counts(views: Array) -> Array:
            weights = uniform_filter1d(views, 3)  # a ray's own noise must not set its weight: that would bias the fit
            weights *= -growth
            return np.exp(np.minimum(weights, 0, out=weights), out=weights)

        return slabwise(counts, data)

    def _complete(self, problem: Problem, domain: Domain, noise: float, nonnegative: bool) -> Problem:
        """A least-squares problem with this stage's data term and priors."""
        g, w = problem.data.g, problem.data.w
        data = {
            "poisson": lambda: Transmission(g, w, domain.scale),
            "kullback_leibler": lambda: Emission((g + abs(g)) / 2, w),
            "robust": lambda: Robust(g, w, _OUTLIER_SIGMAS * max(noise, 0.02)),
        }.get(self.data_term, lambda: problem.data)()
        terms = [term for prior in self.chosen_priors() for term in prior.terms(domain)]
        constraints = [term for term in terms if isinstance(term, Constraint)]
        has_floor = any(constraint.low is not None for constraint in constraints)
        constraint = reduce(and_, constraints, Constraint(0.0 if nonnegative and not has_floor else None))
        if constraint.low is not None and constraint.high is not None and constraint.low > constraint.high:
            raise InputError("the lower bound is above the upper one")
        penalties = tuple(term for term in terms if isinstance(term, Penalty))
        return replace(problem, data=data, penalties=penalties, constraint=constraint)


class Regularized(_Minimize):
    """Minimize a data term plus the weighted sum of any priors, by any algorithm."""

    name = "regularized"
    priors: list[NamedPrior] = Field([priors.TotalVariation()], min_length=1)
    """Each a name, or a name with parameters. `tomoloom stages` lists them."""

    def chosen_priors(self) -> list[Prior]:
        return list(self.priors)


class Tikhonov(_Minimize):
    """Least squares with a quadratic prior: a smooth image."""

    name = "tikhonov"
    on: Literal["gradient", "image"] = "gradient"
    """What is kept small."""
    nonnegative: bool | None = False
    """If true, the image is no longer linear in the data."""

    def chosen_priors(self) -> list[Prior]:
        return [priors.L2(on=self.on)]


class Tv(_Minimize):
    """Least squares with isotropic total variation in 3D: sharp edges from few or noisy views."""

    name = "tv"
    corner: NonNegativeFloat = CORNER
    """Slopes below this share of the image's typical value count by their square, as in `huber`. 0 is exact TV."""

    def chosen_priors(self) -> list[Prior]:
        return [priors.Huber(corner=self.corner) if self.corner else priors.TotalVariation()]
