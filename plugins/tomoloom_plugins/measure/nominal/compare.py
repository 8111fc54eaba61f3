"""The phase that gathers the defects, and also compares each part with the nominal."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from tomoloom import Array, Outputs, Scene, Value, template
from tomoloom.meshes import Nominal
from tomoloom_plugins.measure import names
from tomoloom_plugins.measure.nominal.edge_loss import STEPS_PER_LEVEL
from tomoloom_plugins.measure.prepare.contrast import Contrast
from tomoloom_plugins.measure.prepare.maps import Maps
from tomoloom_plugins.measure.sizes.gather import Gather, region_bits

if TYPE_CHECKING:
    from tomoloom.meshes import Gray
    from tomoloom_plugins.measure.nominal.lumps import Lumps
    from tomoloom_plugins.measure.nominal.readings import Readings

_BYTES_PER_VOXEL = 20  # this and the next are estimates, which benchmarks/nominal_speed.py checks
_BYTES_FOR_NOMINAL = 160_000_000
_GROUND_AT = 2  # voxels outside the surface


@dataclass(frozen=True)
class Compared:
    """What one block shows."""

    gathered: Any
    missing: "Lumps"
    extra: "Lumps"
    readings: list["Readings"]
    """For each part."""


class Compare(Gather):
    def memory(self, scene: Scene, block_bytes: int, thickness: int) -> int:
        held = _BYTES_PER_VOXEL * scene["labels"][: thickness + 2 * self._halo(scene)].size
        return max(super().memory(scene, block_bytes, thickness), held) + _BYTES_FOR_NOMINAL

    def describe(self, scene: Scene) -> Outputs:
        places = ("", *(f"{region}_" for region in self._regions(scene)))
        values = [place + name for place in places for name in names.AGAINST_NOMINAL]
        values += [f"{name}_{quantity}_mm" for name, quantity in self._nominal(scene).features.items()]
        described = super().describe(scene)
        surface = {f"surface_{name}": template({"surface": 0}, dtype) for name, dtype in names.SURFACE.items()}
        return described | dict.fromkeys(values, Value()) | surface

    def run(self, block: slice, scene: Scene) -> Compared:  # type: ignore[override]
        gathered = super().run(block, scene)
        halo = self._halo(scene)
        seen = slice(max(block.start - halo, 0), min(block.stop + halo, len(scene["labels"])))
        maps = Maps.of(scene, self.cells(scene))
        gray = self._gray(seen, maps, scene)
        bits = region_bits(scene, block) if self._regions(scene) else None
        readings = self._readings(gray, self._loss(seen, scene), block, maps, bits, scene)
        missing, extra = self._lumps(gray, seen, block, bits, scene)
        return Compared(gathered, missing, extra, readings)

    def combine(self, parts: list[Compared], scene: Scene) -> Outputs:  # type: ignore[override]
        from tomoloom_plugins.measure.nominal.comparison import Comparison
        from tomoloom_plugins.measure.nominal.recession import Scan

        outputs = super().combine([part.gathered for part in parts], scene)
        scan = Scan(max(scene["geometry"].pixel_at_axis_mm)) if "edge_loss" in scene else None
        is_gray = bool(Contrast.of(scene).is_gray)
        comparison = Comparison.of(parts, self._nominal(scene), self.grid(scene), scan, is_gray)
        return comparison.added_to(outputs, self._regions(scene))

    def _loss(self, slices: slice, scene: Scene) -> "Gray | None":
        from tomoloom.meshes import Gray

        if "edge_loss" not in scene:
            return None
        values = scene["edge_loss"].variable[slices].values * np.float32(1 / STEPS_PER_LEVEL)
        return Gray(values, self.grid(scene).slab(slices))

    def _nominal(self, scene: Scene) -> Nominal:
        nominal = Nominal.of(scene)
        assert nominal
        return nominal

    def _tolerance(self, scene: Scene) -> float:
        """In voxels."""
        return self._nominal(scene).tolerance_mm / max(self.grid(scene).voxel_mm)

    def _halo(self, scene: Scene) -> int:
        from tomoloom_plugins.measure.nominal.readings import Readings

        voxel = self.grid(scene).voxel_mm
        return int(np.ceil(Readings.halo(self._tolerance(scene)) * max(voxel) / voxel[0]))

    def _gray(self, slices: slice, maps: Maps, scene: Scene) -> "Gray":
        from tomoloom.meshes import Gray
        from tomoloom_plugins.measure.prepare.flatten import flattened, smoothed

        contrast = Contrast.of(scene)
        if contrast.is_gray:
            image = self.image(scene).variable[slices].values
            values = flattened(image, slices.start, maps, contrast.defect, contrast.scale)
        else:
            values = smoothed((~self.is_defect_class(scene, slices)).astype(np.float32))
        return Gray(values, self.grid(scene).slab(slices))

    def _readings(
        self, gray: "Gray", loss: "Gray | None", block: slice, maps: Maps, bits: Array | None, scene: Scene
    ) -> list["Readings"]:
        from tomoloom.meshes import Walls
        from tomoloom_plugins.measure.nominal.readings import Readings

        nominal = self._nominal(scene)
        grid = self.grid(scene)
        probes = nominal.probes()
        walls = nominal.walls()
        last = np.array(grid.shape) - 1

        def indices(points: Array) -> Array:
            return np.rint((points - grid.corners[0])[:, ::-1] / grid.voxel_mm).astype(int)

        readings = []
        for pose in nominal.poses():
            slices = np.rint((probes.points @ pose[2, :3] + pose[2, 3] - grid.corners[0, 2]) / grid.voxel_mm[0])
            numbers = np.flatnonzero((slices >= block.start) & (slices < block.stop))
            places = indices(probes[numbers].moved(pose).points)
            is_seen = ((places > 0) & (places < last)).all(axis=1)
            numbers = numbers[is_seen]
            placed = probes[numbers].moved(pose)
            outside = indices(placed.points + _GROUND_AT * gray.voxel * placed.normals).clip(0, last)
            grounds = maps.ground[*(outside // maps.factors).T]
            regions = np.zeros(len(numbers), np.uint64)
            if bits is not None:  # a region may end at the surface, so the voxel under it tells
                z, y, x = indices(placed.points - gray.voxel * placed.normals).clip(0, last).T
                regions[:] = bits[z.clip(block.start, block.stop - 1) - block.start, y, x]
            tolerance = self._tolerance(scene)
            blur = Contrast.of(scene).blur
            own_walls = Walls(*(column[numbers] for column in walls))
            readings.append(
                Readings.of(gray, loss, placed, own_walls, grounds, tolerance, blur, numbers=numbers, regions=regions)
            )
        return readings

    def _lumps(self, gray: "Gray", seen: slice, block: slice, bits: Array | None, scene: Scene) -> Any:
        from tomoloom_plugins.measure.nominal.lumps import Lumps
        from tomoloom_plugins.measure.nominal.mismatch import Mismatch, between_walls
        from tomoloom_plugins.measure.prepare.flatten import smoothed

        nominal = self._nominal(scene)
        halo = Mismatch.halo(self._tolerance(scene))
        near = slice(max(block.start - halo, seen.start), min(block.stop + halo, seen.stop))
        grid = self.grid(scene)
        slab = grid.slab(near)
        inside = np.zeros(slab.shape, bool)
        between = np.zeros(slab.shape, bool)
        for part in nominal.placed(nominal.mesh(), slab):
            voxels = part.voxels(slab)
            inside |= voxels
            between |= between_walls(voxels)
        values = gray.values[near.start - seen.start : near.stop - seen.start]
        mismatch = Mismatch(
            self.marks_with_air(near, scene),
            values,
            smoothed(values),
            inside,
            nominal.voxels(nominal.probes().hull(), slab),
            between,
            self._tolerance(scene),
            Contrast.of(scene),
        )
        regions = len(self._regions(scene))
        return [
            Lumps.of(*find(), mismatch.smooth, near.start, block, grid, bits, regions)
            for find in (mismatch.missing, mismatch.extra)
        ]
