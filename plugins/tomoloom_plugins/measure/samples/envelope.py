"""Tells a sample's pores from the air around it, on a coarse grid of cells."""

from dataclasses import dataclass
from math import ceil, prod
from typing import Self

import numpy as np
import xarray as xr

from tomoloom import Access, Array, InputError, Note, Outputs, Reduce, Scene, Stage, grid_of, require_label, template
from tomoloom.materials import convex_hull, grown
from tomoloom_plugins.measure.phase import SLAB

# Plain choices.
_FEWEST_CELLS = 16_000
_MOST_CELLS = 500_000
_VOXELS_PER_CELL = 125
_SOLID_FROM = 0.2  # of a cell, so that a felt of thin fibers is still one body
_BYTES_PER_CELL = 110  # by tracemalloc
_DIMS = ("sample_z", "sample_y", "sample_x")


class SampleStage(Stage):
    """What the stages for samples share."""

    label: int = 0
    """The class of the pores. All others are the solid."""
    fills_volume: bool | None = None
    """Whether every voxel belongs to the sample. By default its shape tells."""

    def envelope_phase(self) -> Stage:
        return _FindEnvelope(label=self.label, fills_volume=self.fills_volume)


@dataclass(frozen=True)
class Envelope:
    is_inside: Array
    """For each cell."""
    factors: Array
    """The voxels along each side of a cell."""
    labels: xr.Variable
    pore_label: int

    @classmethod
    def of(cls, scene: Scene, pore_label: int) -> Self:
        return cls(scene["sample_envelope"].values > 0, _factors(scene), scene["labels"].variable, pore_label)

    def is_void(self, slab: slice) -> Array:
        """The pores and the air around the sample."""
        return self.labels[slab].values == self.pore_label

    def within(self, mask: Array, first_slice: int) -> Array:
        """What lies inside the sample, of a mask of some slices."""
        if self.is_inside.all():
            return mask
        slices, rows, columns = mask.shape
        layers = np.arange(first_slice, first_slice + slices) // self.factors[0]
        cells = self.is_inside[layers[0] : layers[-1] + 1]
        planes = cells.repeat(self.factors[2], 2)[:, :, :columns].repeat(self.factors[1], 1)[:, :rows]
        return mask & planes[layers - layers[0]]

    def extent(self, axis: int) -> range:
        """The voxels along an axis that the sample spans."""
        others = tuple({0, 1, 2} - {axis})
        cells = np.flatnonzero(self.is_inside.any(axis=others))
        return range(self.labels.shape[axis])[cells[0] * self.factors[axis] : (cells[-1] + 1) * self.factors[axis]]


def _factors(scene: Scene) -> Array:
    grid = grid_of(scene["labels"])
    cells = np.clip(prod(grid.shape) / _VOXELS_PER_CELL, _FEWEST_CELLS, _MOST_CELLS)
    side = np.cbrt(prod(grid.shape) * prod(grid.voxel_mm) / cells)
    return np.clip(np.rint(side / np.array(grid.voxel_mm)), 1, grid.shape).astype(int)


def _cell_counts(scene: Scene) -> list[int]:
    return [ceil(length / factor) for length, factor in zip(scene["labels"].shape, _factors(scene), strict=True)]


class _FindEnvelope(SampleStage):
    name = "sample"

    def access(self) -> Access:
        return Reduce("z", size=8 * SLAB)

    def memory(self, scene: Scene, block_bytes: int, thickness: int) -> int:
        return 3 * scene["labels"][:SLAB].size + _BYTES_PER_CELL * prod(_cell_counts(scene))

    def describe(self, scene: Scene) -> Outputs:
        require_label(scene["labels"], self.label)
        return {"sample_envelope": template(dict(zip(_DIMS, _cell_counts(scene), strict=True)), np.uint8)}

    def run(self, block: slice, scene: Scene) -> list[tuple[int, Array]]:
        """For each slab, its first layer of cells, and the solid voxels in each cell from there."""
        from tomoloom_plugins.measure.sizes.counting import count_in_cells

        factors = _factors(scene)
        parts = []
        for start in range(block.start, block.stop, SLAB):
            is_solid = scene["labels"].variable[start : min(start + SLAB, block.stop)].values != self.label
            layer, skipped = divmod(start, factors[0])
            parts.append((layer, count_in_cells(is_solid, skipped, factors)))
        return parts

    def combine(self, parts: list[list[tuple[int, Array]]], scene: Scene) -> Outputs:
        counts = np.zeros(_cell_counts(scene))
        for layer, layers in (slab for part in parts for slab in part):
            counts[layer : layer + len(layers)] += layers
        if not counts.any():
            raise InputError(f"there is no material: every voxel has the label {self.label}")
        is_inside = np.ones(counts.shape, bool) if self.fills_volume else self._inside(counts, scene)
        outputs: Outputs = {"sample_envelope": xr.DataArray(is_inside.astype(np.uint8), dims=_DIMS)}
        if self.fills_volume is None and not is_inside.all():
            outputs["sample_in_air"] = Note(
                f"The sample was taken to lie in air, and {is_inside.mean():.0%} of the volume was measured."
                " If all of the volume is the sample's, give `fills_volume: true`."
            )
        return outputs

    def _inside(self, counts: Array, scene: Scene) -> Array:
        """The cells along the surface are left out too, since they hold some of the air."""
        from tomoloom_plugins.measure.prepare.layout import Layout

        sides = [
            np.diff([*range(0, length, factor), length])
            for length, factor in zip(scene["labels"].shape, _factors(scene), strict=True)
        ]
        shares = counts / np.einsum("i,j,k", *sides)
        is_solid = shares >= min(_SOLID_FROM, np.median(shares[shares > 0]))
        outside = Layout.of(is_solid, np.ones_like(is_solid), porous=True).outside
        if self.fills_volume is False and not outside.any():
            outside = ~convex_hull(is_solid)
        is_inside = ~grown(outside)
        if not is_inside.any():
            raise InputError("the sample is too thin to have an inside: crop to it, and give `fills_volume: true`")
        return is_inside
