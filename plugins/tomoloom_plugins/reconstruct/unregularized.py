"""Stages that fit the data without a prior. Stopping early keeps the noise out, so they are not meant to converge."""

from dataclasses import replace
from functools import reduce
from operator import and_
from typing import Any, ClassVar, Literal

import numpy as np
from pydantic import PositiveInt

from tomoloom import Array, Chart, Outputs, Scene
from tomoloom.arrays import Tensor
from tomoloom.inversion import Inversion, inversion_of
from tomoloom.operators import Backend
from tomoloom.prior import Constraint
from tomoloom.solvers import (
    Callback,
    Checkpoint,
    Problem,
    Progress,
    Solver,
    State,
    choose_iterations,
    conjugate_gradient,
    mlem,
    sart,
    solve_resumably,
)
from tomoloom_plugins.reconstruct.algorithms import GradientDescent
from tomoloom_plugins.reconstruct.guided import Guided

# Plain choices.
_MOST_ITERATIONS = 400
_TOLERANCE = 1e-7  # float32's rounding error
_LEAST_START = 1e-3  # of the image's typical value
_TINY = 1e-30  # keeps a logarithm finite

# Allowances. A test holds the measured peaks to the forecast.
_IMAGES = 10
_SCANS = 9


class _StoppedEarly(Guided):
    first_value: ClassVar[float] = 0
    """Of every voxel, unless a `start` is given."""
    iterations: PositiveInt | Literal["auto"] = "auto"
    """`auto` stops where held-out views of a few slices are predicted best."""

    def iterate(self, problem: Problem, start: State) -> Solver:
        raise NotImplementedError

    def constraint(self, inversion: Inversion) -> Constraint:
        return Constraint()

    def copies(self) -> tuple[int, int]:
        return _IMAGES, _SCANS

    def describe(self, scene: Scene) -> Outputs:
        if self.iterations == "auto":
            self.require_enough_to_hold_out(scene, "iterations")
        return super().describe(scene)

    def run(
        self,
        data: Array,
        scene: Scene,
        backend: Backend,
        progress: Progress,
        checkpoint: Checkpoint,
        callback: Callback | None,
    ) -> Outputs:
        inversion = inversion_of(data, scene, backend)
        bounds = self.constraint(inversion)
        problem = self._problem(inversion, bounds)
        outputs: Outputs = {}
        if self.iterations == "auto":
            count, outputs["stopping"] = self._chosen_count(inversion, bounds, checkpoint)
        else:
            count = self.iterations
        solution = solve_resumably(
            lambda state: inversion.watched(self.iterate(problem, state), callback),
            lambda: State(self._first_estimate(inversion, problem)),
            problem.data.g,
            count,
            _TOLERANCE,
            progress,
            checkpoint,
        )
        return {**outputs, **inversion.results(solution.f), **self.convergence(solution)}

    def _problem(self, inversion: Inversion, bounds: Constraint) -> Problem:
        supports: list[Any] = [term for prior in self.masking() for term in prior.terms(inversion.domain())]
        return replace(inversion.problem, constraint=reduce(and_, supports, bounds))

    def _first_estimate(self, inversion: Inversion, problem: Problem) -> Tensor:
        given = self.given_start(inversion)
        return problem.constraint.project(problem.zeros() + self.first_value if given is None else given)

    def _chosen_count(self, inversion: Inversion, bounds: Constraint, checkpoint: Checkpoint) -> tuple[int, Chart]:
        part = inversion.sample()
        sample = self._problem(part, bounds)
        noise = inversion.noise / inversion.noise_unit if inversion.knows_noise() else 0
        start = self._first_estimate(part, sample)
        choice = choose_iterations(sample, self.iterate, start, noise, _MOST_ITERATIONS, checkpoint)
        count = int(choice.value)
        scores = np.log10(np.add(choice.scores, _TINY)).tolist()
        return count, Chart.line(
            "When to stop", "iteration", "log10 of the held-out error", choice.trials, scores, [count]
        )


class _Bounded(_StoppedEarly):
    nonnegative: bool | None = None
    """Whether to keep the image at or above zero. By default it is, unless the data are clearly negative."""

    def constraint(self, inversion: Inversion) -> Constraint:
        nonnegative = inversion.is_nonnegative() if self.nonnegative is None else self.nonnegative
        return Constraint(low=0.0 if nonnegative else None)


class Landweber(_Bounded):
    """Gradient descent on the squared residual."""

    name = "landweber"

    def iterate(self, problem: Problem, start: State) -> Solver:
        return GradientDescent().iterate(problem, start)


class Sirt(_Bounded):
    """The simultaneous iterative reconstruction technique."""

    name = "sirt"

    def iterate(self, problem: Problem, start: State) -> Solver:
        return sart(problem, start)


class Sart(_Bounded):
    """SIRT on one subset of the views at a time, which takes about that many times fewer iterations."""

    name = "sart"
    subsets: PositiveInt = 8
    """How many subsets of interleaved views there are."""

    def iterate(self, problem: Problem, start: State) -> Solver:
        return sart(problem, start, self.subsets)

    def copies(self) -> tuple[int, int]:
        return _IMAGES + self.subsets, _SCANS


class Cgls(_StoppedEarly):
    """Conjugate gradients. Run to the end, they give the least-squares image of least norm."""

    name = "cgls"

    def iterate(self, problem: Problem, start: State) -> Solver:
        return conjugate_gradient(problem, start)


class Mlem(_StoppedEarly):
    """Maximum-likelihood expectation maximization; with several subsets, OSEM. Negative data count as zero."""

    name = "mlem"
    first_value = 1
    subsets: PositiveInt = 1
    """How many subsets of interleaved views there are."""

    def constraint(self, inversion: Inversion) -> Constraint:
        """For a given start: a voxel that is not positive could never become so."""
        return Constraint(low=_LEAST_START)

    def iterate(self, problem: Problem, start: State) -> Solver:
        return mlem(problem, start, self.subsets)

    def copies(self) -> tuple[int, int]:
        return _IMAGES + self.subsets, _SCANS
