from dataclasses import replace
from typing import Any

import numpy as np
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
from tomoloom_plugins.simulate.detector import Detector
from tomoloom_plugins.simulate.spectrum import Spectrum

_RAYS = 2  # along each side of a pixel


class Scanner(Stage, Detector):
    """Scan the phantom. Solids are projected exactly; a volume is projected on a grid twice as fine."""

    name = "scan"
    geometry: GeometrySpec = Field(default_factory=GeometrySpec)
    """By default a parallel beam whose detector covers the phantom, with as many views as columns."""
    spectrum: Spectrum | None = None
    """A tube's `kvp` and `filters_mm`, for beam hardening. By default there is one energy."""
    axis_offset_pixels: float = 0
    """How far the axis is from where the geometry says; `find_center` has to find it."""
    axis_tilt_deg: float = Field(0, ge=-20, le=20)
    """How far the axis' shadow leans, toward higher columns at higher rows."""
    only_needed_rows: bool = False
    """Leave out the rows that the phantom's slices do not touch. `--preview` sets it."""

    def previewed(self) -> Stage:
        return self.model_copy(update={"only_needed_rows": True})

    def files(self) -> list[Any]:
        return self.geometry.files()

    def phases(self, scene: Scene) -> list[Stage]:
        return [self, _Views(scanner=self)]

    def describe(self, scene: Scene) -> Outputs:
        geometry = self._nominal(grid_of(scene["truth"]))
        if self.axis_tilt_deg and geometry.beam == "fan":
            raise InputError("axis_tilt_deg takes a parallel or cone beam")
        if self.spectrum:
            self.spectrum.transmission([np.zeros(1)], ["Al"])
        image = template({"row": geometry.rows, "column": geometry.columns})
        return {"geometry": geometry, **({"flat": image, "dark": image} if self.photons else {})}

    def run(self, scene: Scene, seed: int) -> Outputs:
        geometry = self._nominal(grid_of(scene["truth"]))
        if not self.photons:
            return {"geometry": geometry}
        flat, dark = self.flat_and_dark(geometry.shape[1:], seed)
        return {"geometry": geometry, "flat": flat, "dark": dark}

    def actual(self, nominal: Geometry) -> Geometry:
        """The detector as it really stands: shifted, then turned about the axis' shadow."""
        u, v, tilt = nominal.u, nominal.v, np.radians(self.axis_tilt_deg)
        aspect = np.linalg.norm(u[0]) / np.linalg.norm(v[0])
        turned_u, turned_v = np.cos(tilt) * u + np.sin(tilt) * aspect * v, np.cos(tilt) * v - np.sin(tilt) / aspect * u
        off = nominal.center - (nominal.columns - 1) / 2
        detector = nominal.detector + off * u - (off + self.axis_offset_pixels) * turned_u
        return replace(nominal, detector=detector, u=turned_u, v=turned_v)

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
        geometry = given.over(GeometrySpec(**defaults)).build(usual_views=columns * (2 if diverges else 1))
        return geometry.slab(slice(None))[0] if self.only_needed_rows else geometry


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
        scanner, rows = self.scanner, _RAYS if geometry.rows > 1 else 1
        materials = scene["truth"].attrs.get("materials", ["water"])
        rays = _project(
            scene, scanner.actual(geometry).subdivided(rows, _RAYS), len(materials) if scanner.spectrum else 1
        )
        paths = [mean_of_groups(part, rows, _RAYS) for part in rays]
        if not (scanner.photons or scanner.spectrum or scanner.blur_pixels):
            return {"data": paths[0]}
        passed = scanner.blurred(
            scanner.spectrum.transmission(paths, materials) if scanner.spectrum else np.exp(-paths[0])
        )
        if not scanner.photons:
            return {"data": -np.log(np.maximum(passed, 1e-30))}
        return {"data": scanner.counts(passed, block, scene["geometry"].shape[0], seed)}


def _project(scene: Scene, geometry: Geometry, materials: int) -> list[Array]:
    """The line integrals of each material or, if only one is asked for, of all together."""
    truth = scene["truth"]
    if truth.attrs.get("analytic"):
        from tomoloom_plugins.simulate.shapes import MATERIAL, line_integrals

        solids = scene["solids"].values
        return [
            line_integrals(solids[solids[:, MATERIAL] % materials == index], geometry) for index in range(materials)
        ]
    from tomoloom.operators import projector_for

    # On the grid that reconstructs it, the data would fit the model better than any measurement does.
    grid, fine = grid_of(truth), truth.values.repeat(_RAYS, 0).repeat(_RAYS, 1).repeat(_RAYS, 2)
    voxel = tuple(size / _RAYS for size in grid.voxel_mm)
    return [projector_for(replace(geometry, grid=Grid(fine.shape, voxel, grid.center_mm)), "cpu")(fine)]  # type: ignore[arg-type]
