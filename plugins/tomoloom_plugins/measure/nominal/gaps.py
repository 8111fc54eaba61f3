"""Whether the narrow slits and channels of the nominal are open. They hold no voxel of air, and only dim the image."""

import numpy as np

from tomoloom import Array
from tomoloom.meshes import Gray, Probes

# These were set on the drawn parts of the tests. Lengths are in voxels.
_WIDEST = 4.5  # `Mismatch` finds what fills a wider gap
_ASIDE = np.array([-0.5, 0, 0.5])  # where a gap is sampled, from its designed middle
_OPPOSITE = -np.cos(np.radians(25))  # faces at a wider angle make an edge or a corner, and no wall or gap
_FAINTEST = 0.1  # a gap that dims the image by less is beyond the scan
_CLOSED_UNDER = 0.5  # of the dimming that an open gap has
_PATCH = 1.5  # its radius, in spacings of the probes
_FEWEST_PROBES = 4


def are_opposite(normals: Array, others: Array) -> Array:
    """For each pair of normals, whether their faces are the two sides of a wall or a gap."""
    return np.einsum("ij,ij->i", normals, others) < _OPPOSITE


def dimming(gray: Gray, placed: Probes, gaps_mm: Array) -> Array:
    """How far the middle of the gap before each probe is under the material's level. It is NaN without a narrow gap."""
    narrow = np.flatnonzero(gaps_mm < _WIDEST * gray.voxel)
    normals = placed.normals[narrow]
    middles = placed.points[narrow] + normals * gaps_mm[narrow, None] / 2
    dimmings = np.full(len(placed), np.nan)
    dimmings[narrow] = 1 - gray.profiles(middles, normals, _ASIDE * gray.voxel).min(axis=1)
    return dimmings


def is_any_closed(probes: Probes, dimmings: Array, blur_mm: float, voxel_mm: float) -> bool:
    """An open gap dims the image at least as much as a round channel of its width does."""
    narrow = np.flatnonzero(np.isfinite(dimmings))
    if not len(narrow):
        return False
    normals = probes.normals[narrow]
    widths, opposites = probes.first_hits(probes.points[narrow], normals, False, _WIDEST * voxel_mm)
    if_open = 1 - np.exp(-((widths / 2) ** 2) / (2 * blur_mm**2))
    is_gap = are_opposite(normals, probes.normals[opposites]) & (if_open > _FAINTEST)
    in_gaps = narrow[is_gap]
    columns = np.zeros((len(probes), 2))
    columns[in_gaps] = np.c_[dimmings[in_gaps], if_open[is_gap]]
    seen, expected = probes.sums_around(columns, _PATCH * probes.spacing)[in_gaps].T
    return bool(np.count_nonzero(seen < _CLOSED_UNDER * expected) >= _FEWEST_PROBES)
