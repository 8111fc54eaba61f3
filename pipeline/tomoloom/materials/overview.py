"""A volume of any size, reduced to a grid of cells that fits in memory. Blocks make their parts of it on their own."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import count
from math import prod
from typing import Any, Self

import numpy as np

from tomoloom.base.types import Array
from tomoloom.materials.masks import convex_hull, eroded, grown
from tomoloom.materials.statistics import spread
from tomoloom.operators.geometry import Grid

# The work on the cells takes a few microseconds each, which should stay small beside that on the voxels.
_FEWEST_CELLS = 400_000
_MOST_CELLS = 1_200_000
_VOXELS_PER_CELL = 64
_BYTES_PER_CELL = 110  # at the peak of `measure`, by tracemalloc
_STRAY_BLANKS = 0.1  # the share of blank cells that may lie within a field of view, as at its stepped edge
_LEAST_WIDTH = 0.85  # of the grid, for a round field of view
_ROUND_WITHIN = 0.08  # of the box around it
_PART_NOISES = 10  # so far over the rim of a box, there is a part, and the rim is air


@dataclass(frozen=True)
class Cells:
    """Boxes of voxels that tile a grid. Those at its far ends may stand out of it."""

    factors: tuple[int, int, int]
    grid: Grid
    """The cells' own."""

    @classmethod
    def over(cls, grid: Grid, most: float | None = None) -> Self:
        """As near to cubes as the voxels allow. By default, there are as many as suit an overview."""
        most = most or np.clip(prod(grid.shape) / _VOXELS_PER_CELL, _FEWEST_CELLS, _MOST_CELLS)
        voxel = np.array(grid.voxel_mm)
        for side in count(voxel.min(), voxel.min()):
            factors = np.clip(np.rint(side / voxel), 1, grid.shape).astype(int)
            shape = np.ceil(grid.shape / factors).astype(int)
            if shape.prod() <= most:
                break
        center = grid.center_mm + (shape * factors - grid.shape) * voxel / 2
        cells = Grid(*(tuple(triple.tolist()) for triple in (shape, voxel * factors, center)))
        return cls(tuple(factors.tolist()), cells)

    @property
    def working_bytes(self) -> int:
        return _BYTES_PER_CELL * prod(self.grid.shape)

    def sums(self, volume: Any, block: slice, values: Array) -> tuple[int, Array]:
        """One block's part of the overview of a lazy volume: its first layer of cells, and their sums."""
        from tomoloom.materials import binning

        first, skipped = divmod(block.start, self.factors[0])
        layers = len(range(0, skipped + len(values), self.factors[0]))
        sums = np.zeros((6, layers, *self.grid.shape[1:]))
        values = np.ascontiguousarray(values, np.float32)
        binning.add_to_cells(values, skipped, np.array(self.factors), np.float32(_corner_of(volume)), sums)
        return first, sums.astype(np.float32)


@dataclass(frozen=True)
class Overview:
    cells: Cells
    means: Array
    samples: Array
    """The mean of each cell's middle eight voxels, which keeps the contrast of thin walls and fine foams."""
    seen: Array
    """The cells that hold neither padding nor values that are not finite."""
    padding: float | None = None
    not_finite: int = 0
    """How many voxels are."""

    @classmethod
    def joined(cls, cells: Cells, volume: Any, parts: Iterable[tuple[int, Array]]) -> Self:
        """From the `Cells.sums` of all blocks."""
        from tomoloom.materials.binning import BLANK, CENTRAL_COUNT, CENTRAL_SUM, COUNT, NOT_FINITE, SUM

        sums = np.zeros((6, *cells.grid.shape), np.float32)
        for first, part in parts:
            sums[:, first : first + part.shape[1]] += part
        corner = float(np.nan_to_num(_corner_of(volume), posinf=0, neginf=0))
        has_values = sums[COUNT] > 0
        means = np.where(has_values, sums[SUM] / np.maximum(sums[COUNT], 1), np.float32(corner))
        samples = np.where(sums[CENTRAL_COUNT] > 0, sums[CENTRAL_SUM] / np.maximum(sums[CENTRAL_COUNT], 1), means)
        not_finite = int(sums[NOT_FINITE].sum(dtype=float))
        if sums[BLANK].any() and _is_padded(has_values, means):
            return cls(cells, means, samples, has_values, corner, not_finite)
        blank_share = sums[BLANK] / np.maximum(sums[BLANK] + sums[COUNT], 1)
        means += blank_share * (corner - means)
        samples = np.where(blank_share > 0, means, samples)
        if not np.isfinite(_corner_of(volume)) and _is_padded(has_values, means):
            outside = ~eroded(convex_hull(has_values))
            not_finite = int(sums[NOT_FINITE][~outside].sum(dtype=float))
        return cls(cells, means, samples, has_values | (blank_share > 0), None, not_finite)

    @property
    def is_round(self) -> bool:
        """Whether what is seen has the outline of a scanner's field of view."""
        outline = self.seen[np.argmax(self.seen.sum(axis=(1, 2)))]
        box = outline.any(axis=0).sum() * outline.any(axis=1).sum()
        return bool(abs(outline.sum() / box - np.pi / 4) < _ROUND_WITHIN)

    @property
    def noise(self) -> float:
        """The standard deviation of a sample, from second differences along x."""
        seen = self.seen[..., :-2] & self.seen[..., 2:]
        return spread(np.diff(self.samples, 2)[seen]) / np.sqrt(6)


def _corner_of(volume: Any) -> float:
    """If a volume is padded, this is the padding's value."""
    return float(volume[len(volume) // 2, 0, 0])


def _is_padded(has_values: Array, means: Array) -> bool:
    """Whether the constant cells frame a field of view, and are not simply air that was clipped or simulated.

    A field of view is convex and noisy. It reaches all four sides, or else is a box that has air along its edge.
    """
    if has_values.all() or not has_values.any():
        return False
    inside = convex_hull(has_values)
    if (inside & ~has_values).sum() > _STRAY_BLANKS * (~has_values).sum():
        return False
    if (eroded(inside, 2) & ~has_values).any():  # a pore that is as constant as the air
        return False
    outline = has_values[[np.argmax(has_values.sum(axis=(1, 2)))]]
    noise = spread(np.diff(means)[has_values[..., 1:] & has_values[..., :-1]])
    if not noise:
        return False
    rows = np.flatnonzero(outline.any(axis=(0, 2)))
    columns = np.flatnonzero(outline.any(axis=(0, 1)))
    if outline.sum() < len(rows) * len(columns):
        return min(len(rows) / outline.shape[1], len(columns) / outline.shape[2]) > _LEAST_WIDTH
    rim = eroded(has_values, 2) & grown(~has_values, 3)
    return bool(rim.any() and np.percentile(means[has_values], 99) > np.median(means[rim]) + _PART_NOISES * noise)
