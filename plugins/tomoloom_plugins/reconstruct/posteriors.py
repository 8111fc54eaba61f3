"""Three ways from a mode to the posterior's `image`, `std` and `draws`."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import numpy as np

from tomoloom import Note, Outputs, Value
from tomoloom.solvers import calibration, hierarchy
from tomoloom.solvers.arrays import Tensor, slabwise
from tomoloom.solvers.chance import Chance
from tomoloom.solvers.driver import Progress, State, solve
from tomoloom.solvers.hierarchy import Hierarchy
from tomoloom.solvers.primal_dual import pdhg
from tomoloom.solvers.problem import Problem
from tomoloom.solvers.smoothing import smoothed
from tomoloom_plugins.reconstruct.regularized import Minimum
from tomoloom_plugins.reconstruct.stacks import stacked

_CHAINS, _MIXED = 2, 1.1


@dataclass(frozen=True)
class Posterior:
    mode: Minimum
    start: Hierarchy
    draws: int
    chance: Chance
    progress: Progress

    def calibrated(self) -> Outputs:
        """Draws from the Gaussian at the mode give the errors' correlation, and the calibration their size."""
        output, gaussian = self.mode.setting.image, self.start.posterior
        image, std = output(self.mode.f), output(calibration.calibrated_std(self.clues()))
        rough = replace(gaussian, iterations=min(self.mode.iterations // 2 + 4, gaussian.iterations))
        draws = self._kept(rough.solved(rough.force(self.chance[1][draw])) for draw in range(self.draws))
        squares = slabwise(lambda part: np.einsum("k...,k...->...", part, part), draws)
        draws *= std / (smoothed(squares / self.draws, 1) ** 0.5 + 1e-30)
        draws += image
        return {"image": image, "std": std, "draws": draws}

    def clues(self) -> Iterator[Tensor | float]:
        mode = self.mode

        def estimate(problem: Problem) -> Tensor:
            solver = pdhg(problem, State(mode.setting.first_estimate(problem)))
            return solve(solver, min(self.start.posterior.iterations, 150), 6e-4).state.f

        return calibration.clues(mode.problem, mode.f, mode.noise, estimate, self.chance[0])

    def approximated(self, method: str, rounds: int) -> Outputs:
        """The Gaussian that the estimated variances leave. Its variance is Rao-Blackwellized."""
        state, output = self.start, self.mode.setting.image
        update = hierarchy.jmap if method == "jmap" else hierarchy.variational
        for state in self._counted(update(self.start, self.chance[0]), rounds):  # noqa: B007
            pass
        gaussian = state.posterior
        mean, diagonal = gaussian.mean(state.f), gaussian.diagonal(self.chance[1], 8 * self.draws)
        variance = gaussian.noise_variance / diagonal

        def draw(number: int) -> Tensor:
            nonlocal variance
            deviation = gaussian.solved(force := gaussian.force(self.chance[2][number]))
            variance += (deviation - force / diagonal) ** 2 / self.draws
            return mean + deviation

        draws = self._kept(map(draw, range(self.draws)))
        found = self._deviations([[gaussian.noise_variance, state.prior_variance]])
        return {"image": output(mean), "std": output(variance**0.5), "draws": draws, **found}

    def sampled(self, rounds: int) -> Outputs:
        """Gibbs chains, which start on either side of the prior's variance. Their first halves are dropped."""
        start, output = self.start, self.mode.setting.image
        first, second, traces = 0 * start.f, 0 * start.f, list[list[float]]()
        count = _CHAINS * (rounds - rounds // 2)
        chosen = set(np.linspace(0, count - 1, self.draws).round().tolist())

        def sweeps() -> Iterator[Tensor]:
            nonlocal first, second
            for chain in range(_CHAINS):
                begun = start.with_prior_variance(start.prior_variance * 4**chain / 2)
                for state in islice(
                    self._counted(hierarchy.gibbs(begun, self.chance[chain]), rounds), rounds // 2, None
                ):
                    first, second = first + (state.f - start.f) / count, second + (state.f - start.f) ** 2 / count
                    traces.append([state.posterior.noise_variance, state.prior_variance, state.misfit(state.f)])
                    if len(traces) - 1 in chosen:
                        yield state.f

        draws = stacked(map(output, sweeps()), self.draws)
        std = (abs(second - first**2) * (count / (count - 1))) ** 0.5
        varying = (np.log(trace).reshape(_CHAINS, -1) for trace in np.transpose(traces) if np.ptp(trace))
        r_hats, sizes = zip(*map(hierarchy.mixing, varying), strict=True)
        unmixed = Note(f"The Gibbs chains of `bayes` disagree (R-hat is {max(r_hats):.2f}): give more `rounds`.")
        return {
            "image": output(start.f + first),
            "std": output(std),
            "draws": draws,
            "r_hat": Value(max(r_hats)),
            "effective_samples": Value(min(sizes)),
            **self._deviations(traces),
            **({"unmixed": unmixed} if max(r_hats) > _MIXED else {}),
        }

    def _deviations(self, variances: list[list[float]]) -> Outputs:
        """The noise and the prior's spread, in the units of the stage's parameters."""
        units = 1 / self.mode.setting.scaled_noise(1), self.mode.setting.scale
        return {
            name: Value(*np.quantile(unit * trace, [0.5, 0.05, 0.95] if np.ptp(trace) else [0.5]).tolist())
            for name, unit, trace in zip(("noise", "spread"), units, np.sqrt(variances).T, strict=False)
        }

    def _kept(self, images: Iterable[Tensor]) -> Tensor:
        return stacked(map(self.mode.setting.image, self._counted(images, self.draws)), self.draws)

    def _counted(self, items: Iterable[Any], count: int) -> Iterator[Any]:
        for done, item in enumerate(islice(items, count), 1):
            self.progress(done, count)
            yield item
