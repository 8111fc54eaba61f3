"""The part as designed, and where each copy of it lies in a scan. `align` finds this, and later steps read it."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import xarray as xr

from tomoloom.base.errors import InputError
from tomoloom.base.types import Array
from tomoloom.materials.overview import Cells
from tomoloom.meshes.fitting import mapped
from tomoloom.meshes.mesh import Mesh
from tomoloom.meshes.probes import Probes, Walls
from tomoloom.operators.geometry import Grid
from tomoloom.plugin.scene import Scene
from tomoloom.plugin.templates import grid_of, template

_DIMS = {
    "pose": ("part", "pose_row", "pose_column"),
    "nominal_vertices": ("nominal_vertex", "nominal_axis"),
    "nominal_faces": ("nominal_face", "nominal_corner"),
    "nominal_probes": ("probe", "probe_field"),
    "nominal_walls": ("probe", "wall_field"),
    "nominal_features": ("probe", "feature"),
    "nominal_owners": ("owner_z", "owner_y", "owner_x"),
}


@dataclass(frozen=True, eq=False)
class Nominal:
    """Only the arrays that are asked for are read from the scene."""

    scene: Scene

    @classmethod
    def of(cls, scene: Scene) -> Self | None:
        """If `align` has placed one on the scene's labels."""
        if "nominal_probes" in scene.retired:  # it must not be left out in silence
            raise InputError(f"the nominal's place no longer holds: {scene.retired['nominal_probes']}")
        return cls(scene) if scene.is_made_from("nominal_probes", "labels") else None

    @staticmethod
    def described(**attributes: Any) -> dict[str, xr.DataArray]:
        """Templates for `align`. The attributes are `unit`, `tolerance_mm`, `is_scanned` and `features`."""
        arrays = {name: template(dict.fromkeys(dims, 0)) for name, dims in _DIMS.items()}
        return arrays | {"pose": arrays["pose"].assign_attrs(attributes)}

    @staticmethod
    def stored(
        mesh: Mesh, poses: Array, probes: Probes, walls: Walls, of_features: Array, owners: Array, **attributes: Any
    ) -> dict[str, xr.DataArray]:
        rows = np.c_[probes.points, probes.normals]
        values = (poses, mesh.vertices, mesh.faces, rows, np.column_stack(walls), of_features, owners)
        arrays = {name: xr.DataArray(item, dims=dims) for (name, dims), item in zip(_DIMS.items(), values, strict=True)}
        arrays["pose"].attrs = attributes
        arrays["nominal_probes"].attrs["spacing"] = probes.spacing
        return arrays

    @property
    def unit(self) -> str:
        """Of its file. The mesh is in mm."""
        return self.scene["pose"].attrs["unit"]

    @property
    def tolerance_mm(self) -> float:
        return self.scene["pose"].attrs["tolerance_mm"]

    @property
    def is_scanned(self) -> bool:
        """Whether it is the surface of a good part, which is already as blurred as a scan."""
        return bool(self.scene["pose"].attrs["is_scanned"])

    @property
    def features(self) -> dict[str, str]:
        """The names of bores and of pairs of faces, each with what is measured: `diameter` or `distance`."""
        return dict(self.scene["pose"].attrs["features"])

    def poses(self) -> Array:
        """For each part, the matrix from its coordinates to the scan's."""
        return self._read("pose")

    def mesh(self) -> Mesh:
        return Mesh(self._read("nominal_vertices"), self._read("nominal_faces"))

    def probes(self) -> Probes:
        rows = self._read("nominal_probes")
        return Probes(rows[:, :3], rows[:, 3:], self.scene["nominal_probes"].attrs["spacing"])

    def walls(self) -> Walls:
        thicknesses, opposites, gaps = self._read("nominal_walls").T
        return Walls(thicknesses, opposites.astype(int), gaps)

    def probes_of(self, feature: str) -> Array:
        """For each probe: 1 if it is on the bore or on the first face, 2 if on the second face, and otherwise 0."""
        return self._read("nominal_features")[:, list(self.features).index(feature)]

    def owners(self) -> Array:
        """The nearest part to each cell of the labels' overview, from 0."""
        return self._read("nominal_owners")

    def owners_at(self, z: Array, y: Array, x: Array) -> Array:
        """The same at voxels, by their indices."""
        factors = Cells.over(grid_of(self.scene["labels"])).factors
        return self.owners()[z // factors[0], y // factors[1], x // factors[2]]

    def placed(self, mesh: Mesh, grid: Grid) -> list[Mesh]:
        """A mesh in the part's coordinates, at each part that may reach into a grid."""
        low, high = grid.corners[[0, -1]] + np.outer((-1, 1), grid.voxel_mm[::-1])
        boxes = [(pose, mapped(pose, mesh.corners)) for pose in self.poses()]
        return [mesh.moved(pose) for pose, box in boxes if (box.max(0) >= low).all() and (box.min(0) <= high).all()]

    def voxels(self, mesh: Mesh, grid: Grid) -> Array:
        """Those that a mesh in the part's coordinates holds, at any of the parts."""
        inside = np.zeros(grid.shape, bool)
        for copy in self.placed(mesh, grid):
            inside |= copy.voxels(grid)
        return inside

    def surface_voxels(self, mesh: Mesh, grid: Grid) -> Array:
        """Those that its surface runs through."""
        touched = np.zeros(grid.shape, bool)
        for copy in self.placed(mesh, grid):
            touched |= copy.surface_voxels(grid)
        return touched

    def _read(self, name: str) -> Array:
        return np.ascontiguousarray(self.scene[name].values)
