"""Chooses the weight of the priors from the data alone."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from math import inf, log, prod, sqrt
from typing import Literal

import numpy as np

from tomoloom.arrays.functions import TINY, Tensor, dot, inverse, noise_like, total
from tomoloom.operators.base import FOLDS
from tomoloom.solvers.driver import Checkpoint, State, solve
from tomoloom.solvers.holdout import Choice, chosen_once, folds_of
from tomoloom.solvers.potentials import Power
from tomoloom.solvers.problem import Minimizer, Problem
from tomoloom.solvers.transforms import Gradient

# The search; plain choices.
_FACTOR = 2.0  # from one trial weight to the next
_MOST_TRIALS = 14
_LEAST_WEIGHT = 1e-5
_MOST_WEIGHT = 1e3
_GUESS_RANGE = (0.02, 10)  # the first trial is the noise, within these limits
_TRIAL_ITERATIONS = 150
_TRIAL_TOLERANCE = 5e-4

# Set by trial on cement, two chest slices, the Shepp-Logan head and the casting.
# `python benchmarks/quality.py weights` scores them on other objects.
_CAUTION = 1.4  # views hardly show fine noise in the image, so the best prediction comes from too small a weight
_NEARLY = 0.04  # how much worse than the best a prediction from few views may be
_GAIN_OF_MANY_VIEWS = 2.6  # the least gain of H H', below which views count as many
_GAIN_OF_FEW_VIEWS = 5.8  # and above which they count as few: about one view for three voxels across

# Set on a disc with one crack, and tried on other parts by `python benchmarks/quality.py cracks`.
_MOST_PULL = (
    1.2  # of the priors on an edge, over the noise: a crack of five times FBP's noise keeps over half its depth
)
_HARMLESS_PULL = 0.04  # it takes about this share of the image's typical value from a crack's depth
_DETAIL_STEP = 0.5  # the height of that edge, as a share of the image's typical value

# The other criteria; plain choices.
_LEAST_NOISE = 1e-6
_NUDGE = 0.3  # of the noise
_LEAST_NUDGED_NOISE = 0.01
_LEAST_FREEDOM = 0.01  # the share of the data that a fit leaves free
_CURVE_STEPS = 3  # of the L-curve, to either side of the weight that predicts best
_CURVE_FACTOR = 2**0.5  # from one to the next
_CURVE_STANDSTILL = 1e-3  # where the curve hardly moves, its bend means nothing


class Trials:
    """Solves one problem at one weight after another, each from the last one's result."""

    def __init__(self, problem: Problem, minimizer: Minimizer, start: Tensor) -> None:
        self.problem = problem
        self.minimizer = minimizer
        self.state = State(start)

    def image(self, weight: float) -> Tensor:
        solver = self.minimizer(self.problem.weighted(weight), self.state)
        self.state = solve(solver, _TRIAL_ITERATIONS, _TRIAL_TOLERANCE).state
        return self.state.f


def choose_weight(
    problem: Problem,
    minimizer: Minimizer,
    start: Callable[[Problem], Tensor],
    noise: float,
    criterion: Literal["holdout", "gcv", "discrepancy", "lcurve"] = "holdout",
    checkpoint: Checkpoint | None = None,
) -> Choice:
    """The factor for all of a problem's penalties.

    `start` gives a first estimate from a problem's own data, and `noise` is that of a datum of weight 1.
    """
    search = _Search(problem, minimizer, start, noise)
    criteria = {
        "holdout": search.by_holdout,
        "gcv": search.by_generalized_cross_validation,
        "discrepancy": search.by_discrepancy,
        "lcurve": search.by_l_curve,
    }
    return chosen_once(criteria[criterion], checkpoint)


@dataclass(frozen=True)
class _Search:
    problem: Problem
    minimizer: Minimizer
    start: Callable[[Problem], Tensor]
    noise: float

    def by_holdout(self) -> Choice:
        """The weight that best predicts held-out views or, where views are few, the largest that does nearly as well.

        With few views, the error of prediction is mostly what the views cannot tell, and hardly depends on the weight.
        """
        folds = [(self._trials(fold.training), fold.error) for fold in folds_of(self.problem)]
        residuals = {}

        @cache
        def score(weight: float) -> float:
            error = sum(error_of(trials.image(weight)) for trials, error_of in folds)
            residuals[weight] = self._residual(folds[0][0])
            return error

        best = _lowest(score, self._guess)
        least = min(best.scores) + TINY
        residual = residuals[best.trials[np.argmin(best.scores)]]
        tolerated = least * (1 + self._slack(least, len(folds), residual))
        weights = list(best.trials)
        while score(weights[-1]) < tolerated and len(weights) < _MOST_TRIALS:
            weights.append(weights[-1] * _FACTOR)
        scores = [score(weight) for weight in weights]

        chosen = best.value
        if tolerated > least:
            rising = slice(int(np.argmin(scores)), None)
            log_weight = np.interp(tolerated, np.maximum.accumulate(scores[rising]), np.log(weights[rising]))
            chosen = max(chosen, float(np.exp(log_weight)))
        if self.problem.H.folds() is None:  # whole views were held out
            chosen *= _CAUTION
            residual = np.interp(chosen, weights, [residuals[weight] for weight in weights])
            chosen = min(chosen, self._most_that_keeps_detail(float(residual)))
        return Choice(chosen, weights, scores)

    def by_discrepancy(self) -> Choice:
        """Fit the data as well as their noise allows, and no better."""
        problem = self.problem
        trials = self._trials(problem)
        target = prod(problem.H.data_shape) * max(self.noise, _LEAST_NOISE) ** 2 / 2

        def score(weight: float) -> float:
            misfit = problem.data.value(problem.H(trials.image(weight)))
            return log(misfit / target + TINY) ** 2

        return _lowest(score, self._guess)

    def by_generalized_cross_validation(self) -> Choice:
        """A fit's degrees of freedom are how far it follows a small random change of the data (Ramani et al. 2008)."""
        H = self.problem.H
        data = self.problem.data
        size = _NUDGE * max(self.noise, _LEAST_NUDGED_NOISE)
        signs = noise_like(data.g)
        nudged_data = replace(data, g=data.g + size * signs / (data.w**0.5 + TINY))
        trials = self._trials(self.problem)
        nudged = Trials(replace(self.problem, data=nudged_data), self.minimizer, self.start(self.problem))

        def score(weight: float) -> float:
            p = H(trials.image(weight))
            freedom = dot(signs * data.w**0.5, H(nudged.image(weight)) - p) / size
            return data.value(p) / max(1 - freedom / prod(H.data_shape), _LEAST_FREEDOM) ** 2

        return _lowest(score, self._guess)

    def by_l_curve(self) -> Choice:
        """Where the curve of the log penalty against the log misfit bends most (Hansen 1992).

        With little noise or few views the curve has no corner, and its sharpest bend may lie anywhere. So it is
        followed only near the weight that predicts held-out data best.
        """
        middle = self.by_holdout().value
        problem = self.problem
        trials = self._trials(problem)
        weights = [middle * _CURVE_FACTOR**step for step in range(-_CURVE_STEPS, _CURVE_STEPS + 1)]
        points = np.empty((len(weights), 2))
        for index in reversed(range(len(weights))):  # a smooth image is the better start for a rough one
            f = trials.image(weights[index])
            points[index, 0] = problem.data.value(problem.H(f))
            points[index, 1] = sum(penalty.value(f) for penalty in problem.penalties)
        velocity = np.gradient(np.log(points + TINY), axis=0)
        acceleration = np.gradient(velocity, axis=0)
        turn = velocity[:, 0] * acceleration[:, 1] - velocity[:, 1] * acceleration[:, 0]
        bend = turn / (np.hypot(*velocity.T) ** 3 + _CURVE_STANDSTILL)
        corner = 1 + int(bend[1:-1].argmax())
        return Choice(weights[corner], weights, (-bend).tolist())

    @property
    def _guess(self) -> float:
        return float(np.clip(self.noise, *_GUESS_RANGE))

    def _trials(self, problem: Problem) -> Trials:
        return Trials(problem, self.minimizer, self.start(problem))

    def _most_that_keeps_detail(self, residual: float) -> float:
        """A prior that keeps edges takes a fixed depth from each thin detail, in proportion to its weight.

        A crack adds next to nothing to the error of a prediction, and may lie outside the slices that are tried.
        So in a uniform part the best prediction would erase it, and the weight is held to the size of the noise.
        """
        step = np.array([_DETAIL_STEP])
        pull = sum(
            term.weight * float((step * term.potential.slope_over_t(step))[0])
            for term in self.problem.penalties
            if type(term.transform) is Gradient and term.potential != Power(2)
        )
        return max(_MOST_PULL * max(self.noise, residual), _HARMLESS_PULL) / pull if pull else inf

    def _residual(self, trials: Trials) -> float:
        """The root mean square that a fold's latest fit leaves in its own data, for a datum of weight 1."""
        training = trials.problem
        misfit = training.data.value(training.H(trials.state.f))
        return sqrt(2 * misfit / prod(self.problem.H.data_shape))  # its weights make up for the data that it lacks

    def _slack(self, least: float, fold_count: int, residual: float) -> float:
        """The share by which a score may exceed the least. It is 0 for many views, or where noise explains it.

        A detector's blur hides noise from `noise`, but not from the `residual` of the fit.
        """
        spectrum = self.problem.H.spectrum()
        if spectrum is None:
            return 0
        fewness = np.interp(spectrum.min(), [_GAIN_OF_MANY_VIEWS, _GAIN_OF_FEW_VIEWS], [0, 1])
        w = self.problem.data.w
        mean_variance = max(self.noise, residual) ** 2 * total(inverse(w)) / prod(w.shape)
        from_noise = fold_count / FOLDS * total(w) * mean_variance / 2
        unexplained = max(1 - _CAUTION * from_noise / least, 0)
        return float(_NEARLY * fewness * unexplained)


def _lowest(score: Callable[[float], float], guess: float) -> Choice:
    """Walk downhill by factors until the score rises, then take the vertex of the parabola."""

    def weight_at(step: float) -> float:
        return guess * _FACTOR**step

    scores = {step: score(weight_at(step)) for step in (1, 0)}
    while len(scores) < _MOST_TRIALS:
        best = min(scores, key=scores.__getitem__)
        if min(scores) < best < max(scores):
            break
        step = best + 1 if best == max(scores) else best - 1
        if not _LEAST_WEIGHT < weight_at(step) < _MOST_WEIGHT:
            break
        scores[step] = score(weight_at(step))

    steps = sorted(scores)
    best = min(steps, key=scores.__getitem__)
    offset = 0.0
    if steps[0] < best < steps[-1]:
        below = scores[best - 1]
        above = scores[best + 1]
        offset = (below - above) / (2 * (below - 2 * scores[best] + above) or 1)
    return Choice(weight_at(best + offset), [weight_at(step) for step in steps], [scores[step] for step in steps])
