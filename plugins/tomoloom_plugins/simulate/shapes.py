"""Solids whose attenuations add up: their exact line integrals, and their share of each voxel."""

from typing import Literal

import numpy as np
from numba import uint64

from tomoloom import Array, Geometry, Grid, in_parallel, inlined, kernel, shares

_RADII, _TURN, _IS_CYLINDER, _VALUE, MATERIAL = 3, 6, 7, 8, 9
FIELDS = 10
_SAMPLES = 4  # along each edge of a voxel
_Frame = tuple[float, float, float, float, float]


def solid(
    center: tuple[float, float, float],
    radii: tuple[float, float, float],
    value: float,
    turn_deg: float = 0,
    form: Literal["ellipsoid", "cylinder"] = "ellipsoid",
    material: int = 0,
) -> list[float]:
    """One row of a table of solids. Triples are (x, y, z); a cylinder stands along z."""
    return [*center, *radii, np.radians(turn_deg), form == "cylinder", value, material]


def scaled(solids: list[list[float]], length: float, attenuation: float) -> Array:
    table = np.array(solids, float).reshape(-1, FIELDS)
    table[:, :_TURN] *= length
    table[:, _VALUE] *= attenuation
    return table


def line_integrals(solids: Array, geometry: Geometry) -> Array:
    """Along the ray through the middle of each pixel."""
    data = np.zeros(geometry.shape, np.float32)
    vectors = np.stack([geometry.source, geometry.corner, geometry.u, geometry.v], axis=1)
    box = np.array(list(np.ndindex(2, 2, 2))) * 2 - 1
    corners = solids[:, None, :_RADII] + box * _reach(solids)[:, None]
    shadows = [axis.reshape(len(data), len(solids), 8) for axis in geometry.project(corners.reshape(-1, 3))]
    windows = np.stack([_span(*pair) for pair in zip(shadows, geometry.shape[1:], strict=True)], axis=2)
    beam = float(geometry.beam != "parallel"), float(geometry.beam != "fan")
    in_parallel(lambda views: _project(solids, windows[views], vectors[views], *beam, data[views]), shares(len(data)))
    return data


def rasterize(solids: Array, grid: Grid) -> Array:
    """The mean attenuation in each voxel."""
    image = np.zeros(grid.shape, np.float32)
    origin, voxel = grid.corners[0], np.array(grid.voxel_mm[::-1], float)
    samples = ((np.indices((_SAMPLES,) * 3).reshape(3, -1) + 0.5) / _SAMPLES - 0.5) * voxel[:, None]
    for row, reach in zip(solids, _reach(solids), strict=True):
        ends = (row[:_RADII] + np.array([-reach, reach]) - origin) / voxel
        _add_solid(row, _span(ends.T, np.array(grid.shape[::-1])[:, None]), origin, voxel, samples, image)
    return image


def _reach(solids: Array) -> Array:
    across = solids[:, _RADII : _RADII + 2].max(axis=1)
    return np.c_[across, across, solids[:, _RADII + 2]]


def _span(positions: Array, count: int | Array) -> Array:
    """The start and stop of the cells, out of `count`, that these positions span along their last axis."""
    ends = np.stack([np.floor(positions.min(axis=-1)), np.ceil(positions.max(axis=-1)) + 1], axis=-1)
    return np.clip(ends, 0, count).astype(np.int64)


@inlined
def _frame(solid: Array) -> _Frame:
    return np.cos(solid[_TURN]), np.sin(solid[_TURN]), 1 / solid[_RADII], 1 / solid[_RADII + 1], 1 / solid[_RADII + 2]


@inlined
def _within(frame: _Frame, x: float, y: float, z: float) -> tuple[float, float, float]:
    """A vector in the frame where the solid has radius 1."""
    cos, sin, per_x, per_y, per_z = frame
    return (cos * x + sin * y) * per_x, (cos * y - sin * x) * per_y, z * per_z


@inlined
def _chord(point: tuple[float, float, float], direction: tuple[float, float, float], is_cylinder: bool) -> float:
    """For how long point + t direction is inside the unit sphere or cylinder. Without branches, it vectorizes."""
    (x, y, z), (dx, dy, dz), round_z = point, direction, 1.0 - is_cylinder
    slowness = 1 / (dx * dx + dy * dy + round_z * dz * dz)
    nearest = -(x * dx + y * dy + round_z * z * dz) * slowness
    depth = 1 - (x + nearest * dx) ** 2 - (y + nearest * dy) ** 2 - round_z * (z + nearest * dz) ** 2
    half = np.sqrt(max(depth, 0.0) * slowness)
    if not is_cylinder:
        return 2 * half
    bottom, top = (-1 - z) / dz, (1 - z) / dz
    between_caps = max(min(nearest + half, max(bottom, top)) - max(nearest - half, min(bottom, top)), 0.0)
    return between_caps if abs(dz) >= 1e-12 else 2 * half if abs(z) <= 1 else 0.0


@kernel
def _project(solids: Array, windows: Array, vectors: Array, spreads: float, tilts: float, data: Array) -> None:
    """`spreads` is 0 for a parallel beam, `tilts` is 0 for a fan, and otherwise they are 1."""
    for view in range(len(data)):
        (sx, sy, sz), (cx, cy, cz), (ux, uy, uz), (vx, vy, vz) = vectors[view]
        for index, solid in enumerate(solids):
            frame, value, is_cylinder = _frame(solid), solid[_VALUE], solid[_IS_CYLINDER] > 0
            (first_row, end_row), (first, end) = windows[view, index]
            x0, y0, z0 = solid[0], solid[1], solid[2]
            for row in range(first_row, end_row):
                line = data[view, row, first:end]
                for i in range(len(line)):
                    column = float(np.int32(first + i))
                    x, y, z = cx + column * ux + row * vx, cy + column * uy + row * vy, cz + column * uz + row * vz
                    dx, dy, dz = sx - spreads * x, sy - spreads * y, tilts * (sz - spreads * z)
                    chord = _chord(_within(frame, x - x0, y - y0, z - z0), _within(frame, dx, dy, dz), is_cylinder)
                    line[i] += value * chord * np.sqrt(dx * dx + dy * dy + dz * dz)


@inlined
def _squared_radius(frame: _Frame, is_cylinder: bool, x: float, y: float, z: float) -> float:
    """Under 1 inside the solid."""
    x, y, z = _within(frame, x, y, z)
    return max(x * x + y * y, z * z) if is_cylinder else x * x + y * y + z * z


@kernel
def _add_solid(solid: Array, box: Array, origin: Array, voxel: Array, samples: Array, image: Array) -> None:
    frame, value, is_cylinder = _frame(solid), solid[_VALUE], solid[_IS_CYLINDER] > 0
    blur = 0.87 * voxel.max() / solid[_RADII:_TURN].min()  # how far the radius can vary within a voxel
    inner, outer = max(1 - blur, 0) ** 2, (1 + blur) ** 2
    x0, y0, z0, width = origin[0] - solid[0], origin[1] - solid[1], origin[2] - solid[2], voxel[0]
    for k in range(box[2, 0], box[2, 1]):
        for j in range(box[1, 0], box[1, 1]):
            y, z, line = y0 + j * voxel[1], z0 + k * voxel[2], image[k, j]
            for i in range(uint64(box[0, 0]), uint64(box[0, 1])):
                x = x0 + i * width
                squared = _squared_radius(frame, is_cylinder, x, y, z)
                if squared < inner:
                    line[i] += value
                elif squared <= outer:
                    inside = 0
                    for n in range(_SAMPLES**3):
                        at = x + samples[0, n], y + samples[1, n], z + samples[2, n]
                        inside += _squared_radius(frame, is_cylinder, *at) < 1
                    line[i] += value * inside / _SAMPLES**3
