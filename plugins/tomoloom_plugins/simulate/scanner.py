"""The stage `scan`: a simulated scanner."""

from dataclasses import replace
from math import hypot
from typing import Any, Self

import numpy as np
import xarray as xr
from pydantic import Field

from tomoloom import (
    Access,
    Array,
    Blocks,
    Geometry,
    GeometrySpec,
    Grid,
    InputError,
    Outputs,
    Scene,
    Stage,
    data_template,
    grid_of,
    template,
)
from tomoloom.operators import mean_of_groups
from tomoloom_plugins.simulate.detector import MOST_PHOTONS, Detector
from tomoloom_plugins.simulate.fields import MATERIAL
from tomoloom_plugins.simulate.mechanics import Mechanics
from tomoloom_plugins.simulate.parts import tracing
from tomoloom_plugins.simulate.shapes import line_integrals
from tomoloom_plugins.simulate.spectrum import Exposure, Spectrum

_RAYS = 2  # along each side of a pixel
_LEAST_TRANSMISSION = 1e-30  # keeps the logarithm finite in single precision

# The default scanner, by plain choice.
_SOURCE_TO_AXIS_WIDTHS = 4  # of the phantom's grid
_MAGNIFICATION = 2
_DETECTOR_WIDTHS = 1.1


class Scanner(Stage, Detector, Mechanics):
    """Scan the phantom. Solids and meshes are projected exactly; a volume is projected on a grid twice as fine.

    So no data come from the operator that reconstructs them. An exact projection takes 2 x 2 rays a pixel.

    It gives counts with Poisson and electronic noise, a flat and a dark. The detector covers the phantom, with a
    volume's corners, and reconstructions use the phantom's grid. Later steps get the geometry without misalignment or
    motion. Spectra are SpekPy's and materials XrayDB's, and a phantom's attenuations hold at 60 keV. Scatter is single
    scatter, spread by a Gaussian.
    """

    name = "scan"
    geometry: GeometrySpec = Field(default_factory=GeometrySpec)
    """The scan's geometry. The default is a parallel beam that covers the phantom, with as many views as columns."""
    spectrum: Spectrum | None = None
    """A tube's `kvp`, `filters_mm` and kind of `detector`, for beam hardening. By default there is one energy."""
    exposure: Exposure | None = None
    """The tube's `power_w` and the scan's `seconds`, from which the spectrum and the distances give the `photons`."""
    only_needed_rows: bool = False
    """Leave out the rows that the phantom's slices do not touch. `--preview` sets it."""

    def previewed(self) -> Stage:
        return self.model_copy(update={"only_needed_rows": True})

    def phases(self, scene: Scene) -> list[Stage]:
        return [self, _Views(scanner=self)]

    def describe(self, scene: Scene) -> Outputs:
        geometry = self._nominal(scene["truth"])
        self.check_beam(geometry.beam)
        if self.spectrum:
            self.spectrum.transmission([np.zeros(1)], ["Al"])  # refuses an unknown filter
        self.exposed(geometry)  # refuses an exposure that gives no photons
        if not self.photons:
            return {"geometry": geometry}
        image = template({"row": geometry.rows, "column": geometry.columns})
        return {"geometry": geometry, "flat": image, "dark": image}

    def run(self, scene: Scene, seed: int) -> Outputs:
        geometry = self._nominal(scene["truth"])
        if not self.photons:
            return {"geometry": geometry}
        flat, dark = self.exposed(geometry).flat_and_dark(geometry.shape[1:], seed)
        return {"geometry": geometry, "flat": flat, "dark": dark}

    def exposed(self, geometry: Geometry) -> Self:
        """With the photons that the exposure gives to a pixel in the detector's middle, in one view."""
        if not self.exposure:
            return self
        if not self.spectrum or geometry.beam == "parallel":
            raise InputError("an `exposure` needs a `spectrum`, and a cone or fan beam")
        if self.photons != Detector().photons:
            raise InputError("give either `photons` or an `exposure`")
        joules = self.exposure.power_w * self.exposure.seconds / geometry.shape[0]
        solid_angle = np.prod(geometry.pixel_at_axis_mm) / np.sum(geometry.source[0, :2] ** 2)
        photons = float(self.spectrum.fluence() * joules * solid_angle)
        if not 1 <= photons <= MOST_PHOTONS:
            raise InputError(f"the exposure gives {photons:.2g} photons to a pixel: check it, and the filters")
        return self.model_copy(update={"photons": photons})

    def _nominal(self, truth: xr.DataArray) -> Geometry:
        """The given geometry, completed so that it takes in the phantom."""
        grid = grid_of(truth)
        given = self.geometry
        diverges = given.beam in ("fan", "cone")
        height, depth, width = np.multiply(grid.shape, grid.voxel_mm).tolist()
        to_axis = given.source_to_axis_mm or _SOURCE_TO_AXIS_WIDTHS * max(depth, width)
        # Solids and meshes keep within the grid's circle. A volume may fill its corners.
        width = max(depth, width) if truth.attrs.get("analytic") else hypot(depth, width)
        to_detector = given.source_to_detector_mm or _MAGNIFICATION * to_axis
        magnification = to_detector / to_axis if diverges else 1

        pixel_mm = given.detector.pixel_mm or np.multiply(grid.voxel_mm[::2], magnification)
        pixel_at_axis = np.broadcast_to(pixel_mm, 2) / magnification
        columns = given.detector.columns or 2 * round(_DETECTOR_WIDTHS * width / pixel_at_axis[1] / 2)
        rows = height / pixel_at_axis[0]
        if given.beam == "cone":  # the side toward the source is magnified more
            rows *= 1 + width / to_axis / 2
        pixel_mm = (pixel_at_axis * magnification).tolist()

        defaults: dict[str, Any] = {
            "angles_deg": {"stop": 360 if diverges else 180},
            "detector": {"rows": max(round(rows), 1), "columns": columns, "pixel_mm": pixel_mm},
            "grid": {"shape": grid.shape, "voxel_mm": grid.voxel_mm, "center_mm": grid.center_mm},
        }
        if diverges:
            defaults |= {"source_to_axis_mm": to_axis, "source_to_detector_mm": to_detector}
        geometry = given.over(GeometrySpec(**defaults)).build(usual_views=2 * columns if diverges else columns)
        if self.only_needed_rows:
            geometry, _ = geometry.slab(slice(None))
        return geometry


class _Views(Stage):
    name = "scan"
    scanner: Scanner

    def access(self) -> Access:
        return Blocks("angle")

    def describe(self, scene: Scene) -> Outputs:
        return {"data": data_template(scene["geometry"], "counts" if self.scanner.photons else "line_integrals")}

    def memory(self, scene: Scene, block_bytes: int, thickness: int) -> int:
        fine_volume = 0 if scene["truth"].attrs.get("analytic") else 3 * _RAYS**3 * scene["truth"].nbytes
        return 3 * _RAYS**2 * block_bytes + fine_volume + tracing.working_bytes(scene)

    def run(self, scene: Scene, block: slice, seed: int) -> Outputs:
        scanner = self.scanner.exposed(scene["geometry"])
        materials = scene["truth"].attrs.get("materials", ["water"])
        geometry = scanner.actual(scene["geometry"], seed).views(block)
        ray_rows = _RAYS if geometry.rows > 1 else 1
        rays = geometry.subdivided(ray_rows, _RAYS)
        along_rays = _project(scene, rays, len(materials) if scanner.spectrum else 1)
        paths = [mean_of_groups(part, ray_rows, _RAYS) for part in along_rays]
        if not (scanner.photons or scanner.spectrum or scanner.blur_pixels or scanner.scatter_percent):
            return {"data": paths[0]}

        passed = scanner.spectrum.transmission(paths, materials) if scanner.spectrum else np.exp(-paths[0])
        passed = scanner.blurred(passed) + scanner.scattered(passed)
        if not scanner.photons:
            return {"data": -np.log(np.maximum(passed, _LEAST_TRANSMISSION))}
        return {"data": scanner.counts(passed, block, scene["geometry"].shape[0], seed)}


def _project(scene: Scene, geometry: Geometry, materials: int) -> list[Array]:
    """The line integrals of each material or, if only one is asked for, of all together."""
    if not scene["truth"].attrs.get("analytic"):
        return [_project_voxels(scene["truth"], geometry)]
    solids = scene["solids"].values
    if materials == 1:
        paths = [line_integrals(solids, geometry)]
    else:
        paths = [line_integrals(solids[solids[:, MATERIAL] == number], geometry) for number in range(materials)]
    for number, surface in enumerate(tracing.surfaces_in(scene)):
        paths[min(number, materials - 1)] += tracing.line_integrals(surface, geometry)
    return paths


def _project_voxels(truth: xr.DataArray, geometry: Geometry) -> Array:
    """On a finer grid: on the one that reconstructs them, the data would fit better than any measurement does."""
    from tomoloom.operators import projector_for

    grid = grid_of(truth)
    fine = truth.values.repeat(_RAYS, 0).repeat(_RAYS, 1).repeat(_RAYS, 2)
    height, depth, width = (size / _RAYS for size in grid.voxel_mm)
    fine_grid = Grid(fine.shape, (height, depth, width), grid.center_mm)
    return projector_for(replace(geometry, grid=fine_grid), "cpu")(fine)
