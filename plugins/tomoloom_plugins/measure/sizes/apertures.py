"""Sums of the image in and around each piece of a defect.

Blur moves attenuation about, but keeps its sum. So a pore's volume is what is missing from a band that straddles its
edge, plus its core; and a shell around the band shows the material's level there. Each voxel goes to the nearest
void or inclusion, so that neighbors do not count each other.
"""

from collections.abc import Callable

import numpy as np

from tomoloom import Array, kernel, spans
from tomoloom_plugins.measure.floods import bordering, moves_in, spread
from tomoloom_plugins.measure.phase import SLAB
from tomoloom_plugins.measure.search import codes

_SHELL_STEPS = 2
# Where a voxel lies. Inclusions, padding and the air have no owner, but keep the material near them from others.
_MATERIAL, _FOREIGN, _CORE, _BAND, _SHELL = range(5)
_BEYOND = 9
_ZONE_OF_MARK = np.full(codes.COUNT, _FOREIGN, np.uint8)
_ZONE_OF_MARK[codes.MATERIAL] = _MATERIAL
_ZONE_OF_MARK[codes.DIFFUSE : codes.VOID] = _BAND
_ZONE_OF_MARK[codes.VOID :] = _CORE


def halo(aperture: int) -> int:
    """A void this far from a block may compete for a voxel with one inside it."""
    return 2 * (aperture + _SHELL_STEPS)


def moments(
    marks: Array, first_slice: int, owner: Array, count: int, aperture: int, images: list[Callable[[slice], Array]]
) -> Array:
    """(image, piece, zone, moment): the count, the sum and the sum of squares in the core, the band and the shell.

    `marks` start at `first_slice` and include the halo. `owner` has a margin of 1, and is each voxel's piece from 1.
    """
    zone = np.full(owner.shape, _BEYOND, np.uint8)
    _translate(marks, _ZONE_OF_MARK, zone)
    zones = zone.ravel()
    owners = owner.ravel()
    # Steps through faces and through edges take turns, so that a flood is nearly round.
    moves = [moves_in(zone.shape, 1), moves_in(zone.shape, 2)]

    def flood(front: Array, steps: range, old: int, new: int, owners: Array | None) -> Array:
        for step in steps:
            front = spread(front, moves[step % 2], zones, old, new, owners)
        return front

    edge = bordering(zones, zone.shape, (_FOREIGN, _BAND), (_MATERIAL, _MATERIAL))
    inner = bordering(zones, zone.shape, (_CORE, _CORE), (_BAND, _BAND))
    inner = np.r_[inner, edge[zones[edge] == _CORE]]
    zones[inner] = _BAND
    flood(inner, range(aperture - 1), _CORE, _BAND, None)
    band = flood(edge, range(aperture), _MATERIAL, _BAND, owners)
    flood(band, range(aperture, aperture + _SHELL_STEPS), _MATERIAL, _SHELL, owners)

    sums = np.zeros((len(images), count + 1, 3, 3))
    for slab in spans(first_slice + len(marks), SLAB)[first_slice // SLAB :]:  # they start where the chunks do
        slab = slice(max(slab.start, first_slice), slab.stop)
        padded = slice(slab.start - first_slice + 1, slab.stop - first_slice + 1)
        if owner[padded].any():
            for image, image_sums in zip(images, sums, strict=True):
                _add_moments(image(slab), zone[padded], owner[padded], image_sums)
    return sums[:, 1:]


@kernel
def _translate(marks: Array, zone_of_mark: Array, zone: Array) -> None:
    for z in range(marks.shape[0]):
        for y in range(marks.shape[1]):
            row = marks[z, y]
            out = zone[z + 1, y + 1, 1:]
            for x in range(len(row)):
                out[x] = zone_of_mark[row[x]]


@kernel
def _add_moments(values: Array, zone: Array, owner: Array, sums: Array) -> None:
    for z in range(values.shape[0]):
        for y in range(values.shape[1]):
            row = values[z, y]
            zones = zone[z, y + 1, 1:]
            owners = owner[z, y + 1, 1:]
            for x in range(len(row)):
                if owners[x] and zones[x] >= _CORE:
                    value = np.float64(row[x])
                    sums[owners[x], zones[x] - _CORE, 0] += 1
                    sums[owners[x], zones[x] - _CORE, 1] += value
                    sums[owners[x], zones[x] - _CORE, 2] += value * value
