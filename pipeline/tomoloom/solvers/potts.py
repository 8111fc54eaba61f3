"""The Gauss-Markov-Potts model: each voxel belongs to a class, most likely its neighbors', and is Gaussian within it.

Two steps take turns. Given the image, the labels' probabilities are

    q_k ~ exp(gamma (2 n_k - r_k) - (f - m_k)^2 / (2 width) + tilt m_k),

where n_k and r_k are the shares of class k in a near and a wider neighborhood (n_k alone would shrink all that is
round), and the tilt is the force with which the data pull on the voxel.

Given the labels, the image has a Gaussian prior whose variance includes that of the mixture of classes, so a
voxel on a boundary is free to hold some of each, and the data can move the boundary.
"""

from dataclasses import dataclass, replace
from functools import reduce
from itertools import pairwise
from typing import Any

import numpy as np

from tomoloom.arrays.functions import Tensor, at_least, library, piecewise, total
from tomoloom.operators.smoothing import smoothed
from tomoloom.solvers.driver import Solver, State
from tomoloom.solvers.primal_dual import pdhg
from tomoloom.solvers.problem import Problem

_NEIGHBORHOOD = 1.1  # voxels
_SWEEPS = 2  # of the image, in each round
_LEAST_WIDTH, _FIRST_SPREAD, _LAST_SPREAD = 0.32, 0.15, 0.02  # shares of the gap between the nearest two classes


@dataclass(frozen=True)
class Classes:
    means: tuple[float, ...]
    variances: tuple[float, ...]

    @property
    def gap(self) -> float:
        return max(min(high - low for low, high in pairwise(self.means)), 1e-3 * (self.means[-1] - self.means[0]))


@dataclass(frozen=True)
class Model:
    start: Classes
    gamma: float = 3.5
    rounds: int = 24
    is_hard: bool = False
    """Labels are the most likely ones, as in JMAP, and not probabilities."""
    is_markov: bool = False
    """A voxel is centered on its neighbors of the same class, and not on the class' mean."""
    knows_means: bool = False


@dataclass(frozen=True)
class Labeling:
    """The labels' probabilities, and the Gaussian prior that they put on the image."""

    classes: Classes
    q: list[Tensor]
    center: Tensor
    variance: Tensor

    @classmethod
    def nearest(cls, f: Tensor, classes: Classes) -> "Labeling":
        xp, cuts = library(f), [(low + high) / 2 for low, high in pairwise(classes.means)]
        above = [1 + 0 * f, *(xp.astype(f > cut, f.dtype) for cut in cuts), 0 * f]
        return cls(classes, [this - rest for this, rest in pairwise(above)], 1 * f, 1 + 0 * f)

    @classmethod
    def of(cls, state: State) -> "Labeling":
        """The one that a solver's state carries."""
        means, variances, *arrays = state.carried["labeling"]
        return cls(Classes(tuple(means), tuple(variances)), *arrays)

    @property
    def carried(self) -> dict[str, Any]:
        return {"labeling": [self.classes.means, self.classes.variances, self.q, self.center, self.variance]}

    def updated(self, f: Tensor, model: Model, round: int, feels_data: bool) -> "Labeling":
        """In place. The class variances start wide and gamma starts low, so that early mistakes can be undone."""
        progress, gap = min(1.0, round / (0.7 * model.rounds)), self.classes.gap
        gamma = model.gamma * (0.6 + 0.4 * progress)
        least = (gap * _FIRST_SPREAD * (_LAST_SPREAD / _FIRST_SPREAD) ** progress) ** 2
        near = [smoothed(q, _NEIGHBORHOOD) for q in self.q]
        far = [smoothed(n, 1.4 * _NEIGHBORHOOD) for n in near]
        local = [self._local_mean(f, k) for k in range(len(near))] if model.is_markov else None
        q, center, variance, classes = self.q, self.center, self.variance, self.classes

        def relabel(i: Any) -> list[tuple[float, ...]]:
            xp, here, n = library(f[i]), f[i], [share[i] for share in near]
            m = [mean[i] for mean in local] if local else classes.means
            tilt = xp.minimum(at_least((here - center[i]) / variance[i], -3 / gap), 3 / gap) if feels_data else 0.0
            nearby = _moments(n, m)[1]
            width = 2 * ((_LEAST_WIDTH * gap) ** 2 + 0.8 * nearby)
            scores = [
                gamma * (2 * n_k - r_k[i]) - (here - m_k) ** 2 / (width + 2 * v_k) + tilt * m_k
                for n_k, r_k, m_k, v_k in zip(n, far, m, classes.variances, strict=True)
            ]
            shares = _softmax(scores, 1e4 if model.is_hard else 1)
            mean, spread = _moments(shares, m)
            spread += (1 if model.is_hard else 0.2) * nearby
            variance[i] = spread = least + spread + _mix(shares, classes.variances)
            center[i] = mean - tilt * spread
            for q_k, share in zip(q, shares, strict=True):
                q_k[i] = share
            return [_sums(_interior(n_k), here, m_k) for n_k, m_k in zip(n, m, strict=True)]

        size, values, squares = np.sum(piecewise(relabel, f), axis=0).T
        # The starting values count as a few voxels for a mean, and as much as the image for a variance.
        means = classes.means if model.knows_means else tuple(((values + classes.means) / (size + 1)).tolist())
        found = squares / (size + 1)
        variances = (model.start.variances + found) / 2 if feels_data else found
        return replace(self, classes=Classes(means, tuple(variances.tolist())))

    def class_variance(self) -> Tensor:
        return _mix(self.q, self.classes.variances)

    def _local_mean(self, f: Tensor, k: int) -> Tensor:
        inside = _interior(smoothed(self.q[k], 1))
        return (smoothed(inside * f, 4) + 0.01 * self.classes.means[k]) / (smoothed(inside, 4) + 0.01)


def _mix(shares: list[Tensor], values: Any) -> Tensor:
    return sum(share * value for share, value in zip(shares, values, strict=True))


def _moments(shares: list[Tensor], values: Any) -> tuple[Tensor, Tensor]:
    mean = _mix(shares, values)
    return mean, at_least(_mix(shares, [value * value for value in values]) - mean * mean, 0.0)


def _softmax(scores: list[Tensor], sharpness: float) -> list[Tensor]:
    xp = library(scores[0])
    best = reduce(xp.maximum, scores)
    odds = [xp.exp(at_least(sharpness * (score - best), -20.0)) for score in scores]  # tinier numbers are slow
    scale = 1 / sum(odds)
    return [odd * scale for odd in odds]


def _interior(share: Tensor) -> Tensor:
    """1 deep inside a class, and next to 0 where a voxel may hold some of another."""
    return at_least(5 * share - 4, 0.0) ** 2


def _sums(weight: Tensor, f: Tensor, center: Tensor) -> tuple[float, ...]:
    return total(weight), total(weight * f), total(weight * (f - center) ** 2)


class _Anchor:
    """Stands in for the priors' proximal map: it draws the image to a labeling's center."""

    def __init__(self, labeling: Labeling, problem: Problem, noise: float, gap: float) -> None:
        self.labeling, self.constraint, self.duals = labeling, problem.constraint, list[Tensor]()
        # The variance of the data. The penalty's weight tells of the model's errors too, and the noise does not.
        self.temperature = 3.3 * max(noise, 0.02) * (problem.penalties[0].weight * gap) ** 0.65

    def descend(self, f: Tensor, pull: Tensor, step: float, _: int, ahead: Tensor) -> tuple[Tensor, Tensor]:
        center, variance, constraint, hold = (
            self.labeling.center,
            self.labeling.variance,
            self.constraint,
            step * self.temperature,
        )

        def move(i: Any) -> None:
            before, spread = f[i], variance[i]
            after = constraint.project((spread * (before - step * pull[i]) + hold * center[i]) / (spread + hold))
            ahead[i] = 2 * after - before
            f[i] = after

        piecewise(move, f)
        return f, ahead


def reconstruct(problem: Problem, noise: float, model: Model, start: State) -> Solver:
    """From the minimum of `problem`, which has one penalty. Each state carries its `Labeling`."""
    first, inner = start.momentum.pop("held", (0, None))
    labeling = Labeling.of(start) if first else Labeling.nearest(start.f, model.start)
    state = State(start.f, **inner) if first else State(1 * start.f)
    solver = pdhg(problem, state, _Anchor(labeling, problem, noise, model.start.gap))
    for round in range(first, model.rounds):
        labeling = labeling.updated(state.f, model, round, feels_data=True)
        for _ in range(_SWEEPS):
            state = next(solver)
        inner = {"carried": state.carried, "momentum": state.momentum}
        yield State(state.f, state.change, labeling.carried, {"held": (round + 1, inner)})


def segment(model: Model, start: State) -> Solver:
    """For an image that stays as it is."""
    f, first = start.f, start.momentum.pop("round", 0)
    labeling = Labeling.of(start) if first else Labeling.nearest(smoothed(f, 1), model.start)
    for round in range(first, model.rounds):
        labeling = labeling.updated(f, model, round, feels_data=False)
        yield State(f, 1, labeling.carried, {"round": round + 1})
