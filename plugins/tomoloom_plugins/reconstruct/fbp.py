from typing import Literal

import numpy as np
from pydantic import Field

from tomoloom import Access, Array, Geometry, InputError, Note, Outputs, Scene, Stage, volume_template
from tomoloom.inversion import slab_bytes, slabs_of_fbp
from tomoloom.operators import TURN, Backend, is_offset_scan, view_shares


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
        return [_Slabs(**dict(self), beam=scene["geometry"].beam)]


class _Slabs(Fbp):
    beam: str

    def access(self) -> Access:
        return slabs_of_fbp(self.beam)

    def describe(self, scene: Scene) -> Outputs:
        scene.line_integrals()
        scene["geometry"].require_circular()
        if self.method == "fourier" and self.beam != "parallel":
            raise InputError(f"method fourier is for parallel beams, and this is a {self.beam} beam")
        return {"image": volume_template(scene["geometry"].grid, scene["geometry"].unit, linear=1)}

    def memory(self, scene: Scene, block_bytes: int, thickness: int) -> int:
        return slab_bytes(scene["geometry"], thickness, self.method)

    def run(self, scene: Scene, block: slice, backend: Backend) -> Outputs:
        from tomoloom.operators import fbp

        geometry, rows = scene["geometry"].slab(block)
        variable, glimpses = scene["data"].variable, {}

        def read(views: slice) -> Array:
            data = np.asarray(variable[views, rows].values, np.float32)
            if not np.isfinite([data.min(), data.max()]).all():
                raise InputError("the data hold NaN or infinity: put normalize before it, which repairs them")
            glimpses[views.start] = _glimpse(data, geometry)
            return data

        image = fbp(read, geometry, self.filter, self.cutoff, self.method, backend)
        return {"image": image, **_warnings(np.array(list(glimpses.values())), geometry)}


def _glimpse(data: Array, geometry: Geometry) -> list[float]:
    """Of some views: the level at the left edge and at the right, the highest value, and the noise."""
    edges = [float(np.mean(np.abs(data[:, :, edge].mean(axis=1)))) for edge in (0, -1)]
    sample = data[:: max(1, geometry.shape[0] // 8)]
    return [*edges, sample.max(), np.median(np.abs(np.diff(sample[:, :, :8]))) if geometry.columns > 1 else 0]


def _warnings(glimpses: Array, geometry: Geometry) -> dict[str, Note]:
    notes = {}
    (left, right, _, noise), highest = glimpses.mean(axis=0), glimpses[:, 2].max()
    if is_offset_scan(geometry):
        left = right = left if geometry.center > geometry.columns / 2 else right
    if max(left, right) > max(0.1 * highest, 3 * noise, 0.05):
        notes["truncated"] = Note(
            "The object is wider than the detector. The views were padded, but attenuations may be offset."
        )
    arc = np.degrees(view_shares(geometry.angles, TURN)[2])
    if arc < 175:
        notes["limited_angle"] = Note(
            f"The views cover only {arc:.0f} degrees, which leaves streaks and low attenuations."
        )
    return notes
