"""A solid, given by the triangles of its surface."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from tomoloom.base.types import Array
from tomoloom.operators.geometry import Grid


@dataclass(frozen=True, eq=False)
class Mesh:
    """A closed surface. Seen from the air, the corners of each triangle run counterclockwise."""

    vertices: Array
    """One row of x, y and z for each, in mm."""
    faces: Array
    """The numbers of the three vertices of each triangle."""
    repairs: tuple[str, ...] = ()
    """What was mended to make it so, in sentences."""
    body_count: int = 1
    """How many separate solids it has."""

    @property
    def triangles(self) -> Array:
        """With the axes triangle, corner and coordinate."""
        return self.vertices[self.faces]

    @cached_property
    def area_vectors(self) -> Array:
        """Each triangle's outward normal, times its area."""
        first, second, third = (self.vertices[corner] for corner in self.faces.T)
        return np.cross(second - first, third - first) / 2

    @cached_property
    def areas(self) -> Array:
        return np.sqrt(np.einsum("ij,ij->i", self.area_vectors, self.area_vectors))

    @cached_property
    def bounds(self) -> Array:
        """The lowest and the highest corner of the box around it."""
        columns = self.vertices.T
        return np.array([[column.min() for column in columns], [column.max() for column in columns]])

    @property
    def corners(self) -> Array:
        """All eight of that box."""
        return np.stack(np.meshgrid(*self.bounds.T), axis=-1).reshape(-1, 3)

    @property
    def diagonal(self) -> float:
        """Of the box around it."""
        return float(np.linalg.norm(self.bounds[1] - self.bounds[0]))

    @cached_property
    def cone_volumes(self) -> Array:
        """The signed volume between each triangle and the box's center. Over a closed shell they add up to its own."""
        corners = self.vertices[self.faces[:, 0]] - self.bounds.mean(axis=0)
        return np.einsum("ij,ij->i", corners, self.area_vectors) / 3

    @property
    def volume(self) -> float:
        return float(self.cone_volumes.sum())

    def moved(self, matrix: Array) -> Self:
        """Under an affine map, given by 3 or 4 rows of 4 columns. A mirror image also faces outward."""
        linear = matrix[:3, :3]
        faces = self.faces if np.linalg.det(linear) > 0 else np.ascontiguousarray(self.faces[:, ::-1])
        return replace(self, vertices=self.vertices @ linear.T + matrix[:3, 3], faces=faces)

    def contains(self, points: Array) -> Array:
        """Whether each row of x, y and z lies in the material."""
        from tomoloom.meshes.crossings import windings

        return windings(self.vertices, self.faces, points) > 0

    def voxels(self, grid: Grid) -> Array:
        """Whether the center of each voxel lies in the material."""
        from tomoloom.arrays.runs import paint
        from tomoloom.meshes.crossings import lattice_crossings

        _, height, width = grid.shape
        found = lattice_crossings(self._indices_in(grid), self.faces, 0, np.zeros(3), np.array(grid.shape[::-1]) - 1)
        x, y, z = found.points.T
        places = ((z * height + y) * width + np.ceil(x).clip(0, width)).astype(np.int64)
        order = np.argsort(places)
        is_inside = np.cumsum(found.senses[order])[:-1] < 0
        starts = places[order][:-1][is_inside]
        inside = np.zeros(grid.shape, bool)
        paint(inside.ravel(), starts, places[order][1:][is_inside], np.ones(len(starts), bool))
        return inside

    def surface_voxels(self, grid: Grid) -> Array:
        """The voxels that the surface runs through, which also show a slit or a rib that is thinner than one."""
        from tomoloom.meshes.crossings import lattice_crossings

        last = np.array(grid.shape[::-1]) - 1
        vertices = self._indices_in(grid)
        touched = np.zeros(grid.shape, bool)
        heights = vertices[:, 2][self.faces.T]
        faces = self.faces[(heights.max(axis=0) > -1) & (heights.min(axis=0) < last[2] + 1)]
        for axis in range(3):
            indices = np.rint(lattice_crossings(vertices, faces, axis, np.zeros(3), last).points).astype(int)
            is_within = (indices[:, axis] >= 0) & (indices[:, axis] <= last[axis])
            touched[*indices[is_within].T[::-1]] = True
        return touched

    def _indices_in(self, grid: Grid) -> Array:
        return (self.vertices - grid.corners[0]) / grid.voxel_mm[::-1]
