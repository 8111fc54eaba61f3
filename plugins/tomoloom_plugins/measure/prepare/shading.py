"""The sound material's level and noise in each cell.

Values are shares of the step from the air to the part. Hardening and scatter shade a place by how much material lies
around it, so the level is fitted to blurred copies of the part's shape. That follows cupping, and not a flaw.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import ndimage

from tomoloom import Array
from tomoloom.materials import spread
from tomoloom_plugins.measure.prepare.robust import robust_fit, some_of

# These were set on seeds under 3000 of benchmarks/lot. Widths are in cells.
_SAMPLES = 20_000
_FEWEST_SAMPLES = 200
_WIDTHS_IN_PLANE = (3, 7, 15, 31)
_WIDTHS_IN_SPACE = (3, 9, 21)
_RIPPLE_WIDTH = 11  # over which what the fit leaves is still taken for shading
_NOISE_WIDTH = 5
_NEAR_WIDTH = 3  # over which the level is continued
_FAR_WIDTH = 9
_FAR_WEIGHT = 0.02
_PART_WEIGHT = 1e-5  # of the whole part's level, for where no fitted cell is near
_KEPT_PERCENTILES = (0.2, 99.8)  # the fit is not trusted beyond these of its values
_USUAL_SPREADS = 2.5  # a cell that is further from the fit may be a flaw
_ALWAYS_USUAL = 0.02
_LEAST_USUAL_SHARE = 0.15  # among fewer usual cells, the ripple fades out
_LOWEST_LEVEL = 0.3
_CLIPPED_NOISES = 6


@dataclass(frozen=True)
class Shading:
    level: Array
    noise: Array
    """Relative to that of most of the part."""
    scatter: float
    """How far the sound cells stray from the level."""
    unevenness: float
    """The level's own standard deviation."""

    @classmethod
    def of(cls, means: Array, samples: Array, mass: Array, sound: Array) -> Self:
        """`mass` is the part's shape, and `sound` are the cells well inside its material."""
        ones = np.ones(means.shape, np.float32)
        places = some_of(sound, _SAMPLES)
        if len(places) < _FEWEST_SAMPLES:
            return cls(ones, ones, 0, 0)
        features = np.array([ones, *_blurred_shapes(mass)])
        values = means.take(places)
        chosen = features.reshape(len(features), -1)[:, places]
        coefficients = robust_fit(chosen, values, np.ones(len(places)), np.full(len(places), np.median(values)))
        level = np.tensordot(coefficients.astype(np.float32), features, 1)
        del features
        level = level.clip(*np.percentile(level.take(places), _KEPT_PERCENTILES).astype(np.float32))
        level = _continued(level, sound)

        residual = means - level
        furthest = max(_USUAL_SPREADS * spread(residual.take(places)), _ALWAYS_USUAL)
        is_usual = sound & (np.abs(residual) <= furthest)
        usual_share = np.maximum(_blurred(is_usual, _RIPPLE_WIDTH), _LEAST_USUAL_SHARE)
        level += _blurred(residual * is_usual, _RIPPLE_WIDTH) / usual_share
        level = np.maximum(level, _LOWEST_LEVEL)
        scatter = spread((means / level).take(places))
        return cls(level, _relative_noise(samples / level, sound), scatter, float(level.take(places).std()))


def _blurred(values: Array, width: int | tuple[int, int, int]) -> Array:
    """Two boxes, which are nearly a Gaussian, and as quick for any width."""
    once = ndimage.uniform_filter(values.astype(np.float32, copy=False), width, mode="nearest")
    return ndimage.uniform_filter(once, width, mode="nearest")


def _blurred_shapes(mass: Array) -> list[Array]:
    """Rays run nearly level, so most shading comes from the same slice. A cone's own grows with the height."""
    height = np.linspace(-1, 1, len(mass), dtype=np.float32)[:, None, None] * np.ones_like(mass)
    in_plane = [_blurred(mass, (1, width, width)) for width in _WIDTHS_IN_PLANE]
    return [*in_plane, *(_blurred(mass, width) for width in _WIDTHS_IN_SPACE), height, height**2]


def _continued(level: Array, known: Array) -> Array:
    """Where the level was not fitted, as at the surface, it is that of the nearest places where it was."""

    def around(values: Array, of_part: float) -> Array:
        return _blurred(values, _NEAR_WIDTH) + _FAR_WEIGHT * _blurred(values, _FAR_WIDTH) + _PART_WEIGHT * of_part

    mean = around(level * known, np.median(level[known])) / around(known, 1)
    return np.where(known, level, mean)


def _relative_noise(samples: Array, sound: Array) -> Array:
    """Noise and fine streaks are stronger behind long paths and near inserts."""
    excess = np.maximum(samples - 1, 0) * sound  # a flaw is dark, and so does not add to this
    usual = float(excess[sound].mean()) + 1e-4
    weights = _blurred(sound, _NOISE_WIDTH)
    local: Array = np.full(samples.shape, usual, np.float32)
    for _ in range(3):  # an inclusion's cells are clipped, and so hardly count
        clipped = np.minimum(excess, _CLIPPED_NOISES * local)
        local = (_blurred(clipped, _NOISE_WIDTH) + _FAR_WEIGHT * usual) / (weights + _FAR_WEIGHT)
    return np.clip(local / np.median(local[sound]), 1, None)
