"""Finds sponge and powder: zones that lie well under the sound material's level, on the cells of an overview."""

import numpy as np
from scipy import ndimage

from tomoloom import Array
from tomoloom.materials import eroded, grown
from tomoloom.operators import smoothed

# These were set on seeds under 3000 of benchmarks/lot. Depths are shares of the material's level.
_FAINTEST = 0.07
_SPREADS = 4
_PLAIN = 0.2  # no error of the shading is as deep, so beyond it only noise matters
_SPREADS_IN_NOISE = 1.5
_SCALE_VOXELS = 3.2  # a lone pore of five voxels fills under half of a Gaussian this wide
_CORE_SHARE = 0.55  # of the cells nearby are deep enough
_LEAST_VALID_SHARE = 0.4  # with fewer valid cells nearby, the missing ones count as sound
_SMALLEST_VOXELS = 200
_VOID_DEPTH = 0.8
_WIDE_VOID_VOXELS = 3  # the radius from which a void is one pore, and no part of a sponge
_VOID_BLUR_VOXELS = 2
_ROUNDS_DOWN = 0.3  # cells
_BLURRED_FACE_CELLS = 2.5
_ON_FACE_SHARE = 0.7
_MARGIN = 0.01  # keeps each cell on its own side of 1


def faint_zones(
    flat: Array, within: Array, unclear: Array, scatter: float, tolerance: Array, voxels_per_cell: float
) -> Array:
    """Over 1 in sponge and powder: each cell's depth under the level, over half that of its zone.

    `flat` are the cells' means over their level, and `within` the cells that lie clear of the air. Those that are
    `unclear` lie at inserts or padding. Sound cells stray from the level by `scatter`.
    """
    depth = 1 - flat
    valid = within & ~unclear & ~_wide_voids(depth, voxels_per_cell)
    of_scatter = max(min(_SPREADS * scatter, _PLAIN), _SPREADS_IN_NOISE * scatter)
    is_deep = depth > np.maximum(_FAINTEST + tolerance, np.hypot(of_scatter, tolerance))
    width = max(_SCALE_VOXELS / voxels_per_cell, 1)
    deep_share = _mean_of_valid(is_deep, valid, width, _LEAST_VALID_SHARE)
    cores, _ = ndimage.label(valid & (deep_share > _CORE_SHARE))

    zones = np.zeros(flat.shape, np.float32)
    margin = round(2 * width) + 1
    for number, box in enumerate(ndimage.find_objects(cores), 1):
        box = tuple(slice(max(side.start - margin, 0), side.stop + margin) for side in box)
        core = cores[box] == number
        if np.median(depth[box][core]) > _VOID_DEPTH:  # it is one pore
            continue
        smooth = _mean_of_valid(depth[box], valid[box], width / 2, _LEAST_VALID_SHARE / 2)
        relative = smooth / (np.median(smooth[core]) / 2)
        reach = core | (grown(core, margin - 1) & (relative > 1))
        zone = ndimage.binary_propagation(core, mask=reach)
        if zone.sum() * voxels_per_cell**3 < _SMALLEST_VOXELS or _is_blurred_face(core, within[box]):
            continue
        inside = np.maximum(relative, 1 + _MARGIN)
        beside = grown(zone) * relative.clip(0, 1 - _MARGIN)
        zones[box] = np.maximum(zones[box], np.where(zone, inside, beside))
    return zones


def _wide_voids(depth: Array, voxels_per_cell: float) -> Array:
    radius = int(_WIDE_VOID_VOXELS / voxels_per_cell - _ROUNDS_DOWN)
    blur = max(round(_VOID_BLUR_VOXELS / voxels_per_cell), 1)
    return grown(eroded(depth > _VOID_DEPTH, radius), radius + blur)


def _mean_of_valid(values: Array, valid: Array, width: float, least_weight: float) -> Array:
    weights = valid.astype(np.float32)
    return smoothed(values * weights, width) / np.maximum(smoothed(weights, width), least_weight)


def _is_blurred_face(zone: Array, within: Array) -> bool:
    """Whether it is only a thin layer under a level face. A cone beam blurs those that are off its middle plane."""
    columns = zone.any(axis=0).sum()
    if zone.sum() > _BLURRED_FACE_CELLS * columns:
        return False
    on_top = (zone[:-1] & ~within[1:]).any(axis=0)
    at_bottom = (zone[1:] & ~within[:-1]).any(axis=0)
    return bool((on_top ^ at_bottom).sum() > _ON_FACE_SHARE * columns)
