"""Tells which closed shells of a mesh are bodies and which are cavities, and makes one solid of them."""

import numpy as np

from tomoloom.base.errors import InputError
from tomoloom.base.types import Array
from tomoloom.meshes.mesh import Mesh

_NO_THICKNESS = 1e-6  # of the diagonal: the rounding of a binary STL file
_PROBES = 64  # vertices of a shell that must all lie within another


def as_one_solid(mesh: Mesh, shell_of_vertex: Array) -> Mesh:
    """A shell within a body is a cavity, whichever way it faces."""
    numbers = shell_of_vertex[mesh.faces[:, 0]]
    volumes = np.bincount(numbers, mesh.cone_volumes)
    solid = np.flatnonzero(np.abs(volumes) > _NO_THICKNESS * mesh.diagonal * np.bincount(numbers, mesh.areas))
    if not len(solid):
        raise InputError("it encloses no volume: it is an open sheet, and not a solid")
    if len(volumes) == 1 and volumes[0] > 0:
        return mesh

    faces_by_shell = np.split(mesh.faces[np.argsort(numbers)], np.cumsum(np.bincount(numbers))[:-1])
    shells = [_outward(mesh.vertices, faces_by_shell[number], volumes[number]) for number in solid]
    depths = _depths(shells)
    is_cavity = depths % 2 == 1
    repairs = list(mesh.repairs)
    if len(solid) < np.count_nonzero(np.bincount(numbers)):
        repairs.append("Sheets that enclose no volume were left out.")
    if (volumes[solid][~is_cavity] < 0).any():
        repairs.append("It was inside out, and was turned.")
    elif (volumes[solid][is_cavity] > 0).any():
        repairs.append("A shell that lies within a body was taken for a cavity, though it faces outward.")
    if _boxes_overlap([shell for shell, depth in zip(shells, depths, strict=True) if depth == 0]):
        vertices, united, body_count = _united(shells, depths)
        return Mesh(vertices, united, tuple(repairs), body_count)
    starts = np.cumsum([0, *(len(shell.vertices) for shell in shells)])
    faces = [
        start + (shell.faces[:, ::-1] if is_turned else shell.faces)
        for shell, start, is_turned in zip(shells, starts, is_cavity, strict=False)
    ]
    vertices = np.concatenate([shell.vertices for shell in shells])
    return Mesh(vertices, np.concatenate(faces).astype(np.int32), tuple(repairs), int(np.sum(~is_cavity)))


def _outward(vertices: Array, faces: Array, volume: float) -> Mesh:
    used, faces = np.unique(faces if volume > 0 else faces[:, ::-1], return_inverse=True)
    return Mesh(vertices[used], faces.reshape(-1, 3).astype(np.int32))


def _depths(shells: list[Mesh]) -> Array:
    """Within how many others each shell lies."""
    lows, highs = np.swapaxes([shell.bounds for shell in shells], 0, 1)
    depths = np.zeros(len(shells), int)
    for outer in shells:
        inner = np.flatnonzero(((lows > outer.bounds[0]) & (highs < outer.bounds[1])).all(axis=1))
        if len(inner):
            probes = [np.linspace(0, len(shells[number].vertices) - 1, _PROBES, dtype=int) for number in inner]
            points = np.concatenate([shells[number].vertices[at] for number, at in zip(inner, probes, strict=True)])
            depths[inner] += outer.contains(points).reshape(-1, _PROBES).all(axis=1)
    return depths


def _boxes_overlap(bodies: list[Mesh]) -> bool:
    lows, highs = np.swapaxes([body.bounds for body in bodies], 0, 1)
    return any(((lows <= body.bounds[1]) & (highs >= body.bounds[0])).all(axis=1).sum() > 1 for body in bodies)


def _united(shells: list[Mesh], depths: Array) -> tuple[Array, Array, int]:
    """Bodies that overlap or touch have faces within the material, which are no surface of the part."""
    from manifold3d import Error, Manifold, Mesh64, OpType

    solids = [Manifold(Mesh64(shell.vertices, shell.faces.astype(np.uint64))) for shell in shells]
    if any(solid.status() != Error.NoError for solid in solids):
        raise InputError("it has several bodies that overlap, and cannot be joined: unite them before exporting")
    whole = Manifold()
    for depth in range(depths.max() + 1):
        layer = Manifold.batch_boolean([solids[number] for number in np.flatnonzero(depths == depth)], OpType.Add)
        whole = whole - layer if depth % 2 else whole + layer
    united = whole.to_mesh64()
    body_count = sum(piece.volume() > 0 for piece in whole.decompose())
    return np.array(united.vert_properties, float), np.array(united.tri_verts, np.int32), body_count
