from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
import xarray as xr
from pydantic import Field, PositiveFloat

from tomoloom import PREVIEW_SLICES, Access, Blocks, Grid, Outputs, Scene, Size, Stage, Value, template, volume_template
from tomoloom_plugins.simulate.spectrum import attenuation_per_mm

_USUAL_PER_MM = {"Al": 0.075, "Ti": 0.345}  # spares the defaults a second for importing xraydb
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

    def previewed(self) -> Stage:
        return self.model_copy(update={"slices": min(self.slices or PREVIEW_SLICES, PREVIEW_SLICES)})

    def files(self) -> list[Path]:
        from tomoloom_plugins.simulate.volume_phantom import open_volume

        return open_volume(self.path).files if self.path else []

    def phases(self, scene: Scene) -> list[Stage]:
        if self.path:
            from tomoloom_plugins.simulate.volume_phantom import VolumePhantom

            return [VolumePhantom(**self.model_dump(include=set(VolumePhantom.model_fields)))]
        grid = Grid((self.slices or self.size, self.size, self.size), (self.voxel_mm or 0.2,) * 3)
        return [self, _Rasterize(grid=grid, materials=[self.material or "Al", self.inclusion_material])]

    def describe(self, scene: Scene) -> Outputs:
        self._attenuations()
        known = self._truths(0, np.zeros((0, 10))) if self.kind == "casting" else {}
        return {"solids": template({"solid": self.count, "field": 10}, float), **known}

    def _truths(self, porosity: float, pores: np.ndarray) -> Outputs:
        radii = pores[:, 3:6]
        return {
            "true_porosity_percent": Value(porosity),
            "true_largest_diameter_mm": Value(2 * float(radii.max(initial=0))),
            **true_defects(pores[:, 2::-1], 2 * np.cbrt(radii.prod(axis=1))),
        }

    def _attenuations(self) -> list[float]:
        names = self.material or "Al", self.inclusion_material
        return [_USUAL_PER_MM.get(name) or float(attenuation_per_mm(name)) for name in names]

    def run(self, seed: int) -> Outputs:
        from tomoloom_plugins.simulate import objects, shapes

        random, known = np.random.default_rng([seed, 0]), {}
        (main, inclusion), half_width = self._attenuations(), self.size * (self.voxel_mm or 0.2) / 2
        if self.kind == "casting":
            smallest, largest = sorted(self.defect_size)
            solids, porosity, pores = objects.casting(
                self.count, self.inclusions, (smallest, largest), inclusion / main, random
            )
            known = self._truths(porosity, shapes.scaled(pores, half_width, 1))
        elif self.kind == "ellipsoids":
            solids = objects.ellipsoids(self.count, (self.slices or self.size) / self.size, random)
        else:
            solids = objects.shepp_logan()
        table = shapes.scaled(solids, half_width, self.attenuation_per_mm or main)
        return {"solids": xr.DataArray(table, dims=("solid", "field")), **known}


def true_defects(centers: np.ndarray, diameters: np.ndarray) -> Outputs:
    """The table that a detection study compares with: each defect's z, y, x and equivalent diameter."""
    columns = zip(("z", "y", "x", "diameter"), (*centers.T, diameters), strict=True)
    return {f"true_defect_{name}_mm": xr.DataArray(column, dims="true_defect") for name, column in columns}


class _Rasterize(Stage):
    name = "phantom"
    grid: Any
    materials: list[str]

    def access(self) -> Access:
        return Blocks("z")

    def describe(self, scene: Scene) -> Outputs:
        return {"truth": volume_template(self.grid, analytic=1, materials=self.materials)}

    def run(self, solids: np.ndarray, block: slice) -> Outputs:
        from tomoloom_plugins.simulate.shapes import rasterize

        return {"truth": rasterize(solids, self.grid.slab(block))}
