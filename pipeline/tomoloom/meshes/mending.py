"""Makes a closed, outward surface of triangles as CAD programs export them, or says why it cannot."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from tomoloom.base.errors import InputError
from tomoloom.base.types import Array
from tomoloom.meshes.mesh import Mesh
from tomoloom.meshes.shells import as_one_solid

_WELD_BITS = 21  # of each coordinate, so that three fit one integer. A binary STL file has 24
_SEAM = 1e-4  # of the diagonal: the rounding of a text file with five digits
_SMALL_HOLE = 0.002  # of the surface's area
_FACET_EDGES = 4  # a flat hole with no more is a missing facet, whatever its size


def mended(vertices: Array, faces: Array) -> Mesh:
    """Joins coincident corners, turns triangles outward, closes small holes and unites shells that overlap."""
    if not np.isfinite(vertices).all():
        raise InputError("some of its coordinates are not numbers")
    if not len(faces) or not np.ptp(vertices):
        raise InputError("it has no triangles with any area")
    if faces.min() < 0 or faces.max() >= len(vertices):
        raise InputError("its triangles name vertices that it does not have")
    edges = _Edges(*_welded(vertices, faces))
    repairs = []
    if len(edges.unmatched):
        edges = _Edges(*_without_repeats(*_with_seams_closed(edges)))
        if turned := np.count_nonzero(against := _against_neighbors(edges)):
            edges = _Edges(edges.vertices, np.where(against[:, None], edges.faces[:, ::-1], edges.faces))
            repairs.append(f"Triangles that faced against their neighbors were turned ({turned:,}).")
    if len(edges.unmatched):
        edges, holes = _with_holes_closed(edges)
        if holes:
            repairs.append(f"Small holes in the surface were closed ({holes:,}).")
    mesh = Mesh(edges.vertices, np.ascontiguousarray(edges.faces, np.int32), tuple(repairs))
    return as_one_solid(mesh, _groups(mesh.faces[:, :2].ravel(), mesh.faces[:, 1:].ravel(), len(mesh.vertices)))


@dataclass(frozen=True)
class _Edges:
    """The three directed edges of each triangle, one after the other."""

    vertices: Array
    faces: Array

    @cached_property
    def starts(self) -> Array:
        return self.faces.ravel().astype(np.int64)

    @cached_property
    def ends(self) -> Array:
        return self.faces[:, [1, 2, 0]].ravel().astype(np.int64)

    @cached_property
    def keys(self) -> Array:
        """The same for both directions of an edge."""
        return np.minimum(self.starts, self.ends) * len(self.vertices) + np.maximum(self.starts, self.ends)

    @cached_property
    def unmatched(self) -> Array:
        """The start and end of each edge that no other runs back along. A closed, consistent surface has none."""
        rises = self.starts < self.ends
        if np.array_equal(np.sort(self.keys[rises]), np.sort(self.keys[~rises])):
            return np.zeros((0, 2), int)
        keys, numbers = np.unique(self.keys, return_inverse=True)
        surplus = np.bincount(numbers, np.where(rises, 1, -1)).astype(int)
        pairs = np.stack(np.divmod(keys, len(self.vertices)), axis=1)
        return np.repeat(np.where(surplus[:, None] > 0, pairs, pairs[:, ::-1]), np.abs(surplus), axis=0)


def _groups(these: Array, those: Array, count: int) -> Array:
    """The connected component of each of `count` nodes."""
    links = coo_array((np.ones(len(these), bool), (these, those)), shape=(count, count))
    return connected_components(links, directed=False)[1]


def _welded(vertices: Array, faces: Array) -> tuple[Array, Array]:
    from pandas import factorize

    is_used = np.zeros(len(vertices), bool)
    is_used[faces] = True
    if not is_used.all():
        vertices = vertices[is_used]
        faces = (np.cumsum(is_used) - 1)[faces]
    steps_per_mm = (2**_WELD_BITS - 1) / max(np.ptp(column) for column in vertices.T)
    keys = np.zeros(len(vertices), np.int64)
    for column in vertices.T:
        keys = keys << _WELD_BITS | np.rint((column - column.min()) * steps_per_mm).astype(np.int64)
    return _merged(vertices, faces, factorize(keys)[0])


def _merged(vertices: Array, faces: Array, numbers: Array) -> tuple[Array, Array]:
    """The vertices of one number become one, and the triangles that this collapses go."""
    chosen = np.zeros(numbers.max() + 1, int)
    chosen[numbers] = np.arange(len(numbers))
    faces = numbers[faces]
    first, second, third = faces.T
    faces = faces[(first != second) & (second != third) & (third != first)]
    if not len(faces):
        raise InputError("it has no triangles with any area")
    return vertices[chosen], faces


def _with_seams_closed(edges: _Edges) -> tuple[Array, Array]:
    from scipy.spatial import KDTree

    loose = np.unique(edges.unmatched)
    reach = _SEAM * Mesh(edges.vertices, edges.faces).diagonal
    pairs = loose[KDTree(edges.vertices[loose]).query_pairs(reach, output_type="ndarray")]
    return _merged(edges.vertices, edges.faces, _groups(pairs[:, 0], pairs[:, 1], len(edges.vertices)))


def _without_repeats(vertices: Array, faces: Array) -> tuple[Array, Array]:
    lowest_first = (faces.argmin(axis=1)[:, None] + np.arange(3)) % 3
    return vertices, np.unique(np.take_along_axis(faces, lowest_first, axis=1), axis=0)


def _against_neighbors(edges: _Edges) -> Array:
    """The fewest triangles to turn, so that neighbors run along their edge in opposite directions.

    Each triangle is two nodes of a graph, as it is and turned. Links join the states in which two neighbors agree.
    """
    order = np.argsort(edges.keys)
    _, firsts, uses = np.unique(edges.keys[order], return_index=True, return_counts=True)
    one = order[firsts[uses == 2]]
    other = order[firsts[uses == 2] + 1]
    count = len(edges.faces)
    agreeing = other // 3 + np.where(edges.starts[one] == edges.starts[other], count, 0)
    these = np.concatenate([one // 3, one // 3 + count])
    those = np.concatenate([agreeing, (agreeing + count) % (2 * count)])
    kept, turned = _groups(these, those, 2 * count).reshape(2, count)
    if (kept == turned).any():
        raise InputError("its surface is twisted, so that it has no inside: export it again as a solid")
    votes = np.bincount(kept, minlength=2 * count)
    return (votes[kept] < votes[turned]) | ((votes[kept] == votes[turned]) & (kept < turned))


def _with_holes_closed(edges: _Edges) -> tuple[_Edges, int]:
    """Each rim gets a fan of triangles around its center. Those of a seam with no width are not counted as holes."""
    starts, ends = edges.unmatched.T
    _, rims = np.unique(_groups(starts, ends, len(edges.vertices))[starts], return_inverse=True)
    lengths = np.bincount(rims)
    centers = np.stack([np.bincount(rims, column) / lengths for column in edges.vertices[starts].T], axis=1)
    vertices = np.concatenate([edges.vertices, centers])
    fans = Mesh(vertices, np.stack([ends, starts, len(edges.vertices) + rims], axis=1))
    areas = np.bincount(rims, fans.areas)
    flat_areas = np.linalg.norm([np.bincount(rims, column) for column in fans.area_vectors.T], axis=0)
    surface = Mesh(edges.vertices, edges.faces).areas.sum()
    is_facet = (lengths <= _FACET_EDGES) & (flat_areas >= (1 - _SEAM) * areas)
    is_too_large = ~is_facet & (areas > _SMALL_HOLE * surface)
    if is_too_large.any():
        worst = np.argmax(np.where(is_too_large, areas, 0))
        place = ", ".join(f"{value:.4g}" for value in centers[worst].round(6))
        raise InputError(
            f"its surface is open: there is a hole with {lengths[worst]:,} edges around x, y, z = {place}. "
            "Export it again as a closed solid"
        )
    holes = int(np.count_nonzero(areas > _SEAM**2 * surface))
    return _Edges(vertices, np.concatenate([edges.faces, fans.faces])), holes
