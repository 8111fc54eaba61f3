from dataclasses import replace
from typing import Any

import numpy as np
from pydantic import Field, NonNegativeFloat

from tomoloom import Access, Array, Blocks, Geometry, Outputs, Scene, Stage
from tomoloom.engine.geometry_spec import GeometrySpec
from tomoloom.engine.scene import data_template, grid_of, template
from tomoloom.operators.geometry import Grid
from tomoloom.operators.sampling import mean_of_groups

_RAYS = 2  # along each side of a pixel
_VIEWS, _FLATS, _DARKS = 1, 2, 3  # streams of random numbers


class Scanner(Stage):
    """Scan the phantom. Solids are projected exactly; a volume is projected on a grid twice as fine."""

    name = "scan"
    geometry: GeometrySpec = Field(default_factory=GeometrySpec)
    """By default a parallel beam whose detector covers the phantom, with as many views as columns."""
    photons: float | None = Field(20_000, gt=0, le=1e12)
    """In each pixel of the open beam. With `null`, the result is line integrals without noise."""
    electronic_noise: NonNegativeFloat = 3
    """Its standard deviation, in photons."""
    dark_level: NonNegativeFloat = 100
    """The detector's reading without beam."""
    flats: int = Field(40, ge=1, le=10_000)
    """The number of flats, and of darks, that are averaged."""
    axis_offset_pixels: float = 0
    """How far the axis is from where the geometry says; `find_center` has to find it."""

    def files(self) -> list[Any]:
        return self.geometry.files()

    def phases(self, scene: Scene) -> list[Stage]:
        return [self, _Views(scanner=self)]

    def describe(self, scene: Scene) -> Outputs:
        geometry = self._nominal(grid_of(scene["truth"]))
        image = template({"row": geometry.rows, "column": geometry.columns})
        return {"geometry": geometry, **({"flat": image, "dark": image} if self.photons else {})}

    def run(self, scene: Scene, seed: int) -> Outputs:
        geometry = self._nominal(grid_of(scene["truth"]))
        if not self.photons:
            return {"geometry": geometry}
        beam = np.ones(geometry.shape[1:])
        flat = self.reading(beam, np.random.default_rng([seed, _FLATS]), self.flats)
        dark = self.reading(0 * beam, np.random.default_rng([seed, _DARKS]), self.flats)
        return {"geometry": geometry, "flat": flat, "dark": dark}

    def reading(self, transmission: Array, random: np.random.Generator, frames: int = 1) -> Array:
        """What the detector reports, as the mean of some frames."""
        photons = random.poisson(frames * (self.photons or 0) * transmission) / frames
        noise = random.standard_normal(photons.shape, np.float32) * self.electronic_noise / np.sqrt(frames)
        return (photons + noise + self.dark_level).astype(np.float32)

    def actual(self, nominal: Geometry) -> Geometry:
        return replace(nominal, detector=nominal.detector - self.axis_offset_pixels * nominal.u)

    def _nominal(self, grid: Grid) -> Geometry:
        """The given geometry, completed so that it takes in the phantom's grid."""
        given, (nz, ny, nx) = self.geometry, grid.shape
        diverges = given.beam in ("fan", "cone")
        width = max(ny * grid.voxel_mm[1], nx * grid.voxel_mm[2])
        to_axis = given.source_to_axis_mm or 4 * width
        to_detector = given.source_to_detector_mm or 2 * to_axis
        zoom = to_detector / to_axis if diverges else 1
        pixel = np.broadcast_to(given.detector.pixel_mm or np.multiply(grid.voxel_mm[::2], zoom), 2) / zoom
        columns = given.detector.columns or round(1.1 * width / pixel[1] / 2) * 2
        rows = round(nz * grid.voxel_mm[0] / pixel[0] * (1 + width / to_axis / 2 * (given.beam == "cone")))
        defaults: dict[str, Any] = {
            "angles_deg": {"stop": 360 if diverges else 180},
            "detector": {"rows": max(rows, 1), "columns": columns, "pixel_mm": (pixel * zoom).tolist()},
            "grid": {"shape": grid.shape, "voxel_mm": grid.voxel_mm, "center_mm": grid.center_mm},
            **({"source_to_axis_mm": to_axis, "source_to_detector_mm": to_detector} if diverges else {}),
        }
        return given.over(GeometrySpec(**defaults)).build(usual_views=columns * (2 if diverges else 1))


class _Views(Stage):
    name = "scan"
    scanner: Scanner

    def access(self) -> Access:
        return Blocks("angle")

    def describe(self, scene: Scene) -> Outputs:
        return {"data": data_template(scene["geometry"], "counts" if self.scanner.photons else "line_integrals")}

    def memory(self, scene: Scene, block_bytes: int, thickness: int) -> int:
        fine_volume = 0 if scene["truth"].attrs.get("analytic") else 3 * _RAYS**3 * scene["truth"].nbytes
        return 3 * _RAYS**2 * block_bytes + fine_volume

    def run(self, scene: Scene, geometry: Geometry, block: slice, seed: int) -> Outputs:
        rows = _RAYS if geometry.rows > 1 else 1
        rays = _project(scene, self.scanner.actual(geometry).subdivided(rows, _RAYS))
        data = mean_of_groups(rays, rows, _RAYS)
        if not self.scanner.photons:
            return {"data": data}
        # Each view has its own stream of noise, so the result does not depend on the blocks.
        streams = (np.random.default_rng([seed, _VIEWS, view]) for view in range(block.start, block.stop))
        return {"data": np.stack([self.scanner.reading(*pair) for pair in zip(np.exp(-data), streams, strict=True)])}


def _project(scene: Scene, geometry: Geometry) -> Array:
    truth = scene["truth"]
    if truth.attrs.get("analytic"):
        from tomoloom_plugins.acquire.shapes import line_integrals

        return line_integrals(scene["solids"].values, geometry)
    from tomoloom.operators.backend import projector_for

    # On the grid that reconstructs it, the data would fit the model better than any measurement does.
    grid, fine = grid_of(truth), truth.values.repeat(_RAYS, 0).repeat(_RAYS, 1).repeat(_RAYS, 2)
    voxel = tuple(size / _RAYS for size in grid.voxel_mm)
    return projector_for(replace(geometry, grid=Grid(fine.shape, voxel, grid.center_mm)), "cpu")(fine)  # type: ignore[arg-type]
