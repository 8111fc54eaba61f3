"""Whether a scan bears a fitted beam out. A part whose density really rises toward its skin looks hardened too."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from tomoloom.base.types import Array
from tomoloom.inversion.beam.layout import HOLLOW
from tomoloom.inversion.beam.samples import Samples
from tomoloom.inversion.beam.search import Search
from tomoloom.inversion.beam.trial import EDGE, Trial

# These were set on the tests' scans, and on seeds under 3000 of benchmarks/lot.
_LEAST_SCALE = 0.02  # of the part's level, under which nothing counts as a flaw here
_LEAST_GAIN = 0.005  # the same
_MOST_LEFT = 0.08  # the same: with more, the object is not made of even materials
_BETTER = 0.95  # of the misfit before
_CLEARER = 0.7
_CLEAR = 0.6
_NOISE_PER_GAIN = 0.08  # by which the misfit outside may grow, since a correction raises the noise
_EXPLAINED = 0.5  # of the unevenness
_FEWEST_HOLLOWS = 5  # patches
_LEAST_HAZE = 0.02  # of the part's level
_HAZE_LEFT = 0.35
_BEYOND_GRADIENT = 0.17  # of the gain. A round part's cupping has 0.2 to 0.7, and a smooth gradient under 0.1


def is_worthwhile(search: Search, trial: Trial) -> bool:
    comparison = _Comparison.of(search, trial)
    return comparison.gain(degree=1) > _LEAST_GAIN or comparison.clears_air()


def is_borne_out(search: Search, trial: Trial) -> bool:
    """It has to explain something that no density inside the part could, and make the part no less even.

    That is best seen in the air. Otherwise it has to explain most of the unevenness, and a fainter trace outside the
    part or in its hollows. A round, solid part has none, and there it has to explain what a smooth gradient does not.
    """
    parameters = trial.parameters.copy()
    parameters[EDGE] = 0  # a clean scan has that loss too
    comparison = _Comparison.of(search, Trial(trial.rays, parameters))
    is_outside = comparison.samples.is_outside
    unevenness, left = comparison.misfits(degree=1, among=~is_outside)
    if left > min(unevenness, _MOST_LEFT):
        return False
    if comparison.clears_air():
        return True

    gain = comparison.gain(degree=1)
    before, after = comparison.misfits(degree=1, among=is_outside)
    explains_most = gain > max(_LEAST_GAIN, _EXPLAINED * unevenness) and comparison.helps_away_from_inserts()
    if not explains_most or after > before + _NOISE_PER_GAIN * gain:
        return False
    is_beyond_gradient = comparison.gain(degree=2) > _BEYOND_GRADIENT * gain
    return is_beyond_gradient or after < _CLEARER * before or comparison.empties_hollows()


@dataclass(frozen=True)
class _Comparison:
    samples: Samples
    before: Array
    after: Array
    scale: float

    @classmethod
    def of(cls, search: Search, trial: Trial) -> Self:
        samples = search.broad_samples
        search = replace(search, samples=samples)
        before, after = (samples.relative(search.taken(data)) for data in (search.rays.data, trial.data))
        residual, _ = replace(samples, spares_flaws=True).unexplained(after, samples.trends(1))
        scale = max(samples.scale(residual), _LEAST_SCALE)
        is_flaw = samples.is_part & (residual < -np.maximum(scale, samples.least_scales))
        return cls(replace(samples, weights=np.where(is_flaw, 0, samples.weights)), before, after, scale)

    def misfits(self, degree: int, among: Array) -> list[float]:
        """Before and after, if the part's density may be a polynomial of this degree."""
        trends = self.samples.trends(degree)
        residuals = (self.samples.unexplained(values, trends, self.scale)[0] for values in (self.before, self.after))
        return [self.samples.misfit(residual * among, self.scale) for residual in residuals]

    def gain(self, degree: int) -> float:
        """The size of the unevenness that was taken out. The noise, which both have, cancels."""
        before, after = self.misfits(degree, among=~self.samples.is_outside)
        return float(np.sqrt(max(before**2 - after**2, 0)))

    def clears_air(self) -> bool:
        before, after = self.misfits(degree=1, among=self.samples.is_outside)
        return after < _CLEAR * before and before**2 - after**2 > _LEAST_GAIN**2

    def helps_away_from_inserts(self) -> bool:
        """A streak between inserts goes on beyond them, and a porous zone there does not."""
        before, after = self.misfits(degree=1, among=~self.samples.is_outside & (self.samples.least_scales == 0))
        return after < _BETTER * before

    def empties_hollows(self) -> bool:
        """The fit does not look at them, so it is no accident if their haze goes."""
        is_hollow = self.samples.classes == HOLLOW
        if is_hollow.sum() < _FEWEST_HOLLOWS:
            return False
        before, after = (np.median(values[is_hollow]) for values in (self.before, self.after))
        return bool(before > _LEAST_HAZE and abs(after) < _HAZE_LEFT * before)
