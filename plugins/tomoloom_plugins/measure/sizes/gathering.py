"""What one block holds: its pieces of defects, its share of the part, and some of the part's surface."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from tomoloom import Array, Grid
from tomoloom.materials import grown
from tomoloom_plugins.measure.floods import bordering
from tomoloom_plugins.measure.prepare.contrast import Contrast
from tomoloom_plugins.measure.prepare.flatten import flattened
from tomoloom_plugins.measure.prepare.maps import Maps
from tomoloom_plugins.measure.search import codes
from tomoloom_plugins.measure.search.runs import Runs, fill
from tomoloom_plugins.measure.sizes import apertures, counting
from tomoloom_plugins.measure.sizes.pieces import Pieces

_STREAKS_FROM = 0.08  # of the tolerance for artifacts
_INSERT_BLUR = 3  # voxels from an insert to the air that it reaches


@dataclass(frozen=True)
class Gathered:
    voids: Pieces
    dense: Pieces
    bodies: Array
    """How many of the part's voxels each body has."""
    regions: Array
    """The same for each region."""
    windows: tuple[int, Array]
    """The first layer of the window's cells that the block touches, and the part's voxels in each cell from there."""
    surface: Array
    """The indices of some voxels of the air that touch the part."""
    surface_voxels: int
    """How many do."""
    runs: tuple[Runs, Runs] | None
    """Of the voids and of the dense bodies, if the defects are to be numbered."""


@dataclass(frozen=True)
class Block:
    """`marks` start at the slice `first`, and have a halo around the block's own slices."""

    slices: slice
    marks: Array
    first: int
    grid: Grid
    maps: Maps
    region_bits: Array | None
    region_count: int
    stride: int
    through_edges: bool
    """Whether voids connect through edges too, which keeps a slanted, faint crack in one piece."""

    @property
    def own(self) -> Array:
        return self.marks[self.slices.start - self.first : self.slices.stop - self.first]

    def gathered(
        self, part: Array, window_cell: Array, images: list[Any], contrast: Contrast, numbers: bool
    ) -> Gathered:
        """`part` says which of its own voxels are the part's. Without `images`, the marks stand for one."""
        void_runs = Runs.of(
            self.own, codes.DIFFUSE, codes.ENCLOSED, self.slices.start, self.grid.shape, self.through_edges
        )
        dense_runs = Runs.of(self.own, codes.DENSE, codes.DENSE, self.slices.start, self.grid.shape)
        regions = np.zeros(self.region_count, int)
        if self.region_bits is not None:
            bits = self.region_bits[part]
            regions[:] = [np.count_nonzero(bits & bits.dtype.type(1 << bit)) for bit in range(self.region_count)]
        layer, skipped = divmod(self.slices.start, window_cell[0])
        surface, surface_voxels = self._surface()
        return Gathered(
            self._pieces(void_runs).with_sums(**self._gray_sums(void_runs, images, contrast)),
            self._pieces(dense_runs).with_sums(exposed=self._exposed(dense_runs)),
            self._by_body(part),
            regions,
            (layer, counting.count_in_cells(part, skipped, window_cell)),
            surface,
            surface_voxels,
            (void_runs, dense_runs) if numbers else None,
        )

    def _pieces(self, runs: Runs) -> Pieces:
        z, y, start, stop = runs.places.T
        cells = tuple(np.array([z, y, (start + stop) // 2]) // self.maps.factors[:, None])
        tolerance = self.maps.tolerance[cells]
        of_runs = {"body": self.maps.body[cells], "tolerance": tolerance, "among_streaks": tolerance > _STREAKS_FROM}
        over_map = {
            name: np.bincount(runs.pieces, (stop - start) * values, runs.count).astype(float)
            for name, values in of_runs.items()
        }
        regions = np.zeros((runs.count, self.region_count), np.int64)
        if self.region_bits is not None:
            counting.count_bits(self.region_bits, runs.places, self.slices.start, runs.pieces, regions)
        pieces = Pieces.of(runs, self.marks, self.first, self.slices, self.grid, self.stride)
        return pieces.with_sums(regions=regions, **over_map)

    def _gray_sums(self, runs: Runs, images: list[Any], contrast: Contrast) -> dict[str, Array]:
        def gray(image: Any, slab: slice) -> Array:
            return flattened(image[slab].values, slab.start, self.maps, contrast.defect, contrast.scale)

        def marked(slab: slice) -> Array:
            return (self.marks[slab.start - self.first : slab.stop - self.first] < codes.DIFFUSE).astype(np.float32)

        readers: list[Callable[[slice], Array]] = [partial(gray, image) for image in images] or [marked]
        if not runs.count:
            return {"moments": np.zeros((0, len(readers), 3, 3)), "inner": np.zeros((0, 3))}
        owner = np.zeros(np.add(self.marks.shape, 2), np.uint16 if runs.count < 2**16 - 1 else np.int32)
        fill(owner[1:, 1:, 1:], runs.places, self.first, (runs.pieces + 1).astype(owner.dtype))
        inner = self._inner_moments(owner[1:-1, 1:-1, 1:-1], runs.count, readers[0])
        moments = apertures.moments(self.marks, self.first, owner, runs.count, contrast.aperture, readers)
        return {"moments": moments.swapaxes(0, 1), "inner": inner}

    def _inner_moments(self, owner: Array, count: int, gray: Any) -> Array:
        """The count, sum and sum of squares well inside each zone of sponge or powder, which tell its grain."""
        moments = np.zeros((count + 1, 3))
        for z in np.flatnonzero((self.own == codes.DIFFUSE).any(axis=(1, 2))) + self.slices.start - self.first:
            around = self.marks[max(z - 2, 0) : z + 3]
            is_inner = ~grown(around.min(axis=0) < codes.DIFFUSE, 2)
            values = gray(slice(z + self.first, z + self.first + 1))[0][is_inner].astype(float)
            for power in range(3):
                moments[:, power] += np.bincount(owner[z][is_inner], values**power, count + 1)
        return moments[1:]

    def _exposed(self, runs: Runs) -> Array:
        """How many of each dense body's voxels lie in runs that end near the air."""
        z, y, start, stop = runs.places.T
        is_near = np.zeros(len(z), bool)
        for x in (start, stop - 1):
            for move in np.r_[np.eye(3, dtype=int), -np.eye(3, dtype=int)] * _INSERT_BLUR:
                place = np.clip(np.c_[z - self.first, y, x] + move, 0, np.array(self.marks.shape) - 1)
                is_near |= self.marks[tuple(place.T)] == codes.AIR
        return np.bincount(runs.pieces, is_near * (stop - start), runs.count).astype(float)

    def _by_body(self, part: Array) -> Array:
        layer, skipped = divmod(self.slices.start, self.maps.factors[0])
        counts = counting.count_in_cells(part, skipped, self.maps.factors)
        bodies = self.maps.body[layer : layer + len(counts)].astype(int)
        return np.bincount(bodies.ravel(), counts.ravel(), int(self.maps.body.max()) + 1)

    def _surface(self) -> tuple[Array, int]:
        start = self.slices.start - self.first
        slab = self.marks[max(start - 1, 0) : start + len(self.own) + 1]
        before = 1 if start == 0 else 0
        after = len(self.own) + 2 - len(slab) - before
        padded = np.pad(slab, ((before, after), (1, 1), (1, 1)), constant_values=codes.AIR)
        found = bordering(padded.ravel(), padded.shape, (codes.AIR, codes.AIR), (codes.MATERIAL, codes.BRIGHT))
        points = np.array(np.unravel_index(found, padded.shape), np.int32).T - 1
        points[:, 0] += self.slices.start
        points = points[((points >= 0) & (points < self.grid.shape)).all(axis=1)]
        on_lattice_line = np.count_nonzero(points % self.stride == 0, axis=1) >= 2
        return points[on_lattice_line].astype(np.int16), len(points)
