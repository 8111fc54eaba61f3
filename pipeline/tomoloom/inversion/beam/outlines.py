"""The other materials than the part's, as volumes to project."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from math import ceil, prod
from typing import Self

import numpy as np

from tomoloom.base.threads import spans
from tomoloom.base.types import Array
from tomoloom.materials.masks import grown
from tomoloom.operators.backend import projector_for
from tomoloom.operators.geometry import Geometry
from tomoloom.operators.grid import Grid

Read = Callable[[slice, slice], Array]

# These were set on the tests' scans, and on seeds under 3000 of benchmarks/lot.
_RAMP = (0.25, 0.75)  # of the way from the part's level to the inserts': the edge is then as sharp as in the data
_CORE = 0.6  # the same: an insert reaches this somewhere, and a bright streak does not
_MOST_FINE_VOXELS = 3_000_000
_ROWS_AT_ONCE = 48  # which bounds the memory
_FINE_VIEWS = 360  # suffice for an outline


@dataclass(frozen=True, eq=False)
class Box:
    values: Array
    grid: Grid

    @classmethod
    def around(cls, volume: Array, geometry: Geometry) -> Self:
        """The least that holds all but the zeros of a volume on this grid. What reaches its top or bottom goes on."""
        grid = geometry.grid
        spare = ceil(geometry.cone_slope * grid.shape[2] / 2 * grid.voxel_mm[2] / grid.voxel_mm[0])
        volume = np.pad(volume, ((spare, spare), (0, 0), (0, 0)), "edge")
        used = [np.flatnonzero(volume.any(axis=others)) for others in [(1, 2), (0, 2), (0, 1)]]
        box = tuple(slice(max(along[0] - 1, 0), along[-1] + 2) if len(along) else slice(1) for along in used)
        axes = [axis[span] for axis, span in zip(replace(grid, shape=volume.shape).axes, box, strict=True)]
        z, y, x = (float(axis[0] + axis[-1]) / 2 for axis in axes)
        values = np.ascontiguousarray(volume[box], np.float32)
        return cls(values, Grid(values.shape, grid.voxel_mm, (z, y, x)))

    def projected(self, geometry: Geometry) -> Array:
        return projector_for(replace(geometry, grid=self.grid), "cpu")(self.values)


def dense_attenuation(image: Array, part: float, inserts: float) -> Array:
    """That of the inserts where they are, and elsewhere 0."""
    height = (image - np.float32(part)) / np.float32(inserts - part)
    share = np.clip((height - _RAMP[0]) / (_RAMP[1] - _RAMP[0]), 0, 1)
    return share * grown(height > _CORE) * np.float32(inserts)


def finer_inserts(coarse: Box, part: float, read: Read, whole: Geometry) -> Box | None:
    """From the scan at its full size. A coarse outline leaves thin streaks that graze them, which look like cracks."""
    from tomoloom.operators.analytic.reconstruction import fbp

    z_finest, finest = np.rint(np.divide(coarse.grid.voxel_mm[::2], whole.pixel_at_axis_mm)).clip(1).astype(int)
    voxels = prod(coarse.grid.shape)
    factor = next((n for n in range(finest, 1, -1) if voxels * n**2 * min(n, z_finest) <= _MOST_FINE_VOXELS), None)
    if factor is None:
        return None
    factors = np.array([min(factor, z_finest), factor, factor])
    shape = tuple((factors * coarse.grid.shape).tolist())
    grid = Grid(shape, tuple((coarse.grid.voxel_mm / factors).tolist()), coarse.grid.center_mm)

    step = ceil(whole.shape[0] / _FINE_VIEWS)
    numbers = range(0, whole.shape[0], step)

    def some(views: slice, rows: slice) -> Array:
        return np.concatenate([read(slice(number, number + 1), rows) for number in numbers[views]])

    sparse = replace(whole.views(slice(None, None, step)), grid=grid)
    slabs = spans(shape[0], ceil(_ROWS_AT_ONCE * factors[0] / z_finest))
    image = np.concatenate([fbp(some, sparse, "hann", factor / finest, "direct", slices=slab) for slab in slabs])
    seen = np.flatnonzero(image.any(axis=(1, 2)))
    image = image[np.arange(len(image)).clip(seen[0], seen[-1])]  # an insert that leaves the cone goes on
    # A thin insert reaches a higher level than in the coarse image.
    is_inside = image > (part + coarse.values.max()) / 2
    return Box(dense_attenuation(image, part, np.median(image[is_inside])), grid) if is_inside.any() else None
