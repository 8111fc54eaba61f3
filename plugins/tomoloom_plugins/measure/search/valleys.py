"""Finds the voxels of pores and cracks that are too small or thin to be half void.

Such a flaw is a valley: along some line, the image is brighter on both sides of it. An edge's blur and shading are
slopes, and are not. The image is flattened and smoothed, so its sound material is 1.
"""

from itertools import product

import numpy as np

from tomoloom import Array, inlined, kernel
from tomoloom_plugins.measure.prepare.sampling import value_at
from tomoloom_plugins.measure.search.codes import BRIGHT, CLEAR, DENSE, FAINT, HINT, MATERIAL

# These were set on seeds under 3000 of benchmarks/lot. Depths are shares of the material's level.
_WEAKEST_SIGMAS = 2.5
_SHEET_SIGMAS = 3.4  # for the mean over a patch of a crack's plane
_WEAKEST_SHEET = 0.04
_WEAKEST_VOXEL = 0.6  # of the weakest sheet, for one of its voxels
_SLOPE_SIGMAS = 1.5  # so much of a slope may be noise
_HINT_SIGMAS = 2.3
_HINT_CONE = 0.6
_WEAKEST_WIDE = 0.1  # for a valley that only the longer probes see
_PLAIN = 1.4  # times the least depth that counts
_HALF_DEPTH = 0.55  # of the deepest nearby: where a flaw ends
_SLOPE_VOXELS = 1.2  # a hollow surface is a valley as deep as its slope over this length,
_SLOPE_BLURS = 1.5  # or over so many times the blur
_STEEPEST = 0.22  # per voxel: a steeper slope is the surface
_BRIGHTEST_SIDE = 1.03  # the ringing of an edge makes no valley
_WALL_HEIGHT = 0.035
_WALL_SIGMAS = 3
_DENSE_REACH = 2  # voxels
_PATCH_POINTS = 8
_PATCH_RING = 2.2  # its radius, in voxels
_PATCH_IN_A_CUT = (-4, -3, -2, -1, 1, 2, 3, 4)  # there a sheet is a line


def lines(dimensions: int) -> tuple[Array, Array]:
    """The unit vectors along the axes and diagonals, and for each, eight steps across it."""
    moves = [move for move in product((-1, 0, 1), repeat=3) if move > (0, 0, 0)]
    if dimensions == 2:
        moves = [move for move in moves if move[0] == 0]
    along = np.array(moves) / np.linalg.norm(moves, axis=1, keepdims=True)
    across = []
    for unit in along:
        if dimensions == 3:
            _, first, second = np.linalg.svd(unit[None])[2]
            turns = np.arange(_PATCH_POINTS)[:, None] * 2 * np.pi / _PATCH_POINTS
            across.append(_PATCH_RING * (np.cos(turns) * first + np.sin(turns) * second))
        else:
            across.append(np.outer(_PATCH_IN_A_CUT, np.cross(unit, (1, 0, 0))))
    return along.astype(np.float32), np.rint(across).astype(np.int64)


@kernel
def mark_valleys(
    smooth: Array,
    marks: Array,
    slices: Array,
    layers: Array,
    factors: Array,
    cells: Array,
    along: Array,
    across: Array,
    probes: Array,
    blur: float,
) -> None:
    """`layers` gives each slice's layer of cells, and `probes` are (radius, line, axis).

    For each cell, `cells` has the smoothed noise, the depth that it does not reach, and the maps `tolerance`,
    `overlooked` and `cone`.
    """
    _, ny, nx = smooth.shape
    brightest = np.empty(nx, np.float32)
    hollow = max(_SLOPE_VOXELS, _SLOPE_BLURS * blur)
    for z in slices:
        for y in range(ny):
            band = cells[layers[z], y // factors[1]]
            if y % factors[1] == 0:
                for x in range(nx):
                    sigma, spot, _, overlooked, _ = band[x // factors[2]]
                    weakest = max(_WEAKEST_SIGMAS * sigma, _WEAKEST_VOXEL * min(spot, _WEAKEST_SHEET))
                    brightest[x] = 1 - weakest - overlooked
            row = smooth[z, y]
            kinds = marks[z, y]
            for x in range(nx):
                if (row[x] < brightest[x]) & (kinds[x] == MATERIAL):
                    cell = band[x // factors[2]]
                    kinds[x] = _mark_of(smooth, z, y, x, 1 - brightest[x], cell, along, across, probes, hollow)


@inlined
def artifacts_in_hint(overlooked: float, cone: float) -> float:
    """How much of the depth that artifacts may have is passed over, without even a hint."""
    return overlooked + _HINT_CONE * cone


@inlined
def _depth(smooth: Array, z: int, y: int, x: int, probes: Array, radius: int, line: int) -> float:
    dz, dy, dx = probes[radius, line, 0], probes[radius, line, 1], probes[radius, line, 2]
    sides = min(value_at(smooth, z + dz, y + dy, x + dx), value_at(smooth, z - dz, y - dy, x - dx), _BRIGHTEST_SIDE)
    return sides - value_at(smooth, z, y, x)


@inlined
def _mark_of(
    smooth: Array,
    z: int,
    y: int,
    x: int,
    weakest: float,
    cell: Array,
    along: Array,
    across: Array,
    probes: Array,
    hollow: float,
) -> int:
    """By the valley's depth over the least that counts: as a spot, a sheet or a wide hollow, whichever is most."""
    sigma, spot, streaks, overlooked, cone = cell
    tolerance = streaks + cone
    slope_z = (value_at(smooth, z + 1, y, x) - value_at(smooth, z - 1, y, x)) / 2
    slope_y = (value_at(smooth, z, y + 1, x) - value_at(smooth, z, y - 1, x)) / 2
    slope_x = (value_at(smooth, z, y, x + 1) - value_at(smooth, z, y, x - 1)) / 2
    steepness = slope_z**2 + slope_y**2 + slope_x**2
    if steepness > _STEEPEST**2:
        return MATERIAL
    dip = 1 - smooth[z, y, x]
    strength = 0.0
    is_hint = False
    for radius in range(len(probes)):
        best = weakest
        best_line = -1
        for line in range(len(along)):
            depth = min(_depth(smooth, z, y, x, probes, radius, line), dip)
            if depth > best:
                slope_along = slope_z * along[line, 0] + slope_y * along[line, 1] + slope_x * along[line, 2]
                slope_across = np.sqrt(max(steepness - slope_along**2, 0))
                depth -= (1 + radius) * hollow * max(slope_across - _SLOPE_SIGMAS * sigma, 0)
                if depth > best:
                    best = depth
                    best_line = line
        if best_line < 0 or not _is_within_half_depth(smooth, z, y, x, probes, radius, best_line, best):
            continue
        if radius:
            strength = max(strength, best / (max(spot, _WEAKEST_WIDE) + tolerance))
        else:
            sheet = best
            for dz, dy, dx in across[best_line]:
                sheet += _depth(smooth, z + dz, y + dy, x + dx, probes, 0, best_line)
            sheet /= 1 + across.shape[1]
            least_sheet = max(_SHEET_SIGMAS * sigma, _WEAKEST_SHEET) + tolerance
            least_hint = max(_HINT_SIGMAS * sigma, _WEAKEST_SHEET) + artifacts_in_hint(overlooked, cone)
            strength = max(best / (spot + tolerance), sheet / least_sheet)
            is_hint = sheet > least_hint
        if strength > _PLAIN:
            break
    if (strength < 1 and not is_hint) or _is_wall(smooth, z, y, x, probes, sigma):
        return MATERIAL
    if strength < 1:
        return HINT
    return CLEAR if strength > _PLAIN else FAINT


@inlined
def _is_wall(smooth: Array, z: int, y: int, x: int, probes: Array, sigma: float) -> bool:
    """Whether it is dim only because it lies between two voids, which it must not join."""
    darker = smooth[z, y, x] - max(_WALL_HEIGHT, _WALL_SIGMAS * sigma)
    for line in range(probes.shape[1]):
        dz, dy, dx = probes[0, line, 0], probes[0, line, 1], probes[0, line, 2]
        steps = max(abs(dz), abs(dy), abs(dx))
        ahead = behind = np.inf
        for step in range(1, steps + 1):
            k, j, i = step * dz // steps, step * dy // steps, step * dx // steps
            ahead = min(ahead, value_at(smooth, z + k, y + j, x + i))
            behind = min(behind, value_at(smooth, z - k, y - j, x - i))
        if max(ahead, behind) < darker:
            return True
    return False


@inlined
def _is_within_half_depth(
    smooth: Array, z: int, y: int, x: int, probes: Array, radius: int, line: int, depth: float
) -> bool:
    """Whether the valley is not much deeper elsewhere between the probes. Otherwise this is only its blur."""
    dz, dy, dx = probes[radius, line, 0], probes[radius, line, 1], probes[radius, line, 2]
    steps = max(abs(dz), abs(dy), abs(dx))
    lowest = smooth[z, y, x]
    for step in range(1 - steps, steps):
        lowest = min(lowest, value_at(smooth, z + step * dz // steps, y + step * dy // steps, x + step * dx // steps))
    return depth >= _HALF_DEPTH * (depth + smooth[z, y, x] - lowest)


@kernel
def mark_dense(smooth: Array, marks: Array, slices: Array) -> None:
    """Of the bright voxels, those that are at least half as bright as the brightest nearby."""
    _, ny, nx = smooth.shape
    for z in slices:
        for y in range(ny):
            for x in range(nx):
                if marks[z, y, x] == BRIGHT:
                    peak = smooth[z, y, x]
                    for dz in range(-_DENSE_REACH, _DENSE_REACH + 1, _DENSE_REACH):
                        for dy in range(-_DENSE_REACH, _DENSE_REACH + 1, _DENSE_REACH):
                            for dx in range(-_DENSE_REACH, _DENSE_REACH + 1, _DENSE_REACH):
                                peak = max(peak, value_at(smooth, z + dz, y + dy, x + dx))
                    if smooth[z, y, x] - 1 >= (peak - 1) / 2:
                        marks[z, y, x] = DENSE
