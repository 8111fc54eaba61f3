"""Cone-beam scans between which the part was raised. Their rays differ, so the views of all are kept, as circles."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from math import ceil
from typing import Self

import numpy as np

from tomoloom import Array, Geometry, GeometrySpec, Grid, GridSpec, InputError
from tomoloom.formats import Frames
from tomoloom.operators import cone_margins, mean_of_groups
from tomoloom_plugins.read.joining.overlap import Images, refined_shift, rough_shift
from tomoloom_plugins.read.joining.tiles import Tile

# Plain choices.
_COLUMNS = 64  # of the volumes that are compared,
_MOST_SLICES = 512  # which are fine along z
_VIEWS = 90
_DARKEST = 1e-4  # transmission
_MATERIAL = 0.25  # of the densest,
_DENSE_PERCENTILE = 99.5  # which is this percentile


@dataclass(frozen=True, eq=False)
class Sketch:
    """A coarse reconstruction. The center need not be right: a wrong one blurs all scans alike."""

    image: Array
    geometry: Geometry

    @classmethod
    def of(cls, tile: Tile, first: Tile) -> Self:
        from tomoloom.operators import fbp

        views, rows, columns = first.geometry.shape
        factors = ceil(rows / _MOST_SLICES), ceil(columns / _COLUMNS)
        numbers = np.arange(0, len(tile.frames), ceil(views / _VIEWS))
        passed = np.array([mean_of_groups(tile.transmission(view, first.unit), *factors) for view in numbers.tolist()])
        geometry = tile.geometry.views(numbers).binned(*factors)
        height, width = geometry.pixel_at_axis_mm
        across = columns // factors[1]
        grid = Grid((geometry.rows, across, across), (height, width, width))
        geometry = replace(geometry, grid=grid)
        return cls(fbp(-np.log(np.maximum(passed, _DARKEST)), geometry, "hann", method="direct"), geometry)

    def as_images(self) -> Images:
        """Each line of voxels along z is an image of one column."""
        is_seen = cone_margins(self.geometry) > 0
        is_inside = self.image.any(axis=0)
        return Images(self.image[:, is_inside].T[..., None], is_seen[:, is_inside].T[..., None])

    def reach(self, upward: bool) -> float:
        """The z up to which, or down to which, every view sees all of the part's width in that half of the scan."""
        z = self.geometry.grid.axes[0]
        half = z >= 0 if upward else z <= 0
        is_material = (self.image[half] > _MATERIAL * np.percentile(self.image, _DENSE_PERCENTILE)).any(axis=0)
        if not is_material.any():
            return float(z[-1] if upward else z[0])
        margins = cone_margins(self.geometry)[-1 if upward else 0][is_material]
        return float(z[-1] + margins.min() if upward else z[0] - margins.min())


def rise_between(first: Sketch, second: Sketch) -> float:
    """How much higher on the part the second scan lies, in mm."""
    images = first.as_images(), second.as_images()
    slices, _ = refined_shift(*images, rough_shift(*images, axes=(0,)))
    grid = first.geometry.grid
    return float(grid.axes[0][0] + slices * grid.voxel_mm[0] - second.geometry.grid.axes[0][0])


def stack(tiles: Sequence[Tile], sketches: Sequence[Sketch], heights: Array) -> Tile:
    """The views of each in turn, from the lowest scan up."""
    if len(tiles) == 1:
        return tiles[0]
    order = np.argsort(heights)
    for lower, upper in pairwise(order):
        gap = heights[upper] + sketches[upper].reach(False) - heights[lower] - sketches[lower].reach(True)
        if gap > sketches[0].geometry.grid.voxel_mm[0]:
            raise InputError(
                f"{tiles[lower].name} and {tiles[upper].name} overlap too little: a cone narrows toward the source, so"
                f" neither sees all of the part's rim. Move the part {gap:.2g} mm less between them"
            )
    first = tiles[0]
    if len({tile.frames.shape[1:] for tile in tiles}) > 1:
        raise InputError("stacked cone-beam scans must have detectors of one size")
    centered = heights - (heights.min() + heights.max()) / 2
    circles = [tiles[number].geometry.helical(np.full(len(tiles[number].frames), centered[number])) for number in order]
    vectors = np.concatenate([np.hstack([each.source, each.detector, each.u, each.v]) for each in circles])

    own = first.geometry
    slices, *across = own.grid.shape
    if not first.scan.geometry.grid.shape:
        slices += round(np.ptp(heights) / own.grid.voxel_mm[0])
    grid = GridSpec(shape=(slices, *across), voxel_mm=own.grid.voxel_mm, center_mm=own.grid.center_mm)
    scan = replace(
        first.scan,
        frames=_in_turn([_with_flat_of(first, tiles[number]) for number in order]),
        geometry=GeometrySpec(beam="cone", vectors=vectors.tolist(), grid=grid),
        refine=lambda geometry: replace(geometry, center_known=own.center_known, grid_known=own.grid_known),
    )
    return replace(first, scan=scan)


def _with_flat_of(first: Tile, tile: Tile) -> Frames:
    """Its views as they would be with the first one's flat."""
    if first.open_beam is None or tile.open_beam is None:
        return tile.frames
    scale = np.divide(first.open_beam, tile.open_beam, out=np.zeros_like(first.open_beam), where=tile.is_lit)
    return replace(tile.frames, load=lambda numbers, rows: tile.frames.load(numbers, rows) * scale[rows])


def _in_turn(stacks: list[Frames]) -> Frames:
    starts = np.cumsum([0, *map(len, stacks)])

    def load(numbers: Array, rows: slice) -> Array:
        parts = np.split(numbers, np.searchsorted(numbers, starts[1:-1]))
        owned = zip(stacks, starts, parts, strict=False)
        return np.concatenate([stack.load(part - start, rows) for stack, start, part in owned if len(part)])

    return replace(stacks[0], shape=(int(starts[-1]), *stacks[0].shape[1:]), load=load)
