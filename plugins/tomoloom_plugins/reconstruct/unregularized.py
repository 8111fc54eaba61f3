"""Stages that fit the data without a prior."""

from dataclasses import replace
from functools import partial
from math import prod
from typing import ClassVar, Literal

import numpy as np
from pydantic import PositiveInt

from tomoloom import Array, Chart, Geometry, Outputs, Scene, Stage, Value, volume_template
from tomoloom.inversion import Iterative, Posed, convergence, is_nonnegative, pose, require_enough_to_hold_out
from tomoloom.operators import Backend, projector_for
from tomoloom.prior import Constraint
from tomoloom.solvers import (
    MOST_DENSE_UNKNOWNS,
    Algorithm,
    Checkpoint,
    Choice,
    Problem,
    Progress,
    State,
    choose_iterations,
    chosen_once,
    conjugate_gradient,
    gradient_descent,
    mlem,
    require_decomposable,
    sart,
    solve_resumably,
    truncated_svd,
)

_MOST_ITERATIONS = 400


class _StoppedEarly(Iterative):
    start: ClassVar[float] = 0
    iterations: PositiveInt | Literal["auto"] = "auto"
    """`auto` stops where held-out views of a few slices are predicted best."""

    def solver(self) -> Algorithm:
        raise NotImplementedError

    def copies(self) -> tuple[int, int]:
        return self.volumes + getattr(self, "subsets", 0), 9

    def describe(self, scene: Scene) -> Outputs:
        if self.iterations == "auto":
            require_enough_to_hold_out(scene, "iterations")
        return super().describe(scene)

    def run(self, data: Array, scene: Scene, backend: Backend, progress: Progress, checkpoint: Checkpoint) -> Outputs:
        posed = pose(data, scene, backend)
        constraint = Constraint(0.0 if is_nonnegative(posed, getattr(self, "nonnegative", False)) else None)

        def bounded(part: Posed) -> Problem:
            return replace(part.problem, constraint=constraint)

        def trial() -> Choice:
            small, noise = bounded(posed.sample()), posed.scaled_noise(posed.noise) if posed.knows_noise() else 0
            return choose_iterations(small, self.solver(), small.zeros() + self.start, noise, _MOST_ITERATIONS)

        outputs: Outputs = {}
        count = self.iterations
        if count == "auto":
            choice = chosen_once(trial, checkpoint)
            count, scores = int(choice.value), np.log10(np.add(choice.scores, 1e-30)).tolist()
            outputs["stopping"] = Chart.line(
                "When to stop", "iteration", "log10 of the held-out error", choice.trials, scores, [count]
            )
        problem = bounded(posed)
        solution = solve_resumably(
            partial(self.solver(), problem),
            lambda: State(problem.zeros() + self.start),
            problem.data.g,
            count,
            1e-7,
            progress,
            checkpoint,
        )
        return {**outputs, **posed.results(solution.state.f), **convergence(solution)}


class _Bounded(_StoppedEarly):
    nonnegative: bool | None = None
    """By default, unless the data are clearly negative."""


class Landweber(_Bounded):
    """Gradient descent on the squared residual."""

    name = "landweber"

    def solver(self) -> Algorithm:
        return gradient_descent


class Sirt(_Bounded):
    """The simultaneous iterative reconstruction technique."""

    name = "sirt"

    def solver(self) -> Algorithm:
        return sart


class Sart(_Bounded):
    """SIRT on one subset of the views at a time, which takes about that many times fewer iterations."""

    name = "sart"
    subsets: PositiveInt = 8
    """Of interleaved views."""

    def solver(self) -> Algorithm:
        return partial(sart, subsets=self.subsets)


class Cgls(_StoppedEarly):
    """Conjugate gradients. Run to the end, they give the least-squares image of least norm."""

    name = "cgls"

    def solver(self) -> Algorithm:
        return conjugate_gradient


class Mlem(_StoppedEarly):
    """Maximum-likelihood expectation maximization; with several subsets, OSEM. Negative data count as zero."""

    name = "mlem"
    start = 1
    subsets: PositiveInt = 1
    """Of interleaved views."""

    def solver(self) -> Algorithm:
        return partial(mlem, subsets=self.subsets)


class Tsvd(Stage):
    """The truncated singular value decomposition. It is for small problems: 4,096 voxels, or a low rank."""

    name = "tsvd"
    rank: PositiveInt | Literal["auto"] = "auto"
    """How many singular values to keep. `auto` is by generalized cross-validation."""

    def describe(self, scene: Scene) -> Outputs:
        scene.line_integrals()
        image = volume_template(scene["geometry"].grid, scene["geometry"].unit)
        require_decomposable(scene["geometry"].grid.shape, scene["geometry"].shape, self._rank())
        return {"image": image, "rank": Value()}

    def memory(self, scene: Scene, block_bytes: int, thickness: int) -> int:
        unknowns = prod(scene["geometry"].grid.shape)
        vectors = unknowns if unknowns <= MOST_DENSE_UNKNOWNS else self._rank() or 1
        return (20 * scene["data"].size + 44 * unknowns) * vectors

    def run(self, data: Array, geometry: Geometry) -> Outputs:
        image, rank = truncated_svd(projector_for(geometry, "cpu"), data, self._rank())
        return {"image": image, "rank": Value(rank)}

    def _rank(self) -> int | None:
        return None if self.rank == "auto" else self.rank
