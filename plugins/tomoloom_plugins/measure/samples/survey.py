"""The pass of `pore_network` that finds where the solid begins and ends, and the phases' gray values."""

import numpy as np
import xarray as xr

from tomoloom import Access, Array, InputError, Outputs, Reduce, Scene, grid_of, template
from tomoloom_plugins.measure.phase import SLAB, dimensions_of
from tomoloom_plugins.measure.samples.envelope import Envelope, SampleStage

# Plain choices.
_LEVEL_MARGIN = 0.1  # of the step from the pores' mean to the solid's
_SLAB_VOXELS = 2_500_000


def slabs_of(block: slice, scene: Scene) -> list[slice]:
    thickness = slab_thickness(scene)
    return [slice(start, min(start + thickness, block.stop)) for start in range(block.start, block.stop, thickness)]


def slab_thickness(scene: Scene) -> int:
    return int(np.clip(_SLAB_VOXELS // scene["labels"][0].size, 1, SLAB))


def unclear_voxels(scene: Scene, slices: slice) -> Array | np.bool_:
    """The voxels whose gray value is so near the level that they may be of either phase."""
    pore_mean, solid_mean = scene["solid_ends"].attrs["means"]
    if pore_mean == solid_mean:
        return np.False_
    given = [name for name in ("threshold", "threshold_1") if scene.came_with(name, "labels")]
    level = scene[given[0]].value if given else (pore_mean + solid_mean) / 2
    distance = np.abs(scene["image"].variable[slices].values - np.float32(level))
    return distance < _LEVEL_MARGIN * abs(solid_mean - pore_mean)


class Survey(SampleStage):
    """Gives the first and the last solid slice of each column along z, and the mean gray value of either phase."""

    name = "pore_network"

    def access(self) -> Access:
        return Reduce("z", size=32 * SLAB)

    def memory(self, scene: Scene, block_bytes: int, thickness: int) -> int:
        return 12 * scene["labels"][: slab_thickness(scene) + 2].size + scene["labels"][:SLAB].size

    def describe(self, scene: Scene) -> Outputs:
        if dimensions_of(scene["labels"].shape) < 3:
            raise InputError("it needs a volume of three slices or more")
        _, rows, columns = scene["labels"].shape
        return {"solid_ends": template({"end": 2, "line_y": rows, "line_x": columns}, np.int32, means=[0, 0])}

    def run(self, block: slice, scene: Scene) -> tuple[Array, Array, Array]:
        envelope = Envelope.of(scene, self.label)
        has_gray = scene.is_made_from("labels", "image") and grid_of(scene["image"]) == grid_of(scene["labels"])
        has_gray &= self.is_outer_class(scene)  # any other class has no single level that bounds it
        length, rows, columns = scene["labels"].shape
        first = np.full((rows, columns), length, np.int32)
        last = np.full((rows, columns), -1, np.int32)
        sums = np.zeros((2, 2))
        for slab in slabs_of(block, scene):
            is_solid = ~envelope.is_void(slab)
            for z, plane in enumerate(is_solid, slab.start):
                np.minimum(first, np.where(plane, np.int32(z), np.int32(length)), out=first)
                np.maximum(last, np.where(plane, np.int32(z), np.int32(-1)), out=last)
            if has_gray:
                image = scene["image"].variable[slab].values
                for phase, mask in enumerate((~is_solid, is_solid)):
                    values = image[envelope.within(mask, slab.start) & np.isfinite(image)]
                    sums[phase] += values.sum(dtype=float), len(values)
        return first, last, sums

    def combine(self, parts: list[tuple[Array, Array, Array]]) -> Outputs:
        firsts, lasts, sums = zip(*parts, strict=True)
        totals, counts = np.sum(sums, axis=0).T
        means = (totals / counts).tolist() if counts.all() else [0, 0]
        ends = np.array([np.min(firsts, axis=0), np.max(lasts, axis=0)])
        return {"solid_ends": xr.DataArray(ends, dims=("end", "line_y", "line_x"), attrs={"means": means})}
