"""Gives `restored`: the image as a linear reconstruction of a beam that did not harden would show it.

A prior or a filter shrinks small pores and erases the smallest, by amounts that the image alone does not tell. Beam
hardening takes contrast from them, and draws streaks that look like flaws. So the data are straightened, and then

    restored = image + FBP(straightened data - H image).

It is as noisy as FBP's image, but its sums over small regions are unbiased.
"""

from dataclasses import astuple, fields, replace
from typing import Any

import numpy as np

from tomoloom import Access, Array, Blocks, Geometry, Outputs, Scene, Stage, grid_of, like, spans, template
from tomoloom.inversion import reduced_scan, slab_bytes, slabs_of_fbp
from tomoloom.operators import Backend
from tomoloom_plugins.measure.phase import SLAB, Phase
from tomoloom_plugins.measure.prepare.overview import OverviewPhase, Parts

_PROJECTED_SLICES = 2 * SLAB
_VIEWS_PER_CELL = 2  # across the overview
_VIEWS_HELD = 8  # at full size, while the scan is reduced


def restoration(scene: Scene, **shared: Any) -> list[Stage]:
    """The phases that give `restored`, if the image is of a scan that FBP can reconstruct."""
    if "geometry" not in scene or not scene.is_made_from("image", "data"):
        return []
    geometry = scene["geometry"]
    if scene["data"].attrs.get("quantity") != "line_integrals" or not geometry.is_circular:
        return []
    if grid_of(scene["image"]).shape != geometry.grid.shape:
        return []
    return [_FitCurve(**shared), _Misfit(**shared), _Restore(**shared, beam=geometry.beam)]


def _curve_of(scene: Scene) -> Any:
    from tomoloom_plugins.measure.prepare.hardening import Curve

    return Curve(*scene["hardening_curve"].values.tolist()) if "hardening_curve" in scene else Curve()


def is_straightened(scene: Scene) -> bool:
    return "restored" in scene and not _curve_of(scene).is_straight


def is_corrected(scene: Scene) -> bool:
    """Whether `restored` is free of the streaks between inserts."""
    return "restored" in scene and _curve_of(scene).has_inserts


def _is_linear(scene: Scene) -> bool:
    return scene.origins["image"].stage == "fbp"


def _is_needed(scene: Scene) -> bool:
    """In a check the curve is all zeros, and so is taken to be needed."""
    return not (_is_linear(scene) and _curve_of(scene).is_straight)


class _FitCurve(OverviewPhase):
    def describe(self, scene: Scene) -> Outputs:
        from tomoloom_plugins.measure.prepare.hardening import Curve

        return {"hardening_curve": template({"term": len(fields(Curve))}, float)} if self.finds_part else {}

    def memory(self, scene: Scene, block_bytes: int, thickness: int) -> int:
        return super().memory(scene, block_bytes, thickness) + _VIEWS_HELD * scene["data"][0].nbytes

    def image(self, scene: Scene) -> Any:
        return scene["image"]

    def combine(self, parts: Parts, scene: Scene) -> Outputs:
        from tomoloom_plugins.measure.prepare.hardening import Curve

        overview = self.overview(parts, scene)
        cells = overview.cells.grid
        geometry: Geometry = scene["geometry"]
        factor = max(round(cells.voxel_mm[2] / geometry.pixel_at_axis_mm[1]), 1)
        data, reduced = reduced_scan(scene["data"].variable, geometry, factor, _VIEWS_PER_CELL * cells.shape[2])
        curve = Curve.fitted(data, replace(reduced, grid=cells), overview, self.materials(overview, scene))
        return {"hardening_curve": np.array(astuple(curve), float)}


class _Misfit(Phase):
    def access(self) -> Access:
        return Blocks("angle", threaded=True)

    def memory(self, scene: Scene, block_bytes: int, thickness: int) -> int:
        return 5 * block_bytes + 3 * scene["image"][:_PROJECTED_SLICES].nbytes

    def describe(self, scene: Scene) -> Outputs:
        return {"misfit": like(scene["data"])} if _is_needed(scene) else {}

    def run(self, data: Array, geometry: Geometry, scene: Scene, backend: Backend) -> Outputs:
        from tomoloom.operators import projector_for

        def projected(values_of: Any) -> Array:
            total = np.zeros(data.shape, np.float32)
            for slices in spans(len(scene["image"]), _PROJECTED_SLICES):
                values = values_of(scene["image"].variable[slices].values)
                if values.any():
                    slab, rows = geometry.slab(slices)
                    total[:, rows] += projector_for(slab, backend)(values)
            return total

        curve = _curve_of(scene)
        data = np.asarray(data, np.float32)
        straight = data
        if not curve.is_straight:
            through_inserts = projected(curve.dense_share) if curve.has_inserts else None
            straight = curve.applied(data, through_inserts)
        # FBP's own image already is the back-projection of the data.
        explained = data if _is_linear(scene) else projected(np.asarray)
        return {"misfit": straight - explained}


class _Restore(Phase):
    beam: str

    def access(self) -> Access:
        return slabs_of_fbp(self.beam)

    def memory(self, scene: Scene, block_bytes: int, thickness: int) -> int:
        return slab_bytes(scene["geometry"], thickness) + 2 * scene["image"][:thickness].nbytes

    def describe(self, scene: Scene) -> Outputs:
        return {"restored": like(scene["image"], **scene["image"].attrs)} if _is_needed(scene) else {}

    def run(self, scene: Scene, block: slice, backend: Backend) -> Outputs:
        from tomoloom.operators import fbp

        misfit = scene["misfit"].variable
        restored = fbp(lambda views, rows: misfit[views, rows].values, scene["geometry"], backend=backend, slices=block)
        restored += scene["image"].variable[block].values
        return {"restored": restored}
