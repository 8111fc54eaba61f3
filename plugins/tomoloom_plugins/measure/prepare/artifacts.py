"""How deep the artifacts of a scan may be in each cell, as a share of the material's level."""

from math import ceil

import numpy as np

from tomoloom import Array
from tomoloom.materials import convex_hull, eroded, grown, spread
from tomoloom.operators import smoothed

# These were set on seeds under 3000 of benchmarks/lot.
_BRIGHT_SPREADS = 3.5
_DARK_PER_BRIGHT = 1.5
_BRIGHT_REACH = 2  # cells
_HALO = 0.25  # of an insert's excess, blurred
_HALO_WIDTH = 1.5  # cells
_BAND = 0.06  # of an insert's excess
_BAND_AFTER_CORRECTION = 0.04
_RAYS = 0.008  # of an insert's excess, as is the next
_SHEET = 0.03
_SHEET_REACH = 3  # cells beside an end,
_END_REACH = 3  # and above and below it
_ELONGATED = 2  # the inserts of a slice, taken together
_ABRUPT = 4  # times the least area within that reach
_FEWEST_CELLS = 6
_MOST = 0.8
_OVERLOOKED = 0.25  # of the tolerance
_MOST_OVERLOOKED = 0.06  # a deeper sheet is never passed over, however near to an insert
_HARMLESS_EXCESS = 7  # once corrected, steel in aluminum draws no streak that looks like a crack
_LEFT_BY_CORRECTION = 0.006  # of any more excess
_CONE_REACH = 2  # voxels
_CONE_PER_FACE = 0.4  # for a face as large as the part's section
_SLOPE = 0.15  # a section that changes less is that of a slope
_GOES_ON = 0.05  # of the section
_FULL_CONE_ANGLE = 0.06
_DEEPEST_CONE = 0.1
# These were set on the demo's casting, whose faces are level in a wide cone.
_LEVEL_FACE_REACH = 7  # voxels
_WHOLE_FACE = 0.25  # of the widest section
_DEPTH_PER_RADIAN = 1.2


def streak_maps(flat: Array, sound: Array, dense: Array, is_corrected: bool, angles: Array) -> dict[str, Array]:
    """`flat` are the cells' means over their level. A flaw is only dark, but a dark streak has bright neighbors."""
    usual = _BRIGHT_SPREADS * spread(flat[sound])
    bright = np.where(sound, np.maximum(flat - 1 - usual, 0), 0)
    tolerance = _DARK_PER_BRIGHT * smoothed(grown(bright, _BRIGHT_REACH), 1)
    most_overlooked: Array | float = _MOST_OVERLOOKED
    if dense.any():
        excess = np.where(dense, flat - 1, 0).astype(np.float32)
        if is_corrected:
            left = _LEFT_BY_CORRECTION * max(excess.max() - _HARMLESS_EXCESS, 0)
            most_overlooked = np.minimum(_OVERLOOKED * tolerance + left, _MOST_OVERLOOKED)
        tolerance += _HALO * smoothed(excess, _HALO_WIDTH)
        band = _BAND_AFTER_CORRECTION if is_corrected else _BAND
        usual_excess = np.median(excess[dense])
        tolerance += band * usual_excess * smoothed(_between(dense).astype(np.float32), 1)
        tolerance = np.maximum(
            tolerance, excess.max() * np.maximum(_RAYS * _in_line(dense), _at_level_ends(dense, angles))
        )
    return {
        "tolerance": np.minimum(tolerance, _MOST),
        "overlooked": np.minimum(_OVERLOOKED * tolerance, most_overlooked),
    }


def _between(dense: Array) -> Array:
    """Beam hardening draws dark bands between the dense bodies of each slice."""
    return grown(np.concatenate([convex_hull(plane[None]) for plane in dense]))


def _in_line(dense: Array) -> Array:
    """Rays that graze two inserts draw thin streaks, which go on through the whole slice."""
    in_line = np.zeros(dense.shape, bool)
    places = np.indices(dense.shape[1:]).transpose(1, 2, 0)
    for plane, band in zip(dense, in_line, strict=True):
        if plane.sum() < _FEWEST_CELLS:
            continue
        variances, directions = np.linalg.eigh(np.cov(places[plane].T))
        if variances[1] > _ELONGATED**2 * variances[0]:
            across = places @ directions[:, 0]
            band[:] = (across >= across[plane].min() - 1) & (across <= across[plane].max() + 1)
    return in_line


def _at_level_ends(dense: Array, angles: Array) -> Array:
    """An insert's level end draws a dark sheet beside it, and in a cone beam through the whole slice."""
    area = dense.sum(axis=(1, 2))
    is_end = grown(area, _END_REACH) > _ABRUPT * eroded(area, _END_REACH) + _FEWEST_CELLS
    beside = smoothed(grown(dense, _SHEET_REACH).astype(np.float32), 1)
    return is_end[:, None, None] * _SHEET * np.maximum(beside, np.minimum(angles / _FULL_CONE_ANGLE, 1)[:, None, None])


def cone_map(means: Array, solid: Array, voxels_per_cell: float, angles: Array) -> Array:
    """A cone beam draws a dark and a bright sheet through the part at the height of each level shoulder.

    `angles` are those of the rays through each layer of cells, in radians.
    """
    reach = max(round(_CONE_REACH / voxels_per_cell), 1)
    area = solid.sum(axis=(1, 2))
    goes_on = eroded(area, reach + 1) > _GOES_ON * grown(area, reach + 1)  # at an end face, nothing lies in the sheets
    step = np.where(goes_on, _steps_of_section(means), 0)
    face = grown(step, reach) / np.maximum(area, 1)
    depth = np.clip(_CONE_PER_FACE * (face - _SLOPE), 0, _DEEPEST_CONE) * np.minimum(angles / _FULL_CONE_ANGLE, 1)
    return np.broadcast_to(depth[:, None, None], means.shape)


def level_face_map(means: Array, solid: Array, voxels_per_cell: float, angles: Array) -> Array:
    """A cone beam blurs a level face more on one side than on the other, which leaves the skin under it dim."""
    reach = ceil(_LEVEL_FACE_REACH / voxels_per_cell)
    face = grown(_steps_of_section(means), reach) / max(solid.sum(axis=(1, 2)).max(), 1)
    depth = _DEPTH_PER_RADIAN * angles * np.interp(face, (_SLOPE, _WHOLE_FACE), (0, 1))
    return np.broadcast_to(depth[:, None, None], means.shape)


def _steps_of_section(means: Array) -> Array:
    """How much the material in a layer of cells changes, from the layer before to the one after."""
    mass = np.pad(np.maximum(means, 0).sum(axis=(1, 2)), 1, mode="edge")
    return np.abs(mass[2:] - mass[:-2])
