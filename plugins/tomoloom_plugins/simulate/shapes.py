"""Solids whose attenuations add up: their exact line integrals, and their share of each voxel."""

from typing import Literal

import numpy as np

from tomoloom import Array, Geometry, Grid, in_parallel, shares
from tomoloom_plugins.simulate.fields import CENTER, FIELDS, IS_CYLINDER, RADII, TILT, VALUE, Triple


def solid(
    center: Triple,
    radii: Triple,
    value: float,
    turn_deg: float = 0,
    form: Literal["ellipsoid", "cylinder"] = "ellipsoid",
    material: int = 0,
    tilt_deg: float = 0,
) -> list[float]:
    """One row of a table of solids. Triples are (x, y, z), and a cylinder stands along z.

    The solid is first tilted about x, and then turned about z.
    """
    return [*center, *radii, np.radians(turn_deg), form == "cylinder", value, material, np.radians(tilt_deg)]


def scaled(solids: list[list[float]], length: float, attenuation: float) -> Array:
    """The table of these solids, with their lengths and their values multiplied."""
    table = np.array(solids, float).reshape(-1, FIELDS)
    table[:, CENTER : RADII + 3] *= length
    table[:, VALUE] *= attenuation
    return table


def centers(solids: Array) -> Array:
    return solids[:, CENTER : CENTER + 3]


def equivalent_diameters(solids: Array) -> Array:
    """Of the balls that have the same volumes. A cylinder holds 1.5 times as much as the ellipsoid within it."""
    fullness = np.where(solids[:, IS_CYLINDER], 1.5, 1)
    return 2 * np.cbrt(fullness * _radii(solids).prod(axis=1))


def largest_diameters(solids: Array) -> Array:
    radii = _radii(solids)
    to_rim = np.hypot(radii[:, :2].max(axis=1), radii[:, 2])
    return 2 * np.where(solids[:, IS_CYLINDER], to_rim, radii.max(axis=1))


def line_integrals(solids: Array, geometry: Geometry) -> Array:
    """Along the ray through the middle of each pixel."""
    from tomoloom_plugins.simulate import kernels

    data = np.zeros(geometry.shape, np.float32)
    vectors = np.stack([geometry.source, geometry.corner, geometry.u, geometry.v], axis=1)
    windows = _shadows(solids, geometry)
    spreads = float(geometry.beam != "parallel")
    climbs = float(geometry.beam != "fan")

    def project(views: slice) -> None:
        kernels.project(solids, windows[views], vectors[views], spreads, climbs, data[views])

    in_parallel(project, shares(len(data)))
    return data


def rasterize(solids: Array, grid: Grid) -> Array:
    """The mean attenuation in each voxel."""
    from tomoloom_plugins.simulate import kernels

    image = np.zeros(grid.shape, np.float32)
    origin = grid.corners[0]
    voxel = np.array(grid.voxel_mm[::-1], float)
    counts = np.array(grid.shape[::-1])
    lattice = np.indices((kernels.SAMPLES,) * 3).reshape(3, -1)
    samples = ((lattice + 0.5) / kernels.SAMPLES - 0.5) * voxel[:, None]
    for row, center, reach in zip(solids, centers(solids), _reach(solids), strict=True):
        ends = (center + np.array([-reach, reach]) - origin) / voxel
        kernels.add_solid(row, _span(ends.T, counts[:, None]), origin, voxel, samples, image)
    return image


def _radii(solids: Array) -> Array:
    return solids[:, RADII : RADII + 3]


def _reach(solids: Array) -> Array:
    """Half the sides of a box that holds each solid, however it is turned."""
    radii = _radii(solids)
    across = radii[:, :2].max(axis=1)
    upright = np.c_[across, across, radii[:, 2]]
    is_tilted = solids[:, TILT, None] != 0
    return np.where(is_tilted, largest_diameters(solids)[:, None] / 2, upright)


def _shadows(solids: Array, geometry: Geometry) -> Array:
    """For each view and solid, the start and stop of the rows that it may cover, and then those of the columns."""
    signs = np.array(list(np.ndindex(2, 2, 2))) * 2 - 1
    corners = centers(solids)[:, None] + signs * _reach(solids)[:, None]
    rows, columns = geometry.project(corners.reshape(-1, 3))
    shape = (geometry.shape[0], len(solids), len(signs))
    row_spans = _span(rows.reshape(shape), geometry.rows)
    column_spans = _span(columns.reshape(shape), geometry.columns)
    return np.stack([row_spans, column_spans], axis=2)


def _span(positions: Array, count: int | Array) -> Array:
    """The start and stop of the cells, out of `count`, that these positions span along their last axis."""
    start = np.floor(positions.min(axis=-1))
    stop = np.ceil(positions.max(axis=-1)) + 1
    return np.clip(np.stack([start, stop], axis=-1), 0, count).astype(np.int64)
