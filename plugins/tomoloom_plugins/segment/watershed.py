import numpy as np
from pydantic import Field

from tomoloom import Access, Blocks, Outputs, Scene, Stage, like, require_label

_TILE = 48  # slices; blocks of any size flood the same tiles


class Watershed(Stage):
    """Split touching pores or particles at their necks, by walls one voxel thick."""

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
        return 12 * scene["labels"][: _TILE + 4 * self.largest_radius_voxels].size + block_bytes // 2

    def describe(self, scene: Scene) -> Outputs:
        require_label(scene["labels"], self.label)
        return {"labels": like(scene["labels"], np.uint8, **scene["labels"].attrs)}

    def run(self, block: slice, scene: Scene) -> Outputs:
        from tomoloom_plugins.segment.basins import walls

        halo, parts = 2 * self.largest_radius_voxels, []
        for start in range(block.start // _TILE * _TILE, block.stop, _TILE):
            first = max(start - halo, 0)
            labels = scene["labels"][first : start + _TILE + halo].values.astype(np.uint8)
            labels[walls(labels == self.label, self.largest_radius_voxels, self.neck)] = abs(self.label - 1)
            parts.append(labels[max(start, block.start) - first : min(start + _TILE, block.stop) - first].copy())
        return {"labels": np.concatenate(parts)}
