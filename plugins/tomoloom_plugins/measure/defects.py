"""From the sums around each void to its size and shape, with their errors. Volumes are in voxels until the end."""

from dataclasses import dataclass, fields, replace
from math import hypot, sqrt
from typing import Self

import numpy as np

from tomoloom import Z_90, Array, Grid
from tomoloom_plugins.measure.apertures import COUNTS, FACES, HAZE, SPOTS, SQUARES, SUMS
from tomoloom_plugins.measure.contrast import Contrast, dimensions_of
from tomoloom_plugins.measure.pores import Pores
from tomoloom_plugins.measure.spacing import distances

# Standard errors that no number of pores averages out, set on simulated parts.
_OF_CONTRAST = 0.018  # of the volume
_OF_SMALL_PORES = 0.018  # voxels along the edge, for each voxel of blur
_OF_LABELS = 0.15  # voxels along the edge, when there are only labels
_OF_RESTORATION = 0.1  # of what it changed
_OF_SHADING = 55  # a hardened beam takes far more from a pore's contrast than from the material's level
_OF_NO_SHELL = 0.03  # of the material's level, where it is not seen nearby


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


def volumes(sums: Array, contrast: Contrast, slices: int, restored: bool, missing_views: float = 0) -> Volumes:
    """The images are the one to measure, then the one that it was restored from, if any, and then the draws."""
    core, band, shell = sums[:, COUNTS].T[:, :, None]
    in_core, in_band, in_shell = sums[:, SUMS].reshape(len(sums), sums[:, SUMS].shape[1] // 3, 3).transpose(2, 0, 1)
    # Where a void has little core or shell, the levels of the whole image take over.
    material, void = (in_shell + 4) / (shell + 4), in_core / (core + 30 + (contrast.noise / 0.03) ** 2)
    step = np.maximum(material - void, 0.2)
    each = core + np.clip((band * material - in_band) / step, 0, band)
    value, draws, (core, band, shell) = each[:, 0], each[:, 1 + restored :], (core[:, 0], band[:, 0], shell[:, 0])

    # The shell shows how much noisier than usual the place is, and whether its material is uneven.
    usual = contrast.noise**2 + 1e-12
    local = np.maximum(sums[:, SQUARES] - in_shell[:, 0] ** 2 / np.maximum(shell, 1) + 20 * usual, 0) / (shell + 20)
    averaged = (8 / 3) ** 2 * {1: 1, 2: 1.6}.get(slices, 8 / 3)  # voxels, by the smoothing
    power = contrast.smooth_noise**2 * averaged * np.clip(local / usual, 0.7, 2)
    uneven = np.maximum(local - 1.5 * usual, 0)
    noise = np.sqrt(power * band * (1 + band / (shell + 4 + band / 4)) + uneven * (0.1 * band) ** 2) / step[:, 0]

    edge = 2 / 3 * sums[:, FACES].sum(axis=1)
    hardening = min(_OF_SHADING * max(contrast.shading - 0.01, 0), 0.7)  # a cone beam alone shades by 1%
    biases = [
        (value - core) * hypot(_OF_CONTRAST, contrast.defect_doubt, hardening / 8) + value * missing_views / 2,
        edge * (_OF_SMALL_PORES * contrast.blur if contrast.is_gray else _OF_LABELS),
        _OF_RESTORATION * np.abs(value - each[:, int(restored)]),
        _OF_NO_SHELL * contrast.is_gray * (band - value + core) * band / (band + 20 * shell + 1),
    ]
    draws = draws - draws.sum(axis=1, keepdims=True) / max(draws.shape[1], 1)
    return Volumes(value, noise, np.linalg.norm(biases, axis=0), hardening * (value - core), draws)


def equivalent_diameter(voxels: Array | float, grid: Grid) -> Array:
    """Of the sphere or, in a cut, the disc of that volume."""
    if dimensions_of(grid.shape) == 3:
        return np.cbrt(6 / np.pi * np.prod(grid.voxel_mm) * np.maximum(voxels, 0))
    return np.sqrt(4 / np.pi * np.prod(grid.voxel_mm[1:]) / grid.shape[0] * np.maximum(voxels, 0))


def _roundness(voxels: Array, faces: Array, grid: Grid) -> Array:
    """The surface of the sphere of that volume, over the surface that the faces show by Crofton's formula."""
    diameter, voxel = equivalent_diameter(voxels, grid), np.array(grid.voxel_mm)
    if dimensions_of(grid.shape) == 3:
        round_surface, surface = np.pi * diameter**2, 2 / 3 * faces @ (voxel.prod() / voxel)
    else:
        round_surface, surface = np.pi * diameter, np.pi / 4 * faces[:, 1:] @ voxel[:0:-1] / grid.shape[0]
    return round_surface / np.maximum(surface, 1e-30)


@dataclass(frozen=True)
class Defects:
    """The closed ones first, and then the largest."""

    volume: Volumes
    columns: dict[str, Array]
    """Lengths are in the grid's unit."""
    points: Array
    owners: Array
    """The defect of each point."""
    part_of_outside: float
    """The volume of the wide stretches that turned out to be no pores."""


def defects(pores: Pores, volume: Volumes, false_spots: int, limit: float, least: float, grid: Grid) -> Defects:
    """Without the `false_spots` weakest, which noise explains.

    `limit` is the volume that is just detected. A defect under the equivalent diameter `least` is no one's neighbor.
    """
    table, faces = pores.table, pores.table["sums"][:, FACES]
    value, is_open = volume.value, table["open"]
    voxels = np.where(is_open, value, table["voxels"])
    roundness = _roundness(voxels, faces, grid)
    # Air that only an artifact parts from the rest is no pore.
    is_stray = is_open & ((roundness > 2) | (value < 1) | (table["sums"][:, HAZE] > 3 * np.cbrt(value)))
    is_spot = table["sums"][:, SPOTS] >= table["voxels"]
    is_weak = ~is_open & (is_spot | (value < 3 * volume.noise))

    order = np.lexsort([*table["center"].T[::-1].round(6), -value.round(6), is_open])
    weak = order[is_weak[order]][::-1]
    is_false, is_unsure = np.zeros((2, len(value)), bool)
    is_false[weak[:false_spots]] = is_unsure[weak[: false_spots + round(2 + 2.3 * sqrt(false_spots))]] = True
    is_unsure |= is_weak & (value < np.where(is_spot, 2.5, 1) * volume.noise) & (value < 4 * limit)
    rows = order[~(is_stray | is_false | (value <= 0))[order]]

    counts = table["points"][rows]
    owners = np.repeat(np.arange(len(rows)), counts)
    firsts = (np.cumsum(table["points"]) - table["points"])[rows]
    points = pores.points[np.arange(len(owners)) + (firsts - np.cumsum(counts) + counts)[owners]]
    volume, diameter = volume[rows], equivalent_diameter(value[rows], grid)
    # The edge lies as far from the voxels' as the volumes differ.
    shift = diameter - equivalent_diameter(table["voxels"][rows], grid)
    shift = np.where(np.abs(shift) < 1e-9, 0, shift)
    largest = np.where(shift == 0, table["extent"][rows], np.maximum(table["extent"][rows] + shift, diameter))
    is_counted, voxel = (diameter >= least) & ~is_open[rows], np.array(grid.voxel_mm)
    gap = distances(points, owners, points[is_counted[owners]], owners[is_counted[owners]], voxel)
    depth = distances(points, owners, pores.surface, None, voxel)
    columns = {
        "equivalent_diameter": diameter,
        "largest_diameter": largest,
        **dict(zip("zyx", (table["center"][rows] * voxel + grid.corners[0, ::-1]).T, strict=True)),
        "depth": np.where(is_open[rows], 0, depth),
        "gap": gap,
        "sphericity": np.minimum(roundness[rows], 1),
        "open": is_open[rows],
        "faint": is_spot[rows],
        "unsure": is_unsure[rows],
        "region": table["region"][rows],
    }
    return Defects(volume, columns, points, owners, float(value[is_stray].sum()))
