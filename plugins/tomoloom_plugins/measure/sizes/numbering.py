"""The phase that gives each defect's voxels its number."""

import numpy as np

from tomoloom import Access, Array, Blocks, Outputs, Scene, Stage, like


class Numbering(Stage):
    name = "measure"

    def access(self) -> Access:
        return Blocks("z")

    def describe(self, scene: Scene) -> Outputs:
        return {"defect_number": like(scene["labels"], np.uint32)}

    def run(self, block: slice, scene: Scene, numbered_runs: Array | None = None) -> Outputs:
        from tomoloom_plugins.measure.search.runs import fill

        assert numbered_runs is not None  # optional only because a check does not know of them
        numbers = np.zeros(scene["labels"][block].shape, np.uint32)
        own = numbered_runs[(numbered_runs[:, 0] >= block.start) & (numbered_runs[:, 0] < block.stop)]
        fill(numbers, np.ascontiguousarray(own[:, :4]), block.start, own[:, 4].astype(np.uint32))
        return {"defect_number": numbers}
