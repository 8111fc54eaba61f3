"""The ways from a problem's minimum to an estimate with a standard deviation and draws."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, Literal

import numpy as np

from tomoloom.arrays.functions import TINY, Tensor, library, slabwise, total
from tomoloom.operators.smoothing import smoothed
from tomoloom.solvers.bayesian import bootstrap, calibration
from tomoloom.solvers.bayesian.gaussian import Gaussian
from tomoloom.solvers.bayesian.hierarchy import Hierarchy, Law, gibbs, jmap, variational
from tomoloom.solvers.bayesian.mixing import Mixing, mixing
from tomoloom.solvers.bayesian.stacks import empty_stack
from tomoloom.solvers.bayesian.streams import RandomStream
from tomoloom.solvers.driver import Checkpoint, Progress, State, repeat, solve_resumably
from tomoloom.solvers.potentials import Huber
from tomoloom.solvers.primal_dual import pdhg
from tomoloom.solvers.problem import Problem

Held = dict[str, Any]

# The calibration was fitted with these, by benchmarks/posterior.py.
_REHEARSAL_ITERATIONS = 150
_REHEARSAL_TOLERANCE = 6e-4

# Plain choices.
_LEAST_NOISE = 1e-4
_EXTRA_ITERATIONS = 4  # a calibrated draw takes half of the mode's iterations, and these
_SIZE_SMOOTHING = 1  # voxels, over which the size of the draws is matched to the calibration
_PROBES_PER_DRAW = 8  # of the diagonal; a probe takes no solve, so it is cheap
_CHAIN_STARTS = (0.5, 2.0)  # the factor on the prior's variance with which each Gibbs chain starts


@dataclass(frozen=True)
class Estimate:
    """What a method found of the posterior."""

    mean: Tensor
    std: Tensor | None
    draws: Tensor | None
    """A stack of them, each as the posterior's `output` gives it."""
    converged: bool
    """Whether the solves that it rests on did. Those of early rounds only lead to a start, and do not count."""
    variances: list[list[float]] = field(default_factory=list)
    """Those of the noise and of the prior, if the method finds them: one pair, or a pair for each kept sweep."""
    drift: float = 0.0
    """The share by which the last round still moved the square root of either."""
    mixing: Mixing | None = None
    """Of the Gibbs chains, for the slowest quantity."""
    noise_std: Tensor | None = None
    """The part of `std` that the noise causes, if the method tells it apart."""


@dataclass(frozen=True, kw_only=True)
class Posterior:
    """The posterior of an image, given the minimum of a problem with one penalty. All is in that problem's units."""

    problem: Problem
    mode: Tensor
    """The problem's minimum."""
    noise: float
    """The standard deviation of a datum of weight 1."""
    knows_noise: bool = False
    least_noise_share: float = 0.0
    """Of `noise`, below which an estimate of it may not fall."""
    law: Law = "gaussian"
    """Of the prior on the penalty's coefficients. The other laws start from a penalty with Huber's potential."""
    spread: float | None = None
    """The prior's standard deviation, if it is known."""
    draws: int
    iterations: int
    """The most iterations for any one solve."""
    output: Callable[[Tensor], Tensor]
    """Turns an image into the form in which draws are kept."""
    seed: int = 0
    progress: Progress | None = None
    checkpoint: Checkpoint | None = None

    def calibrated(self, first_estimate: Callable[[Problem], Tensor], mode_iterations: int) -> Estimate:
        """The mode, with a standard deviation from `calibration` that is nowhere less than the noise's part.

        The draws only take their correlation from the Gaussian at the mode, so their solves are cut short on purpose.
        """
        features, converged = self.rehearsed(first_estimate)
        std = calibration.calibrated_std(features)
        iterations = min(mode_iterations // 2 + _EXTRA_ITERATIONS, self.iterations)
        resumably = partial(self._repeat, "noise")
        noise_std = bootstrap.noise_std(
            self.problem, self.mode, self.noise, self.knows_noise, self.draws, iterations, self._random[2], resumably
        )
        std = library(std).maximum(std, noise_std)
        image = self.output(self.mode)
        rough = replace(self._start.posterior, iterations=iterations)

        def draw(number: int, held: Held) -> None:
            deviation = rough.solve(rough.perturbation(self._random[1][number]))
            held["draws"][number] = self.output(deviation.f)

        draws = self._repeat("draws", draw, self.draws, draws=empty_stack(image, self.draws))["draws"]
        squares = slabwise(lambda part: np.einsum("k...,k...->...", part, part), draws)
        draws *= self.output(std) / (smoothed(squares / self.draws, _SIZE_SMOOTHING) ** 0.5 + TINY)
        draws += image
        return Estimate(self.mode, std, draws, converged, noise_std=noise_std)

    def rehearsed(self, first_estimate: Callable[[Problem], Tensor]) -> tuple[Iterator[Tensor | float], bool]:
        """The features of the calibration, and whether its rehearsal went as far as those that it was fitted on."""
        sharp, problem = calibration.rehearsal(self.problem, self.mode, self.noise, self._random[0])
        solution = solve_resumably(
            partial(pdhg, problem),
            lambda: State(first_estimate(problem)),
            self.mode,
            min(self.iterations, _REHEARSAL_ITERATIONS),
            _REHEARSAL_TOLERANCE,
            None,
            self.checkpoint,
            "rehearsal",
        )
        is_complete = solution.converged or len(solution.changes) == _REHEARSAL_ITERATIONS
        return calibration.features(self.mode, sharp, solution.f), is_complete

    def approximated(self, method: Literal["jmap", "variational"], rounds: int) -> Estimate:
        """The Gaussian that is left once the variances are estimated. Its variance is Rao-Blackwellized.

        The joint mode takes its variances as certain, so that Gaussian is far too narrow, and only its mean is given.
        """
        state, drift = self._with_variances(method, rounds)
        gaussian = state.posterior
        mean = gaussian.mean(state.f)
        if method == "jmap":
            return Estimate(mean.f, None, None, state.converged and mean.converged, [state.variances], drift)
        diagonal = gaussian.diagonal(self._random[1], _PROBES_PER_DRAW * self.draws)

        def draw(number: int, held: Held) -> None:
            perturbation = gaussian.perturbation(self._random[2][number])
            deviation = gaussian.solve(perturbation)
            held["converged"] &= deviation.converged
            held["variance"] += (deviation.f - perturbation / diagonal) ** 2 / self.draws
            held["draws"][number] = self.output(mean.f + deviation.f)

        held = self._repeat(
            "draws",
            draw,
            self.draws,
            draws=empty_stack(self.output(mean.f), self.draws),
            variance=gaussian.noise_variance / diagonal,
            converged=state.converged and mean.converged,
        )
        return Estimate(mean.f, held["variance"] ** 0.5, held["draws"], held["converged"], [state.variances], drift)

    def sampled(self, rounds: int) -> Estimate:
        """Gibbs chains of so many sweeps, which start on either side of the prior's variance.

        The first half of each chain is dropped.
        """
        start = self._start
        chains = len(_CHAIN_STARTS)
        burn_in = rounds // 2
        count = chains * (rounds - burn_in)
        drawn_at = np.linspace(0, count - 1, self.draws).round().tolist()

        def sweep(number: int, held: Held) -> None:
            chain, done = divmod(number, rounds)
            if done:
                state = start.at(held["unknowns"])
            else:
                state = start.with_prior_variance(start.prior_variance * _CHAIN_STARTS[chain])
            state = gibbs(state, self._random[chain][done])
            held["unknowns"] = state.unknowns
            if done < burn_in:
                return
            held["converged"] &= state.converged
            held["shift"] += (state.f - start.f) / count
            held["squared_shift"] += (state.f - start.f) ** 2 / count
            kept = len(held["traces"])
            if kept in drawn_at:
                held["draws"][drawn_at.index(kept)] = self.output(state.f)
            held["traces"].append([*state.variances, state.misfit(state.f)])

        held = self._repeat(
            "sweeps",
            sweep,
            chains * rounds,
            shift=0 * start.f,  # the moments are taken about the mode, which keeps float32's digits
            squared_shift=0 * start.f,
            traces=[],
            draws=empty_stack(self.output(start.f), self.draws),
            unknowns=None,
            converged=True,
        )
        variance = abs(held["squared_shift"] - held["shift"] ** 2) * (count / (count - 1))
        traces = np.array(held["traces"])
        mixings = [mixing(np.log(trace).reshape(chains, -1)) for trace in traces.T if np.ptp(trace)]
        slowest = Mixing(max(each.r_hat for each in mixings), min(each.effective_samples for each in mixings))
        mean = start.f + held["shift"]
        return Estimate(mean, variance**0.5, held["draws"], held["converged"], traces[:, :2].tolist(), mixing=slowest)

    @cached_property
    def _start(self) -> Hierarchy:
        """Variances under which the prior holds the mode about as firmly as the penalty does."""
        (penalty,) = self.problem.penalties
        noise = max(self.noise, _LEAST_NOISE)
        gaussian = Gaussian(self.problem, penalty.transform, penalty.weight, noise**2, self.iterations)
        start = Hierarchy(
            gaussian,
            self.mode,
            self.law,
            prior_variance=noise**2 / penalty.weight,
            knows_noise=self.knows_noise,
            knows_prior=bool(self.spread),
            least_noise_variance=(self.least_noise_share * noise) ** 2,
        )
        if isinstance(penalty.potential, Huber):
            lengths = (start.smoothed_squares() + penalty.potential.corner**2) ** 0.5
            gaussian = replace(gaussian, stiffness=penalty.weight / lengths)
            start = replace(start, posterior=gaussian, prior_variance=(total(lengths) / start.voxel_count) ** 2)
        if self.spread:
            start = replace(start, prior_variance=self.spread**2).with_prior_variance(self.spread**2)
        return start

    @property
    def _random(self) -> RandomStream:
        return RandomStream((self.seed, 1))  # apart from the streams of other stages, which get the same seed

    def _with_variances(self, method: str, rounds: int) -> tuple[Hierarchy, float]:
        """The state after so many rounds, and the drift in the last."""
        start = self._start
        if start.knows_noise and start.knows_prior and self.law == "gaussian":
            return start, 0.0

        def update(_: int, held: Held) -> None:
            before = start.at(held["unknowns"])
            after = jmap(before, start) if method == "jmap" else variational(before, self._random[0])
            ratios = np.sqrt(np.divide(after.variances, before.variances))
            held["unknowns"] = after.unknowns
            held["converged"] = after.converged
            held["drift"] = float(np.abs(ratios - 1).max())

        held = self._repeat("rounds", update, rounds, unknowns=start.unknowns, converged=True, drift=0.0)
        return replace(start.at(held["unknowns"]), converged=held["converged"]), held["drift"]

    def _repeat(self, name: str, step: Callable[[int, Held], None], count: int, **held: Any) -> Held:
        return repeat(step, held, self.mode, count, self.progress, self.checkpoint, name)
