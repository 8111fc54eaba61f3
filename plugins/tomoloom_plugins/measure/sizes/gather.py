"""The phase that joins the marks into defects, and gives the values and the table."""

from math import ceil
from typing import TYPE_CHECKING, Any

import numpy as np

from tomoloom import Access, Array, Geometry, InputError, Outputs, Reduce, Scene, grid_of, require_label, unit_of
from tomoloom.meshes import Nominal
from tomoloom.operators import TURN, view_shares
from tomoloom_plugins.measure import names
from tomoloom_plugins.measure.phase import SLAB, WINDOW_CELLS
from tomoloom_plugins.measure.prepare.contrast import Contrast
from tomoloom_plugins.measure.prepare.maps import Maps
from tomoloom_plugins.measure.prepare.restore import is_checked, is_straightened
from tomoloom_plugins.measure.search.air import AirPhase
from tomoloom_plugins.measure.search.codes import AIR, UNSEEN

if TYPE_CHECKING:
    from tomoloom_plugins.measure.sizes.gathering import Gathered

_MOST_WINDOW_CELLS = 2**22
_BYTES_PER_EDGE = 200  # by tracemalloc, as are the next two
_BYTES_PER_VOXEL = 6
_BYTES_PER_VOXEL_READ = 9
_LONGEST_HALO = 24  # slices on both sides
_HALO_OF_EDGES = 8
_MOST_EDGES = 1_000_000  # whose points stand for the surface and the defects


class Gather(AirPhase):
    ignore_below_mm: float
    window_mm: float | None
    number_volume: bool

    def access(self) -> Access:
        return Reduce("z", size=6 * SLAB)

    def memory(self, scene: Scene, block_bytes: int, thickness: int) -> int:
        """Before the run, the edges are taken to be none."""
        labels = scene["labels"]
        edges = np.convolve(scene["marks_edges"].values[:, 0], np.ones(thickness + _HALO_OF_EDGES)).max()
        held = _BYTES_PER_VOXEL * labels[: thickness + _LONGEST_HALO].size
        read = _BYTES_PER_VOXEL_READ * labels[:SLAB].size
        return held + read + int(_BYTES_PER_EDGE * edges) + 2 * scene["maps"].nbytes

    def describe(self, scene: Scene) -> Outputs:
        labels = scene["labels"]
        for name in ("ignore_below_mm", "window_mm", "narrowest_gap_mm"):
            if getattr(self, name) and unit_of(labels) != "mm":
                raise InputError(f"{name} needs a pixel size: give geometry.detector.pixel_mm")
        require_label(labels, self.label)
        if np.prod(labels.shape / self._window_cell(scene)) > _MOST_WINDOW_CELLS:
            raise InputError("window_mm is too small for this volume: it takes over a million windows")
        return names.described(self._regions(scene), unit_of(labels), self.label)

    def run(self, block: slice, scene: Scene) -> "Gathered":
        from tomoloom_plugins.measure.sizes import apertures
        from tomoloom_plugins.measure.sizes.gathering import Block

        contrast = Contrast.of(scene)
        halo = apertures.halo(contrast.aperture)
        seen = slice(max(block.start - halo, 0), min(block.stop + halo, len(scene["marks"])))
        regions = self._regions(scene)
        bits = region_bits(scene, block) if regions else None
        marks = np.ascontiguousarray(self.marks_with_air(seen, scene))
        maps = Maps.of(scene, self.cells(scene))
        view = Block(
            block,
            marks,
            seen.start,
            self.grid(scene),
            maps,
            bits,
            len(regions),
            self._stride(scene),
            self.searches(scene),
        )
        if self.label:
            part = scene["labels"].variable[block].values > 0
        else:
            part = (view.own != AIR) & (view.own != UNSEEN)
        images = self._images(scene) if contrast.is_gray else []
        return view.gathered(part, self._window_cell(scene), images, contrast, self.number_volume)

    def combine(self, parts: list["Gathered"], scene: Scene) -> Outputs:
        from tomoloom_plugins.measure.sizes.findings import Findings
        from tomoloom_plugins.measure.sizes.volumes import Conditions

        maps = Maps.of(scene, self.cells(scene))
        contrast = Contrast.of(scene)
        has_unrestored = bool(contrast.is_gray) and self._has_unrestored(scene)
        conditions = Conditions(
            len(scene["labels"]),
            has_unrestored,
            _missing_views(scene),
            maps.unevenness,
            is_checked(scene),
            is_straightened(scene),
        )
        findings = Findings.of(
            parts,
            self.grid(scene),
            maps,
            contrast,
            conditions,
            np.inf if Nominal.of(scene) else self.narrowest_gap(scene),
            self.ignore_below_mm,
            self.searches(scene),
            self.label,
        )
        outputs = findings.outputs(self._regions(scene), self._window_cell(scene), self.label)
        return names.named(outputs, unit_of(scene["labels"]), self.label)

    def _has_unrestored(self, scene: Scene) -> bool:
        return "restored" in scene and scene.origins["image"].stage != "fbp"

    def _images(self, scene: Scene) -> list[Any]:
        images = [self.image(scene)]
        if self._has_unrestored(scene):
            images.append(scene["image"])
        if "draws" in scene:
            images.extend(scene["draws"])
        return [image.variable for image in images]

    def _window_cell(self, scene: Scene) -> Array:
        grid = self.grid(scene)
        window = self.window_mm or np.multiply(grid.shape, grid.voxel_mm)[1:].max() / 4
        return np.maximum(np.rint(window / WINDOW_CELLS / np.array(grid.voxel_mm)), 1).astype(int)

    def _regions(self, scene: Scene) -> list[str]:
        if "regions" not in scene:
            return []
        if grid_of(scene["regions"]) != self.grid(scene):
            raise InputError("the regions and the labels are on different grids: put regions after the reconstruction")
        if scene["regions"].attrs.get("follow_part") and not scene.is_made_from("regions", "nominal_probes"):
            raise InputError("the regions follow a place of the part that no longer holds: repeat them after align")
        return scene["regions"].attrs["names"]

    def _stride(self, scene: Scene) -> int:
        """Of the lattice on which points are kept: a foam has far more surface than its size suggests."""
        edges = scene["marks_edges"].values.sum()
        return max(ceil(np.sqrt(edges / _MOST_EDGES)), 1)


def region_bits(scene: Scene, block: slice) -> Array:
    """A bit for each region. A plugin may give only `regions`, which numbers them, so that none overlap."""
    if scene.came_with("region_bits", "regions"):
        return scene["region_bits"].variable[block].values
    bit_of_number = np.array([0, *(1 << bit for bit in range(len(scene["regions"].attrs["names"])))], np.uint64)
    return bit_of_number[scene["regions"].variable[block].values]


def _missing_views(scene: Scene) -> float:
    """The share of a half turn that the scan lacks."""
    geometry = scene.facts.get("geometry")
    if not isinstance(geometry, Geometry) or not scene.is_made_from("labels", "data"):
        return 0
    return max(1 - view_shares(geometry.angles, TURN)[2] / np.pi, 0)
