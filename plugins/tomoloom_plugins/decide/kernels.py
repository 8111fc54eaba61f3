"""The loops over voxels that `measure` needs."""

import numpy as np

from tomoloom import Array
from tomoloom.operators.jit import inlined, kernel

# What the labels make of a voxel.
HOST, DEFECT, OTHER = range(3)
# What `mark` makes of it. The three spots are material too, and all from FAINT up are part of a defect.
MATERIAL, DIM_SPOT, PALE_SPOT, BRIGHT_SPOT, FOREIGN, FAINT, VOID, WIDE = range(8)
# Where it lies around a defect.
CORE, BAND, SHELL = range(8, 11)


@kernel
def smoothed(image: Array, offset: float, scale: float) -> Array:
    """(image - offset) * scale, under the weights 1, 2, 1 along each axis."""
    nz, ny, nx = image.shape
    result, plane, line = np.empty_like(image), np.empty_like(image[0]), np.empty(nx + 2, np.float32)
    gain, shift = np.float32(scale / 64), np.float32(offset * scale)
    for z in range(nz):
        below, level, above = image[max(z - 1, 0)], image[z], image[min(z + 1, nz - 1)]
        for y in range(ny):
            for x in range(nx):
                plane[y, x] = (below[y, x] + above[y, x]) + (level[y, x] + level[y, x])
        for y in range(ny):
            before, row, after, out = plane[max(y - 1, 0)], plane[y], plane[min(y + 1, ny - 1)], result[z, y]
            for x in range(nx):
                line[x + 1] = (before[x] + after[x]) + (row[x] + row[x])
            line[0], line[nx + 1] = line[1], line[nx]
            for x in range(nx):
                out[x] = ((line[x] + line[x + 2]) + (line[x + 1] + line[x + 1])) * gain - shift
    return result


@kernel
def mark(smooth: Array, roles: Array, gate: float, floor: float, wide: float, ceiling: float) -> Array:
    """A defect's voxel has to be under the gate, and any voxel under the floor is one."""
    marks = np.empty(smooth.size, np.uint8)
    values, kinds = smooth.ravel(), roles.ravel()
    for index in range(len(marks)):
        value, role = values[index], kinds[index]
        inside = ((role == DEFECT) & ~(value > gate)) | (value < floor)
        solid = FOREIGN if (role == OTHER) | (value > ceiling) else MATERIAL
        marks[index] = (WIDE if value < wide else VOID) if inside else solid
    return marks.reshape(smooth.shape)


@kernel
def mark_spots(smooth: Array, marks: Array, probes: Array, slices: Array, hint: float, sure: float) -> None:
    """Finds the dark spots in the material. Noise makes as many bright ones, so those are marked to be counted."""
    _, ny, nx = smooth.shape
    reach, around, least = probes.max(), np.empty(len(probes), np.float32), np.float32(hint / 2)
    signs = np.zeros(max(nx - 2 * reach, 0), np.int8)
    for z in slices:
        for y in range(reach, ny - reach):
            # A first test without branches: an extreme along x and y, with a rise on some side of each.
            row, left, right = smooth[z, y, reach:], smooth[z, y], smooth[z, y, 2 * reach :]
            before, after = smooth[z, y - reach, reach:], smooth[z, y + reach, reach:]
            west, east = smooth[z, y, reach - 1 :], smooth[z, y, reach + 1 :]
            south, north, kinds = smooth[z, y - 1, reach:], smooth[z, y + 1, reach:], marks[z, y]
            for i in range(len(signs)):
                low, high = row[i] - least, row[i] + least
                dark = ((left[i] > high) | (right[i] > high)) & ((before[i] > high) | (after[i] > high))
                dark &= (west[i] >= row[i]) & (east[i] >= row[i]) & (south[i] >= row[i]) & (north[i] >= row[i])
                pale = ((left[i] < low) | (right[i] < low)) & ((before[i] < low) | (after[i] < low))
                pale &= (west[i] <= row[i]) & (east[i] <= row[i]) & (south[i] <= row[i]) & (north[i] <= row[i])
                signs[i] = np.int8(dark) - np.int8(pale)
            for x in range(reach, nx - reach):
                sign = signs[x - reach]
                if sign and kinds[x] == MATERIAL:
                    depth = _prominence(smooth, marks, z, y, x, sign, probes, around)
                    if depth > sure:  # far past that, a bright spot is no noise but an inclusion
                        kinds[x] = FAINT if sign > 0 else BRIGHT_SPOT if depth < 1.5 * sure else MATERIAL
                    elif depth > hint:
                        kinds[x] = DIM_SPOT if sign > 0 else PALE_SPOT


@inlined
def _prominence(smooth: Array, marks: Array, z: int, y: int, x: int, sign: int, probes: Array, around: Array) -> float:
    """How far a local extreme stands out from the median of the probes, which come in opposite pairs."""
    last, center = len(smooth) - 1, sign * smooth[z, y, x]
    for k in range(max(z - 1, 0), min(z + 1, last) + 1):
        for j in range(y - 1, y + 2):
            for i in range(x - 1, x + 2):
                other = sign * smooth[k, j, i]
                is_earlier = 9 * (k - z) + 3 * (j - y) + i - x < 0
                if other < center or (other == center and is_earlier) or marks[k, j, i] >= VOID:
                    return 0.0
    count, flattest, rise, trust = 0, np.inf, 0.0, 1.0
    for number in range(len(probes)):
        k, j, i = min(max(z + probes[number, 0], 0), last), y + probes[number, 1], x + probes[number, 2]
        value = sign * smooth[k, j, i] - center
        if number % 2:  # a streak or an edge is flat along some line
            flattest = min(flattest, max(rise, value))
        rise = value
        if marks[k, j, i] == FOREIGN:  # an inclusion rings
            trust = 0.5
        elif marks[k, j, i] < VOID:
            place, count = count, count + 1
            while place and around[place - 1] > value:
                around[place], place = around[place - 1], place - 1
            around[place] = value
    median = (around[count // 2] + around[(count - 1) // 2]) / 2 if count > 3 else 0.0
    is_ridge = sign < 0 and min(around[1], -center - 1) < median / 2  # the middle of a wall is no bright spot
    return trust * median if flattest > median / 2 and not is_ridge else 0.0


@kernel
def bordering(zone: Array, steps: Array, lowest: int, highest: int, neighbor: int) -> Array:
    """The voxels of a range of zones that have a face on the zone `neighbor`."""
    found, (plane, row) = np.zeros(len(zone), np.bool_), steps
    size = len(zone) - 2 * plane
    out, own, below, above = found[plane:], zone[plane:], zone[0:], zone[2 * plane :]
    back, front, left, right = zone[plane - row :], zone[plane + row :], zone[plane - 1 :], zone[plane + 1 :]
    low, high, other = np.uint8(lowest), np.uint8(highest), np.uint8(neighbor)
    for i in range(size):
        across = (below[i] == other) | (above[i] == other) | (back[i] == other) | (front[i] == other)
        out[i] = (low <= own[i]) & (own[i] <= high) & (across | (left[i] == other) | (right[i] == other))
    return found


@kernel
def spread(front: Array, offsets: Array, zone: Array, old: int, new: int, owner: Array) -> Array:
    """One step of a flood: the neighbors in zone `old` become `new`. They inherit their owner, if there are owners."""
    reached, count = np.empty(2 * len(front) + len(offsets), np.int64), 0
    for index in front:
        if count + len(offsets) > len(reached):
            reached = np.concatenate((reached, reached))
        for offset in offsets:
            if zone[index + offset] == old:
                zone[index + offset], reached[count] = new, index + offset
                count += 1
                if len(owner):
                    owner[index + offset] = owner[index]
    return reached[:count]


@kernel
def add_moments(values: Array, zone: Array, owner: Array, offset: float, scale: float, moments: Array) -> None:
    """Adds to each owner's count, sum and sum of squares in its core, band and shell. The maps have a margin of 1."""
    for z in range(values.shape[0]):
        for y in range(values.shape[1]):
            row, zones, owners, x = values[z, y], zone[z, y + 1, 1:], owner[z, y + 1, 1:], 0
            while x < len(row):
                kind, piece, start, total, squares = zones[x], owners[x], x, 0.0, 0.0
                while x < len(row) and zones[x] == kind and owners[x] == piece:
                    x += 1
                if piece and kind >= CORE:
                    for number in row[start:x]:
                        value = (number - offset) * scale if abs(number) < np.inf else 0.0
                        total, squares = total + value, squares + value * value
                    sums = moments[piece, kind - CORE]
                    sums[0], sums[1], sums[2] = sums[0] + x - start, sums[1] + total, sums[2] + squares


@kernel
def widths(points: Array, ends: Array, directions: Array, margins: Array) -> Array:
    """The greatest extent of each group of points along any of the directions, each with its margin."""
    result, (dz, dy, dx) = np.zeros(len(ends) - 1), directions
    low, high = np.empty(len(margins)), np.empty(len(margins))
    for group in range(len(result)):
        low[:], high[:] = 1e30, -1e30
        for point in range(ends[group], ends[group + 1]):
            z, y, x = points[point]
            for d in range(len(margins)):
                along = z * dz[d] + y * dy[d] + x * dx[d]
                low[d], high[d] = along if along < low[d] else low[d], along if along > high[d] else high[d]
        for d in range(len(margins)):
            result[group] = max(result[group], high[d] - low[d] + margins[d])
    return result


@kernel
def separations(points: Array, ends: Array, pairs: Array) -> Array:
    """The least distance between the two groups of points of each pair."""
    result = np.full(len(pairs), 1e30)
    for pair in range(len(pairs)):
        a, b = pairs[pair]
        for i in range(ends[a], ends[a + 1]):
            for j in range(ends[b], ends[b + 1]):
                dz, dy, dx = points[i, 0] - points[j, 0], points[i, 1] - points[j, 1], points[i, 2] - points[j, 2]
                result[pair] = min(result[pair], dz * dz + dy * dy + dx * dx)
    return np.sqrt(result)


@kernel
def count_in_cells(mask: Array, skipped: int, cell: Array) -> Array:
    """The first `skipped` slices of the first layer of cells lie before the mask."""
    nz, ny, nx = mask.shape
    counts = np.zeros((-(-(nz + skipped) // cell[0]), -(-ny // cell[1]), -(-nx // cell[2])), np.int64)
    for z in range(nz):
        for y in range(ny):
            row, sums = mask[z, y], counts[(z + skipped) // cell[0], y // cell[1]]
            for x in range(len(sums)):
                sums[x] += row[x * cell[2] : (x + 1) * cell[2]].sum()
    return counts
