"""Tells a sample's pores from the air around it, on a coarse grid of cells."""

from dataclasses import dataclass, replace
from itertools import chain
from math import ceil, prod
from typing import NamedTuple, Self

import numpy as np
import xarray as xr
from pydantic import Field

from tomoloom import Access, Array, InputError, Note, Outputs, Reduce, Scene, Stage, grid_of, require_label, template
from tomoloom.materials import grown
from tomoloom_plugins.measure.phase import SLAB

# Plain choices.
_FEWEST_CELLS = 16_000
_MOST_CELLS = 500_000
_VOXELS_PER_CELL = 125
_SOLID_FROM = 0.2  # of a cell, so that a felt of thin fibers is still one body
_AIR_CELLS = 3
_BYTES_PER_CELL = 110  # by tracemalloc
_DIMS = ("sample_z", "sample_y", "sample_x")


class SampleStage(Stage):
    """What the stages for samples share."""

    label: int = Field(0, ge=0, le=255)
    """The class of the pores. All others are the solid."""
    fills_volume: bool | None = None
    """Whether every voxel belongs to the sample. By default its shape tells."""

    def is_outer_class(self, scene: Scene) -> bool:
        """Whether the pores are the class of the air. Of three classes or more, only the lowest is."""
        return self.label == 0 or scene["labels"].attrs.get("classes") == 2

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

    def with_outer_layer(self) -> Self:
        return replace(self, is_inside=grown(self.is_inside))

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


class _Slab(NamedTuple):
    layer: int
    """Its first one of cells."""
    counts: Array
    """The solid voxels in each cell from there."""
    is_cut: Array
    """Whether the solid reaches the volume's low and high face along z, y and x."""


class _FindEnvelope(SampleStage):
    name = "sample"

    def access(self) -> Access:
        return Reduce("z", size=8 * SLAB)

    def memory(self, scene: Scene, block_bytes: int, thickness: int) -> int:
        return 3 * scene["labels"][:SLAB].size + _BYTES_PER_CELL * prod(_cell_counts(scene))

    def describe(self, scene: Scene) -> Outputs:
        require_label(scene["labels"], self.label)
        return {"sample_envelope": template(dict(zip(_DIMS, _cell_counts(scene), strict=True)), np.uint8)}

    def run(self, block: slice, scene: Scene) -> list[_Slab]:
        from tomoloom_plugins.measure.sizes.counting import count_in_cells

        factors = _factors(scene)
        air = self.label if self.is_outer_class(scene) else 0
        parts = []
        for start in range(block.start, block.stop, SLAB):
            stop = min(start + SLAB, block.stop)
            is_solid = scene["labels"].variable[start:stop].values != air
            is_cut = np.array([[np.moveaxis(is_solid, axis, 0)[end].any() for end in (0, -1)] for axis in range(3)])
            is_cut[0] &= [start == 0, stop == len(scene["labels"])]
            layer, skipped = divmod(start, factors[0])
            parts.append(_Slab(layer, count_in_cells(is_solid, skipped, factors), is_cut))
        return parts

    def combine(self, parts: list[list[_Slab]], scene: Scene) -> Outputs:
        counts = np.zeros(_cell_counts(scene))
        is_cut = np.zeros((3, 2), bool)
        for slab in chain.from_iterable(parts):
            counts[slab.layer : slab.layer + len(slab.counts)] += slab.counts
            is_cut |= slab.is_cut
        if not counts.any():
            raise InputError("there is no material: every voxel is a pore or the air")
        is_inside = np.ones(counts.shape, bool) if self.fills_volume else self._inside(counts, is_cut, scene)
        outputs: Outputs = {"sample_envelope": xr.DataArray(is_inside.astype(np.uint8), dims=_DIMS)}
        note = Note(
            f"The sample was taken to lie in air, and {is_inside.mean():.0%} of the volume was measured."
            " If all of the volume is the sample's, give `fills_volume: true`."
        )
        if self.fills_volume is None and not is_inside.all() and note not in scene.facts.values():
            outputs["sample_in_air"] = note
        return outputs

    def _inside(self, counts: Array, is_cut: Array, scene: Scene) -> Array:
        """The cells along the surface are left out too, since they hold some of the air."""
        from tomoloom_plugins.measure.prepare.layout import Layout

        sides = [
            np.diff([*range(0, length, factor), length])
            for length, factor in zip(scene["labels"].shape, _factors(scene), strict=True)
        ]
        shares = counts / np.einsum("i,j,k", *sides)
        is_solid = shares >= min(_SOLID_FROM, np.median(shares[shares > 0]))
        # Air is added where the sample ends, since it may end within the volume's outermost cells.
        ends = ~is_cut | _round_sides(is_solid) | (self.fills_volume is False)
        ends[np.array(scene["labels"].shape) <= 2] = False
        margins = _AIR_CELLS * ends
        padded = np.pad(is_solid, margins)
        outside = Layout.of(padded, np.ones_like(padded), porous=True).outside
        outside |= np.pad(np.zeros_like(is_solid), margins, constant_values=True)
        box = tuple(slice(first, first + length) for first, length in zip(margins[:, 0], counts.shape, strict=True))
        is_inside = ~grown(outside)[box]
        if not is_inside.any():
            raise InputError("the sample is too thin to have an inside: crop to it, and give `fills_volume: true`")
        return is_inside


def _round_sides(is_solid: Array) -> Array:
    """For both ends of each axis, whether they lie beside a plug: seen along another axis, all four corners are air."""
    is_plug = np.array([not np.moveaxis(is_solid, axis, 2)[np.ix_([0, -1], [0, -1])].any() for axis in range(3)])
    is_plug &= [min(np.delete(is_solid.shape, axis)) > 2 for axis in range(3)]
    return np.array([[np.delete(is_plug, axis).any()] * 2 for axis in range(3)])
