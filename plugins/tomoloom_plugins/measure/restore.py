"""Gives back the contrast that a prior took: image + FBP(data - H image).

A prior shrinks small pores and erases the smallest, by amounts that the image alone does not tell. The restored image
is as noisy as FBP's, but its sums over small regions are unbiased.
"""

import numpy as np

from tomoloom import Access, Array, Blocks, Geometry, Outputs, Scene, Stage, grid_of, like, spans
from tomoloom.inversion import slab_bytes, slabs_of_fbp
from tomoloom.operators import Backend

_SLAB = 32


def restoration(scene: Scene) -> list[Stage]:
    """The phases that give `restored`; none if the image is FBP's own, or FBP cannot be done."""
    geometry, data, image = scene.facts.get("geometry"), scene.variables.get("data"), scene["image"]
    if not isinstance(geometry, Geometry) or data is None or scene.origins["image"].stage == "fbp":
        return []
    reconstructed = scene.is_made_from("image", "data") and data.attrs.get("quantity") == "line_integrals"
    if not (reconstructed and geometry.is_circular and grid_of(image).shape == geometry.grid.shape):
        return []
    return [_Residual(), _Restore(beam=geometry.beam)]


class _Residual(Stage):
    name = "measure"

    def access(self) -> Access:
        return Blocks("angle", threaded=True)

    def memory(self, scene: Scene, block_bytes: int, thickness: int) -> int:
        return 2 * block_bytes + 3 * scene["image"][:_SLAB].nbytes

    def describe(self, scene: Scene) -> Outputs:
        return {"misfit": like(scene["data"])}

    def run(self, data: Array, geometry: Geometry, scene: Scene, backend: Backend) -> Outputs:
        from tomoloom.operators import projector_for

        misfit, image = data.astype(np.float32), scene["image"]
        for slices in spans(len(image), _SLAB):
            part, rows = geometry.slab(slices)
            misfit[:, rows] -= projector_for(part, backend)(image[slices].values)
        return {"misfit": misfit}


class _Restore(Stage):
    name = "measure"
    beam: str

    def access(self) -> Access:
        return slabs_of_fbp(self.beam)

    def memory(self, scene: Scene, block_bytes: int, thickness: int) -> int:
        return slab_bytes(scene["geometry"], thickness) + scene["image"][:thickness].nbytes

    def describe(self, scene: Scene) -> Outputs:
        return {"restored": like(scene["image"], **scene["image"].attrs)}

    def run(self, misfit: Array, image: Array, geometry: Geometry, backend: Backend) -> Outputs:
        from tomoloom.operators import fbp

        return {"restored": image + fbp(misfit, geometry, "ramp", 1.0, "auto", backend)}
