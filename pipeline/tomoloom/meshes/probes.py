"""Points spread evenly over a surface, at which it is compared with an image."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from tomoloom.base.types import Array
from tomoloom.meshes.fitting import mapped
from tomoloom.meshes.mesh import Mesh

_LATTICE_SHIFT = (0.414, 0.732, 0.236)  # keeps the lattice off the round coordinates at which edges lie
_DISC = 1.1  # spacings from a probe to the furthest place that it stands for, on a slanted face
_SHARP_EDGE = (-0.8, 0.6)  # the cosines between the normals of two faces that meet at one
_EDGE_REACH = 1.8  # standard deviations of the blur
_NARROWEST_GAUSSIAN = 0.75  # spacings: a narrower one would miss the neighbors
_JIGGLE = 1e-3  # spacings
_HULL_PROBES = 10_000
_WIDEST_GAP = 12  # spacings: no blur reaches across a wider one


class Walls(NamedTuple):
    """Along each probe's normal, in mm."""

    thicknesses: Array
    opposites: Array
    """The probe on the wall's other side, or -1."""
    gaps: Array
    """Across the air to the next face, if that is near."""


@dataclass(frozen=True, eq=False)
class Probes:
    """Their number and their places do not depend on how the surface is cut into triangles."""

    points: Array
    normals: Array
    spacing: float

    def __len__(self) -> int:
        return len(self.points)

    def __getitem__(self, chosen: Any) -> Self:
        return replace(self, points=self.points[chosen], normals=self.normals[chosen])

    @classmethod
    def on(cls, mesh: Mesh, spacing: float, most: int) -> Self:
        """Where the lines of a lattice cross the triangles that face them best. Past about `most`, it is wider."""
        from tomoloom.meshes.crossings import lattice_crossings

        spacing = max(spacing, float(np.sqrt(mesh.areas.sum() / most)))
        origin = mesh.bounds[0] - spacing * np.array(_LATTICE_SHIFT)
        vertices = (mesh.vertices - origin) / spacing
        facing = np.abs(mesh.area_vectors).argmax(axis=1)
        points = []
        faces = []
        for axis in range(3):
            chosen = np.flatnonzero((facing == axis) & (mesh.areas > 0))
            found = lattice_crossings(vertices, mesh.faces[chosen], axis, np.zeros(3), np.full(3, np.inf))
            points.append(origin + spacing * found.points)
            faces.append(chosen[found.faces])
        under = np.concatenate(faces)
        return cls(np.concatenate(points), mesh.area_vectors[under] / mesh.areas[under, None], spacing)

    @property
    def areas(self) -> Array:
        """That each stands for, as long as they are not moved."""
        return self.spacing**2 / np.abs(self.normals).max(axis=1)

    def moved(self, pose: Array) -> Self:
        return replace(self, points=mapped(pose, self.points), normals=self.normals @ pose[:3, :3].T)

    def sums_around(self, values: Array, radius: float) -> Array:
        """For each probe, weighted sums of the columns of `values` over its own face. Weights fall to 0 at `radius`."""
        return self._neighbors.sums(np.asarray(values, float), radius)

    def bends(self, blur: float) -> tuple[Array, Array]:
        """How far a blur moves the surface outward at each probe, and whether no sharp edge is within its reach.

        A Gaussian blur moves a surface by the weighted mean of its height over the tangent plane.
        """
        width = max(blur, _NARROWEST_GAUSSIAN * self.spacing)
        heights, at_edge = self._neighbors.heights(width, max(_EDGE_REACH * blur, self.spacing), *_SHARP_EDGE).T
        return heights * (blur / width) ** 2, at_edge == 0

    def first_hits(self, starts: Array, directions: Array, from_inside: bool, reach: float) -> tuple[Array, Array]:
        """The distance along each ray to the surface, and the probe there. A miss gives infinity and -1."""
        return self._neighbors.hits(starts, directions, 1.0 if from_inside else -1.0, reach, _DISC * self.spacing)

    def walls(self) -> Walls:
        gaps, _ = self.first_hits(self.points, self.normals, False, _WIDEST_GAP * self.spacing)
        return Walls(*self.first_hits(self.points, -self.normals, True, np.inf), gaps)

    def hull(self) -> Mesh:
        """The smallest convex solid that holds an even share of them."""
        from scipy.spatial import ConvexHull

        points = self.points[:: 1 + len(self) // _HULL_PROBES]
        # Points in one plane would give triangles with no area, which face no way.
        points = points + np.random.default_rng(0).normal(0, _JIGGLE * self.spacing, points.shape)
        hull = ConvexHull(points)
        corners, faces = np.unique(hull.simplices, return_inverse=True)
        loose = Mesh(points[corners], faces.reshape(-1, 3).astype(np.int32))
        is_outward = np.einsum("ij,ij->i", loose.area_vectors, hull.equations[:, :3]) > 0
        return Mesh(loose.vertices, np.where(is_outward[:, None], loose.faces, loose.faces[:, ::-1]))

    def nearest(self, points: Array) -> tuple[Array, Array]:
        """The distance from each point to the surface, and the nearest probe."""
        distances, numbers = self._tree.query(points)
        heights = np.einsum("ij,ij->i", points - self.points[numbers], self.normals[numbers])
        aside = np.sqrt(np.maximum(distances**2 - heights**2, 0))
        return np.hypot(heights, np.maximum(aside - _DISC * self.spacing, 0)), numbers

    @cached_property
    def _tree(self) -> Any:
        from scipy.spatial import KDTree

        return KDTree(self.points, leafsize=32, balanced_tree=False)

    @cached_property
    def _neighbors(self) -> Any:
        from tomoloom.meshes.neighbors import Neighbors

        return Neighbors.of(self.points, self.normals, self.spacing)
