from collections.abc import Callable
from functools import partial

import numpy as np
from pydantic import Field

from tomoloom import Access, Array, Blocks, Outputs, Scene, Stage, like

Slices = Callable[[int, int], Array]
"""Gives a volume's slices from a start to a stop, or those of them that exist."""


class Clean(Stage):
    """Tidy the labels: open, close, and then absorb specks and holes. `measure` counts only what is left."""

    name = "clean"
    opening_voxels: int = Field(0, ge=0, le=8)
    """Where a ball of this radius does not fit into a class or those above it, the voxels join the class below."""
    closing_voxels: int = Field(0, ge=0, le=8)
    """Where a ball of this radius does not fit into a gap, the gap is filled."""
    smallest_voxels: int = Field(8, ge=0, le=100_000)
    """Specks and holes of fewer voxels join what surrounds them."""

    def access(self) -> Access:
        return Blocks("z")

    def memory(self, scene: Scene, block_bytes: int, thickness: int) -> int:
        halo = 2 * (self.opening_voxels + self.closing_voxels) + 2 * min(self.smallest_voxels, 2 * self._first_halo)
        return 12 * scene["labels"][: thickness + 2 * halo].size

    def describe(self, scene: Scene) -> Outputs:
        return {"labels": like(scene["labels"], np.uint8, **scene["labels"].attrs)}

    def run(self, block: slice, scene: Scene) -> Outputs:
        labels = scene["labels"].variable
        steps: Slices = lambda start, stop: labels[start:stop].values.astype(np.uint8, copy=False)  # noqa: E731
        for radius, sides in ((self.opening_voxels, (1, -1)), (self.closing_voxels, (-1, 1))):
            for side in sides if radius else ():
                steps = partial(_shrunk, steps, side, radius)
        for side in (1, -1) if self.smallest_voxels > 1 else ():
            steps = partial(self._absorbed, steps, side, len(labels))
        return {"labels": steps(block.start, block.stop)}

    @property
    def _first_halo(self) -> int:
        return min(self.smallest_voxels, 2 + round(2 * self.smallest_voxels ** (1 / 3)))

    def _absorbed(self, source: Slices, side: int, length: int, start: int, stop: int) -> Array:
        """Without the small stretches that are above (side 1) or below (-1) all around them."""
        from tomoloom.arrays import components, paint, runs_in

        halo = self._first_halo
        while True:
            first, last = max(start - halo, 0), min(stop + halo, length) - 1
            seen = np.pad(_turned(source(first, last + 1), side), ((0, 0), (1, 0), (0, 1)))
            plane, row = seen[0].size, seen.shape[2]
            for level in range(int(seen.max()), int(seen[:, 1:, :-1].min()), -1):
                starts, stops = runs_in(seen >= level)
                stretch = components(starts, stops, np.array([row, plane]))
                small = np.flatnonzero((np.bincount(stretch, stops - starts) < self.smallest_voxels)[stretch])
                z, stretch = first + starts[small] // plane, stretch[small]
                # One that runs out of the halo may be larger than it looks.
                is_cut = ((z == first) & (first > 0)) | ((z == last) & (last < length - 1))
                if np.isin(stretch[(z >= start) & (z < stop)], stretch[is_cut]).any():
                    break
                paint(seen.ravel(), starts[small], stops[small], np.full(len(small), level - 1, np.uint8))
            else:
                return _turned(seen[start - first : stop - first, 1:, :-1], side)
            halo *= 2


def _shrunk(source: Slices, side: int, radius: int, start: int, stop: int) -> Array:
    """The least (side 1) or the greatest (-1) label within the radius."""
    from tomoloom_plugins.segment.distances import squared_depths

    first = max(start - radius, 0)
    seen, own = _turned(source(first, stop + radius), side), slice(start - first, stop - first)
    result = np.full_like(seen[own], lowest := int(seen.min()))
    for level in range(lowest, int(seen.max())):
        result += (squared_depths(seen > level, radius**2 + 1)[own] > radius**2).view(np.uint8)
    return _turned(result, side)


def _turned(labels: Array, side: int) -> Array:
    """For side -1, in the reverse order, so that holes are specks."""
    return labels if side > 0 else ~labels
