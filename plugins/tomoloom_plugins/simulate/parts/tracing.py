"""The exact path of each ray through a mesh, and the mesh's share of each voxel."""

from typing import NamedTuple

import numpy as np

from tomoloom import Array, Geometry, Grid, InputError, Scene, in_parallel

_SAMPLES = 4  # rays along each edge of a voxel; a plain choice
_BYTES_PER_FACE = 200  # the mesh, and its vertices as two threads see them
_NUDGE = (2.718e-7, 3.142e-7)  # rows and columns, so that no ray of a regular scan runs right along an edge


class Surface(NamedTuple):
    """Of one material."""

    vertices: Array
    faces: Array
    per_mm: float


def surfaces_in(scene: Scene) -> list[Surface]:
    """Those of the phantom, in the order of its materials. A phantom of solids alone has none."""
    if "phantom_faces" not in scene:
        return []
    vertices = scene["phantom_vertices"].values
    faces = scene["phantom_faces"].values
    attenuations = scene["phantom_faces"].attrs["per_mm"]
    return [
        Surface(vertices, np.ascontiguousarray(faces[faces[:, 3] == number, :3]), per_mm)
        for number, per_mm in enumerate(attenuations)
    ]


def working_bytes(scene: Scene) -> int:
    """What a block holds for the phantom's meshes, beside its pixels or voxels."""
    return _BYTES_PER_FACE * len(scene["phantom_faces"]) if "phantom_faces" in scene else 0


def line_integrals(surface: Surface, geometry: Geometry) -> Array:
    """Along the ray through the middle of each pixel."""
    from tomoloom_plugins.simulate.parts import scanlines

    data = np.empty(geometry.shape, np.float32)
    points = np.c_[surface.vertices, np.ones(len(surface.vertices))].T
    matrices = geometry.matrices()
    to_corner = geometry.corner - geometry.source

    def trace(view: int) -> None:
        rows, columns, weights = matrices[view] @ points
        if weights.min() <= 0:
            raise InputError("the part reaches the source: check source_to_axis_mm")
        row_weights = weights if geometry.beam == "cone" else np.ones_like(weights)
        depths = geometry.source[view] @ points[:3] if geometry.beam == "parallel" else weights
        seen = [rows / row_weights + _NUDGE[0], row_weights, columns + _NUDGE[1] * weights, weights, depths]
        image = np.zeros(geometry.shape[1:])
        scanlines.add_depths(np.stack(seen, axis=1), surface.faces, image)
        data[view] = np.abs(image)  # the sign tells only which way the detector is turned
        data[view] *= surface.per_mm * _mm_per_depth(geometry, view, to_corner[view])

    in_parallel(trace, range(len(data)))
    return data


def _mm_per_depth(geometry: Geometry, view: int, to_corner: Array) -> Array | float:
    """A parallel beam's depths are in mm. Other beams have the depth 0 at the source, and 1 at the pixel."""
    if geometry.beam == "parallel":
        return 1.0
    along_row = to_corner + np.arange(geometry.columns)[:, None] * geometry.u[view]
    if geometry.beam == "fan":
        return np.hypot(along_row[:, 0], along_row[:, 1])
    up = geometry.v[view]
    rows = np.arange(geometry.rows, dtype=np.float32)[:, None]
    squares = np.sum(along_row**2, axis=1, dtype=np.float32)
    return np.sqrt(squares + rows * (np.float32(2 * along_row @ up) + rows * np.float32(up @ up)))


def rasterize(surface: Surface, grid: Grid) -> Array:
    """The mean attenuation in each voxel."""
    from tomoloom_plugins.simulate.parts import scanlines

    x, y, z = ((surface.vertices - grid.corners[0]) / grid.voxel_mm[::-1] + 0.5).T
    ones = np.ones_like(x)
    seen = [_SAMPLES * z - 0.5 + _NUDGE[0], ones, _SAMPLES * y - 0.5 + _NUDGE[1], ones, x]
    slices, rows, columns = grid.shape
    steps = np.zeros((slices, rows, columns + 2))
    scanlines.add_steps(np.stack(seen, axis=1), surface.faces, _SAMPLES, steps)
    filling = np.abs(np.cumsum(steps, axis=2, out=steps)[:, :, :columns]).round(9)
    return (filling * (surface.per_mm / _SAMPLES**2)).astype(np.float32)
