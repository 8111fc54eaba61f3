"""Tells the air, with its bores, pockets and slots, from the voids that are defects.

The air is the wide voids that are connected with the surroundings, and the thin gray layer between those and the
material. A gap that is too narrow to hold wide voxels is left over, and so is a defect.
"""

from math import ceil
from typing import Any

import numpy as np
import xarray as xr

from tomoloom import Access, Array, Outputs, Reduce, Scene, in_parallel, spans, template
from tomoloom.materials import eroded, grown
from tomoloom_plugins.measure.phase import SLAB, Phase, dimensions_of
from tomoloom_plugins.measure.prepare.contrast import Contrast
from tomoloom_plugins.measure.search.codes import AIR, SEED, UNSEEN, VOID, WIDE

NARROWEST_VOXELS = 2.5  # a gap that holds wide voxels, by the level at which `marking` sets them
_NARROWEST_SHARE = 0.01  # of the volume's width: no designed gap is narrower, however fine the voxels
_BYTES_PER_EDGE = 60  # by tracemalloc, as are the bytes for each voxel
_BYTES_PER_VOXEL = 5
_SHARP_SKIN = 1.5  # voxels of gray layer at a sharp edge. Two standard deviations of the blur add to it
_THICKEST_SKIN = 5
_SKIN_OF_LABELS = 2
_BEYOND = 255  # the margin of a padded volume, which no flood enters


class AirPhase(Phase):
    narrowest_gap_mm: float | None

    def narrowest_gap(self, scene: Scene) -> float:
        """The width in voxels from which a gap is taken for designed."""
        grid = self.grid(scene)
        if self.narrowest_gap_mm:
            return max(self.narrowest_gap_mm / grid.voxel_mm[2], NARROWEST_VOXELS)
        return max(_NARROWEST_SHARE * max(grid.shape[1:]), NARROWEST_VOXELS)

    def skin(self, scene: Scene) -> int:
        """How many steps through faces the gray layer is thick."""
        contrast = Contrast.of(scene)
        if not contrast.is_gray:
            return _SKIN_OF_LABELS
        return min(ceil(_SHARP_SKIN + 2 * contrast.blur), _THICKEST_SKIN)

    def air_halo(self, scene: Scene) -> int:
        return self.skin(scene) + self.erosion(scene)

    def wide_runs(self, marks: Any, slab: slice, scene: Scene) -> Any:
        from tomoloom_plugins.measure.search.runs import Runs

        shape = scene["marks"].shape
        erosion = self.erosion(scene)
        if not erosion:
            return Runs.of(marks(slab), WIDE, SEED, slab.start, shape)
        first = max(slab.start - erosion, 0)
        around = marks(slice(first, slab.stop + erosion))
        own = slice(slab.start - first, slab.stop - first)
        is_wide = eroded((around >= WIDE) | (around == UNSEEN), erosion)[own] & (around[own] >= WIDE)
        return Runs.of(is_wide.view(np.uint8), 1, 1, slab.start, shape)

    def marks_with_air(self, slices: slice, scene: Scene) -> Array:
        """The marks of some slices, where the air is marked as such and all other wide voxels are voids."""
        from tomoloom_plugins.measure.floods import bordering, moves_in, spread
        from tomoloom_plugins.measure.search.voids import with_air

        halo = self.air_halo(scene)
        near = slice(max(slices.start - halo, 0), min(slices.stop + halo, len(scene["marks"])))
        marks, is_air = self._marks_and_wide_air(near, scene)
        if erosion := self.erosion(scene):
            is_air = grown(is_air, erosion)
        padded = with_air(marks, is_air, _BEYOND)
        moves = moves_in(padded.shape, 1)
        front = bordering(padded.ravel(), padded.shape, (AIR, AIR), (VOID, VOID))
        for _ in range(self.skin(scene)):
            front = spread(front, moves, padded.ravel(), VOID, AIR)
        own = slice(slices.start - near.start, slices.stop - near.start)
        return padded[1:-1, 1:-1, 1:-1][own]

    def _marks_and_wide_air(self, slices: slice, scene: Scene) -> tuple[Array, Array]:
        """`FindAir` numbered the pieces slab by slab, so whole slabs are read and numbered again."""
        from tomoloom_plugins.measure.search.runs import fill

        erosion = self.erosion(scene)
        slabs = spans(len(scene["marks"]), SLAB)[slices.start // SLAB : ceil(slices.stop / SLAB)]
        first = max(slabs[0].start - erosion, 0)
        marks = scene["marks"].variable[first : slabs[-1].stop + erosion].values
        piece_is_air = scene["air_pieces"].values > 0
        first_pieces = scene["air_slabs"].values
        is_air = np.zeros(marks.shape, bool)

        def fill_air(slab: slice) -> None:
            runs = self.wide_runs(lambda part: marks[part.start - first : part.stop - first], slab, scene)
            places = runs.places[piece_is_air[first_pieces[slab.start // SLAB] + runs.pieces]]
            fill(is_air, places, first, np.ones(len(places), bool))

        in_parallel(fill_air, slabs)
        wanted = slice(slices.start - first, slices.stop - first)
        return marks[wanted], is_air[wanted]

    def erosion(self, scene: Scene) -> int:
        """The voxels that wide air must have on each side."""
        return int((self.narrowest_gap(scene) - NARROWEST_VOXELS) / 2)


class FindAir(AirPhase):
    """Gives `air_pieces`: whether each piece of wide voxels is air, slab by slab. `air_slabs` has their starts."""

    def access(self) -> Access:
        return Reduce("z", size=4 * SLAB)

    def memory(self, scene: Scene, block_bytes: int, thickness: int) -> int:
        edges = np.convolve(scene["marks_edges"].values[:, 0], np.ones(SLAB)).max()
        voxels = scene["marks"][: SLAB + 2 * self.erosion(scene)].size
        return _BYTES_PER_VOXEL * voxels + int(_BYTES_PER_EDGE * edges)

    def describe(self, scene: Scene) -> Outputs:
        slabs = ceil(len(scene["marks"]) / SLAB)
        return {"air_pieces": template({"piece": 0}, np.uint8), "air_slabs": template({"slab": slabs}, np.int64)}

    def run(self, block: slice, scene: Scene) -> list[tuple[Any, Array]]:
        """A slab belongs to the block that holds its first slice. Each gives its faces, and what its pieces touch."""
        from tomoloom_plugins.measure.search.runs import holds

        marks = scene["marks"].variable
        found = []
        for slab in spans(len(marks), SLAB):
            if block.start <= slab.start < block.stop:
                runs = self.wide_runs(lambda part: marks[part].values, slab, scene)
                has_seed = holds(marks[slab].values, runs.places, slab.start, SEED)
                is_seeded = np.bincount(runs.pieces[has_seed], minlength=runs.count) > 0
                found.append((runs.on_faces_of(slab), np.column_stack([runs.borders(marks.shape), is_seeded])))
        return found

    def combine(self, parts: list[list[tuple[Any, Array]]], scene: Scene) -> Outputs:
        from tomoloom_plugins.measure.search.runs import wholes

        faces, touched = zip(*(slab for part in parts for slab in part), strict=True)
        shape = scene["marks"].shape
        whole = wholes(list(faces), shape)
        *borders, is_seeded = (np.bincount(whole, flags) > 0 for flags in np.concatenate(touched).T)
        is_air = is_seeded
        for axis in range(3 - dimensions_of(shape), 3):  # a bore that runs right through the volume
            is_air = is_air | (borders[2 * axis] & borders[2 * axis + 1])
        firsts = np.cumsum([0, *(runs.count for runs in faces[:-1])])
        return {"air_pieces": xr.DataArray(is_air[whole].astype(np.uint8), dims="piece"), "air_slabs": firsts}
