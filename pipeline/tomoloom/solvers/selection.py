"""Chooses the priors' weight, or when to stop, from the data alone."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import islice
from math import log, prod, sqrt
from typing import Literal

import numpy as np

from tomoloom.arrays.functions import Tensor, dot, filtered, inverse, noise_like, total, via_host
from tomoloom.base.types import Array
from tomoloom.operators.base import FOLDS, Operator
from tomoloom.solvers.algorithms import Algorithm, conjugate_gradient
from tomoloom.solvers.data_terms import LeastSquares
from tomoloom.solvers.driver import Checkpoint, State, solve
from tomoloom.solvers.problem import Problem

Criterion = Literal["holdout", "gcv", "discrepancy", "lcurve"]
_ENOUGH_VALUES = 3000  # with fewer held out, other views take turns too
_CAUTION = 1.4  # views hardly show fine noise in the image, so the best prediction comes from too small a weight
_NEARLY = 0.1  # how much worse than the best a prediction from few views may be
_OVERFIT = 0.8  # of the misfit that the noise alone would leave
_FACTOR, _MOST_TRIALS, _RANGE = 2.0, 14, (1e-5, 1e3)
_ITERATIONS, _TOLERANCE = 150, 5e-4


@dataclass(frozen=True)
class Choice:
    value: float
    trials: list[float]
    scores: list[float]


def chosen_once(choose: Callable[[], Choice], checkpoint: Checkpoint | None) -> Choice:
    """A search is not repeated when its step resumes."""
    if saved := checkpoint and checkpoint.load("choice"):
        return Choice(**saved)
    choice = choose()
    if checkpoint:
        checkpoint.save("choice", vars(choice))
    return choice


class _Path:
    """Solves one problem at one weight after another, each from the last one's result."""

    def __init__(self, problem: Problem, algorithm: Algorithm, start: Tensor) -> None:
        self.problem, self.algorithm, self.state = problem, algorithm, State(start)

    def __call__(self, weight: float) -> Tensor:
        self.state = solve(self.algorithm(self.problem.weighted(weight), self.state), _ITERATIONS, _TOLERANCE).state
        return self.state.f


def choose_weight(
    problem: Problem,
    algorithm: Algorithm,
    start: Callable[[Problem], Tensor],
    noise: float,
    criterion: Criterion = "holdout",
) -> Choice:
    """`noise` is that of a datum of weight 1, and `start` gives a first estimate from a problem's own data."""
    guess, count, data = float(np.clip(noise, 0.02, 10)), prod(problem.H.data_shape), problem.data
    if criterion == "holdout":
        return _by_holdout(problem, algorithm, start, noise, guess)

    path = _Path(problem, algorithm, start(problem))
    if criterion == "discrepancy":  # fit the data as well as their noise allows, and no better
        target = count * max(noise, 1e-6) ** 2 / 2
        return _lowest(lambda weight: log(data.value(problem.H(path(weight))) / target + 1e-30) ** 2, guess)
    if criterion == "lcurve":
        return _corner(problem, path, guess)

    # The fit's degrees of freedom are how far it follows a small random change of the data (Ramani et al. 2008).
    size, signs = 0.3 * max(noise, 0.01), noise_like(data.g)
    nudged = _Path(
        replace(problem, data=replace(data, g=data.g + size * signs / (data.w**0.5 + 1e-30))), algorithm, start(problem)
    )

    def generalized_cross_validation(weight: float) -> float:
        p = problem.H(path(weight))
        freedom = dot(signs * data.w**0.5, problem.H(nudged(weight)) - p) / size
        return data.value(p) / max(1 - freedom / count, 0.01) ** 2

    return _lowest(generalized_cross_validation, guess)


def _by_holdout(
    problem: Problem, algorithm: Algorithm, start: Callable[[Problem], Tensor], noise: float, guess: float
) -> Choice:
    """The weight that best predicts held-out views or, where views are few, the largest that does nearly as well.

    With few views, the error of prediction is mostly what the views cannot tell, and hardly depends on the weight.
    """
    paths = [(_Path(training, algorithm, start(training)), error) for training, error in _folds(problem)]
    score = cache(lambda weight: sum(error(path(weight)) for path, error in paths))
    best, w, spectrum = _lowest(score, guess), problem.data.w, problem.H.spectrum()
    trials, least = list(best.trials), min(best.scores) + 1e-30
    from_noise = len(paths) / FOLDS * noise**2 / 2 * total(w) * total(inverse(w)) / prod(w.shape)
    fewness = 0 if spectrum is None else np.clip((spectrum.min() - 2.6) / 3.2, 0, 1)  # 1 from a view per 3 voxels
    bar = least * (1 + _NEARLY * fewness * max(1 - _CAUTION * from_noise / least, 0))
    while score(trials[-1]) < bar and len(trials) < _MOST_TRIALS:
        trials.append(trials[-1] * _FACTOR)
    scores = [score(weight) for weight in trials]
    rising = slice(int(np.argmin(scores)), None)
    nearly = np.exp(np.interp(bar, np.maximum.accumulate(scores[rising]), np.log(trials[rising])))
    caution = _CAUTION if problem.H.folds() is None else 1
    return Choice(caution * max(best.value, float(nearly) if bar > least else 0), trials, scores)


def choose_iterations(problem: Problem, algorithm: Algorithm, start: Tensor, noise: float, most: int) -> Choice:
    """The number of iterations after which held-out views are predicted best, or hardly better any more.

    Noise that is fitted in a few views hardly shows in the others, so it also stops well inside the noise.
    """
    trainings, errors = zip(*_folds(problem, as_in_image=True), strict=True)
    scores: list[float] = []
    for states in islice(zip(*(algorithm(training, State(start)) for training in trainings), strict=True), most):
        scores.append(sum(error(state.f) for error, state in zip(errors, states, strict=True)))
        if trainings[0].value(states[0].f) < _OVERFIT * prod(problem.H.data_shape) * noise**2 / 2:
            break
        recent = max(3, len(scores) // 4)
        if len(scores) > recent and min(scores[-recent:]) > 0.998 * min(scores[:-recent]):
            break
    return Choice(1 + int(np.argmin(scores)), list(range(1, len(scores) + 1)), scores)


def prediction_error(problem: Problem, algorithm: Algorithm | None = None) -> float:
    """On a held-out datum of weight 1; the noise is no larger. By default, of least squares stopped at its best."""
    if not (folds := list(_folds(problem))):
        return sqrt(2 * problem.data.value(0 * problem.data.g) / prod(problem.H.data_shape))
    if algorithm:
        score = sum(error(_Path(training, algorithm, problem.zeros())(1)) for training, error in folds)
    else:
        score = min(choose_iterations(problem, conjugate_gradient, problem.zeros(), 0, 30).scores)
    return sqrt(2 * score / len(folds) * FOLDS / prod(problem.H.data_shape))


def _fold_count(problem: Problem, period: int = FOLDS) -> int:
    return min(-(-_ENOUGH_VALUES * period // prod(problem.H.data_shape)), 4)


def _folds(problem: Problem, as_in_image: bool = False) -> Iterator[tuple[Problem, Callable[[Tensor], float]]]:
    """The problem without some views, and an image's error on those views.

    In CT, `as_in_image` weights the error by the ramp, which by the Fourier slice theorem gives that of the image.
    """
    if (turns := problem.H.folds()) is not None:
        yield from _scattered_folds(problem, turns)
        return
    views, spectrum = np.arange(problem.H.data_shape[0]), problem.H.spectrum()
    ramp = np.linspace(0, 1, len(spectrum), dtype=np.float32) if as_in_image and spectrum is not None else None
    period = min(FOLDS, len(views))

    def error(H: Operator, data: LeastSquares, f: Tensor) -> float:
        return data.value(H(f)) if ramp is None else dot(residual := H(f) - data.g, filtered(residual, ramp))

    for fold in range(_fold_count(problem, period)):
        held = views % period == (period // 2 + 3 * fold) % period
        test = problem.subset(views[held])
        target = via_host(test.H.as_modeled, test.data.g)
        evenly = replace(test.data, g=target, w=0 * target + total(problem.data.w) / prod(problem.H.data_shape))
        yield problem.subset(views[~held]), partial(error, test.H, evenly)


def _scattered_folds(problem: Problem, turns: Array) -> Iterator[tuple[Problem, Callable[[Tensor], float]]]:
    """For an operator that says which data to hold out."""

    def error(held: LeastSquares, f: Tensor) -> float:
        return held.value(problem.H(f))

    for fold in range(_fold_count(problem)):
        if (held := turns == fold).any() and not held.all():
            w = held * problem.data.w / (FOLDS * float(held.mean()))
            yield problem.masked(~held), partial(error, replace(problem.data, w=w))


def _lowest(score: Callable[[float], float], guess: float) -> Choice:
    """Walk downhill by factors until the score rises, then take the vertex of the parabola."""
    scores = {1: score(guess * _FACTOR), 0: score(guess)}
    while len(scores) < _MOST_TRIALS and (best := min(scores, key=scores.__getitem__)) in (min(scores), max(scores)):
        step = best + (1 if best == max(scores) else -1)
        if not _RANGE[0] < guess * _FACTOR**step < _RANGE[1]:
            break
        scores[step] = score(guess * _FACTOR**step)
    steps = sorted(scores)
    at: float = min(steps, key=scores.__getitem__)
    if at - 1 in scores and at + 1 in scores:
        below, here, above = (scores[int(at) + offset] for offset in (-1, 0, 1))
        at += (below - above) / (2 * (below - 2 * here + above) or 1)
    return Choice(guess * _FACTOR**at, [guess * _FACTOR**step for step in steps], [scores[step] for step in steps])


def _corner(problem: Problem, path: _Path, guess: float) -> Choice:
    """Where the curve of the log penalty against the log misfit bends most (Hansen 1992)."""
    weights, points = guess * _FACTOR ** np.arange(6.0, -7, -1), []
    for weight in weights.tolist():
        f = path(weight)
        points.append([problem.data.value(problem.H(f)), sum(penalty.value(f) for penalty in problem.penalties)])
    first = np.gradient(np.log(np.array(points[::-1]) + 1e-30), axis=0)
    second = np.gradient(first, axis=0)
    bend = (first[:, 0] * second[:, 1] - first[:, 1] * second[:, 0]) / (np.hypot(*first.T) ** 3 + 1e-3)
    return Choice(float(weights[::-1][1 + bend[1:-1].argmax()]), weights[::-1].tolist(), (-bend).tolist())
