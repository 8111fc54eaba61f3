"""Bores and pairs of faces, which a user names by points in the part's coordinates."""

from typing import TYPE_CHECKING, Self

import numpy as np
from pydantic import model_validator

from tomoloom import Array, InputError, Params

if TYPE_CHECKING:
    from tomoloom.meshes import Mesh, Probes

Point = tuple[float, float, float]

# All are plain choices. Lengths are in spacings of the probes, which are a voxel or a little more.
_RAYS = 2000
_OFF_SHAPE = 0.4  # how far a probe may lie from its plane or its cylinder
_OFF_RADIUS = 0.03  # the same for a cylinder, as a share of its radius, since a mesh's is a prism
_OFF_POINT = 3  # how far the user's point may lie from a face
_SAME_NORMAL = np.cos(np.radians(15))
_PARALLEL = np.cos(np.radians(2))
_LEAST_ROUND = 0.2  # the variance of the normals in their second direction. Half a turn gives 0.5
_NEIGHBORS = 3  # they lie furthest apart where the lattice changes its direction
_FEWEST_PROBES = 12
_SECTORS = 12  # of a turn, and at least half of them must hold probes


class Feature(Params):
    bore_at_mm: Point | None = None
    """x, y and z of a point on the axis of a bore or a pin, within its length."""
    faces_at_mm: tuple[Point, Point] | None = None
    """A point on each of two flat, parallel faces."""

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if (self.bore_at_mm is None) == (self.faces_at_mm is None):
            raise ValueError("give either `bore_at_mm` or `faces_at_mm`")
        return self

    @property
    def quantity(self) -> str:
        return "distance" if self.faces_at_mm else "diameter"

    def select(self, mesh: "Mesh", probes: "Probes") -> Array:
        """1 for the probes on the bore or on the first face, and 2 for those on the second."""
        numbers = np.zeros(len(probes), np.uint8)
        if not self.faces_at_mm:
            numbers[_on_bore(mesh, probes, np.array(self.bore_at_mm))] = 1
            return numbers
        first, second = (_on_face(probes, np.array(point)) for point in self.faces_at_mm)
        if np.intersect1d(first, second).size:
            raise InputError("its two points lie on the same face")
        if abs(_mean_normal(probes[first]) @ _mean_normal(probes[second])) < _PARALLEL:
            raise InputError("its two faces are not parallel")
        numbers[first] = 1
        numbers[second] = 2
        return numbers


def _mean_normal(probes: "Probes") -> Array:
    total = probes.normals.sum(axis=0)
    return total / np.linalg.norm(total)


def _on_face(probes: "Probes", point: Array) -> Array:
    distances = np.linalg.norm(probes.points - point, axis=1)
    near = np.flatnonzero(distances < _OFF_POINT * probes.spacing)
    if not len(near):
        raise InputError(f"the point {point.tolist()} is {distances.min():.3g} mm from the nominal's surface")
    heights = np.abs(np.einsum("ij,ij->i", probes.points[near] - point, probes.normals[near]))
    seed = near[np.argmin(heights + distances[near] / _OFF_POINT)]
    chosen = near[probes.normals[near] @ probes.normals[seed] > _SAME_NORMAL]
    for _ in range(3):  # the plane through a few probes of a scanned surface is only a first guess
        normal = _mean_normal(probes[chosen])
        heights = (probes.points - probes.points[chosen].mean(axis=0)) @ normal
        is_on_plane = (np.abs(heights) < _OFF_SHAPE * probes.spacing) & (probes.normals @ normal > _SAME_NORMAL)
        chosen = _patch(probes, np.flatnonzero(is_on_plane), point)
        if len(chosen) < _FEWEST_PROBES:
            raise InputError(f"the face at {point.tolist()} is not flat, or too small for these voxels")
    return chosen


def _on_bore(mesh: "Mesh", probes: "Probes", point: Array) -> Array:
    """From a point on its axis, all tangent planes of a cylinder are equally far, and they face many ways."""
    no_bore = InputError(f"the point {point.tolist()} is on the axis of no bore or pin, or of one too small to measure")
    directions = np.random.default_rng(0).normal(size=(_RAYS, 3))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    is_pin = bool(mesh.contains(point[None])[0])
    _, hits = probes.first_hits(np.tile(point, (_RAYS, 1)), directions, is_pin, np.inf)
    seen = probes[hits[hits >= 0]]
    seen = seen[np.unique(seen.normals.round(1), axis=0, return_index=True)[1]]
    if len(seen) < _SECTORS / 2:
        raise no_bore
    radii = np.abs(np.einsum("ij,ij->i", seen.points - point, seen.normals))
    radius = float(np.median(radii))
    slack = _OFF_SHAPE * probes.spacing + _OFF_RADIUS * radius
    wall = seen[np.argsort(np.abs(radii - radius))[: len(seen) // 2 + 3]]
    outward = 1 if is_pin else -1
    for _ in range(3):
        variances, axes = np.linalg.eigh(wall.normals.T @ wall.normals / len(wall))
        across = axes[:, 1:]
        heights = np.einsum("ij,ij->i", wall.points - point, wall.normals)
        *center, radius = np.linalg.lstsq(np.c_[wall.normals @ across, np.full(len(wall), outward)], heights)[0]
        arms = (probes.points - point) @ across - center
        lengths = np.linalg.norm(arms, axis=1)
        faces_right = outward * np.einsum("ij,ij->i", arms, probes.normals @ across) > _SAME_NORMAL * lengths
        chosen = _patch(probes, np.flatnonzero(faces_right & (np.abs(lengths - radius) < slack)), point)
        sectors = np.unique(np.floor(np.arctan2(*arms[chosen].T) * _SECTORS / (2 * np.pi)))
        if variances[1] < _LEAST_ROUND or len(chosen) < _FEWEST_PROBES or len(sectors) < _SECTORS / 2:
            raise no_bore
        wall = probes[chosen]
    return chosen


def _patch(probes: "Probes", candidates: Array, point: Array) -> Array:
    """Those of the candidates that are connected with the one nearest to the point."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components
    from scipy.spatial import KDTree

    if not len(candidates):
        return candidates
    tree = KDTree(probes.points[candidates])
    pairs = tree.query_pairs(_NEIGHBORS * probes.spacing, output_type="ndarray")
    _, patches = connected_components(coo_array((np.ones(len(pairs)), pairs.T), (len(candidates),) * 2), False)
    return candidates[patches == patches[tree.query(point)[1]]]
