"""A simulated detector, with the faults of a real one."""

import numpy as np
from pydantic import Field, NonNegativeFloat

from tomoloom import Array, Params

MOST_PHOTONS = 1e12

# The streams of random numbers.
_VIEWS = 1
_FLAT = 2
_DARK = 3
_PIXELS = 4

_ZINGER_RANGE = (0.5, 3)  # what a stray photon adds, in open beams; a plain choice


class Detector(Params):
    photons: float | None = Field(20_000, gt=0, le=MOST_PHOTONS)
    """The photons in each pixel of the open beam. `null` gives line integrals without noise or faults."""
    electronic_noise: NonNegativeFloat = 3
    """The standard deviation of the detector's own noise, in photons."""
    dark_level: NonNegativeFloat = 100
    """The detector's reading without beam."""
    flats: int = Field(40, ge=1, le=10_000)
    """The number of flats, and of darks, that are averaged."""
    blur_pixels: NonNegativeFloat = 0
    """The standard deviation of the detector's blur."""
    scatter_percent: float = Field(0, ge=0, le=100)
    """The scatter behind a wide plate of the thickness that scatters most, as a share of the open beam."""
    scatter_width: float = Field(0.2, gt=0, le=10)
    """The standard deviation of the scatter's spread, as a share of the detector's width."""
    full_scale: float | None = Field(None, gt=0)
    """The highest reading, at which the detector saturates. By default there is none."""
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
        flat = self._reading(working, np.random.default_rng([seed, _FLAT]), self.flats)
        dark = self._reading(np.zeros(shape), np.random.default_rng([seed, _DARK]), self.flats)
        return flat, dark

    def blurred(self, transmission: Array) -> Array:
        from scipy.ndimage import gaussian_filter

        return gaussian_filter(transmission, self.blur_pixels, axes=(1, 2)) if self.blur_pixels else transmission

    def scattered(self, transmission: Array) -> Array | float:
        """Photons that were scattered once and then passed: a ray of line integral p sends out p exp(-p) of them."""
        from scipy.special import entr

        if not self.scatter_percent:
            return 0.0
        _, rows, columns = transmission.shape
        width = self.scatter_width * columns
        sent = entr(transmission) * np.float32(np.exp(1) * self.scatter_percent / 100)  # e makes its peak 1
        # The part is taken to go on above and below the detector, and to end within its sides.
        down = _spreading(rows, width)
        down /= down.sum(axis=1, keepdims=True)
        return down @ np.maximum(sent, 0) @ _spreading(columns, width)

    def counts(self, transmission: Array, views: slice, total: int, seed: int) -> Array:
        """Each view has its own stream of noise, so the result does not depend on the blocks."""
        working, gain = self._pixels(transmission.shape[1:], seed)
        counts = np.empty(transmission.shape, np.float32)
        for view, passed, result in zip(range(total)[views], transmission, counts, strict=True):
            random = np.random.default_rng([seed, _VIEWS, view])
            beam = 1 - self.drift_percent / 100 * view / total
            signal = passed * beam * gain
            zingers = random.binomial(passed.size, self.zingers_percent / 100)
            struck = random.choice(passed.size, zingers)
            signal.flat[struck] += random.uniform(*_ZINGER_RANGE, zingers)
            result[:] = self._reading(signal * working, random)
        return counts

    def _pixels(self, shape: tuple[int, ...], seed: int) -> tuple[Array, Array]:
        """Whether each pixel works, and its gain since the flats."""
        random = np.random.default_rng([seed, _PIXELS])
        working = random.random(shape) >= self.dead_pixels_percent / 100
        gain = np.exp(random.standard_normal(shape) * self.rings_percent / 100)
        return working, gain

    def _reading(self, signal: Array, random: np.random.Generator, frames: int = 1) -> Array:
        """What the detector reports, as the mean of some frames."""
        photons = random.poisson(frames * (self.photons or 0) * signal) / frames
        noise = random.standard_normal(photons.shape, np.float32) * self.electronic_noise / np.sqrt(frames)
        return np.minimum(photons + noise + self.dark_level, self.full_scale or np.inf).astype(np.float32)


def _spreading(count: int, width: float) -> Array:
    """The matrix of a Gaussian blur along a line. For a blur this wide, it is quicker than a filter."""
    distances = np.subtract.outer(np.arange(count), np.arange(count))
    return (np.exp(-0.5 * (distances / width) ** 2) / (width * np.sqrt(2 * np.pi))).astype(np.float32)
