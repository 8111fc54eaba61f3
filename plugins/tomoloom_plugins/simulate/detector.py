"""A simulated detector, with the faults of a real one."""

from typing import Any

import numpy as np
from pydantic import Field, NonNegativeFloat

from tomoloom import Array, Params

_VIEWS, _FLAT, _DARK, _PIXELS = 1, 2, 3, 4  # streams of random numbers


class Detector(Params):
    photons: float | None = Field(20_000, gt=0, le=1e12)
    """In each pixel of the open beam. With `null`, the result is line integrals without noise or faults."""
    electronic_noise: NonNegativeFloat = 3
    """Its standard deviation, in photons."""
    dark_level: NonNegativeFloat = 100
    """The detector's reading without beam."""
    flats: int = Field(40, ge=1, le=10_000)
    """The number of flats, and of darks, that are averaged."""
    blur_pixels: NonNegativeFloat = 0
    """The standard deviation of the detector's blur."""
    rings_percent: float = Field(0, ge=0, le=30)
    """How much each pixel's gain has changed since the flats were taken."""
    dead_pixels_percent: float = Field(0, ge=0, le=50)
    """The share of pixels that never respond."""
    zingers_percent: float = Field(0, ge=0, le=10)
    """The share of pixels in each view that a stray photon strikes."""
    drift_percent: float = Field(0, ge=0, le=90)
    """How much the beam fades from the first view to the last."""

    def flat_and_dark(self, shape: tuple[int, ...], seed: int) -> tuple[Array, Array]:
        working, _ = self._pixels(shape, seed)
        flat, dark = (np.random.default_rng([seed, stream]) for stream in (_FLAT, _DARK))
        return self._reading(working, flat, self.flats), self._reading(0 * working, dark, self.flats)

    def blurred(self, transmission: Array) -> Array:
        from scipy.ndimage import gaussian_filter

        return gaussian_filter(transmission, self.blur_pixels, axes=(1, 2)) if self.blur_pixels else transmission

    def counts(self, transmission: Array, views: slice, total: int, seed: int) -> Array:
        """Each view has its own stream of noise, so the result does not depend on the blocks."""
        working, gain = self._pixels(transmission.shape[1:], seed)
        counts = np.empty(transmission.shape, np.float32)
        for view, passed, result in zip(range(total)[views], transmission, counts, strict=True):
            random, beam = np.random.default_rng([seed, _VIEWS, view]), 1 - self.drift_percent / 100 * view / total
            struck = random.choice(passed.size, random.binomial(passed.size, self.zingers_percent / 100))
            signal = passed * beam * gain
            signal.flat[struck] += random.uniform(0.5, 3, len(struck))
            result[:] = self._reading(signal * working, random)
        return counts

    def _pixels(self, shape: tuple[int, ...], seed: int) -> tuple[Array, Array]:
        random = np.random.default_rng([seed, _PIXELS])
        working = random.random(shape) >= self.dead_pixels_percent / 100
        return working, np.exp(random.standard_normal(shape) * self.rings_percent / 100)

    def _reading(self, signal: Any, random: np.random.Generator, frames: int = 1) -> Array:
        """What the detector reports, as the mean of some frames."""
        photons = random.poisson(frames * (self.photons or 0) * signal) / frames
        noise = random.standard_normal(photons.shape, np.float32) * self.electronic_noise / np.sqrt(frames)
        return (photons + noise + self.dark_level).astype(np.float32)
