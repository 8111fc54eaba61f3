"""Finds the voxels of cracks that lie just under a face, or within a thin wall.

No valley shows there, since the face's blur darkens one side of the crack. Once `faces` has folded that blur back in,
sound material is 1 up to the face, and the crack is a dim patch.
"""

from math import ceil

import numpy as np

from tomoloom import Array, in_parallel, kernel, shares
from tomoloom.materials import grown
from tomoloom_plugins.measure.prepare import faces
from tomoloom_plugins.measure.prepare.contrast import Contrast
from tomoloom_plugins.measure.prepare.maps import ENCLOSED, Maps
from tomoloom_plugins.measure.search.codes import CLEAR, HINT, MATERIAL
from tomoloom_plugins.measure.search.valleys import artifacts_in_hint

# These were set on seeds under 7000 of benchmarks/lot. Depths are shares of the material's level.
_WEAKEST = 0.03  # the folding leaves nearly as much in the wall of a bore
_WEAKEST_SIGMAS = 2.5
_OVER_USUAL = 2  # times the depth of sound skin, beyond its noise
_WIDEST_BLUR = 1.3  # voxels. Some of a wider blur lies beyond the folding,
_LEFT_PER_BLUR = 0.15  # which leaves this depth for each voxel more
_PLAIN = 2.5  # times the least depth that counts
_HALF_DEPTH = 0.55  # of the deepest nearby: where a flaw ends
_NEARBY = 2  # voxels to each side
_FEWEST = 12  # dim voxels nearby. Noise and sharp corners leave fewer
_FEWEST_IF_PLAIN = 30

MARGIN = 1 + 2 * _NEARBY
"""How many folded slices away a voxel's mark may come from: by the smoothing, and two looks around."""


def mark_skin(
    folded: Array, is_skin: Array, marks: Array, own: slice, layers: Array, maps: Maps, contrast: Contrast
) -> None:
    """`folded` is the image without its faces, smoothed. `layers` gives each slice's layer of cells."""
    least = _least_depths(maps, contrast)
    cells = np.stack([least, maps.tolerance, maps.overlooked, maps.cone], axis=-1, dtype=np.float32)
    dim = np.zeros(folded.shape, np.uint8)
    near = np.arange(max(own.start - _NEARBY, 0), min(own.stop + _NEARBY, len(folded)))

    def mark(some: slice) -> None:
        _mark_dim(folded, is_skin, near[some], layers, maps.factors, cells, dim)

    in_parallel(mark, shares(len(near)))
    _keep_patches(dim, own.start, own.stop, marks)


def _least_depths(maps: Maps, contrast: Contrast) -> Array:
    """In each cell, the depth that noise and the folding itself do not reach. A cavity's own skin is left out."""
    sigma = contrast.smooth_noise * maps.noise
    of_noise = np.maximum(_WEAKEST_SIGMAS * sigma, _WEAKEST + sigma)
    usual = max(contrast.skin_depth - contrast.smooth_noise, 0)
    of_folding = _LEFT_PER_BLUR * max(contrast.blur - _WIDEST_BLUR, 0) + _OVER_USUAL * usual
    near_cavity = grown(maps.place == ENCLOSED, ceil(faces.INWARD / maps.factors[2]))
    return np.where(near_cavity, np.inf, of_noise + of_folding + maps.level_face)


@kernel
def _mark_dim(
    folded: Array, is_skin: Array, slices: Array, layers: Array, factors: Array, cells: Array, dim: Array
) -> None:
    _, ny, nx = folded.shape
    for z in slices:
        for y in range(ny):
            for x in range(nx):
                if is_skin[z, y, x] and folded[z, y, x] < 1 - _WEAKEST:
                    dim[z, y, x] = _mark_of(folded, z, y, x, cells[layers[z], y // factors[1], x // factors[2]])


@kernel
def _mark_of(folded: Array, z: int, y: int, x: int, cell: Array) -> int:
    least, streaks, overlooked, cone = cell
    depth = 1 - folded[z, y, x]
    if depth <= least + artifacts_in_hint(overlooked, cone):
        return MATERIAL
    for value in _nearby(folded, z, y, x).flat:
        if depth < _HALF_DEPTH * (1 - value):
            return MATERIAL
    return CLEAR if depth > _PLAIN * least + streaks + cone else HINT


@kernel
def _keep_patches(dim: Array, first: int, end: int, marks: Array) -> None:
    _, ny, nx = dim.shape
    for z in range(first, end):
        for y in range(ny):
            for x in range(nx):
                if dim[z, y, x] == MATERIAL or marks[z, y, x] != MATERIAL:
                    continue
                count = 0
                for mark in _nearby(dim, z, y, x).flat:
                    count += mark != MATERIAL
                if count >= _FEWEST:
                    marks[z, y, x] = dim[z, y, x] if count >= _FEWEST_IF_PLAIN else HINT


@kernel
def _nearby(image: Array, z: int, y: int, x: int) -> Array:
    end = _NEARBY + 1
    return image[max(z - _NEARBY, 0) : z + end, max(y - _NEARBY, 0) : y + end, max(x - _NEARBY, 0) : x + end]
