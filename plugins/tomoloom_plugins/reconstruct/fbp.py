from typing import Literal

import numpy as np
from pydantic import Field

from tomoloom import Access, Array, Doubt, InputError, Outputs, Scene, Stage, volume_template
from tomoloom.inversion import ScanSample, slab_bytes, slabs_of_fbp
from tomoloom.operators import Backend


class Fbp(Stage):
    """Filtered back-projection: FBP for parallel and fan beams, FDK for cone beams."""

    name = "fbp"
    filter: Literal["ramp", "shepp-logan", "cosine", "hamming", "hann"] = "ramp"
    """From the sharpest to the smoothest."""
    cutoff: float = Field(1.0, gt=0, le=1)
    """The share of the highest frequency at which the filter ends."""
    method: Literal["auto", "direct", "fourier"] = "auto"
    """Back-project, or for a parallel beam use the Fourier slice theorem. `auto` takes the faster."""

    def phases(self, scene: Scene) -> list[Stage]:
        return [_Coverage(), _Slabs(**dict(self), beam=scene["geometry"].beam)]


class _Slabs(Fbp):
    beam: str

    def access(self) -> Access:
        return slabs_of_fbp(self.beam)

    def describe(self, scene: Scene) -> Outputs:
        scene.line_integrals()
        scene["geometry"].require_circular()
        if self.method == "fourier" and self.beam != "parallel":
            raise InputError(f"method fourier is for parallel beams, and this is a {self.beam} beam")
        return {"image": volume_template(scene["geometry"].grid, scene["geometry"].unit)}

    def memory(self, scene: Scene, block_bytes: int, thickness: int) -> int:
        return slab_bytes(scene["geometry"], thickness, self.method)

    def run(self, scene: Scene, block: slice, backend: Backend) -> Outputs:
        from tomoloom.operators import fbp

        geometry, rows = scene["geometry"].slab(block)
        variable = scene["data"].variable

        def read(views: slice) -> Array:
            data = np.asarray(variable[views, rows].values, np.float32)
            if not np.isfinite([data.min(), data.max()]).all():
                raise InputError("the data hold NaN or infinity: put normalize before it, which repairs them")
            return data

        return {"image": fbp(read, geometry, self.filter, self.cutoff, self.method, backend)}


class _Coverage(Stage):
    """Doubts a scan that lacks rays which the formula needs, or whose axis does not stand as the formula needs."""

    name = "fbp"

    def describe(self, scene: Scene) -> Outputs:
        scene.line_integrals()
        scene["geometry"].require_circular()
        return {"truncated": Doubt("")}

    def memory(self, scene: Scene, block_bytes: int, thickness: int) -> int:
        return ScanSample.memory(scene["geometry"])

    def run(self, scene: Scene) -> Outputs:
        return {**ScanSample(scene).doubts()}
