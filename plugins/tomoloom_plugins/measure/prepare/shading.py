"""The sound material's level and noise in each cell, and the zones that lie well under that level.

Values are shares of the step from the air to the part. Hardening and scatter shade a place by how much material lies
around it, so the level is fitted to blurred copies of the part's shape. That follows cupping, and not a flaw.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import ndimage

from tomoloom import Array
from tomoloom.materials import eroded, grown, spread
from tomoloom.operators import smoothed
from tomoloom_plugins.measure.prepare.robust import robust_fit, some_of

# These were set on the first 112 parts of benchmarks/lot. Widths are in cells, unless they say otherwise.
_SAMPLES = 20_000
_FEWEST_SAMPLES = 200
_WIDTHS_IN_PLANE = (3, 7, 15, 31)
_WIDTHS_IN_SPACE = (3, 9, 21)
_RIPPLE_WIDTH = 11  # over which what the fit leaves is still taken for shading
_NOISE_WIDTH = 5
_FAINTEST_ZONE = 0.07
_ZONE_SPREADS = 4
_ZONE_SCALE_VOXELS = 3.2  # a lone pore of five voxels fills under half of a Gaussian this wide
_SMALLEST_ZONE_VOXELS = 200
_BLURRED_FACE_CELLS = 2.5
_WIDE_VOID_VOXELS = 3  # the radius from which a void is one pore, and no part of a sponge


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
        level = level.clip(*np.percentile(level.take(places), [0.2, 99.8]).astype(np.float32))
        level = _continued(level, sound)

        residual = means - level
        is_usual = sound & (np.abs(residual) <= max(2.5 * spread(residual.take(places)), 0.02))
        level += _blurred(residual * is_usual, _RIPPLE_WIDTH) / np.maximum(_blurred(is_usual, _RIPPLE_WIDTH), 0.15)
        level = np.maximum(level, 0.3)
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
    near, far = ((_blurred(level * known, width), _blurred(known, width)) for width in (3, 9))
    mean = (near[0] + 0.02 * far[0] + 1e-5 * np.median(level[known])) / (near[1] + 0.02 * far[1] + 1e-5)
    return np.where(known, level, mean)


def _relative_noise(samples: Array, sound: Array) -> Array:
    """Noise and fine streaks are stronger behind long paths and near inserts."""
    excess = np.maximum(samples - 1, 0) * sound  # a flaw is dark, and so does not add to this
    usual = float(excess[sound].mean()) + 1e-4
    weights = _blurred(sound, _NOISE_WIDTH)
    local: Array = np.full(samples.shape, usual, np.float32)
    for _ in range(3):  # an inclusion's cells are clipped, and so hardly count
        local = (_blurred(np.minimum(excess, 6 * local), _NOISE_WIDTH) + 0.02 * usual) / (weights + 0.02)
    return np.clip(local / np.median(local[sound]), 1, None)


def faint_zones(flat: Array, within: Array, shading: Shading, tolerance: Array, voxels_per_cell: float) -> Array:
    """Over 1 in sponge and powder: each cell's depth under the level, over half that of its zone.

    `flat` are the cells' means over their level, and `within` the cells that lie clear of the air and of inserts.
    """
    depth = 1 - flat
    radius = int(_WIDE_VOID_VOXELS / voxels_per_cell - 0.3)
    wide_voids = grown(eroded(depth > 0.8, radius), radius + max(round(2 / voxels_per_cell), 1))
    valid = within & ~wide_voids
    least = np.maximum(_FAINTEST_ZONE, _ZONE_SPREADS * shading.scatter) + tolerance
    width = max(_ZONE_SCALE_VOXELS / voxels_per_cell, 1)
    weights = np.maximum(smoothed(valid.astype(np.float32), width), 0.4)
    share = smoothed((valid & (depth > least)).astype(np.float32), width) / weights
    cores, _ = ndimage.label(valid & (share > 0.55))

    zones = np.zeros(flat.shape, np.float32)
    margin = round(2 * width) + 1
    for number, box in enumerate(ndimage.find_objects(cores), 1):
        box = tuple(slice(max(side.start - margin, 0), side.stop + margin) for side in box)
        core = cores[box] == number
        inside = valid[box].astype(np.float32)
        smooth = smoothed(depth[box] * inside, width / 2) / np.maximum(smoothed(inside, width / 2), 0.2)
        relative = smooth / (np.median(smooth[core]) / 2)
        zone = ndimage.binary_propagation(core, mask=grown(core, margin - 1) & (relative > 1) | core)
        if zone.sum() * voxels_per_cell**3 >= _SMALLEST_ZONE_VOXELS and not _is_blurred_face(core, within[box]):
            zones[box] = np.maximum(
                zones[box], np.where(zone, np.maximum(relative, 1.01), grown(zone) * relative.clip(0, 0.99))
            )
    return zones


def _is_blurred_face(zone: Array, within: Array) -> bool:
    """Whether it is only a thin layer under a level face. A cone beam blurs those that are off its middle plane."""
    columns = zone.any(axis=0).sum()
    if zone.sum() > _BLURRED_FACE_CELLS * columns:
        return False
    on_top = (zone[:-1] & ~within[1:]).any(axis=0)
    at_bottom = (zone[1:] & ~within[:-1]).any(axis=0)
    return bool((on_top ^ at_bottom).sum() > 0.7 * columns)
