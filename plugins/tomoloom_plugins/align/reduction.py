"""A copy of a segmented volume that fits in memory. Blocks make their layers of it on their own."""

from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from tomoloom import Array, Grid, InputError, Scene, grid_of
from tomoloom.formats import THICKNESS
from tomoloom.materials import Cells, eroded, grown

if TYPE_CHECKING:
    from tomoloom.meshes import Gray

_MOST_CELLS = 256**3
_BYTES_PER_CELL = 16  # this and the next are estimates, which benchmarks/nominal_speed.py checks
_BYTES_PER_VOXEL = 9
# The rest are plain choices.
_SOLID_FROM = 0.35  # of a cell's voxels: under a half, so that a thin wall between two cells has no holes
_AIR_WITHIN = 3  # cells from the part
_THIN_PERCENTILE = 75  # of the part's cells, most of which may lie on its edges
_THIN_BELOW = 0.25  # of its cells lie clear of its edges
_MOST_SAMPLES = 100_000
_GRAY_RANGE = (-0.3, 1.3)  # so that padding and dense inserts do not move an edge


class Layer(NamedTuple):
    """A few consecutive layers of cells."""

    means: Array
    solid: Array


class Copy(NamedTuple):
    gray: "Gray"
    solid: Array
    """The cells that hold material."""
    air: float
    part: float
    """The image's levels, which are 0 and 1 in `gray`."""


@dataclass(frozen=True)
class Reduction:
    labels: Any
    image: Any
    """None where the labels are all there is."""
    grid: Grid

    @classmethod
    def of(cls, scene: Scene) -> Self:
        grid = grid_of(scene["labels"])
        is_related = scene.is_made_from("labels", "image") or scene.came_with("labels", "image")
        has_image = is_related and grid_of(scene["image"]) == grid
        return cls(scene["labels"].variable, scene["image"].variable if has_image else None, grid)

    @cached_property
    def cells(self) -> Cells:
        return Cells.over(self.grid, _MOST_CELLS)

    @property
    def working_bytes(self) -> int:
        slab = self._layers_at_once * self.cells.factors[0] * prod(self.grid.shape[1:])
        return _BYTES_PER_CELL * prod(self.cells.grid.shape) + _BYTES_PER_VOXEL * slab

    @property
    def _layers_at_once(self) -> int:
        return max(THICKNESS // self.cells.factors[0], 1)

    def layers(self, block: slice) -> list[Layer]:
        """Those that start in a block of slices."""
        step = self._layers_at_once * self.cells.factors[0]
        found = []
        for start in range(0, block.stop, step):
            if start >= block.start:
                slab = slice(start, start + step)
                shares = self._means((self.labels[slab].values > 0).view(np.uint8))
                means = shares if self.image is None else self._means(self.image[slab].values)
                found.append(Layer(means, shares > _SOLID_FROM))
        return found

    def joined(self, parts: list[list[Layer]]) -> "Copy":
        from tomoloom.meshes import Gray

        layers = [layer for part in parts for layer in part]
        solid = np.concatenate([layer.solid for layer in layers])
        means = np.concatenate([layer.means for layer in layers])
        if not solid.any():
            raise InputError("there is no material: nearly every voxel has the label 0")
        air, part = self._levels(means, solid)
        means -= air
        means /= part - air
        means[~np.isfinite(means)] = 0
        return Copy(Gray(np.clip(means, *_GRAY_RANGE, out=means), self.cells.grid), solid, air, part)

    def _levels(self, means: Array, solid: Array) -> tuple[float, float]:
        near = grown(solid)
        around = grown(near, _AIR_WITHIN) & ~near
        if not around.any():
            raise InputError("the material fills the volume, so it has no surface to align")
        inner = eroded(solid)
        is_thin = np.count_nonzero(inner) < _THIN_BELOW * np.count_nonzero(solid)
        part = _percentile(means[solid], _THIN_PERCENTILE) if is_thin else _percentile(means[inner], 50)
        return _percentile(means[around], 50), part

    def _means(self, values: Array) -> Array:
        """One axis after the other, which is several times as fast as NumPy's mean over three."""
        for axis, factor in enumerate(self.cells.factors):
            if short := -values.shape[axis] % factor:
                values = np.pad(values, [(0, short if other == axis else 0) for other in range(3)], "edge")
            before = (slice(None),) * axis
            total = values[*before, ::factor].astype(np.float32)
            for start in range(1, factor):
                total += values[*before, start::factor]
            values = total
        return values / np.float32(prod(self.cells.factors))


def _percentile(values: Array, percent: float) -> float:
    return float(np.nanpercentile(values[:: 1 + len(values) // _MOST_SAMPLES], percent))
