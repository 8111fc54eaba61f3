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
from tomoloom_plugins.simulate.fields import FIELDS
from tomoloom_plugins.simulate.spectrum import attenuation_per_mm
from tomoloom_plugins.simulate.volume_phantom import DEFAULT_VOXEL_MM, VolumePhantom, open_volume

_USUAL_PER_MM = {"Al": 0.075, "Ti": 0.345, "pmma": 0.0227}  # from xraydb, whose import would take a second
_FIXTURE_MATERIAL = "pmma"
_FIXTURE_DENSITIES = {"plastic": 1, "foam": 0.04}  # over that of solid acrylic; the foam weighs about 50 kg/m3
Count = Annotated[int, Field(ge=0, le=2000)]


class Phantom(Stage):
    """Make an object to scan in simulation. Its voxels become `truth`."""

    name = "phantom"
    kind: Literal["casting", "shepp_logan", "ellipsoids"] = "casting"
    """A flanged bush with pores and inclusions, the Shepp-Logan head, or random ellipsoids."""
    path: Path | None = None
    """A volume file to use instead. Hounsfield units become attenuation, with water at 0.02/mm."""
    size: Size = 128
    """Voxels across."""
    slices: Size | None = None
    """Only this many central slices; by default, all."""
    voxel_mm: PositiveFloat | None = None
    """By default the file's, or 0.2."""
    material: str | None = None
    """An element, or a material that xraydb names. By default aluminum; for a file, water."""
    inclusion_material: str = "Ti"
    """Of the casting's inclusions, named as `material` is."""
    attenuation_per_mm: PositiveFloat | None = None
    """Of the main material, in place of its own at 60 keV. A file is scaled to have it as its maximum."""
    count: Count = 20
    """The number of ellipsoids, or of the casting's pores."""
    inclusions: Count = 3
    """The number of the casting's inclusions."""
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

    def previewed(self) -> Stage:
        return self.model_copy(update={"slices": min(self.slices or PREVIEW_SLICES, PREVIEW_SLICES)})

    def files(self) -> list[Path]:
        """A volume may lie in more files than its path names."""
        return open_volume(self.path).files if self.path else []

    def phases(self, scene: Scene) -> list[Stage]:
        if (self.cracks or self.fixture) and (self.path or self.kind != "casting"):
            raise InputError("only the casting can have cracks or a fixture")
        if self.path:
            return [VolumePhantom(**self.model_dump(include=set(VolumePhantom.model_fields)))]
        grid = Grid((self.slices or self.size, self.size, self.size), (self.voxel_mm or DEFAULT_VOXEL_MM,) * 3)
        return [self, _Rasterize(grid=grid, materials=self._materials())]

    def describe(self, scene: Scene) -> Outputs:
        for material in self._materials():
            _per_mm(material)  # refuses an unknown one
        known = _true_values(0, np.zeros((0, FIELDS))) if self.kind == "casting" else {}
        return {"solids": template({"solid": self.count, "field": FIELDS}, float), **known}

    def run(self, seed: int) -> Outputs:
        random = np.random.default_rng([seed, 0])
        half_width = self.size * (self.voxel_mm or DEFAULT_VOXEL_MM) / 2
        known: Outputs = {}
        if self.kind == "casting":
            casting = self._casting(random)
            solids = casting.solids
            known = _true_values(casting.porosity_percent, shapes.scaled(casting.voids, half_width, 1))
        elif self.kind == "ellipsoids":
            solids = objects.ellipsoids(self.count, (self.slices or self.size) / self.size, random)
        else:
            solids = objects.shepp_logan()
        table = shapes.scaled(solids, half_width, self.attenuation_per_mm or _per_mm(self._main_material))
        return {"solids": xr.DataArray(table, dims=("solid", "field")), **known}

    @property
    def _main_material(self) -> str:
        return self.material or "Al"

    def _materials(self) -> list[str]:
        """In the order in which the solids number them."""
        materials = [self._main_material, self.inclusion_material]
        return [*materials, _FIXTURE_MATERIAL] if self.fixture else materials

    def _casting(self, random: np.random.Generator) -> Casting:
        """The grid is 2 wide there, so a diameter's share of the width is a radius."""
        main = _per_mm(self._main_material)
        casting = Casting(random)
        radii = _log_uniform(self.defect_size, self.count + self.inclusions, random)
        for radius in radii[: self.count]:
            casting.add_pore(radius)
        for radius in radii[self.count :]:
            casting.add_inclusion(radius, _per_mm(self.inclusion_material) / main)
        for radius in _log_uniform(self.crack_size, self.cracks, random):
            casting.add_crack(radius, self.crack_width_voxels * 2 / self.size)
        if self.fixture:
            casting.add_fixture(_FIXTURE_DENSITIES[self.fixture] * _per_mm(_FIXTURE_MATERIAL) / main)
        return casting


def _per_mm(material: str) -> float:
    return _USUAL_PER_MM.get(material) or float(attenuation_per_mm(material))


def _log_uniform(ends: tuple[float, float], count: int, random: np.random.Generator) -> Array:
    return np.exp(random.uniform(np.log(min(ends)), np.log(max(ends)), count))


def _true_values(porosity_percent: float, voids: Array) -> Outputs:
    return {
        "true_porosity_percent": Value(porosity_percent),
        "true_largest_diameter_mm": Value(float(shapes.largest_diameters(voids).max(initial=0))),
        **true_defects(shapes.centers(voids)[:, ::-1], shapes.equivalent_diameters(voids)),
    }


def true_defects(centers: Array, diameters: Array) -> Outputs:
    """The table that a detection study compares with: each defect's z, y, x and equivalent diameter."""
    z, y, x = centers.T
    columns = {"z": z, "y": y, "x": x, "diameter": diameters}
    return {f"true_defect_{name}_mm": xr.DataArray(column, dims="true_defect") for name, column in columns.items()}


class _Rasterize(Stage):
    name = "phantom"
    grid: Any
    materials: list[str]

    def access(self) -> Access:
        return Blocks("z")

    def describe(self, scene: Scene) -> Outputs:
        return {"truth": volume_template(self.grid, analytic=1, materials=self.materials)}

    def run(self, solids: Array, block: slice) -> Outputs:
        return {"truth": shapes.rasterize(solids, self.grid.slab(block))}
