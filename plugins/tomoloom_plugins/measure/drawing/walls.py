"""The phases that find the wall at each defect: the largest ball that covers it, and fits in the part."""

from typing import NamedTuple

import numpy as np
import xarray as xr

from tomoloom import Access, Array, Blocks, Outputs, Reduce, Scene, Stage, grid_of, like, template
from tomoloom_plugins.measure.phase import SLAB
from tomoloom_plugins.measure.samples import openings
from tomoloom_plugins.measure.samples.limits import MOST_RADIUS
from tomoloom_plugins.measure.search.air import AirPhase
from tomoloom_plugins.measure.search.codes import AIR, UNSEEN

_BYTES_PER_VOXEL = 8  # of `marks_with_air`, by tracemalloc
_MARGINS = (1.0, 1.5)  # voxels: whole radii make a wall so much too thick, or too thin


class MarkAir(AirPhase):
    def access(self) -> Access:
        return Blocks("z", size=6 * SLAB)

    def memory(self, scene: Scene, block_bytes: int, thickness: int) -> int:
        return _BYTES_PER_VOXEL * scene["labels"][: thickness + 2 * (SLAB + self.air_halo(scene))].size

    def describe(self, scene: Scene) -> Outputs:
        return {"outside_part": like(scene["labels"], np.uint8)}

    def run(self, block: slice, scene: Scene) -> Outputs:
        marks = self.marks_with_air(block, scene)
        return {"outside_part": ((marks == AIR) | (marks == UNSEEN)).view(np.uint8)}


class InscribeInPart(openings.Inscribe):
    name = "measure"
    quantity: str = "part"

    def is_wall(self, slab: slice, scene: Scene) -> Array:
        return scene["outside_part"].variable[slab].values > 0


class _Found(NamedTuple):
    rows: Array
    """The defects that have their middle in the block."""
    radii: Array
    counts: Array
    """Of the block's voxels, by radius."""
    is_cut: Array
    """Whether the part reaches the volume's low and high face along z, y and x."""


class FindWalls(Stage):
    """Gives `void_walls`, each with its two ends. Its attribute `usual` is the part's median wall."""

    name = "measure"

    def access(self) -> Access:
        return Reduce("z", size=openings.BLOCK)

    def memory(self, scene: Scene, block_bytes: int, thickness: int) -> int:
        runs = 3 * scene["numbered_runs"].nbytes if "numbered_runs" in scene else 0
        return openings.covering_bytes(scene, "part", thickness + 2) + runs

    def describe(self, scene: Scene) -> Outputs:
        return {"void_walls": template({"void": 0, "wall_end": 3}, float)}

    def run(self, block: slice, scene: Scene) -> _Found:
        """The largest ball of a voxel's neighbors counts, since whole balls miss some voxels of a slanted surface."""
        from tomoloom.materials import grown
        from tomoloom_plugins.measure.drawing.voids import Voids

        length = len(scene["labels"])
        seen = slice(max(block.start - 1, 0), min(block.stop + 1, length))
        largest = openings.covering_radii(scene, "part", seen)
        own = largest[block.start - seen.start : block.stop - seen.start]
        z, y, x = Voids.of(scene).middle_voxels.T
        rows = np.flatnonzero((z >= block.start) & (z < block.stop))
        is_cut = np.array([[own.take(end, axis).any() for end in (0, -1)] for axis in range(3)])
        is_cut[0] &= [block.start == 0, block.stop == length]
        radii = grown(largest)[z[rows] - seen.start, y[rows], x[rows]]
        return _Found(rows, radii, openings.count_radii(own), is_cut)

    def combine(self, parts: list[_Found], scene: Scene) -> Outputs:
        from tomoloom_plugins.measure.drawing.voids import Voids

        grid = grid_of(scene["labels"])
        side = min(grid.voxel_mm)
        voids = Voids.of(scene)
        radii = np.zeros(len(voids))
        for part in parts:
            radii[part.rows] = part.radii
        walls = 2 * side * radii
        less, more = _MARGINS
        low = walls - less * side
        # A ball may stand out of a face that cuts the part, where the wall may end unseen.
        sides = np.multiply(grid.shape, grid.voxel_mm)
        to_faces = np.stack([voids.centers, sides - voids.centers], axis=-1)
        is_cut = np.any([part.is_cut for part in parts], axis=0)
        may_stand_out = (is_cut & (to_faces < walls[:, None, None])).any(axis=(1, 2))
        low = np.where(may_stand_out, low / 2, low)
        high = np.where(radii < MOST_RADIUS, walls + more * side, np.inf)
        counts = np.cumsum(np.sum([part.counts for part in parts], axis=0))
        usual = min(2 * side * max(np.searchsorted(counts, counts[-1] / 2), 1), sides.min())
        stored = xr.DataArray(
            np.c_[np.minimum(walls, sides.min()), np.minimum(low, sides.min()), high],
            dims=("void", "wall_end"),
            attrs={"usual": float(usual)},
        )
        return {"void_walls": stored}
