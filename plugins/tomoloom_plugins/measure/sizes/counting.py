"""The loops that count a piece's voxels and faces, and those of the part."""

import numpy as np

from tomoloom import Array, kernel
from tomoloom_plugins.measure.search.codes import AIR, BRIGHT, COUNT, DENSE, MATERIAL, UNSEEN, VOID

TO_AIR = 3
TO_PADDING = 4
TO_DENSE = 5
"""Columns of a piece's faces. The first three are those on the material, across z, y and x."""
_SIDES = np.array([(-1, 0, 0), (1, 0, 0), (0, -1, 0), (0, 1, 0), (0, 0, -1), (0, 0, 1)])


@kernel
def marks_and_faces(marks: Array, first_slice: int, places: Array, pieces: Array, count: int) -> tuple[Array, Array]:
    """For each piece, how many of its voxels have each mark, and how many of their faces lie on what."""
    nz, ny, nx = marks.shape
    by_mark = np.zeros((count, COUNT), np.int64)
    faces = np.zeros((count, 6), np.int64)
    for run, (level, y, start, stop) in enumerate(places):
        z = level - first_slice
        for x in range(start, stop):
            own = marks[z, y, x]
            by_mark[pieces[run], own] += 1
            for side in range(len(_SIDES)):
                axis = side // 2
                k = z + _SIDES[side, 0]
                j = y + _SIDES[side, 1]
                i = x + _SIDES[side, 2]
                if not (0 <= k < nz and 0 <= j < ny and 0 <= i < nx):
                    continue
                other = marks[k, j, i]
                if other == MATERIAL or (other == BRIGHT and own == DENSE):
                    faces[pieces[run], axis] += 1
                elif other == AIR and (own >= VOID or own == DENSE):
                    faces[pieces[run], TO_AIR] += 1
                elif other == UNSEEN:
                    faces[pieces[run], TO_PADDING] += 1
                elif other in (BRIGHT, DENSE) and own != DENSE:
                    faces[pieces[run], TO_DENSE] += 1
    return by_mark, faces


@kernel
def count_in_cells(mask: Array, skipped: int, cell: Array) -> Array:
    """The first `skipped` slices of the first layer of cells lie before the mask."""
    nz, ny, nx = mask.shape
    depth, height, width = cell
    counts = np.zeros(((nz + skipped - 1) // depth + 1, (ny - 1) // height + 1, (nx - 1) // width + 1), np.int32)
    columns = np.empty(nx, np.int32)
    for z in range(nz):
        for band in range(counts.shape[1]):
            columns[:] = 0
            for row in mask[z, band * height : (band + 1) * height]:
                for x in range(nx):
                    columns[x] += row[x]
            for place in range(counts.shape[2]):
                for x in range(place * width, min((place + 1) * width, nx)):
                    counts[(z + skipped) // depth, band, place] += columns[x]
    return counts


@kernel
def count_bits(bits: Array, places: Array, first_slice: int, pieces: Array, counts: Array) -> None:
    """Adds to each piece's row, for each bit, how many of its voxels have it set."""
    for run, (z, y, start, stop) in enumerate(places):
        for x in range(start, stop):
            value = np.uint64(bits[z - first_slice, y, x])
            for bit in range(counts.shape[1]):
                counts[pieces[run], bit] += np.int64((value >> np.uint64(bit)) & np.uint64(1))


@kernel
def reaches(places: Array, order: Array, ends: Array, directions: Array, is_kept: Array) -> tuple[Array, Array]:
    """How far each piece reaches. `order` sorts the runs by piece.

    First come the ends along each direction, of the pieces that are kept. Then come the widths of all pieces: along
    each axis, and the greatest in any direction.
    """
    along_z, along_y, along_x = directions
    size = len(along_z)
    kept = np.empty((is_kept.sum(), 2, size), np.float32)
    widths = np.empty((len(is_kept), 4), np.float32)
    low = np.empty(size, np.float32)
    high = np.empty(size, np.float32)
    count = 0
    for piece in range(len(is_kept)):
        low[:] = 1e30
        high[:] = -1e30
        for run in order[ends[piece] : ends[piece + 1]]:
            z = np.float32(places[run, 0])
            y = np.float32(places[run, 1])
            first = np.float32(places[run, 2])
            last = np.float32(places[run, 3] - 1)
            for d in range(size):
                line = z * along_z[d] + y * along_y[d]
                one = line + first * along_x[d]
                other = line + last * along_x[d]
                low[d] = min(low[d], one, other)
                high[d] = max(high[d], one, other)
        widest = np.float32(0)
        for d in range(size):
            widest = max(widest, high[d] - low[d])
        widths[piece, 3] = widest
        for axis in range(3):
            widths[piece, axis] = high[axis] - low[axis]
        if is_kept[piece]:
            kept[count, 0] = low
            kept[count, 1] = high
            count += 1
    return kept, widths
