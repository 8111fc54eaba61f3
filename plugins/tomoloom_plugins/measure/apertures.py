"""Sums of the image in and around each void.

Blur moves attenuation about, but keeps its sum. So a pore's volume is what is missing from a band that straddles its
edge, plus its core; and a shell around the band shows the material's level there. Each voxel goes to the nearest
void or inclusion, so that neighbors do not count each other.
"""

from itertools import product

import numpy as np
import xarray as xr

from tomoloom import Array, spans
from tomoloom.arrays import paint
from tomoloom_plugins.measure import kernels
from tomoloom_plugins.measure.contrast import SLAB, Contrast
from tomoloom_plugins.measure.kernels import BAND, CORE, FAINT, FOREIGN, MATERIAL, SHELL, VOID, WIDE
from tomoloom_plugins.measure.pores import Pieces

_SHELL_STEPS, _RIM_STEPS = 2, 2
_BEYOND = kernels.BRIGHT_SPOT  # a zone that no flood enters
# The columns of a piece's sums. Each image then has three, for the core, the band and the shell.
FACES, SPOTS, HAZE, COUNTS, SQUARES, SUMS = slice(0, 3), 3, 4, slice(5, 8), 8, slice(9, None)


def halo(contrast: Contrast) -> int:
    """A void this far from a block may compete for a voxel with one inside it."""
    return 2 * (contrast.aperture + _SHELL_STEPS + _RIM_STEPS)


def summed(
    marks: Array, first_slice: int, runs: Array, images: list[xr.DataArray], contrast: Contrast, stride: int
) -> Pieces:
    """`marks` start at `first_slice` and include the halo. Without images, the marks stand for one."""
    zone = np.pad(marks, 1, constant_values=_BEYOND)
    for plane in zone[1:-1, 1:-1, 1:-1]:
        plane *= plane >= FOREIGN
    (_, ny, nx), pieces = zone.shape, runs["piece"].max(initial=0) + 1
    owner = np.zeros(zone.shape, np.uint16 if pieces < 2**16 else np.int32)
    zones, owners, steps = zone.ravel(), owner.ravel(), np.array([ny * nx, nx])
    starts = ((runs["z"].astype(np.int64) - first_slice + 1) * ny + runs["y"] + 1) * nx + runs["start"] + 1
    paint(owners, starts, starts + runs["stop"] - runs["start"], runs["piece"].copy())
    # Steps through faces and through edges take turns, so that a flood is nearly round.
    moves = [
        np.array(
            [np.dot(move, (*steps, 1)) for move in product((-1, 0, 1), repeat=3) if 0 < np.abs(move).sum() <= most]
        )
        for most in (1, 2)
    ]

    def flood(front: Array, numbers: range, old: int, new: int, inherit: bool = True) -> Array:
        for number in numbers:
            front = kernels.spread(front, moves[number % 2], zones, old, new, owners if inherit else owners[:0])
        return front

    # A wide stretch takes the gray rim around it, through faces alone, since that is how voids connect.
    rims = [np.flatnonzero(kernels.bordering(zones, steps, WIDE, WIDE, VOID))]
    for _ in range(_RIM_STEPS):
        rims.append(kernels.spread(rims[-1], moves[0], zones, VOID, WIDE, owners))
    gray = np.concatenate(rims[1:])
    front = np.flatnonzero(kernels.bordering(zones, steps, FOREIGN, WIDE, MATERIAL))
    edge = front[owners[front] > 0]
    faces_and_spots = kernels.count_faces(edge, zones, owners, steps, pieces)
    for plane in zone:
        np.maximum(plane, (plane >= FAINT) * np.uint8(CORE), out=plane)
    inner = front[zones[front] == CORE]
    zones[inner] = BAND
    flood(inner, range(contrast.aperture - 1), CORE, BAND, inherit=False)
    band = flood(front, range(contrast.aperture), MATERIAL, BAND)
    flood(band, range(contrast.aperture, contrast.aperture + _SHELL_STEPS), MATERIAL, SHELL)
    haze = np.bincount(owners[gray], zones[gray] == CORE, pieces)  # gray voxels far from any material

    moments = np.zeros((max(len(images), 1), pieces, 3, 3))
    # Slabs start where the stored chunks do.
    for slab in spans(first_slice + len(marks), SLAB)[first_slice // SLAB :]:
        start = max(slab.start, first_slice)
        part = slice(start - first_slice, slab.stop - first_slice)
        if owner[1:][part].any():
            for number, sums in enumerate(moments):
                values = images[number][start : slab.stop].values if images else marks[part] < FAINT
                values = np.ascontiguousarray(values, np.float32)
                kernels.add_moments(values, zone[1:][part], owner[1:][part], contrast.defect, contrast.scale, sums)
    table = np.column_stack([faces_and_spots, haze, moments[0, :, :, 0], moments[0, :, 2, 2], *moments[..., 1]])

    line = edge // nx
    points = [line // ny + first_slice - 1, line - line // ny * ny - 1, edge - line * nx - 1]
    kept = np.flatnonzero(sum((axis // stride * stride == axis).view(np.uint8) for axis in points) >= 2)
    return Pieces(runs, table, np.stack([*(axis[kept] for axis in points), owners[edge[kept]]], 1, dtype=np.int32))
