"""The strength and the noise of a scan, held against those that a network was trained for."""

from typing import Self

import numpy as np
from pydantic import NonNegativeFloat

from tomoloom.base.errors import InputError
from tomoloom.base.types import Array
from tomoloom.plugin.params import Params

# How far a scan may lie outside the training's range, as factors. They are plain choices, listed in docs/stages.md.
_MOST_ABOVE = 1.5
_MOST_BELOW = 2.25
_NO_NOISE = 1e-6  # in line integrals: about the rounding of float32

# Enough slices to estimate each, roughly.
_SLICES_FOR_NOISE = 128
_SLICES_FOR_GROWTH = 8


def levels_of(sinograms: Array) -> Array:
    """Each slice's mean absolute line integral."""
    return np.array([np.abs(sinogram).mean() for sinogram in sinograms], np.float32)


class Signal(Params):
    """What some scans are like."""

    level: tuple[NonNegativeFloat, NonNegativeFloat]
    """The range of a slice's mean absolute line integral."""
    noise: tuple[NonNegativeFloat, NonNegativeFloat]
    """The range of the noise in air."""
    growth: NonNegativeFloat
    """The noise's variance rises as exp(growth * line integral)."""
    residual: NonNegativeFloat | None = None
    """The highest relative residual of a validation example."""

    @classmethod
    def of(cls, sinograms: Array, growth: float | None = None) -> Self:
        from tomoloom.solvers.noise import noise_growth, noise_level

        levels = levels_of(sinograms)
        sample = thinned(sinograms, _SLICES_FOR_NOISE)
        if growth is None:
            growth = noise_growth(thinned(sample, _SLICES_FOR_GROWTH))
        noises = [noise_level(sinogram, np.exp(-growth * sinogram.clip(0))) for sinogram in sample]
        return cls(level=(float(levels.min()), float(levels.max())), noise=(min(noises), max(noises)), growth=growth)

    def check(self, sinograms: Array) -> str | None:
        """Raise InputError if one slice, as (1, angle, column), is far from this signal. Returns any lesser doubt."""
        found = Signal.of(sinograms, self.growth)
        level = found.level[0]
        weakest, strongest = self.level
        if not weakest / _MOST_BELOW <= level <= strongest * _MOST_ABOVE:
            raise InputError(
                f"the weights are for line integrals that average {weakest:.3g} to {strongest:.3g}, "
                f"and the scan's average {level:.3g}"
            )
        noise = found.noise[0]
        least_noise, most_noise = self.noise
        if noise > _MOST_ABOVE * most_noise + _NO_NOISE:
            times = noise / max(most_noise, _NO_NOISE)
            raise InputError(f"the scan has {times:.3g} times the most noise that the weights were trained for")
        if noise < least_noise / _MOST_BELOW:
            return (
                "The scan has much less noise than the weights were trained for, so they may smooth away real detail."
            )
        return None


def thinned(slices: Array, most: int) -> Array:
    """Evenly spaced ones, and no more than so many."""
    return slices[:: 1 + len(slices) // most]
