"""The stage `phantom`: an object whose truth is known."""

from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
import xarray as xr
from pydantic import Field, PositiveFloat

from tomoloom import (
    PREVIEW_SLICES,
    Access,
    Array,
    Blocks,
    Grid,
    InputError,
    Outputs,
    Scene,
    Size,
    Stage,
    Value,
    template,
    volume_template,
)
from tomoloom_plugins.simulate import objects, shapes
from tomoloom_plugins.simulate.casting import Casting
from tomoloom_plugins.simulate.fields import FIELDS, Triple
from tomoloom_plugins.simulate.parts import tracing
from tomoloom_plugins.simulate.parts.flaws import Flaws
from tomoloom_plugins.simulate.parts.part import MeshPhantom, OtherMesh
from tomoloom_plugins.simulate.spectrum import usual_per_mm
from tomoloom_plugins.simulate.truths import true_defects
from tomoloom_plugins.simulate.volume_phantom import DEFAULT_VOXEL_MM, VolumePhantom, open_volume

_FIXTURE_MATERIAL = "pmma"
_FIXTURE_DENSITIES = {"plastic": 1, "foam": 0.04}  # over that of solid acrylic; the foam weighs about 50 kg/m3
_USUAL_COUNT = 20
_USUAL_INCLUSIONS = 3
_OF_MESHES = ("other_meshes", "wall_voxels", "mesh_unit", "turn_deg", "shift_mm", "flaws")
Count = Annotated[int, Field(ge=0, le=2000)]


class Phantom(Stage):
    """Make an object to scan in simulation. Its voxels become `truth`.

    ```yaml
    steps:
      - phantom: {kind: casting, size: 64, voxel_mm: 0.4, material: Al}
      - scan:
          geometry: {beam: cone}
          spectrum: {kvp: 120, filters_mm: {Cu: 0.5}}
          rings_percent: 0.5
          axis_offset_pixels: 2.5
      - normalize
      - correct
      - fbp
      - compare
    ```

    For a casting or a mesh, `true_porosity_percent`, `true_largest_diameter_mm` and the table `true_defect_*` are
    exact. The casting's cracks are tilted by 20° to 70°, count in those values, and leave the pores where they are. Its
    fixture is a round block of acrylic, or of foam with 4% of that density. It is in `truth`, and in none of the true
    values.

    A mesh is a sound part until `flaws` are seeded in it. They lie wholly inside it, and a seed gives the same ones in
    every pose. `true_pose` maps the mesh's coordinates to the scanner's. A volume of whole-number gray levels is scaled
    to a maximum of 0.075/mm.
    """

    name = "phantom"
    kind: Literal["casting", "shepp_logan", "ellipsoids"] = "casting"
    """A flanged bush with pores and inclusions, the Shepp-Logan head, or random ellipsoids."""
    path: Path | None = None
    """A mesh (STL, OBJ, PLY) or a volume to use instead. Hounsfield units become attenuation, with water 0.02/mm."""
    size: Size = 128
    """The grid's width in voxels. A mesh fits this width in any pose, and the empty margin is then cut off."""
    slices: Size | None = None
    """Make only this many central slices. By default all are made."""
    voxel_mm: PositiveFloat | None = None
    """The voxel size: by default a volume's own, or 0.2. For a mesh, it takes the place of `size`."""
    material: str | None = None
    """An element, or a material that xraydb names. By default aluminum; for a volume, water."""
    inclusion_material: str = "Ti"
    """The inclusions' material, named as `material` is."""
    attenuation_per_mm: PositiveFloat | None = None
    """The main material's attenuation, in place of its own at 60 keV. A volume is scaled to have this maximum."""
    count: Count | None = None
    """The number of ellipsoids, or of the casting's pores. By default 20."""
    inclusions: Count | None = None
    """The number of the casting's inclusions. By default 3."""
    defect_size: tuple[PositiveFloat, PositiveFloat] = (0.03, 0.08)
    """The range of the defects' diameters, as a share of the grid's width."""
    cracks: Count = 0
    """The number of the casting's cracks: closed voids in the shape of a coin, each tilted its own way."""
    crack_size: tuple[PositiveFloat, PositiveFloat] = (0.08, 0.12)
    """The range of the cracks' diameters, as a share of the grid's width."""
    crack_width_voxels: float = Field(0.5, ge=0.3)
    """The gap between a crack's two faces."""
    fixture: Literal["plastic", "foam"] | None = None
    """The material of a block for the casting to stand on. By default it floats in the air."""
    other_meshes: list[OtherMesh] = Field(default_factory=list, max_length=7)
    """Further bodies, each with a `path` and a `material`. Where they overlap, a later one takes the place."""
    wall_voxels: PositiveFloat | None = None
    """Make `size` up to twice as large, until a mesh's mean wall is so many voxels thick."""
    mesh_unit: str = "mm"
    """The unit of the meshes' coordinates, such as `in`."""
    turn_deg: Triple | Literal["random"] = (0, 0, 0)
    """Turns the meshes about x, then y, then z, which is the scanner's axis. `random` follows the seed."""
    shift_mm: Triple = (0, 0, 0)
    """How far the turned meshes lie from the grid's center, along x, y and z."""
    flaws: list[Flaws] = Field(default_factory=list)
    """What to seed in the first mesh, such as `{kind: pore, count: 10, diameter_mm: [0.3, 1]}`."""

    def previewed(self) -> Stage:
        return self.model_copy(update={"slices": min(self.slices or PREVIEW_SLICES, PREVIEW_SLICES)})

    def files(self) -> list[Path]:
        """A volume may lie in more files than its path names."""
        if self._is_mesh:
            return super().files()
        return open_volume(self.path).files if self.path else []

    def phases(self, scene: Scene) -> list[Stage]:
        if self._is_mesh:
            part = self._part()
            return [part, _Rasterize(grid=part.grid(), materials=part.materials(), has_meshes=True)]
        for name in _OF_MESHES:
            if getattr(self, name) != getattr(Phantom(), name):
                raise InputError(f"`{name}` is for a mesh: give the `path` of an STL, OBJ or PLY file")
        if (self.cracks or self.fixture) and (self.path or self.kind != "casting"):
            raise InputError("only the casting can have cracks or a fixture")
        if self.path:
            return [VolumePhantom(**self.model_dump(include=set(VolumePhantom.model_fields)))]
        grid = Grid((self.slices or self.size, self.size, self.size), (self.voxel_mm or DEFAULT_VOXEL_MM,) * 3)
        return [self, _Rasterize(grid=grid, materials=self._materials())]

    def describe(self, scene: Scene) -> Outputs:
        for material in self._materials():
            usual_per_mm(material)  # refuses an unknown one
        known = _true_values(0, np.zeros((0, FIELDS))) if self.kind == "casting" else {}
        return {"solids": template({"solid": self._count, "field": FIELDS}, float), **known}

    def run(self, seed: int) -> Outputs:
        random = np.random.default_rng([seed, 0])
        half_width = self.size * (self.voxel_mm or DEFAULT_VOXEL_MM) / 2
        known: Outputs = {}
        if self.kind == "casting":
            casting = self._casting(random)
            solids = casting.solids
            known = _true_values(casting.porosity_percent, shapes.scaled(casting.voids, half_width, 1))
        elif self.kind == "ellipsoids":
            solids = objects.ellipsoids(self._count, (self.slices or self.size) / self.size, random)
        else:
            solids = objects.shepp_logan()
        table = shapes.scaled(solids, half_width, self.attenuation_per_mm or usual_per_mm(self._main_material))
        return {"solids": xr.DataArray(table, dims=("solid", "field")), **known}

    @property
    def _main_material(self) -> str:
        return self.material or "Al"

    @property
    def _count(self) -> int:
        return _USUAL_COUNT if self.count is None else self.count

    @property
    def _is_mesh(self) -> bool:
        from tomoloom.meshes import MESH_SUFFIXES

        return self.path is not None and self.path.suffix.lower() in MESH_SUFFIXES

    def _part(self) -> MeshPhantom:
        if self.count or self.inclusions or self.cracks:
            raise InputError("a mesh takes its defects as a list, such as `flaws: [{kind: pore, count: 10}]`")
        if self.fixture:
            raise InputError("a mesh takes its fixture as a mesh, under `other_meshes`")
        assert self.path
        first = OtherMesh(path=self.path, material=self._main_material)
        shared = {name: getattr(self, name) for name in MeshPhantom.model_fields if name != "meshes"}
        return MeshPhantom(meshes=[first, *self.other_meshes], **shared)

    def _materials(self) -> list[str]:
        """In the order in which the solids number them."""
        materials = [self._main_material, self.inclusion_material]
        return [*materials, _FIXTURE_MATERIAL] if self.fixture else materials

    def _casting(self, random: np.random.Generator) -> Casting:
        """The grid is 2 wide there, so a diameter's share of the width is a radius."""
        main = usual_per_mm(self._main_material)
        casting = Casting(random)
        inclusions = _USUAL_INCLUSIONS if self.inclusions is None else self.inclusions
        radii = _log_uniform(self.defect_size, self._count + inclusions, random)
        for radius in radii[: self._count]:
            casting.add_pore(radius)
        for radius in radii[self._count :]:
            casting.add_inclusion(radius, usual_per_mm(self.inclusion_material) / main)
        for radius in _log_uniform(self.crack_size, self.cracks, random):
            casting.add_crack(radius, self.crack_width_voxels * 2 / self.size)
        if self.fixture:
            casting.add_fixture(_FIXTURE_DENSITIES[self.fixture] * usual_per_mm(_FIXTURE_MATERIAL) / main)
        return casting


def _log_uniform(ends: tuple[float, float], count: int, random: np.random.Generator) -> Array:
    return np.exp(random.uniform(np.log(min(ends)), np.log(max(ends)), count))


def _true_values(porosity_percent: float, voids: Array) -> Outputs:
    return {
        "true_porosity_percent": Value(porosity_percent),
        "true_largest_diameter_mm": Value(float(shapes.largest_diameters(voids).max(initial=0))),
        **true_defects(shapes.centers(voids)[:, ::-1], shapes.equivalent_diameters(voids)),
    }


class _Rasterize(Stage):
    name = "phantom"
    grid: Any
    materials: list[str]
    has_meshes: bool = False

    def access(self) -> Access:
        return Blocks("z")

    def memory(self, scene: Scene, block_bytes: int, thickness: int) -> int:
        return 8 * block_bytes + tracing.working_bytes(scene) if self.has_meshes else 3 * block_bytes

    def describe(self, scene: Scene) -> Outputs:
        return {"truth": volume_template(self.grid, analytic=1, materials=self.materials)}

    def run(self, solids: Array, block: slice, scene: Scene) -> Outputs:
        slab = self.grid.slab(block)
        truth = shapes.rasterize(solids, slab)
        for surface in tracing.surfaces_in(scene) if self.has_meshes else []:
            truth += tracing.rasterize(surface, slab)
        return {"truth": truth}
