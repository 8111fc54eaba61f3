"""Joseph's weights within a slice.

In voxel indices, the ray to column j is the line a x + b y + c = 0, where (a, b, c) is the projection
matrix's column row minus j times its depth row. Joseph steps along the ray's main axis and interpolates
across it, which gives the voxel at (x, y) the weight

    step length * max(0, 1 - |a x + b y + c| / max(|a|, |b|)).

`paths` evaluates this formula ray by ray and `tables` voxel by voxel, so forward and adjoint are exact transposes.
"""

from math import ceil
from typing import NamedTuple

import numpy as np

from tomoloom.base.jit import inlined
from tomoloom.base.types import Array
from tomoloom.operators.geometry import ROUNDING, Geometry

# The rows of a projection matrix.
ROW = 0
COLUMN = 1
DEPTH = 2


class Footprint(NamedTuple):
    """A geometry as the kernels take it."""

    matrices: Array
    """(view, 3, 4), from voxel indices (x, y, z, 1) to the detector; see `Geometry.matrices`."""
    columns: int
    nx: int
    ny: int
    voxel_x: float
    voxel_y: float
    least_depth: float
    """Of any voxel: one over the largest magnification."""
    taps: int
    """The most columns that a voxel touches, and the number of zero columns on each side of a view."""
    interpolate: bool
    """Use filtered back-projection's weights instead: linear interpolation times magnification squared."""

    @property
    def is_parallel(self) -> bool:
        return not self.matrices[:, DEPTH, :2].any()


def footprint_of(geometry: Geometry, interpolate: bool = False) -> Footprint:
    geometry.require_clear_source()
    grid = geometry.grid
    index_to_mm = np.diag([*grid.voxel_mm[::-1], 1.0])
    index_to_mm[:3, 3] = grid.corners[0]
    matrices = geometry.matrices() @ index_to_mm

    # Plain ints and floats, since numba would compile the kernels again for NumPy's other types.
    _, ny, nx = map(int, grid.shape)
    _, voxel_y, voxel_x = map(float, grid.voxel_mm)
    border_corners = np.array([[x, y, 0, 1] for x in (-1, nx) for y in (-1, ny)])
    least_depth = float((matrices[:, DEPTH] @ border_corners.T).min())

    # A voxel's weights reach max(|a|, |b|) / depth columns to either side, which is most for an outer column.
    outer_rays = [matrices[:, COLUMN, :2] - j * matrices[:, DEPTH, :2] for j in (0, geometry.columns - 1)]
    reach = np.abs(outer_rays).max() / least_depth
    taps = 2 if interpolate else ceil(2 * reach - ROUNDING)
    return Footprint(matrices, int(geometry.columns), nx, ny, voxel_x, voxel_y, least_depth, taps, interpolate)


@inlined
def ray(footprint: Footprint, view: int, column: float) -> tuple[float, float, float]:
    """The line (a, b, c)."""
    matrices = footprint.matrices
    a = matrices[view, COLUMN, 0] - column * matrices[view, DEPTH, 0]
    b = matrices[view, COLUMN, 1] - column * matrices[view, DEPTH, 1]
    c = matrices[view, COLUMN, 3] - column * matrices[view, DEPTH, 3]
    return a, b, c


@inlined
def step_length(footprint: Footprint, a: float, b: float) -> float:
    """How far a ray goes, in mm, while it advances by one voxel along its main axis."""
    return np.sqrt((a * footprint.voxel_y) ** 2 + (b * footprint.voxel_x) ** 2) / max(abs(a), abs(b))
