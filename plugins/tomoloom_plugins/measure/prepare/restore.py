"""Gives `restored`: the image as a linear reconstruction of a beam that did not harden would show it.

A prior or a filter shrinks small pores and erases the smallest, by amounts that the image alone does not tell. Beam
hardening takes contrast from them, and draws streaks that look like flaws. So the data are straightened, and then

    restored = image + FBP(straightened data - H image).

It is as noisy as FBP's image, but its sums over small regions are unbiased.
"""

from dataclasses import dataclass, replace
from itertools import count
from math import prod
from typing import Any

import numpy as np

from tomoloom import Access, Array, Blocks, Geometry, Grid, Outputs, Scene, Stage, grid_of, like, spans, template
from tomoloom.inversion import BeamModel, Stored, reduced_scan, slab_bytes, slabs_of_fbp
from tomoloom.operators import Backend
from tomoloom_plugins.measure.phase import SLAB, Phase
from tomoloom_plugins.measure.prepare.overview import OverviewPhase, Parts

_PROJECTED_SLICES = 2 * SLAB
_MOST_COARSE_VOXELS = 10**6
_VIEWS_PER_VOXEL = 2  # across the coarse grid
_BYTES_PER_COARSE_VOXEL = 170  # by tracemalloc, with inserts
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
    return [_FitBeam(**shared), _Misfit(**shared), _Restore(**shared, beam=geometry.beam)]


@dataclass(frozen=True, eq=False)
class _Beam(BeamModel, Stored):
    name = "restoring"


def is_checked(scene: Scene) -> bool:
    """Whether beam hardening was looked for."""
    return "is_straight" in scene or _was_corrected(scene)


def is_straightened(scene: Scene) -> bool:
    """Whether beam hardening was corrected, here or by an earlier step."""
    return _was_corrected(scene) or _finds_hardening(scene)


def is_corrected(scene: Scene) -> bool:
    """Whether the image to measure is free of the streaks between inserts."""
    return any(name in scene and scene[name].size > 1 for name in ("hardening_others", "restoring_others"))


def _was_corrected(scene: Scene) -> bool:
    return "hardening_others" in scene


def _finds_hardening(scene: Scene) -> bool:
    """In a check `is_straight` is zero, so the correction is taken to be needed."""
    return "is_straight" in scene and not scene["is_straight"].values.any()


def _is_linear(scene: Scene) -> bool:
    return scene.origins["image"].stage == "fbp"


def _is_needed(scene: Scene) -> bool:
    return _finds_hardening(scene) or not _is_linear(scene)


def _coarse_grid(geometry: Geometry) -> Grid:
    binning = next(n for n in count(1) if prod(geometry.coarsened(n, n).grid.shape) <= _MOST_COARSE_VOXELS)
    return geometry.coarsened(min(binning, geometry.grid.shape[0]), binning).grid


class _FitBeam(OverviewPhase):
    def describe(self, scene: Scene) -> Outputs:
        return {"is_straight": template({"beam_fit": 1}, bool)} if self.finds_part and not _was_corrected(scene) else {}

    def memory(self, scene: Scene, block_bytes: int, thickness: int) -> int:
        fit_bytes = _BYTES_PER_COARSE_VOXEL * prod(_coarse_grid(scene["geometry"]).shape)
        return max(super().memory(scene, block_bytes, thickness), fit_bytes) + _VIEWS_HELD * scene["data"][0].nbytes

    def image(self, scene: Scene) -> Any:
        return scene["image"]

    def combine(self, parts: Parts, scene: Scene) -> Outputs:
        from tomoloom.inversion import fit_beam

        materials = self.materials(self.overview(parts, scene), scene)
        whole: Geometry = scene["geometry"]
        measured = scene["data"].variable
        grid = _coarse_grid(whole)
        factor = max(round(grid.voxel_mm[2] / whole.pixel_at_axis_mm[1]), 1)
        data, reduced = reduced_scan(measured, whole, factor, _VIEWS_PER_VOXEL * grid.shape[2])

        def read(views: slice, rows: slice) -> Array:
            return measured[views, rows].values

        model = fit_beam(data, replace(reduced, grid=grid), (read, whole), materials)
        if model is None:
            return {"is_straight": np.array([True])}
        return {"is_straight": np.array([False]), **_Beam(**vars(model)).stored(), **model.doubts()}


class _Misfit(Phase):
    def access(self) -> Access:
        return Blocks("angle", threaded=True)

    def memory(self, scene: Scene, block_bytes: int, thickness: int) -> int:
        return 5 * block_bytes + 3 * scene["image"][:_PROJECTED_SLICES].nbytes

    def describe(self, scene: Scene) -> Outputs:
        return {"misfit": like(scene["data"])} if _is_needed(scene) else {}

    def run(self, data: Array, geometry: Geometry, scene: Scene, backend: Backend) -> Outputs:
        from tomoloom.operators import projector_for

        def projected_image() -> Array:
            total = np.zeros(data.shape, np.float32)
            for slices in spans(len(scene["image"]), _PROJECTED_SLICES):
                values = scene["image"].variable[slices].values
                if values.any():
                    slab, rows = geometry.slab(slices)
                    total[:, rows] += projector_for(slab, backend)(values)
            return total

        data = np.asarray(data, np.float32)
        straight = _Beam.restored(scene).corrected(data, geometry) if _finds_hardening(scene) else data
        # FBP's own image already is the back-projection of the data.
        return {"misfit": straight - (data if _is_linear(scene) else projected_image())}


class BackProjection(Phase):
    """A phase that makes a volume by FBP."""

    beam: str

    def access(self) -> Access:
        return slabs_of_fbp(self.beam)

    def memory(self, scene: Scene, block_bytes: int, thickness: int) -> int:
        return slab_bytes(scene["geometry"], thickness) + 2 * scene["image"][:thickness].nbytes


class _Restore(BackProjection):
    def describe(self, scene: Scene) -> Outputs:
        return {"restored": like(scene["image"], **scene["image"].attrs)} if _is_needed(scene) else {}

    def run(self, scene: Scene, block: slice, backend: Backend) -> Outputs:
        from tomoloom.operators import fbp

        misfit = scene["misfit"].variable
        restored = fbp(lambda views, rows: misfit[views, rows].values, scene["geometry"], backend=backend, slices=block)
        restored += scene["image"].variable[block].values
        return {"restored": restored}
