"""From the sums around each void to the volume that it lacks, with its errors. Volumes are in voxels."""

from dataclasses import dataclass, fields, replace
from math import hypot, sqrt
from typing import Self

import numpy as np

from tomoloom import Z_90, Array, Grid
from tomoloom_plugins.measure.phase import dimensions_of
from tomoloom_plugins.measure.prepare.contrast import Contrast

SURFACE_PER_FACE = 2 / 3  # Crofton's formula, for faces across three axes

# Standard errors that no number of pores averages out. They were set on the castings of benchmarks/decisions.py.
_OF_CONTRAST = 0.018  # of the volume
_OF_SMALL_PORES = 0.018  # voxels along the edge, for each voxel of blur
_OF_LABELS = 0.15  # voxels along the edge, when there are only labels
_OF_RESTORATION = 0.1  # of what it changed
_OF_STRAIGHTENING = 0.018  # of the volume, after a correction for beam hardening
_OF_NO_SHELL = 0.03  # of the material's level, where it is not seen nearby
_OF_UNEVEN_SHELL = 0.1  # of the shell's excess spread
# A hardened beam takes far more from a pore's contrast than from the material's level.
_LOSS_PER_SHADING = 25
_CONE_SHADING = 0.01  # what a cone beam alone makes
_SHADING_AFTER_CHECK = 0.025
_MOST_LOSS = 0.7
# How many voxels of the whole image's levels and noise each void is lent, for when it has few of its own.
_LENT_SHELL = 4
_LENT_CORE = 30
_LENT_NOISE = 20
_LENT_PER_NOISE = 0.03  # a noise of this size lends the core one more voxel, and twice as much four
_SHELL_PER_BAND = 20  # one voxel of the shell shows the level for so many of the band
_LOSS_SIGMAS = 8  # the possible loss, in standard errors of the contrast
_LOCAL_NOISE = (0.7, 2)  # the range of a place's variance, over the usual one
_UNEVEN_FROM = 1.5  # times the usual variance
_LEAST_STEP = 0.2
_SMOOTHED_VOXELS = 8 / 3  # how many independent voxels the weights 1, 2, 1 average along one axis
_SMOOTHED_SLICES = {1: 1, 2: 1.6}  # the same along z, in a volume of so few slices


@dataclass(frozen=True)
class Conditions:
    """What, beside the image's contrast, decides how well a volume is known."""

    slices: int
    has_unrestored: bool
    """The second image is the one that a prior gave."""
    missing_views: float
    """The share of a half turn that the scan lacks."""
    shading: float
    is_checked: bool
    """The data were at hand, so beam hardening would have been found."""
    is_straightened: bool
    """The data were corrected for beam hardening."""


@dataclass(frozen=True)
class Volumes:
    value: Array
    noise: Array
    """The standard error that is independent from void to void."""
    bias: Array
    """The standard error that all share."""
    shortfall: Array
    """How much more it may be, if the beam hardened."""
    draws: Array
    """Each void's volume in each of the posterior's draws, less their mean."""

    @property
    def margin(self) -> Array:
        return Z_90 * np.hypot(np.sqrt(np.maximum(self.noise**2, _variance(self.draws))), self.bias)

    def margin_of(self, weights: Array) -> float:
        """Of a weighted sum. The draws know how the errors of neighbors go together."""
        variance = max(np.sum((weights * self.noise) ** 2), _variance(weights @ self.draws))
        return Z_90 * sqrt(variance + (weights @ self.bias) ** 2)

    def __getitem__(self, rows: Array) -> Self:
        return replace(self, **{field.name: getattr(self, field.name)[rows] for field in fields(self)})


def _variance(deviations: Array) -> Array:
    return np.sum(deviations**2, axis=-1) / max(deviations.shape[-1] - 1, 1)


def volumes(moments: Array, surface: Array, contrast: Contrast, conditions: Conditions) -> Volumes:
    """`moments` are (void, image, zone, moment). After the image to measure may come the unrestored one, and draws."""
    core, band, shell = moments[:, 0, :, 0].T
    in_core, in_band, in_shell = moments[..., 1].transpose(2, 1, 0)
    material = (in_shell + _LENT_SHELL) / (shell + _LENT_SHELL)
    void = in_core / (core + _LENT_CORE + (contrast.noise / _LENT_PER_NOISE) ** 2)
    step = np.maximum(material - void, _LEAST_STEP)
    in_each_image = core + np.clip((band * material - in_band) / step, 0, band)
    value = in_each_image[0]
    blurred = value - core

    harmless = _SHADING_AFTER_CHECK if conditions.is_checked else _CONE_SHADING
    loss = float(np.clip(_LOSS_PER_SHADING * (conditions.shading - harmless), 0, _MOST_LOSS))
    share_of_volume = conditions.missing_views / 2
    if conditions.is_straightened:
        share_of_volume += _OF_STRAIGHTENING
    share_of_blurred = hypot(_OF_CONTRAST, contrast.defect_error, loss / _LOSS_SIGMAS)
    biases = [blurred * share_of_blurred + value * share_of_volume]
    if contrast.is_gray:
        without_shell = band / (band + _SHELL_PER_BAND * shell + 1)
        biases.append(_OF_SMALL_PORES * contrast.blur * surface)
        biases.append(_OF_NO_SHELL * (band - blurred) * without_shell)
    else:
        biases.append(_OF_LABELS * surface)
    draws = in_each_image[1:]
    if conditions.has_unrestored:
        biases.append(_OF_RESTORATION * np.abs(value - draws[0]))
        draws = draws[1:]
    draws = draws - draws.sum(axis=0) / max(len(draws), 1)
    noise = _noise(moments[:, 0], contrast, conditions.slices) / step[0]
    return Volumes(value, noise, np.linalg.norm(biases, axis=0), loss * blurred, draws.T)


def _noise(moments: Array, contrast: Contrast, slices: int) -> Array:
    """Of the band's sum. The shell shows how much noisier than usual the place is, and how uneven its material."""
    band = moments[:, 1, 0]
    shell, total, squares = moments[:, 2].T
    usual = contrast.noise**2 + 1e-12
    deviations = squares - total**2 / np.maximum(shell, 1)
    local = np.maximum(deviations + _LENT_NOISE * usual, 0) / (shell + _LENT_NOISE)
    along_z = _SMOOTHED_SLICES.get(slices, _SMOOTHED_VOXELS)
    power = contrast.smooth_noise**2 * _SMOOTHED_VOXELS**2 * along_z * np.clip(local / usual, *_LOCAL_NOISE)
    uneven = np.maximum(local - _UNEVEN_FROM * usual, 0)
    of_level = band / (shell + _LENT_SHELL + band / 4)
    return np.sqrt(power * band * (1 + of_level) + uneven * (_OF_UNEVEN_SHELL * band) ** 2)


def equivalent_diameter(voxels: Array | float, grid: Grid) -> Array:
    """Of the sphere or, in a cut, the disc of that volume."""
    if dimensions_of(grid.shape) == 3:
        return np.cbrt(6 / np.pi * np.prod(grid.voxel_mm) * np.maximum(voxels, 0))
    return np.sqrt(4 / np.pi * np.prod(grid.voxel_mm[1:]) / grid.shape[0] * np.maximum(voxels, 0))
