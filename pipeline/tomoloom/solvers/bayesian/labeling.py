"""The labels of the Gauss-Markov-Potts model, and their update from an image.

Given the image, the labels' probabilities are

    q_k ~ exp(gamma (2 n_k - r_k) - (f - m_k)^2 / (2 width) + tilt m_k),

where n_k and r_k are the shares of class k in a near and a wider neighborhood (n_k alone would shrink all that is
round), m_k is the class' mean, and the tilt is the force with which the data pull on the voxel.

Given the labels, the image has a Gaussian prior whose variance includes that of the mixture of classes. So a
voxel on a boundary is free to hold some of each, and the data can move the boundary.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import reduce
from itertools import pairwise
from typing import Any

import numpy as np

from tomoloom.arrays.functions import Tensor, at_least, library, off_gpu, piecewise, total
from tomoloom.operators.smoothing import smoothed
from tomoloom.solvers.bayesian.classes import Classes
from tomoloom.solvers.bayesian.stacks import empty_stack
from tomoloom.solvers.driver import State

# Set by trial on phantoms of spheres. benchmarks/materials.py scores them on ellipsoids.
_NEAR = 1.1  # voxels
_WIDER = 1.4 * _NEAR  # voxels, on top of the near neighborhood
_FIRST_GAMMA_SHARE = 0.6
_FIRST_SPREAD = 0.15  # the least spread of the prior, as a share of the gap between the nearest two classes
_LAST_SPREAD = 0.02
_LEAST_WIDTH = 0.32  # of a class' likelihood, as a share of that gap
_WIDTH_FROM_NEIGHBORS = 0.8  # the share of the neighborhood's variance that widens the likelihood
_SPREAD_FROM_NEIGHBORS = 0.2  # and that widens the prior; hard labels have no variance of their own, and take all
_MOST_TILT = 3  # over the gap
_INTERIOR_STEEPNESS = 5  # a voxel is interior once its class has more than four fifths of its neighborhood

# Plain choices.
_INTERIOR_REACH = 1  # voxels
_SHADING_REACH = 4  # voxels, over which a shaded class' mean is taken
_SHADING_ANCHOR = 0.01  # the weight of the class' overall mean in that
_HARD_SHARPNESS = 1e4  # turns the softmax into a maximum
_LEAST_LOG_ODDS = -20.0  # tinier numbers are slow


@dataclass(frozen=True)
class LabelPrior:
    """What is believed about the labels and the classes."""

    start: Classes
    gamma: float
    is_hard: bool
    is_markov: bool
    knows_means: bool


@dataclass(frozen=True)
class Labeling:
    """The labels' probabilities `q`, and the Gaussian prior that they put on the image."""

    classes: Classes
    q: list[Tensor]
    center: Tensor
    variance: Tensor

    @classmethod
    def nearest(cls, f: Tensor, classes: Classes) -> "Labeling":
        """Each voxel in the class whose mean is nearest."""
        xp = library(f)
        cuts = [(low + high) / 2 for low, high in pairwise(classes.means)]
        in_or_above = [1 + 0 * f, *(xp.astype(f > cut, f.dtype) for cut in cuts), 0 * f]
        q = [this - higher for this, higher in pairwise(in_or_above)]
        return cls(classes, q, center=1 * f, variance=1 + 0 * f)

    @classmethod
    def of(cls, state: State) -> "Labeling":
        """The one that a solver's state carries."""
        means, variances, q, center, variance = state.carried["labeling"]
        return cls(Classes(tuple(means), tuple(variances)), q, center, variance)

    @property
    def carried(self) -> dict[str, Any]:
        """In a form that a state can carry, and a checkpoint keep."""
        return {"labeling": [self.classes.means, self.classes.variances, self.q, self.center, self.variance]}

    def probabilities(self, crop: Callable[[Tensor], Tensor] = lambda q: q) -> Tensor:
        """As one array by class, off the GPU."""
        stack = None
        for k, q in enumerate(self.q):
            volume = crop(off_gpu(q))
            if stack is None:
                stack = empty_stack(volume, len(self.q))
            stack[k] = volume
        return stack

    def class_variance(self) -> Tensor:
        """The variance of each voxel within its classes."""
        return _mix(self.q, self.classes.variances)

    def updated(self, f: Tensor, prior: LabelPrior, annealed: float, feels_data: bool) -> "Labeling":
        """It overwrites its arrays. With `feels_data`, f is the result of a step on the data from its own prior.

        As `annealed` goes from 0 to 1, gamma rises and the prior narrows. So early mistakes can still be undone.
        """
        classes = self.classes
        gap = classes.gap
        gamma = prior.gamma * (_FIRST_GAMMA_SHARE + (1 - _FIRST_GAMMA_SHARE) * annealed)
        least_variance = (gap * _FIRST_SPREAD * (_LAST_SPREAD / _FIRST_SPREAD) ** annealed) ** 2
        sharpness = _HARD_SHARPNESS if prior.is_hard else 1
        from_neighbors = 1 if prior.is_hard else _SPREAD_FROM_NEIGHBORS
        near = [smoothed(q, _NEAR) for q in self.q]
        wider = [smoothed(share, _WIDER) for share in near]
        local_means = [self._local_mean(f, k) for k in range(len(near))] if prior.is_markov else None

        def relabel(piece: Any) -> list[tuple[float, float, float]]:
            here = f[piece]
            n = [share[piece] for share in near]
            m = [mean[piece] for mean in local_means] if local_means else classes.means
            tilt = self._tilt(here, piece) if feels_data else 0.0
            _, nearby_variance = _moments(n, m)
            width = 2 * ((_LEAST_WIDTH * gap) ** 2 + _WIDTH_FROM_NEIGHBORS * nearby_variance)
            scores = [
                gamma * (2 * n_k - r_k[piece]) - (here - m_k) ** 2 / (width + 2 * v_k) + tilt * m_k
                for n_k, r_k, m_k, v_k in zip(n, wider, m, classes.variances, strict=True)
            ]
            shares = _softmax(scores, sharpness)
            for q_k, share in zip(self.q, shares, strict=True):
                q_k[piece] = share

            mean, variance = _moments(shares, m)
            variance += from_neighbors * nearby_variance
            variance = least_variance + variance + _mix(shares, classes.variances)
            self.variance[piece] = variance
            self.center[piece] = mean - tilt * variance
            return [_sums(_interior(n_k), here, m_k) for n_k, m_k in zip(n, m, strict=True)]

        sizes, values, squares = np.sum(piecewise(relabel, f), axis=0).T
        # The earlier mean counts as one voxel, which keeps that of an empty class.
        means = classes.means if prior.knows_means else tuple(((values + classes.means) / (sizes + 1)).tolist())
        variances = squares / (sizes + 1)
        if feels_data:  # the image is then drawn to the means, so the starting variances count as much as it does
            variances = (prior.start.variances + variances) / 2
        return replace(self, classes=Classes(means, tuple(variances.tolist())))

    def _tilt(self, here: Tensor, piece: Any) -> Tensor:
        """The pull of the data, which balances that of the prior."""
        most = _MOST_TILT / self.classes.gap
        pull = (here - self.center[piece]) / self.variance[piece]
        return library(here).minimum(at_least(pull, -most), most)

    def _local_mean(self, f: Tensor, k: int) -> Tensor:
        inside = _interior(smoothed(self.q[k], _INTERIOR_REACH))
        values = smoothed(inside * f, _SHADING_REACH) + _SHADING_ANCHOR * self.classes.means[k]
        return values / (smoothed(inside, _SHADING_REACH) + _SHADING_ANCHOR)


def _mix(shares: list[Tensor], values: Any) -> Tensor:
    return sum(share * value for share, value in zip(shares, values, strict=True))


def _moments(shares: list[Tensor], values: Any) -> tuple[Tensor, Tensor]:
    """The mean and the variance of values that have these probabilities."""
    mean = _mix(shares, values)
    mean_square = _mix(shares, [value * value for value in values])
    return mean, at_least(mean_square - mean * mean, 0.0)


def _softmax(scores: list[Tensor], sharpness: float) -> list[Tensor]:
    xp = library(scores[0])
    best = reduce(xp.maximum, scores)
    odds = [xp.exp(at_least(sharpness * (score - best), _LEAST_LOG_ODDS)) for score in scores]
    scale = 1 / sum(odds)
    return [odd * scale for odd in odds]


def _interior(share: Tensor) -> Tensor:
    """1 deep inside a class, and next to 0 where a voxel may hold some of another."""
    return at_least(_INTERIOR_STEEPNESS * share - (_INTERIOR_STEEPNESS - 1), 0.0) ** 2


def _sums(weight: Tensor, f: Tensor, center: Tensor) -> tuple[float, float, float]:
    """Of the weights, of the weighted values, and of their weighted squares about `center`."""
    return total(weight), total(weight * f), total(weight * (f - center) ** 2)
