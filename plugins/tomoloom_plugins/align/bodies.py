"""The separate bodies in a scan, and the moments of a solid."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import ndimage

from tomoloom import Array, Grid
from tomoloom.materials import eroded
from tomoloom.meshes import Mesh, Probes, mapped

# All are plain choices.
_SMALLEST_BODY = 0.01  # of the largest
_FEWEST_CELLS = 60
_MOST_BODIES = 250  # whose numbers fit one byte
_LOOKUP_CELLS = 150_000
_LOOKUP_MARGIN = 0.15  # of the body's size
_MOST_FOR_MOMENTS = 200_000  # cells


@dataclass(frozen=True)
class Moments:
    volume: float
    center: Array
    variances: Array
    """Along the principal axes, the least first."""
    axes: Array
    """As the columns of a rotation."""

    @classmethod
    def of(cls, volume: float, center: Array, covariance: Array) -> Self:
        variances, axes = np.linalg.eigh(covariance)
        return cls(volume, center, variances, axes * np.sign(np.linalg.det(axes)))

    @classmethod
    def of_mesh(cls, mesh: Mesh) -> Self:
        """They add up over the tetrahedra between each triangle and the box's center."""
        apex = mesh.bounds.mean(axis=0)
        corners = [mesh.vertices[corner] - apex for corner in mesh.faces.T]
        total = np.sum(corners, axis=0)
        shares = mesh.cone_volumes / mesh.volume
        center = shares @ total / 4
        second = np.sum([(points.T * shares) @ points for points in (*corners, total)], axis=0) / 20
        return cls.of(mesh.volume, apex + center, second - np.outer(center, center))

    @property
    def radius(self) -> float:
        """Of gyration."""
        return float(np.sqrt(self.variances.sum()))


@dataclass(frozen=True, eq=False)
class Body:
    mask: Array
    corner: Array
    """The center of the mask's first cell, as x, y and z."""
    cell: Array
    """A cell's sides, likewise."""

    @cached_property
    def moments(self) -> Moments:
        cells = np.flatnonzero(self.mask)
        some = np.random.default_rng(0).choice(cells, _MOST_FOR_MOMENTS) if len(cells) > _MOST_FOR_MOMENTS else cells
        points = self._points(some)
        covariance = np.cov(points.T, bias=True) + np.diag(self.cell**2 / 12)
        return Moments.of(len(cells) * self.cell.prod(), points.mean(axis=0), covariance)

    def nearest(self, points: Array) -> Array:
        """For each of the points, one of the body's surface that is nearest to within a cell of a coarse grid."""
        origin, side, table = self._lookup
        indices = ((points - origin) / side).astype(np.int32).clip(0, np.array(table.shape[:3], np.int32) - 1)
        cells = (indices[..., 0] * table.shape[1] + indices[..., 1]) * table.shape[2] + indices[..., 2]
        return table.reshape(-1, 3).take(cells, axis=0)

    @cached_property
    def _lookup(self) -> tuple[Array, float, Array]:
        inner = eroded(np.pad(self.mask, 1))[1:-1, 1:-1, 1:-1]
        surface = self._points(np.random.default_rng(0).permutation(np.flatnonzero(self.mask & ~inner)))
        extent = self.cell * self.mask.shape[::-1]
        margin = _LOOKUP_MARGIN * extent.max()
        origin = self.corner - margin
        side = float(max(np.cbrt(np.prod(extent + 2 * margin) / _LOOKUP_CELLS), self.cell.max()))
        numbers = np.full(np.ceil((extent + 2 * margin) / side).astype(int), -1)
        numbers[*((surface - origin) / side).astype(int).T] = np.arange(len(surface))
        nearest = ndimage.distance_transform_edt(numbers < 0, return_distances=False, return_indices=True)
        return origin, side, surface[numbers[*nearest]]

    def _points(self, cells: Array) -> Array:
        return self.corner + self.cell * np.column_stack(np.unravel_index(cells, self.mask.shape)[::-1])


def bodies_in(solid: Array, grid: Grid, as_one: bool) -> list[Body]:
    """The largest first. `as_one` is for a nominal that itself has several."""
    pieces, _ = ndimage.label(solid, np.ones((3, 3, 3)))
    sizes = np.bincount(pieces[solid])
    least = min(max(_SMALLEST_BODY * sizes.max(), _FEWEST_CELLS), sizes.max())
    numbers = np.argsort(-sizes, kind="stable")[: min(np.count_nonzero(sizes >= least), _MOST_BODIES)]
    if as_one:
        pieces = np.isin(pieces, numbers).view(np.uint8)
        numbers = np.array([1])
    boxes = ndimage.find_objects(pieces, numbers.max())
    cell = np.array(grid.voxel_mm[::-1])
    bodies = []
    for number in numbers:
        box = boxes[number - 1]
        bodies.append(Body(pieces[box] == number, grid.corners[0] + cell * [side.start for side in box[::-1]], cell))
    return bodies


def owners_of(probes: Probes, poses: Array, cells: Grid) -> Array:
    """The part whose nominal surface is nearest to each cell."""
    owners = np.zeros(cells.shape, np.uint8)
    if len(poses) == 1:
        return owners
    for number, pose in enumerate(poses, 1):
        indices = np.rint((mapped(pose, probes.points) - cells.corners[0]) / cells.voxel_mm[::-1]).astype(int)
        owners[*indices[:, ::-1].clip(0, np.array(cells.shape) - 1).T] = number
    nearest = ndimage.distance_transform_edt(owners == 0, return_distances=False, return_indices=True)
    return owners[*nearest] - 1
