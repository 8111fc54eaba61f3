"""Three ways from a mode to the posterior's `image`, `std` and `draws`."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from tomoloom import Doubt, Outputs, Value
from tomoloom.arrays import Tensor, slabwise
from tomoloom.operators import smoothed
from tomoloom.solvers import (
    Chance,
    Checkpoint,
    Hierarchy,
    Problem,
    Progress,
    State,
    calibrated_std,
    clues,
    gibbs,
    jmap,
    mixing,
    pdhg,
    repeat,
    solve_resumably,
    variational,
)
from tomoloom_plugins.reconstruct.regularized import Minimum
from tomoloom_plugins.reconstruct.stacks import empty_stack

Held = dict[str, Any]
_CHAINS, _MIXED = 2, 1.1


@dataclass(frozen=True)
class Posterior:
    mode: Minimum
    start: Hierarchy
    draws: int
    chance: Chance
    progress: Progress
    checkpoint: Checkpoint | None = None

    def calibrated(self) -> Outputs:
        """Draws from the Gaussian at the mode give the errors' correlation, and the calibration their size."""
        output, gaussian = self.mode.posed.image, self.start.posterior
        image, std = output(self.mode.f), output(calibrated_std(self.clues()))
        rough = replace(gaussian, iterations=min(self.mode.iterations // 2 + 4, gaussian.iterations))

        def draw(number: int, held: Held) -> None:
            held["draws"][number] = output(rough.solved(rough.force(self.chance[1][number])))

        draws = self._repeat("draws", draw, self.draws, draws=empty_stack(image, self.draws))["draws"]
        squares = slabwise(lambda part: np.einsum("k...,k...->...", part, part), draws)
        draws *= std / (smoothed(squares / self.draws, 1) ** 0.5 + 1e-30)
        draws += image
        return {**self.mode.posed.results(self.mode.f), "std": std, "draws": draws}

    def clues(self) -> Iterator[Tensor | float]:
        mode = self.mode

        def estimate(problem: Problem) -> Tensor:
            return solve_resumably(
                partial(pdhg, problem),
                lambda: State(mode.posed.first_estimate(problem)),
                mode.f,
                min(self.start.posterior.iterations, 150),
                6e-4,
                None,
                self.checkpoint,
                "rehearsal",
            ).state.f

        return clues(mode.problem, mode.f, mode.noise, estimate, self.chance[0])

    def approximated(self, method: str, rounds: int) -> Outputs:
        """The Gaussian that the estimated variances leave. Its variance is Rao-Blackwellized."""
        start, output = self.start, self.mode.posed.image

        def update(_: int, held: Held) -> None:
            state = start.at(held["unknowns"])
            state = jmap(state, start) if method == "jmap" else variational(state, self.chance[0])
            held["unknowns"] = state.unknowns

        state = start.at(self._repeat("rounds", update, rounds, unknowns=start.unknowns)["unknowns"])
        gaussian = state.posterior
        mean, diagonal = gaussian.mean(state.f), gaussian.diagonal(self.chance[1], 8 * self.draws)

        def draw(number: int, held: Held) -> None:
            deviation = gaussian.solved(force := gaussian.force(self.chance[2][number]))
            held["variance"] += (deviation - force / diagonal) ** 2 / self.draws
            held["draws"][number] = output(mean + deviation)

        image, posed = output(mean), self.mode.posed
        held = self._repeat(
            "draws", draw, self.draws, draws=empty_stack(image, self.draws), variance=gaussian.noise_variance / diagonal
        )
        found = self._deviations([[gaussian.noise_variance, state.prior_variance]])
        std = posed.std(mean, held["variance"] ** 0.5)
        return {**posed.results(mean), "std": std, "draws": held["draws"], **found}

    def sampled(self, rounds: int) -> Outputs:
        """Gibbs chains, which start on either side of the prior's variance. Their first halves are dropped."""
        start, output = self.start, self.mode.posed.image
        count = _CHAINS * (rounds - rounds // 2)
        chosen = np.linspace(0, count - 1, self.draws).round().tolist()

        def sweep(number: int, held: Held) -> None:
            chain, done = divmod(number, rounds)
            state = (
                start.at(held["unknowns"]) if done else start.with_prior_variance(start.prior_variance * 4**chain / 2)
            )
            state = gibbs(state, self.chance[chain][done])
            held["unknowns"], traces = state.unknowns, held["traces"]
            if done >= rounds // 2:
                held["first"] += (state.f - start.f) / count
                held["second"] += (state.f - start.f) ** 2 / count
                if len(traces) in chosen:
                    held["draws"][chosen.index(len(traces))] = output(state.f)
                traces.append([state.posterior.noise_variance, state.prior_variance, state.misfit(state.f)])

        held = self._repeat(
            "sweeps",
            sweep,
            _CHAINS * rounds,
            first=0 * start.f,
            second=0 * start.f,
            traces=[],
            draws=empty_stack(output(start.f), self.draws),
            unknowns=None,
        )
        first, second, traces, draws = (held[key] for key in ("first", "second", "traces", "draws"))
        std = (abs(second - first**2) * (count / (count - 1))) ** 0.5
        varying = (np.log(trace).reshape(_CHAINS, -1) for trace in np.transpose(traces) if np.ptp(trace))
        r_hats, sizes = zip(*map(mixing, varying), strict=True)
        unmixed = Doubt(f"The Gibbs chains of `bayes` disagree (R-hat is {max(r_hats):.2f}): give more `rounds`.")
        return {
            **self.mode.posed.results(mean := start.f + first),
            "std": self.mode.posed.std(mean, std),
            "draws": draws,
            "r_hat": Value(max(r_hats)),
            "effective_samples": Value(min(sizes)),
            **self._deviations(traces),
            **({"unmixed": unmixed} if max(r_hats) > _MIXED else {}),
        }

    def _deviations(self, variances: list[list[float]]) -> Outputs:
        """The noise and the prior's spread, in the units of the stage's parameters."""
        units = 1 / self.mode.posed.scaled_noise(1), self.mode.posed.scale
        return {
            name: Value(*np.quantile(unit * trace, [0.5, 0.05, 0.95] if np.ptp(trace) else [0.5]).tolist())
            for name, unit, trace in zip(("noise", "spread"), units, np.sqrt(variances).T, strict=False)
        }

    def _repeat(self, name: str, step: Callable[[int, Held], None], count: int, **held: Any) -> Held:
        return repeat(step, held, self.mode.f, count, self.progress, self.checkpoint, name)
