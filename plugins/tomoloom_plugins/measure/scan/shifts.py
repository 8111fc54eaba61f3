"""How far one profile of the object lies from another, to a small part of a pixel."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import fft, ndimage

from tomoloom import Array

# Plain choices.
_TAPER_BLURS = 4  # over which a profile fades at each end
_REACH = 0.25  # of the profile's length
_BLURS_PER_SAMPLE = 4  # blurred noise is independent about this far apart
_LEAST_LIKENESS = 0.5
LEAST_PIXELS = 16  # of a profile
LEAST_BLUR = 1.5  # pixels
_SIGNIFICANT = 3  # standard errors


@dataclass(frozen=True)
class Shifts:
    """One entry for each pair of profiles."""

    pixels: Array
    errors: Array
    """Their standard errors. They are infinite where the two profiles are not alike."""
    likeness: Array
    """The correlation at the best shift."""


def significant(values: Any, errors: Any) -> Array:
    """The values that stand out from their errors, and 0 for the rest."""
    return np.where(np.abs(values) > _SIGNIFICANT * errors, values, 0)


def blur_for(turn_rad: float, length: int) -> float:
    """As far as the edge of the field moves in this turn, so that the profiles before and after are alike."""
    return max(turn_rad * length / 2, LEAST_BLUR)


def edges_of(profiles: Array, blur: float) -> Array:
    """The slope along the last axis. Scatter and a drifting beam hardly change it, and hardening does not move it."""
    length = profiles.shape[-1]
    from_end = np.minimum(np.arange(length), np.arange(length)[::-1])
    taper = np.sin(np.pi / 2 * np.minimum(from_end / min(_TAPER_BLURS * blur, length / 2), 1)) ** 2
    return taper * ndimage.gaussian_filter1d(profiles.astype(float), blur, order=1, mode="nearest")


def noise_variance(edges: Array) -> float:
    """From view to view. A second difference has six times the variance."""
    return float(np.mean(np.diff(edges, 2, axis=0) ** 2) / 6)


def shifts_between(first: Array, second: Array, blur: float) -> Shifts:
    """Of the second edges from the first, as (pair, pixel): where their correlation peaks."""
    length = first.shape[1]
    reach = max(int(_REACH * length), 2)
    size = fft.next_fast_len(length + reach, real=True)
    products = fft.irfft(fft.rfft(second, size) * fft.rfft(first, size).conj(), size)
    norms = np.linalg.norm(first, axis=1) * np.linalg.norm(second, axis=1) + 1e-30
    correlations = products[:, np.arange(-reach, reach + 1)] / norms[:, None]

    best = np.clip(correlations.argmax(axis=1), 1, 2 * reach - 1)
    before, at, after = np.take_along_axis(correlations, best[:, None] + [-1, 0, 1], axis=1).T
    bend = np.maximum(2 * at - before - after, 1e-30)
    fraction = np.clip((after - before) / (2 * bend), -1, 1)
    likeness = np.minimum(at + bend * fraction**2 / 2, 1)

    # As in any least-squares fit: the variance of what is left, over the square of the slope and the samples.
    samples = length / (_BLURS_PER_SAMPLE * blur)
    errors = np.sqrt(2 * (1 - likeness) / bend / samples)
    return Shifts(best - reach + fraction, np.where(likeness > _LEAST_LIKENESS, errors, np.inf), likeness)
