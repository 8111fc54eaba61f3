"""The stage `watershed`."""

import numpy as np
from pydantic import Field

from tomoloom import Access, Array, Blocks, Outputs, Scene, require_label
from tomoloom.formats import THICKNESS
from tomoloom_plugins.segment.editing import EditsLabels, read_labels

_TILE = 3 * THICKNESS  # slices; blocks of any size flood the same tiles, and so give the same walls
_BYTES_PER_VOXEL = 12  # an estimate, which a test holds against pure noise


class Watershed(EditsLabels):
    """Split touching pores or particles at their necks, by walls one voxel thick.

    It floods the class's distance map, which it measures in voxels. It may seal a chain of cavities that is open to the
    air, and in a tightly cropped volume it builds walls in the outside air.
    """

    name = "watershed"
    label: int = Field(0, ge=0, le=255)
    """The class to split. Walls get the class below or, for class 0, class 1."""
    neck: float = Field(0.8, gt=0, lt=1)
    """Two bodies are split if the neck between them is narrower than this share of the smaller one."""
    largest_radius_voxels: int = Field(16, ge=2, le=120)
    """Anything that holds a larger ball, such as the air around the part, is not split from its neighbors."""

    def access(self) -> Access:
        return Blocks("z", size=_TILE)

    def memory(self, scene: Scene, block_bytes: int, thickness: int) -> int:
        tile_voxels = scene["labels"][: _TILE + 2 * self._halo].size
        return _BYTES_PER_VOXEL * tile_voxels + block_bytes // 2  # the labels are bytes, held as tiles and joined

    def describe(self, scene: Scene) -> Outputs:
        require_label(scene["labels"], self.label)
        return super().describe(scene)

    def run(self, block: slice, scene: Scene) -> Outputs:
        first = block.start // _TILE * _TILE
        tiles = [self._split_tile(scene, start) for start in range(first, block.stop, _TILE)]
        return {"labels": np.concatenate(tiles)[block.start - first : block.stop - first]}

    @property
    def _halo(self) -> int:
        return 2 * self.largest_radius_voxels

    def _split_tile(self, scene: Scene, start: int) -> Array:
        from tomoloom_plugins.segment.basins import walls

        first = max(start - self._halo, 0)
        labels = read_labels(scene, first, start + _TILE + self._halo)
        is_wall = walls(labels == self.label, self.largest_radius_voxels, self.neck)
        wall_label = self.label - 1 if self.label else 1
        own = slice(start - first, start - first + _TILE)
        return np.where(is_wall[own], np.uint8(wall_label), labels[own])
