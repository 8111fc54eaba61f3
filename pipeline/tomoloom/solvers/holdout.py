"""Cross-validation: problems that lack some of the data, and how well an image predicts those."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from math import prod
from typing import NamedTuple

import numpy as np

from tomoloom.arrays.functions import Tensor, dot, filtered, total, via_host
from tomoloom.base.arithmetic import ceil_div
from tomoloom.base.types import Array
from tomoloom.operators.base import FOLDS, Operator
from tomoloom.solvers.driver import Checkpoint
from tomoloom.solvers.least_squares import LeastSquares
from tomoloom.solvers.problem import Problem

# Plain choices.
_ENOUGH_VALUES = 3000  # if one fold holds out fewer, more folds are used
_MOST_FOLDS = 4
_FOLD_SPACING = 3  # views; it shares no factor with FOLDS, so successive folds lie apart and never coincide


class Fold(NamedTuple):
    training: Problem
    """Without the held-out data."""
    error: Callable[[Tensor], float]
    """Of an image's prediction of the held-out data."""


@dataclass(frozen=True)
class Choice:
    """A value that was chosen from the data, with the values that were tried and their scores. Low scores are good."""

    value: float
    trials: list[float]
    scores: list[float]


def chosen_once(choose: Callable[[], Choice], checkpoint: Checkpoint | None) -> Choice:
    """So that a search is not repeated when its step resumes."""
    if checkpoint and (saved := checkpoint.load("choice")):
        return Choice(**saved)
    choice = choose()
    if checkpoint:
        checkpoint.save("choice", vars(choice))
    return choice


def folds_of(problem: Problem, as_in_image: bool = False) -> list[Fold]:
    """In CT, `as_in_image` weights the error by the ramp, which by the Fourier slice theorem gives the image's."""
    numbers = problem.H.folds()
    if numbers is None:
        return list(_folds_of_views(problem, as_in_image))
    return list(_scattered_folds(problem, numbers))


def _folds_of_views(problem: Problem, as_in_image: bool) -> Iterator[Fold]:
    views = np.arange(problem.H.data_shape[0])
    period = min(FOLDS, len(views))
    spectrum = problem.H.spectrum()
    ramp = np.linspace(0, 1, len(spectrum), dtype=np.float32) if as_in_image and spectrum is not None else None
    mean_weight = total(problem.data.w) / prod(problem.H.data_shape)

    def error(H: Operator, data: LeastSquares, f: Tensor) -> float:
        if ramp is None:
            return data.value(H(f))
        residual = H(f) - data.g
        return dot(residual, filtered(residual, ramp))

    for fold in range(_fold_count(problem, period)):
        is_held = views % period == (period // 2 + _FOLD_SPACING * fold) % period
        held = problem.subset(views[is_held])
        target = via_host(held.H.as_modeled, held.data.g)
        evenly_weighted = replace(held.data, g=target, w=0 * target + mean_weight)
        yield Fold(problem.subset(views[~is_held]), partial(error, held.H, evenly_weighted))


def _scattered_folds(problem: Problem, numbers: Array) -> Iterator[Fold]:
    """For an operator that gives each datum the number of its fold."""

    def error(held: LeastSquares, f: Tensor) -> float:
        return held.value(problem.H(f))

    for fold in range(_fold_count(problem, FOLDS)):
        is_held = numbers == fold
        if is_held.any() and not is_held.all():
            w = np.where(is_held, problem.data.w, 0) / (FOLDS * float(is_held.mean()))
            yield Fold(problem.masked(~is_held), partial(error, replace(problem.data, w=w)))


def _fold_count(problem: Problem, period: int) -> int:
    return min(ceil_div(_ENOUGH_VALUES * period, prod(problem.H.data_shape)), _MOST_FOLDS)
