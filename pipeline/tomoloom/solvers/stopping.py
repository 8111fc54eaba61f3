"""Chooses when a method with no prior should stop, from the data alone."""

from math import prod

import numpy as np

from tomoloom.arrays.functions import Tensor
from tomoloom.solvers.driver import Checkpoint, State
from tomoloom.solvers.holdout import Choice, chosen_once, folds_of
from tomoloom.solvers.problem import Minimizer, Problem

# Plain choices. A test holds `cgls` within a tenth of the error of its best iteration.
_OVERFIT = 0.8  # of the misfit that the noise alone would leave
_PROGRESS = 0.998  # recent iterations have to lower the error by this factor
_RECENT_SHARE = 0.25  # of all iterations so far
_LEAST_RECENT = 3


def choose_iterations(
    problem: Problem, minimizer: Minimizer, start: Tensor, noise: float, most: int, checkpoint: Checkpoint | None = None
) -> Choice:
    """The number of iterations, up to `most`, after which held-out views are predicted best.

    `noise` is that of a datum of weight 1, or 0 if it is not known. Noise that is fitted in a few views hardly shows
    in the others, so the search also ends once the fit is well inside the noise.
    """

    def search() -> Choice:
        folds = folds_of(problem, as_in_image=True)
        solvers = [minimizer(fold.training, State(start)) for fold in folds]
        least_misfit = _OVERFIT * prod(problem.H.data_shape) * noise**2 / 2
        scores: list[float] = []
        while len(scores) < most and not _has_leveled(scores):
            images = [next(solver).f for solver in solvers]
            scores.append(sum(fold.error(f) for fold, f in zip(folds, images, strict=True)))
            if folds[0].training.value(images[0]) < least_misfit:
                break
        return Choice(1 + int(np.argmin(scores)), list(range(1, len(scores) + 1)), scores)

    return chosen_once(search, checkpoint)


def _has_leveled(scores: list[float]) -> bool:
    recent = max(_LEAST_RECENT, int(_RECENT_SHARE * len(scores)))
    return len(scores) > recent and min(scores[-recent:]) > _PROGRESS * min(scores[:-recent])
