"""The phase that back-projects what the scanner's blur takes from the line integrals. `recession` says why."""

from dataclasses import replace

import numpy as np

from tomoloom import Access, Array, Outputs, Scene, like
from tomoloom.inversion import slab_bytes, slabs_of_fbp
from tomoloom.operators import Backend
from tomoloom_plugins.measure.phase import Phase
from tomoloom_plugins.measure.prepare.maps import Maps

STEPS_PER_LEVEL = 127  # in which it is stored, as one byte


class EdgeLoss(Phase):
    """Gives what the image lacks, as a share of the material's level, if that blur's variance is one pixel squared."""

    beam: str

    def access(self) -> Access:
        return slabs_of_fbp(self.beam)

    def memory(self, scene: Scene, block_bytes: int, thickness: int) -> int:
        return slab_bytes(scene["geometry"], thickness) + 2 * scene["image"][:thickness].nbytes

    def describe(self, scene: Scene) -> Outputs:
        return {"edge_loss": like(scene["image"], np.int8)} if self.finds_part else {}

    def run(self, scene: Scene, block: slice, backend: Backend) -> Outputs:
        from tomoloom.operators import fbp
        from tomoloom_plugins.measure.nominal.recession import half_squared_gradient
        from tomoloom_plugins.measure.prepare.flatten import flattened

        data = scene["data"].variable

        def read(views: slice, rows: slice) -> Array:
            start, stop, _ = rows.indices(data.shape[1])
            first = max(start - 1, 0)
            values = np.asarray(data[views, first : stop + 1].values, np.float32)
            result = np.empty((len(values), stop - start, values.shape[2]), np.float32)
            half_squared_gradient(values, start - first, result)
            return result

        maps = replace(Maps.of(scene, self.cells(scene)), air=0)
        loss = fbp(read, scene["geometry"], backend=backend, slices=block)
        steps = flattened(loss, block.start, maps, scale=STEPS_PER_LEVEL)
        return {
            "edge_loss": np.rint(steps, out=steps).clip(-STEPS_PER_LEVEL, STEPS_PER_LEVEL, out=steps).astype(np.int8)
        }
