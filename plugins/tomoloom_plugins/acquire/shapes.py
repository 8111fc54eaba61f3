"""Solids whose attenuations add up: their exact line integrals, and their share of each voxel."""

from typing import Literal

import numpy as np

from tomoloom import Array, Geometry
from tomoloom.operators.geometry import Grid
from tomoloom.operators.jit import inlined, kernel
from tomoloom.operators.threads import in_parallel, shares

_RADII, _TURN, _IS_CYLINDER, _VALUE, MATERIAL = 3, 6, 7, 8, 9
FIELDS = 10
_SAMPLES = 4  # along each edge of a voxel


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
    beam = ("parallel", "fan", "cone").index(geometry.beam)
    in_parallel(lambda views: _project(solids, windows[views], vectors[views], beam, data[views]), shares(len(data)))
    return data


def rasterize(solids: Array, grid: Grid) -> Array:
    """The mean attenuation in each voxel."""
    image = np.zeros(grid.shape, np.float32)
    origin, voxel = grid.corners[0], np.array(grid.voxel_mm[::-1], float)
    for row, reach in zip(solids, _reach(solids), strict=True):
        ends = (row[:_RADII] + np.array([-reach, reach]) - origin) / voxel
        _add_solid(row, _span(ends.T, np.array(grid.shape[::-1])[:, None]), origin, voxel, image)
    return image


def _reach(solids: Array) -> Array:
    across = solids[:, _RADII : _RADII + 2].max(axis=1)
    return np.c_[across, across, solids[:, _RADII + 2]]


def _span(positions: Array, count: int | Array) -> Array:
    """The start and stop of the cells, out of `count`, that these positions span along their last axis."""
    ends = np.stack([np.floor(positions.min(axis=-1)), np.ceil(positions.max(axis=-1)) + 1], axis=-1)
    return np.clip(ends, 0, count).astype(np.int64)


@inlined
def _own_frame(solid: Array, cos: float, sin: float, x: float, y: float, z: float) -> tuple[float, float, float]:
    """A vector in the frame where the solid has radius 1."""
    return (cos * x + sin * y) / solid[_RADII], (cos * y - sin * x) / solid[_RADII + 1], z / solid[_RADII + 2]


@inlined
def _chord(solid: Array, point: tuple[float, float, float], direction: tuple[float, float, float]) -> float:
    """For how long point + t direction is inside the unit sphere or cylinder."""
    (x, y, z), (dx, dy, dz), round_z = point, direction, 1 - solid[_IS_CYLINDER]
    speed = dx * dx + dy * dy + round_z * dz * dz
    nearest = -(x * dx + y * dy + round_z * z * dz) / speed
    depth = 1 - (x + nearest * dx) ** 2 - (y + nearest * dy) ** 2 - round_z * (z + nearest * dz) ** 2
    if depth <= 0:
        return 0.0
    half = np.sqrt(depth / speed)
    if round_z or abs(dz) < 1e-12:
        return 2 * half if round_z or abs(z) <= 1 else 0.0
    bottom, top = (-1 - z) / dz, (1 - z) / dz
    return max(min(nearest + half, max(bottom, top)) - max(nearest - half, min(bottom, top)), 0.0)


@kernel
def _project(solids: Array, windows: Array, vectors: Array, beam: int, data: Array) -> None:
    for view in range(len(data)):
        source, corner, u, v = vectors[view]
        for index, solid in enumerate(solids):
            cos, sin, window = np.cos(solid[_TURN]), np.sin(solid[_TURN]), windows[view, index]
            for row in range(window[0, 0], window[0, 1]):
                for column in range(window[1, 0], window[1, 1]):
                    x = corner[0] + column * u[0] + row * v[0]
                    y = corner[1] + column * u[1] + row * v[1]
                    z = corner[2] + column * u[2] + row * v[2]
                    dx, dy, dz = source[0], source[1], source[2]
                    if beam:
                        dx, dy, dz = dx - x, dy - y, dz - z if beam == 2 else 0.0
                    point = _own_frame(solid, cos, sin, x - solid[0], y - solid[1], z - solid[2])
                    chord = _chord(solid, point, _own_frame(solid, cos, sin, dx, dy, dz))
                    data[view, row, column] += solid[_VALUE] * chord * np.sqrt(dx * dx + dy * dy + dz * dz)


@inlined
def _radius(solid: Array, cos: float, sin: float, x: float, y: float, z: float) -> float:
    """Under 1 inside the solid."""
    x, y, z = _own_frame(solid, cos, sin, x - solid[0], y - solid[1], z - solid[2])
    return np.sqrt(max(x * x + y * y, z * z) if solid[_IS_CYLINDER] else x * x + y * y + z * z)


@kernel
def _add_solid(solid: Array, box: Array, origin: Array, voxel: Array, image: Array) -> None:
    cos, sin = np.cos(solid[_TURN]), np.sin(solid[_TURN])
    blur = 0.87 * voxel.max() / solid[_RADII:_TURN].min()  # how far the radius can vary within a voxel
    for k in range(box[2, 0], box[2, 1]):
        for j in range(box[1, 0], box[1, 1]):
            for i in range(box[0, 0], box[0, 1]):
                x, y, z = origin[0] + i * voxel[0], origin[1] + j * voxel[1], origin[2] + k * voxel[2]
                radius = _radius(solid, cos, sin, x, y, z)
                share = 1.0 if radius < 1 - blur else 0.0
                if abs(radius - 1) <= blur:
                    for sample in range(_SAMPLES**3):
                        dx = ((sample % _SAMPLES + 0.5) / _SAMPLES - 0.5) * voxel[0]
                        dy = ((sample // _SAMPLES % _SAMPLES + 0.5) / _SAMPLES - 0.5) * voxel[1]
                        dz = ((sample // _SAMPLES**2 + 0.5) / _SAMPLES - 0.5) * voxel[2]
                        share += (_radius(solid, cos, sin, x + dx, y + dy, z + dz) < 1) / _SAMPLES**3
                image[k, j, i] += solid[_VALUE] * share
