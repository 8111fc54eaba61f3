"""The part's layout, on the cells of an overview: its bodies, the air around them, and the cavities within."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import ndimage

from tomoloom import Array, Grid, kernel
from tomoloom.materials import convex_hull, count_handles, eroded, grown
from tomoloom_plugins.measure.floods import moves_in
from tomoloom_plugins.measure.phase import dimensions_of
from tomoloom_plugins.measure.prepare.pits import pits_among
from tomoloom_plugins.measure.prepare.porous import Sample

# These were set on seeds under 3000 of benchmarks/lot, and on measured foams and fibers.
_BOTTLENECK = 1.7  # a cavity this much wider than its way in is a defect. Crossing bores reach 1.4
_UNDERCUT = 1.05  # a pit needs to be only this much wider
_SMALLEST_PIT = 3.5  # its radius, in cells. The cells' steps make a smaller bore look like a row of pits
_SMALLEST_CAVITY = 1.9  # its radius, in cells: a smaller one's neck is too narrow to be air anyway
_SMALLEST_BODY = 0.01  # of the largest
_FEWEST_BODY_CELLS = 60
_POROUS_FROM = 40  # openings
_MAYBE_POROUS_FROM = 16
_POROUS_CROP_FROM = 4  # for a volume that is cut from within a sample
_FULL_OF_PORES = 0.01  # the share of the hull that closed pores fill,
_MANY_PORES = 8  # and their number
_RADIUS_ERROR = 0.4  # cells, from their being cubes
_STEPS_PER_CELL = 4  # in which a ball's radius is told, as one byte
_WIDEST_RADIUS = 60  # cells, which that byte holds
_ALL_NEIGHBORS = np.ones((3, 3, 3), bool)


@dataclass(frozen=True)
class Layout:
    seeds: Array
    """Cells that surely are the air around the part."""
    outside: Array
    """All that the air reaches."""
    enclosed: Array
    """Cells where even a wide void is a defect."""
    bodies: Array
    """The body that each cell is nearest to, from 0."""
    solid: Array
    """The bodies' own cells."""
    is_porous: bool
    openings: int
    """The ways in which air passes through the material, and the pores that its surface cuts."""
    envelope_margins: list[float]
    """See `Sample.envelope_margins`."""

    @property
    def may_be_porous(self) -> bool:
        return not self.is_porous and self.openings >= _MAYBE_POROUS_FROM

    def centers(self, grid: Grid) -> list[list[float]]:
        """Of the bodies, as z, y and x on the cells' grid."""
        places = np.nonzero(self.solid)
        bodies = self.bodies[places]
        sizes = np.maximum(np.bincount(bodies, minlength=1), 1)
        means = [np.bincount(bodies, axis[at], 1) / sizes for axis, at in zip(grid.axes, places, strict=True)]
        return np.transpose(means).tolist()

    @classmethod
    def of(cls, solid: Array, seen: Array, porous: bool | None, designed_air: Array | None = None) -> Self:
        """`porous` is the user's word on whether it is a porous sample, and `designed_air` is a nominal's."""
        main = _without_specks(solid)
        hull = convex_hull(main)
        air = ~solid & seen
        radii = ndimage.distance_transform_edt(~main).astype(np.float32)
        seeds = air & ~grown(hull)
        if designed_air is not None:
            seeds |= air & designed_air
        sample = Sample(main, hull, air, seen, radii)
        openings = count_handles(main) + _count_cut_pores(air, seeds, hull)
        if porous is None:
            porous = openings >= (_POROUS_CROP_FROM if sample.is_crop else _POROUS_FROM)
        if porous:
            outside = sample.outside
            inside = seen & ~outside
            return cls(outside, outside, ~outside, _bodies(inside), inside, True, openings, sample.envelope_margins())

        outside, cavities = _outside_and_cavities(air, radii, seeds)
        bores = _passing_through(air & ~outside)
        if bores.any():
            outside, cavities = _outside_and_cavities(air, radii, seeds | bores)
        return cls(seeds, outside, cavities, _bodies(main), main, False, openings, [0.0, 0.0])


def _count_cut_pores(air: Array, seeds: Array, hull: Array) -> int:
    """The dents in the surface of a body that is full of pores. Those of any other body may be designed."""
    pieces, count = ndimage.label(air)
    if count < _MANY_PORES or not seeds.any():
        return 0
    is_open = np.isin(pieces, np.unique(pieces[seeds]))
    if np.sum(air & ~is_open) < _FULL_OF_PORES * hull.sum():
        return 0
    return int(ndimage.label(is_open & eroded(hull, 2), _ALL_NEIGHBORS)[1])


def _without_specks(solid: Array) -> Array:
    pieces, count = ndimage.label(solid, _ALL_NEIGHBORS)
    sizes = np.bincount(pieces.ravel())
    sizes[0] = 0
    least = min(max(_SMALLEST_BODY * sizes.max(), _FEWEST_BODY_CELLS), sizes.max())
    return solid & (sizes >= least)[pieces] if count > 1 else solid


def _bodies(solid: Array) -> Array:
    pieces, count = ndimage.label(_without_specks(solid), _ALL_NEIGHBORS)
    if count < 2:
        return np.zeros(solid.shape, np.int32)
    nearest = ndimage.distance_transform_edt(pieces == 0, return_distances=False, return_indices=True)
    return pieces[tuple(nearest)] - 1


def _faces(mask: Array) -> list[tuple[Array, Array]]:
    """Opposite pairs. A cut of one or two slices has none along z."""
    return [(mask.take(0, axis), mask.take(-1, axis)) for axis in range(3 - dimensions_of(mask.shape), 3)]


def _passing_through(air: Array) -> Array:
    """On the volume's faces, the air that runs from one to its opposite, as in the bore of a long tube."""
    pieces, _ = ndimage.label(air)
    through = [np.intersect1d(first, last) for first, last in _faces(pieces)]
    on_faces = np.ones(air.shape, bool)
    inner_slices = slice(1, -1) if dimensions_of(air.shape) == 3 else slice(None)
    on_faces[inner_slices, 1:-1, 1:-1] = False
    return air & on_faces & np.isin(pieces, np.concatenate(through))


def _outside_and_cavities(air: Array, radii: Array, sources: Array) -> tuple[Array, Array]:
    entry = _widest_entry(np.where(air, radii, 0), sources)
    cavities = _bottlenecked(air, radii, entry)
    return (entry > 0) & ~cavities, cavities


def _widest_entry(radii: Array, sources: Array) -> Array:
    """The radius of the largest ball that can move from a source to each cell; 0 where none can."""
    steps = np.minimum(np.pad(radii, 1) * _STEPS_PER_CELL, 255).astype(np.uint8)
    entry = np.zeros(steps.shape, np.uint8)
    _flood(steps.ravel(), np.flatnonzero(np.pad(sources, 1)), moves_in(steps.shape, 2), entry.ravel())
    return entry[1:-1, 1:-1, 1:-1] / np.float32(_STEPS_PER_CELL)


@kernel
def _flood(widths: Array, sources: Array, moves: Array, entry: Array) -> None:
    """The widest way is followed first. The cells that wait at each width form a linked list."""
    heads = np.full(256, -1)
    following = np.full(len(widths), -1)
    for cell in sources:
        entry[cell] = widths[cell]
        following[cell] = heads[entry[cell]]
        heads[entry[cell]] = cell
    for width in range(255, 0, -1):
        while heads[width] >= 0:
            cell = heads[width]
            heads[width] = following[cell]
            for move in moves:
                neighbor = cell + move
                if widths[neighbor] and not entry[neighbor]:
                    entry[neighbor] = min(width, widths[neighbor])
                    following[neighbor] = heads[entry[neighbor]]
                    heads[entry[neighbor]] = neighbor


def _bottlenecked(air: Array, radii: Array, entry: Array) -> Array:
    """Cavities that are much wider than their way in, with the cells along their walls."""
    # A radius reaches to the center of a solid cell, which is half a cell beyond the wall.
    to_wall = np.minimum(radii, _WIDEST_RADIUS) - 0.5
    of_entry = np.maximum(entry - 0.5, 0)
    is_wider = to_wall > _BOTTLENECK * of_entry + _RADIUS_ERROR
    is_undercut = to_wall > _UNDERCUT * of_entry + _RADIUS_ERROR
    cores = air & is_wider & (radii >= _SMALLEST_CAVITY)
    cores |= pits_among(air & is_undercut & (radii >= _SMALLEST_PIT), radii)
    cavities = np.zeros_like(air)
    balls = np.zeros_like(air)
    pieces, _ = ndimage.label(cores, _ALL_NEIGHBORS)
    for number, box in enumerate(ndimage.find_objects(pieces), 1):
        reach = int(radii[box][pieces[box] == number].min()) + 3
        box = tuple(slice(max(side.start - reach, 0), side.stop + reach) for side in box)
        distance, nearest = ndimage.distance_transform_edt(pieces[box] != number, return_indices=True)
        beyond_ball = distance - radii[box][tuple(nearest)]
        balls[box] |= beyond_ball < 0
        cavities[box] |= beyond_ball <= 0.5
    is_open_air = eroded(air) & (entry >= radii - 1 / _STEPS_PER_CELL)
    return cavities & ~(grown(is_open_air) & air & ~balls)
