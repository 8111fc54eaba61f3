"""The loops over voxels that `measure` needs."""

from typing import Any

import numpy as np

from tomoloom import Array, inlined, kernel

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
def sampled(image: Array, roles: Array, first: int, margin: int, stride: int, deep: int) -> Array:
    """Rows: role, depth under an edge, a coarse cell, value, smoothed value, and both less those a little way off."""
    (nz, ny, nx), side, count = image.shape, max(8, 4 * stride), 0
    rows = np.empty((7, (nz - 2 * margin) * len(range(0, ny, stride)) * len(range(0, nx, stride))))
    for z in range(margin, nz - margin):
        for j in range(0, ny, stride):
            for i in range(0, nx, stride):
                # Each slice has a lattice of its own, lest all meet an upright wall at the same depth.
                y, x = min(j + z % stride, ny - 1), min(i + (3 * z + j // stride) % stride, nx - 1)
                value, smooth = _plain_and_smooth(image, z, y, x)
                ripple, smooth_ripple = value, smooth
                for dy, dx in ((-3, 0), (3, 0), (0, -3), (0, 3)):
                    nearby = _plain_and_smooth(image, z, min(max(y + dy, 0), ny - 1), min(max(x + dx, 0), nx - 1))
                    ripple, smooth_ripple = ripple - nearby[0] / 4, smooth_ripple - nearby[1] / 4
                depth, cell = _depth(roles, z, y, x, deep), (first * ny + y // side) * nx + x // side
                rows[0, count], rows[1, count], rows[2, count] = roles[z, y, x], depth, cell
                rows[3, count], rows[4, count], rows[5, count], rows[6, count] = value, smooth, ripple, smooth_ripple
                count += 1
    return rows


@inlined
def _plain_and_smooth(image: Array, z: int, y: int, x: int) -> tuple[float, float]:
    (nz, ny, nx), total = image.shape, 0.0
    left, middle, right = _within(x - 1, nx), _within(x, nx), _within(x + 1, nx)
    for dz in range(-1, 2):
        for dy in range(-1, 2):
            k, j = _within(z + dz, nz), _within(y + dy, ny)
            total += (2 - abs(dz)) * (2 - abs(dy)) * (image[k, j, left] + 2 * image[k, j, middle] + image[k, j, right])
    return np.float64(image[z, y, x]), total / 64


@inlined
def _depth(roles: Array, z: int, y: int, x: int, deep: int) -> int:
    """The fewest steps along an axis to two voxels of another role, since a speck of noise is no edge."""
    (nz, ny, nx), own, before = roles.shape, roles[z, y, x], 0
    for step in range(1, deep + 1):
        differs = 0
        for move in (-step, step):
            along_z, along_y = roles[_within(z + move, nz), y, x], roles[z, _within(y + move, ny), x]
            differs = differs << 3 | (along_z != own) << 2 | (along_y != own) << 1
            differs |= roles[z, y, _within(x + move, nx)] != own
        if differs & before:
            return step - 1
        before = differs
    return deep


@inlined
def _within(index: int, size: int) -> Any:
    """Unsigned, which spares the test for a negative index."""
    return np.uint64(min(max(index, 0), size - 1))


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
    nz, ny, nx = smooth.shape
    reach, around, least = probes.max(), np.empty(len(probes), np.float32), np.float32(hint / 2)
    signs = np.zeros(max(nx - 2 * reach, 0), np.uint8)
    for z in slices:
        for y in range(reach, ny - reach):
            # A first test without branches: an extreme along each axis, with a rise on some side of x and of y.
            line, row, kinds = smooth[z, y], smooth[z, y, reach:], marks[z, y, reach:]
            south, north = smooth[z, y - 1, reach:], smooth[z, y + 1, reach:]
            below, above = smooth[max(z - 1, 0), y, reach:], smooth[min(z + 1, nz - 1), y, reach:]
            for i in range(len(signs)):
                signs[i] = 3 * (kinds[i] == MATERIAL)
            _keep_extremes(signs, row, line[reach - 1 :], line[reach + 1 :], line, line[2 * reach :], least)
            _keep_extremes(signs, row, south, north, smooth[z, y - reach, reach:], smooth[z, y + reach, reach:], least)
            _keep_extremes(signs, row, below, above, row, row, np.float32(-1))
            for i in range(len(signs)):
                sign = 1 if signs[i] == 1 else -1
                if signs[i] and _half_rise(smooth, marks, z, y, reach + i, sign, probes, hint):
                    depth = _prominence(smooth, marks, z, y, reach + i, sign, probes, around)
                    if depth > sure:  # far past that, a bright spot is no noise but an inclusion
                        kinds[i] = FAINT if sign > 0 else BRIGHT_SPOT if depth < 1.5 * sure else MATERIAL
                    elif depth > hint:
                        kinds[i] = DIM_SPOT if sign > 0 else PALE_SPOT


@inlined
def _keep_extremes(
    signs: Array, row: Array, before: Array, after: Array, back: Array, ahead: Array, least: float
) -> None:
    """Bit 1 stays set for a dark spot, and bit 2 for a pale one."""
    for i in range(len(signs)):
        value, low, high = row[i], row[i] - least, row[i] + least
        dark = (before[i] >= value) & (after[i] >= value) & ((back[i] > high) | (ahead[i] > high))
        pale = (before[i] <= value) & (after[i] <= value) & ((back[i] < low) | (ahead[i] < low))
        signs[i] &= np.uint8(dark + 2 * pale)


@inlined
def _half_rise(smooth: Array, marks: Array, z: int, y: int, x: int, sign: int, probes: Array, least: float) -> bool:
    """Whether the probes' median can be over `least`, which takes no sorting."""
    votes, center = 0, sign * smooth[z, y, x] + least
    for number in range(len(probes)):
        k, j, i = (
            _within(z + probes[number, 0], len(smooth)),
            np.uint64(y + probes[number, 1]),
            np.uint64(x + probes[number, 2]),
        )
        votes += (marks[k, j, i] < VOID) * (marks[k, j, i] != FOREIGN) * (2 * (sign * smooth[k, j, i] > center) - 1)
    return votes >= 0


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
def count_faces(edge: Array, zone: Array, owner: Array, steps: Array, owners: int) -> Array:
    """Each owner's faces on the material across z, y and x, and its faint voxels."""
    counts = np.zeros((owners, 4))
    for index in edge:
        for axis, step in enumerate((steps[0], steps[1], 1)):
            counts[owner[index], axis] += int(zone[index - step] == MATERIAL) + int(zone[index + step] == MATERIAL)
        counts[owner[index], 3] += zone[index] == FAINT
    return counts


def spread(front: Array, offsets: Array, zone: Array, old: int, new: int, owner: Array) -> Array:
    """One step of a flood: the neighbors in zone `old` become `new`. They inherit their owner, if there are owners."""
    parts, done = [front[:0]], 0
    while done < len(front):
        reached = np.empty(2 * (len(front) - done) + len(offsets), np.int64)
        done, count = _spread_while_room(front, done, offsets, zone, old, new, owner, reached)
        parts.append(reached[:count])
    return np.concatenate(parts) if len(parts) > 2 else parts[-1]


@kernel
def _spread_while_room(
    front: Array, done: int, offsets: Array, zone: Array, old: int, new: int, owner: Array, reached: Array
) -> tuple[int, int]:
    count = 0
    while done < len(front) and count + len(offsets) <= len(reached):
        index, before, done = front[done], count, done + 1
        for offset in offsets:  # without a branch, which could not be predicted
            reached[np.uint64(count)] = index + offset
            count += zone[np.uint64(index + offset)] == old
        for found in range(before, count):
            zone[np.uint64(reached[found])] = new
            if len(owner):
                owner[np.uint64(reached[found])] = owner[index]
    return done, count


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
