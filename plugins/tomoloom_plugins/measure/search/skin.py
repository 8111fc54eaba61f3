"""Finds the voxels of cracks that lie just under a face, or within a thin wall.

No valley shows there, since the face's blur darkens one side of the crack. Once `faces` has folded that blur back in,
sound material is 1 up to the face, and the crack is a dim patch.
"""

import numpy as np

from tomoloom import Array, in_parallel, kernel, shares
from tomoloom_plugins.measure.search import faces
from tomoloom_plugins.measure.search.codes import CLEAR, HINT, MATERIAL
from tomoloom_plugins.measure.search.valleys import artifacts_in_hint

# These were set on seeds under 7000 of benchmarks/lot. Depths are shares of the material's level.
_WEAKEST = 0.03
_WEAKEST_SIGMAS = 2.5
_PLAIN = 2.5  # times the least depth that counts
_HALF_DEPTH = 0.55  # of the deepest nearby: where a flaw ends
_NEARBY = 2  # voxels to each side
_FEWEST = 12  # dim voxels nearby. Noise and sharp corners leave fewer
_FEWEST_IF_PLAIN = 30

REACH = faces.REACH + 1 + 2 * _NEARBY
"""How many slices away a voxel's mark may come from: by the folding, the smoothing, and two looks around."""


def mark_skin(
    folded: Array, is_skin: Array, marks: Array, own: slice, layers: Array, factors: Array, cells: Array
) -> None:
    """`folded` is the image without its faces, smoothed. `layers` and `cells` are those of `mark_valleys`."""
    dim = np.zeros(folded.shape, np.uint8)
    near = np.arange(max(own.start - _NEARBY, 0), min(own.stop + _NEARBY, len(folded)))
    in_parallel(lambda some: _mark_dim(folded, is_skin, near[some], layers, factors, cells, dim), shares(len(near)))
    places = np.argwhere(dim[own]) + np.array([own.start, 0, 0])
    _keep_patches(dim, places, marks)


@kernel
def _mark_dim(
    folded: Array, is_skin: Array, slices: Array, layers: Array, factors: Array, cells: Array, dim: Array
) -> None:
    _, ny, nx = folded.shape
    for z in slices:
        for y in range(ny):
            for x in range(nx):
                if not is_skin[z, y, x]:
                    continue
                depth = 1 - folded[z, y, x]
                if depth > _WEAKEST:
                    cell = cells[layers[z], y // factors[1], x // factors[2]]
                    dim[z, y, x] = _mark_of(folded, z, y, x, depth, cell)


@kernel
def _mark_of(folded: Array, z: int, y: int, x: int, depth: float, cell: Array) -> int:
    sigma, _, streaks, cone = cell
    least = max(_WEAKEST_SIGMAS * sigma, _WEAKEST)
    if depth <= least + artifacts_in_hint(streaks, cone):
        return MATERIAL
    for value in _nearby(folded, z, y, x).flat:
        if depth < _HALF_DEPTH * (1 - value):
            return MATERIAL
    return CLEAR if depth > _PLAIN * least + streaks + cone else HINT


@kernel
def _keep_patches(dim: Array, places: Array, marks: Array) -> None:
    for z, y, x in places:
        count = 0
        for mark in _nearby(dim, z, y, x).flat:
            count += mark != MATERIAL
        if count >= _FEWEST and marks[z, y, x] == MATERIAL:
            marks[z, y, x] = dim[z, y, x] if count >= _FEWEST_IF_PLAIN else HINT


@kernel
def _nearby(image: Array, z: int, y: int, x: int) -> Array:
    end = _NEARBY + 1
    return image[max(z - _NEARBY, 0) : z + end, max(y - _NEARBY, 0) : y + end, max(x - _NEARBY, 0) : x + end]
