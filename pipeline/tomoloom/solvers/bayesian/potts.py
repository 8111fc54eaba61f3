"""The Gauss-Markov-Potts model: each voxel belongs to a class, most likely its neighbors', and is Gaussian within it.

In each round the labels are updated from the image (see `labeling`), and then the image from the labels and the data.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from tomoloom.arrays.functions import Tensor, piecewise
from tomoloom.operators.smoothing import smoothed
from tomoloom.solvers.bayesian.classes import MOST_FOUND, find_classes
from tomoloom.solvers.bayesian.labeling import Labeling, LabelPrior
from tomoloom.solvers.driver import Checkpoint, Progress, Solver, State, solve_resumably
from tomoloom.solvers.primal_dual import pdhg
from tomoloom.solvers.problem import Problem

# Set by trial on phantoms of spheres. benchmarks/materials.py scores them on ellipsoids.
_IMAGE_STEPS = 2  # in each round
_ANNEALING_SHARE = 0.7  # of the rounds
_TEMPERATURE_FACTOR = 3.3
_TEMPERATURE_POWER = 0.65
_LEAST_NOISE = 0.02

# Plain choices.
_START_SMOOTHING = 1  # voxels, for an image that may be noisy
_DISAGREEMENT_FACTOR = 1.5
_DISAGREEMENT_SMOOTHING = 1  # voxels


@dataclass(frozen=True)
class Reconstruction:
    f: Tensor
    std: Tensor
    labeling: Labeling


@dataclass(frozen=True, kw_only=True)
class PottsModel:
    """Segments an image whose values are about 1, or reconstructs and segments it at once."""

    count: int | None = None
    """Of the classes. With neither this nor `means`, they are counted in the image."""
    means: list[float] | None = None
    gamma: float
    """How strongly neighbors favor the same class."""
    rounds: int
    is_hard: bool = False
    """Labels are the most likely ones, as in JMAP, and not probabilities."""
    is_markov: bool = False
    """A voxel is centered on its neighbors of the same class, and not on the class' mean."""

    @property
    def most_classes(self) -> int:
        return len(self.means) if self.means else self.count or MOST_FOUND

    def segment(self, f: Tensor, progress: Progress | None = None, checkpoint: Checkpoint | None = None) -> Labeling:
        """For an image that stays as it is."""
        prior = self._label_prior(smoothed(f, _START_SMOOTHING))
        return Labeling.of(self._solve(partial(self._segmenting, prior), f, progress, checkpoint))

    def reconstruct(
        self,
        problem: Problem,
        minimum: Tensor,
        noise: float,
        crop: Callable[[Tensor], Tensor],
        progress: Progress | None = None,
        checkpoint: Checkpoint | None = None,
    ) -> Reconstruction:
        """From the minimum of a problem with one penalty. The classes are sought in the part that `crop` leaves."""
        prior = self._label_prior(crop(minimum))
        state = self._solve(partial(self._reconstructing, problem, noise, prior), minimum, progress, checkpoint)
        labeling = Labeling.of(state)
        # Where the two estimates disagree, the data have left room for both.
        disagreement = smoothed((state.f - minimum) ** 2, _DISAGREEMENT_SMOOTHING)
        std = (labeling.class_variance() + _DISAGREEMENT_FACTOR * disagreement) ** 0.5
        return Reconstruction(state.f, std, labeling)

    def _label_prior(self, f: Tensor) -> LabelPrior:
        means = sorted(self.means) if self.means else None
        return LabelPrior(find_classes(f, self.count, means), self.gamma, self.is_hard, self.is_markov, bool(means))

    def _solve(
        self,
        solver_from: Callable[[State], Solver],
        f: Tensor,
        progress: Progress | None,
        checkpoint: Checkpoint | None,
    ) -> State:
        return solve_resumably(solver_from, lambda: State(f), f, self.rounds, 0, progress, checkpoint, "rounds").state

    def _annealed(self, round: int) -> float:
        return min(1.0, round / (_ANNEALING_SHARE * self.rounds))

    def _segmenting(self, prior: LabelPrior, start: State) -> Solver:
        f = start.f
        done = start.momentum.pop("done", 0)
        labeling = Labeling.of(start) if done else Labeling.nearest(smoothed(f, _START_SMOOTHING), prior.start)
        for round in range(done, self.rounds):
            labeling = labeling.updated(f, prior, self._annealed(round), feels_data=False)
            yield State(f, carried=labeling.carried, momentum={"done": round + 1})

    def _reconstructing(self, problem: Problem, noise: float, prior: LabelPrior, start: State) -> Solver:
        done = start.momentum.pop("done", 0)
        if done:
            labeling = Labeling.of(start)
            state = State(start.f, **start.momentum.pop("of_image"))
        else:
            labeling = Labeling.nearest(start.f, prior.start)
            state = State(1 * start.f)
        temperature = _temperature(problem, noise, prior.start.gap)
        image_solver = pdhg(problem, state, _LabelProximal(labeling, problem, temperature))
        for round in range(done, self.rounds):
            labeling = labeling.updated(state.f, prior, self._annealed(round), feels_data=True)
            for _ in range(_IMAGE_STEPS):
                state = next(image_solver)
            of_image = {"carried": state.carried, "momentum": state.momentum}
            yield State(state.f, state.change, labeling.carried, {"done": round + 1, "of_image": of_image})


def _temperature(problem: Problem, noise: float, gap: float) -> float:
    """The variance that the data are taken to have. Unlike the noise, the weight tells of the model's errors too."""
    (penalty,) = problem.penalties
    return _TEMPERATURE_FACTOR * max(noise, _LEAST_NOISE) * (penalty.weight * gap) ** _TEMPERATURE_POWER


class _LabelProximal:
    """The proximal map of a labeling's Gaussian prior. It follows the labeling, whose arrays change in place."""

    def __init__(self, labeling: Labeling, problem: Problem, temperature: float) -> None:
        self.center = labeling.center
        self.variance = labeling.variance
        self.constraint = problem.constraint
        self.temperature = temperature
        self.duals: list[Tensor] = []

    def descend(self, f: Tensor, pull: Tensor, step: float, repeats: int, ahead: Tensor) -> tuple[Tensor, Tensor]:
        hold = step * self.temperature

        def move(piece: Any) -> None:
            before = f[piece]
            variance = self.variance[piece]
            free = before - step * pull[piece]
            after = self.constraint.project((variance * free + hold * self.center[piece]) / (variance + hold))
            ahead[piece] = 2 * after - before
            f[piece] = after

        piecewise(move, f)
        return f, ahead
