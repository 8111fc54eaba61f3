"""A part that is given by meshes, in its pose and with its flaws."""

from functools import lru_cache
from math import ceil
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import numpy as np
import xarray as xr

from tomoloom import Array, Grid, InputError, Note, Outputs, Params, Scene, Stage, Value, template
from tomoloom_plugins.simulate import shapes
from tomoloom_plugins.simulate.fields import FIELDS, MATERIAL, VALUE, Triple
from tomoloom_plugins.simulate.parts.flaws import KINDS, Flaw, Flaws
from tomoloom_plugins.simulate.spectrum import usual_per_mm
from tomoloom_plugins.simulate.truths import true_defects

if TYPE_CHECKING:
    from tomoloom.meshes import Mesh

_MARGIN_VOXELS = 4  # of air on each side; a plain choice
_MOST_REFINING = 2
_MOST_VOXELS = 8192  # along a side
# The streams of random numbers. The flaws are then the same in every pose.
_FLAWS = 0
_POSE = 6


class OtherMesh(Params):
    path: Path
    """A mesh file, in the same coordinates and unit as the first mesh."""
    material: str
    """An element, or a material that xraydb names."""


class MeshPhantom(Stage):
    name = "phantom"
    meshes: list[OtherMesh]
    mesh_unit: str
    turn_deg: Triple | Literal["random"]
    shift_mm: Triple
    flaws: list[Flaws]
    inclusion_material: str
    attenuation_per_mm: float | None
    size: int
    slices: int | None
    voxel_mm: float | None
    wall_voxels: float | None

    def materials(self) -> list[str]:
        return [*(mesh.material for mesh in self.meshes), self.inclusion_material]

    def grid(self) -> Grid:
        """It is as high as the part, and as wide as the circle that the part sweeps."""
        voxel = self._voxel_mm()
        if self.turn_deg == "random":
            across = self._radius() + np.hypot(*self.shift_mm[:2])
            up = self._radius() + abs(self.shift_mm[2])
        else:
            pose = self._pose(seed=0)
            x, y, z = (self._vertices() @ pose[:3, :3].T + pose[:3, 3]).T
            across = np.hypot(x, y).max()
            up = np.abs(z).max()
        width, height = (2 * (ceil(reach / voxel - 1e-6) + _MARGIN_VOXELS) for reach in (across, up))
        if max(width, height) > _MOST_VOXELS:
            raise InputError(
                f"the part is {2 * self._radius():.4g} mm across, which takes {max(width, height):,} voxels of"
                f" {voxel:g} mm: check `mesh_unit` and `voxel_mm`"
            )
        return Grid((min(self.slices or height, height), width, width), (voxel,) * 3)

    def describe(self, scene: Scene) -> Outputs:
        for material in self.materials():
            usual_per_mm(material)  # refuses an unknown one
        faces = sum(len(mesh.faces) for mesh in self._loaded())
        return {
            "solids": template({"solid": 0, "field": FIELDS}, float),
            "phantom_faces": template({"phantom_face": faces, "phantom_corner": 4}, np.int32),
            "true_mean_wall_mm": Value(),
            **_true_values([], [], np.zeros((0, 3)), 1),
        }

    def run(self, seed: int) -> Outputs:
        meshes = self._loaded()
        bodies = _without_overlaps(meshes) if len(meshes) > 1 else meshes
        pose = self._pose(seed)
        random = np.random.default_rng([seed, _FLAWS])
        flaws: list[Flaw] = []
        centers = np.zeros((0, 3))
        if self.flaws:
            from tomoloom_plugins.simulate.parts.placing import seeded

            flaws, centers = seeded(bodies[0], self.flaws, self._voxel_mm(), random)
            centers = centers @ pose[:3, :3].T + pose[:3, 3]
        voids = [np.array(flaw.voids(at, pose[:3, :3], random)) for flaw, at in zip(flaws, centers, strict=True)]

        per_mm = [usual_per_mm(material) for material in self.materials()]
        per_mm[0] = self.attenuation_per_mm or per_mm[0]
        outputs: Outputs = {
            "solids": xr.DataArray(_solids(flaws, voids, per_mm), dims=("solid", "field")),
            "true_pose": xr.DataArray(pose, dims=("pose_to", "pose_from")),
            "true_mean_wall_mm": Value(self._mean_wall_mm()),
            **_stored([body.moved(pose) for body in bodies], per_mm[:-1]),
            **_true_values(flaws, voids, centers, bodies[0].volume),
        }
        if repairs := [repair for mesh in meshes for repair in mesh.repairs]:
            outputs["phantom_mended"] = Note(f"The phantom's mesh was mended. {' '.join(repairs)}")
        return outputs

    def _loaded(self) -> list["Mesh"]:
        return [_load(mesh.path, self.mesh_unit, _state_of(mesh.path)) for mesh in self.meshes]

    def _vertices(self) -> Array:
        return np.concatenate([mesh.vertices for mesh in self._loaded()])

    def _radius(self) -> float:
        """Of a ball about the middle of the part's box that holds the part."""
        vertices = self._vertices()
        return float(np.linalg.norm(vertices - _middle(vertices), axis=1).max())

    def _voxel_mm(self) -> float:
        if self.voxel_mm:
            return self.voxel_mm
        coarsest = 2 * self._radius() / max(self.size - 2 * _MARGIN_VOXELS, 1)
        if not self.wall_voxels:
            return coarsest
        return float(np.clip(self._mean_wall_mm() / self.wall_voxels, coarsest / _MOST_REFINING, coarsest))

    def _mean_wall_mm(self) -> float:
        """That of a plate with the first mesh's volume and surface."""
        mesh = self._loaded()[0]
        return 2 * mesh.volume / float(mesh.areas.sum())

    def _pose(self, seed: int) -> Array:
        """The 4 x 4 map from the mesh's coordinates, in mm, to the scanner's."""
        from scipy.spatial.transform import Rotation

        vertices = self._vertices()
        if self.turn_deg == "random":
            turn = Rotation.random(rng=np.random.default_rng([seed, _POSE])).as_matrix()
            middle = turn @ _middle(vertices)
        else:
            turn = Rotation.from_euler("xyz", self.turn_deg, degrees=True).as_matrix()
            middle = _middle(vertices @ turn.T)
        pose = np.eye(4)
        pose[:3, :3] = turn
        pose[:3, 3] = self.shift_mm - middle
        return pose


def _middle(points: Array) -> Array:
    return (points.min(axis=0) + points.max(axis=0)) / 2


def _state_of(path: Path) -> tuple[int, int]:
    from tomoloom.formats import reading

    with reading(path):
        return path.stat().st_mtime_ns, path.stat().st_size


@lru_cache(maxsize=8)
def _load(path: Path, unit: str, state: tuple[int, int]) -> "Mesh":
    """Each case of a sweep asks for it several times. `state` tells when the file has changed."""
    from tomoloom.meshes import load_mesh

    return load_mesh(path, unit)


def _without_overlaps(meshes: list["Mesh"]) -> list["Mesh"]:
    """Where two overlap, the later one takes the place of the earlier."""
    from manifold3d import Error, Manifold, Mesh64

    from tomoloom.meshes import Mesh

    solids = [Manifold(Mesh64(mesh.vertices, mesh.faces.astype(np.uint64))) for mesh in meshes]
    if any(solid.status() != Error.NoError for solid in solids):
        raise InputError("one of the meshes touches itself along an edge, so it cannot be joined with the others")
    bodies = []
    for number, solid in enumerate(solids):
        for later in solids[number + 1 :]:
            solid -= later
        if solid.is_empty():
            raise InputError(f"mesh {number + 1} lies wholly within later ones: list the outer mesh first")
        left = solid.to_mesh64()
        bodies.append(Mesh(np.array(left.vert_properties, float), np.array(left.tri_verts, np.int32)))
    return bodies


def _stored(bodies: list["Mesh"], per_mm: list[float]) -> Outputs:
    """Each face is three vertices and the number of its material."""
    firsts = np.cumsum([0, *(len(body.vertices) for body in bodies)])
    faces = [np.c_[body.faces + firsts[number], np.full(len(body.faces), number)] for number, body in enumerate(bodies)]
    vertices = np.concatenate([body.vertices for body in bodies])
    return {
        "phantom_vertices": xr.DataArray(vertices, dims=("phantom_vertex", "phantom_axis")),
        "phantom_faces": xr.DataArray(
            np.concatenate(faces).astype(np.int32), dims=("phantom_face", "phantom_corner"), attrs={"per_mm": per_mm}
        ),
    }


def _solids(flaws: list[Flaw], voids: list[Array], per_mm: list[float]) -> Array:
    """An inclusion is a void that is filled with the last material."""
    table = np.concatenate([np.zeros((0, FIELDS)), *voids])
    table[:, VALUE] *= per_mm[0]
    grains = [void for flaw, void in zip(flaws, voids, strict=True) if flaw.kind == "inclusion"]
    fillings = np.concatenate([np.zeros((0, FIELDS)), *grains])
    fillings[:, VALUE] = per_mm[-1]
    fillings[:, MATERIAL] = len(per_mm) - 1
    return np.r_[table, fillings]


def _true_values(flaws: list[Flaw], voids: list[Array], centers: Array, part_volume: float) -> Outputs:
    """As in `measure`, a flaw's volume is the material that it lacks."""
    kinds = np.array([KINDS.index(flaw.kind) for flaw in flaws], np.uint8)
    lengths = np.array([2 * flaw.reach for flaw in flaws])
    diameters = np.cbrt([-void[:, VALUE] @ shapes.equivalent_diameters(void) ** 3 for void in voids])
    lacks = kinds != KINDS.index("inclusion")
    return {
        "true_porosity_percent": Value(float(100 * np.pi / 6 * np.sum(diameters[lacks] ** 3) / part_volume)),
        "true_largest_diameter_mm": Value(float(lengths[lacks].max(initial=0))),
        "true_largest_inclusion_mm": Value(float(lengths[~lacks].max(initial=0))),
        **true_defects(centers[lacks, ::-1], diameters[lacks]),
        "true_defect_length_mm": xr.DataArray(lengths[lacks], dims="true_defect"),
        "true_defect_kind": xr.DataArray(kinds[lacks], dims="true_defect", attrs={"names": KINDS}),
    }
