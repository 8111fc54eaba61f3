"""The base of the phases that work on an overview of the whole volume."""

from typing import Any

import numpy as np

from tomoloom import Access, Array, InputError, Reduce, Scene, spans
from tomoloom.materials import Materials, Overview, find_materials, known_air
from tomoloom_plugins.measure.phase import SLAB, Phase

_BYTES_PER_VOXEL = 10  # by tracemalloc

Parts = list[list[tuple[int, Array]]]


class OverviewPhase(Phase):
    def access(self) -> Access:
        return Reduce("z", size=6 * SLAB)

    def memory(self, scene: Scene, block_bytes: int, thickness: int) -> int:
        return _BYTES_PER_VOXEL * scene["labels"][:SLAB].size + self.cells(scene).working_bytes

    def run(self, block: slice, scene: Scene) -> list[tuple[int, Array]]:
        cells = self.cells(scene)
        volume = self._volume(scene)
        parts = []
        for piece in spans(block.stop - block.start, SLAB):
            slab = slice(block.start + piece.start, block.start + piece.stop)
            values = volume[slab].values
            parts.append(cells.sums(volume, slab, values if self.finds_part else values > 0))
        return parts

    def overview(self, parts: Parts, scene: Scene) -> Overview:
        return Overview.joined(self.cells(scene), self._volume(scene), (slab for part in parts for slab in part))

    def materials(self, overview: Overview, scene: Scene) -> Materials:
        if not self.finds_part:
            if not overview.means.any():
                raise InputError("there is no material: every voxel has the label 0")
            return Materials(air=0, part=1)
        # Levels that the user gave say which material is meant.
        given = [name for name in ("threshold", "threshold_1") if scene.came_with(name, "labels")]
        is_given = given and not scene.came_with("part_level", "labels")
        least = scene[given[0]].value if is_given else -np.inf
        return find_materials(overview, known_air(scene), scene["image"].attrs.get("units", ""), least)

    def _volume(self, scene: Scene) -> Any:
        return (self.image(scene) if self.finds_part else scene["labels"]).variable
