import re
from typing import Self

import numpy as np
import xarray as xr
from pydantic import Field, model_validator

from tomoloom import Access, Array, Blocks, InputError, Outputs, Scene, Stage
from tomoloom.engine.params import Params
from tomoloom.engine.scene import like

Range = tuple[float, float] | None
_TAKEN = {"true", "local", "defect"}  # these begin the names of other values


class Region(Params):
    """The voxels that lie within all the given ranges."""

    x_mm: Range = None
    y_mm: Range = None
    z_mm: Range = None
    radius_mm: Range = None
    """From `center_mm`."""
    center_mm: tuple[float, float] | tuple[float, float, float] = (0, 0)
    """x and y, for a cylinder or a ring; or x, y and z, for a ball or a shell."""

    def holds(self, z: Array, y: Array, x: Array) -> Array:
        inside = np.ones((1, 1, 1), bool)
        radius = np.sqrt(sum((axis - at) ** 2 for axis, at in zip((x, y, z), self.center_mm, strict=False)))
        for values, ends in ((z, self.z_mm), (y, self.y_mm), (x, self.x_mm), (radius, self.radius_mm)):
            inside = inside & (min(ends) <= values) & (values <= max(ends)) if ends else inside
        return inside


class Regions(Stage):
    """Name regions of interest. `measure` then also gives each value for each, such as `flange_porosity_percent`."""

    name = "regions"
    named: dict[str, Region] = Field(min_length=1, max_length=64)
    """Each has ranges of `x_mm`, `y_mm`, `z_mm` or `radius_mm`. Where two overlap, the later one counts."""

    @model_validator(mode="after")
    def _usable_names(self) -> Self:
        for name in self.named:
            if not re.fullmatch(r"[A-Za-z]\w{0,40}", name, re.ASCII) or name in _TAKEN:
                raise ValueError(f"`{name}` cannot name a region: use letters, digits and _, but not {sorted(_TAKEN)}")
        return self

    def access(self) -> Access:
        return Blocks("z")

    def memory(self, scene: Scene, block_bytes: int, thickness: int) -> int:
        return block_bytes

    def describe(self, scene: Scene) -> Outputs:
        volume = _volume(scene)
        if volume.z.attrs["units"] != "mm":
            raise InputError("regions need a pixel size: give geometry.detector.pixel_mm")
        z, y, x = np.ix_(*(volume[dim].values for dim in "zyx"))
        for name, region in self.named.items():
            # A slice at a time, from the likeliest, since a ball needs each voxel's distance.
            middle = np.mean(region.z_mm or region.center_mm[2:] or 0)
            if not any(region.holds(at, y, x).any() for at in z[np.argsort(np.abs(z.ravel() - middle))]):
                spans = ", ".join(f"{dim} {float(volume[dim][0]):.4g} to {float(volume[dim][-1]):.4g}" for dim in "xyz")
                raise InputError(f"the region `{name}` holds no voxel: the volume spans {spans} mm")
        return {"regions": like(volume, np.uint8, names=list(self.named))}

    def run(self, block: slice, scene: Scene) -> Outputs:
        volume = _volume(scene)[block]
        (z, y, x), numbers = np.ix_(*(volume[dim].values for dim in "zyx")), np.zeros(volume.shape, np.uint8)
        for number, region in enumerate(self.named.values(), 1):
            for index, at in enumerate(z):
                np.copyto(numbers[index : index + 1], number, where=region.holds(at, y, x))
        return {"regions": numbers}


def _volume(scene: Scene) -> xr.DataArray:
    return scene["labels" if "labels" in scene and "image" not in scene else "image"]
