"""The table of defects: each one's size, shape and place."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from tomoloom import Array, Grid
from tomoloom_plugins.measure.phase import dimensions_of, side_of
from tomoloom_plugins.measure.sizes.kinds import CRACK, INCLUSION, PORE, Shapes
from tomoloom_plugins.measure.sizes.pieces import Pieces
from tomoloom_plugins.measure.sizes.spacing import distances
from tomoloom_plugins.measure.sizes.volumes import SURFACE_PER_FACE, Volumes, equivalent_diameter

# These were set on seeds under 8200 of benchmarks/lot. Lengths are in voxels.
_FRAGMENT_VOXELS = 4
_FRAGMENT_GAP = 1.6
_PLAINLY_VOID = 0.9  # of its voxels
_SPECK_VOXELS = 16
_BLURRED_SPECK_VOXELS = 100
_BLURRED_FROM = 0.5
_SPECK_EXCESS = 0.3  # of its length over its equivalent diameter
_SKIN_SPECK = 2  # times the volume that noise hardly makes elsewhere
_CURVED_EDGES = 0.3  # of two round surfaces, the nearest voxels lie less than a whole one inside
_GRAY_LAYER_SPECK = 0.75  # times the detection limit under the skin
_INCLUSION_SHRINKS = 0.25  # how far smoothing moves its edge inward
_CAVITY_WIDTH = 2  # its volume over the area of one side. A narrower void with a small mouth is a crack
_HAIRLINE = 1 / 3  # the width of the thinnest crack that shows
_FLATTISH = 0.7  # its least axis over the middle one
_SURELY_HALF_VOID = 2.5  # times the smallest half-void pore, since one between the voxels is fainter
_CRACK_TIPS = 1.0  # what its two ends together lose to the blur
_LOST_AT_SURFACE = 2.0  # of an open defect's length, to the air's gray layer
_CRACK_OPEN_WITHIN = 2.5  # a faint crack that comes so near to the surface is lost in its blur, not closed


@dataclass(frozen=True)
class Defects:
    """Those of missing material: the closed ones first, and then the largest."""

    volume: Volumes
    columns: dict[str, Array]
    """Lengths are in the grid's unit, and volumes in voxels."""
    points: Array
    owners: Array
    """The defect of each point."""
    sets: Array
    """The set of marked voxels that each defect is."""

    @classmethod
    def of(cls, shapes: Shapes, surface: Array, least: float, percolates: bool, label: int) -> Self:
        """A defect under the equivalent diameter `least` is no one's neighbor."""
        found = shapes.found
        grid = shapes.grid
        voxel = np.array(grid.voxel_mm)
        rows = _without_fragments(shapes, np.flatnonzero(shapes.is_defect))
        if label:  # the material around lesions or inclusions need not be even
            rows = rows[~(shapes.is_faint & shapes.is_unsure)[rows]]
        points, owners = found.points_of(rows)
        depth = np.zeros(len(found))
        depth[rows] = distances(points, owners, surface, None, voxel)
        rows = _without_specks_in_skin(shapes, rows, depth)
        is_faint_crack = (shapes.kind == CRACK) & (shapes.void_share < 0.5)
        is_open = shapes.touches_air | (is_faint_crack & (depth < _CRACK_OPEN_WITHIN * side_of(grid)))
        if percolates:
            is_open |= _runs_through(found, grid)

        by_place = found.centers[rows].round(6).T[::-1]
        rows = rows[np.lexsort([*by_place, -shapes.volume.value[rows].round(4), is_open[rows]])]
        points, owners = found.points_of(rows)
        diameter = equivalent_diameter(shapes.volume.value[rows], grid)
        is_neighbor = ((diameter >= least) & ~is_open[rows])[owners]
        columns = {
            **_common_columns(found, rows, grid),
            "equivalent_diameter": diameter,
            "largest_diameter": _length(shapes, is_open)[rows],
            "depth": np.where(is_open, 0, depth + _if_gray(_CURVED_EDGES, shapes))[rows],
            "gap": distances(points, owners, points[is_neighbor], owners[is_neighbor], voxel),
            "sphericity": sphericity_of(found, grid)[rows],
            "kind": shapes.kind[rows],
            "open": is_open[rows],
            "faint": shapes.is_faint[rows],
            "unsure": shapes.is_unsure[rows],
        }
        # Blur joins neighbors, so a faint and long pore may be several. A very small one most likely is.
        is_pore = (columns["kind"] == PORE) & ~columns["open"]
        columns["may_be_several"] = is_pore & (shapes.void_share[rows] < _PLAINLY_VOID)
        columns["extent"] = columns["largest_diameter"]
        speck = _BLURRED_SPECK_VOXELS if shapes.contrast.blur > _BLURRED_FROM else _SPECK_VOXELS
        is_speck = columns["may_be_several"] & (shapes.volume.value[rows] < speck)
        round_length = np.minimum(columns["extent"], diameter + _SPECK_EXCESS * side_of(grid))
        columns["largest_diameter"] = np.where(is_speck, round_length, columns["extent"])
        columns["extent"] = np.maximum(columns["extent"], _length_if_crack(shapes)[rows])
        columns["may_be_closed"] = columns["open"] & (~shapes.touches_air[rows] | (columns["kind"] == PORE))
        columns["is_under_skin"] = columns["open"] & (shapes.has_small_mouth & (shapes.width > _CAVITY_WIDTH))[rows]
        columns["zone_volume"] = np.where(columns["kind"] > CRACK, found.voxels[rows], shapes.volume.value[rows])
        return cls(shapes.volume[rows], columns, points, owners, rows)


def _length_if_crack(shapes: Shapes) -> Array:
    """A faint and flattish pore that lacks enough to be half void may be the middle of a hairline crack."""
    volume = shapes.volume.value
    if dimensions_of(shapes.grid.shape) == 2:
        return np.zeros_like(volume)
    is_spread = shapes.is_faint & (volume > _SURELY_HALF_VOID * shapes.contrast.volume_under_skin(3))
    is_flattish = shapes.axes[:, 0] < _FLATTISH * shapes.axes[:, 1]
    of_disc = np.sqrt(4 * np.maximum(volume, 0) / (np.pi * _HAIRLINE)) * side_of(shapes.grid)
    return np.where(is_spread & is_flattish & (shapes.kind == PORE), of_disc, 0)


def _without_fragments(shapes: Shapes, rows: Array) -> Array:
    """A few faint voxels right beside a defect are its blur, where that meets a neighbor's or the surface's."""
    is_small = shapes.is_faint[rows] & (shapes.found.voxels[rows] <= _FRAGMENT_VOXELS)
    voxel = np.array(shapes.grid.voxel_mm)
    larger, _ = shapes.found.points_of(rows[~is_small])
    gaps = distances(*shapes.found.points_of(rows[is_small]), larger, None, voxel)
    return np.setdiff1d(rows, rows[is_small][gaps < _FRAGMENT_GAP * side_of(shapes.grid)])


def _without_specks_in_skin(shapes: Shapes, rows: Array, depth: Array) -> Array:
    """The surface's blur dims the voxels under it, so less noise makes one of them half void."""
    contrast = shapes.contrast
    dimensions = dimensions_of(shapes.grid.shape)
    of_noise = _SKIN_SPECK * contrast.volume_of_spot(contrast.noise_peak, dimensions)
    least = max(of_noise, _GRAY_LAYER_SPECK * contrast.volume_under_skin(dimensions))
    is_speck = (depth < side_of(shapes.grid)) & (shapes.volume.value < least)
    return rows[~is_speck[rows]]


def inclusion_columns(dense: Pieces, rows: Array, surface: Array, grid: Grid) -> dict[str, Array]:
    """The same columns as the defects have. An inclusion's voxels are those over half its excess."""
    area = dense.area[rows]
    voxels = dense.voxels[rows] + _INCLUSION_SHRINKS * area
    points, owners = dense.points_of(rows)
    voxel = np.array(grid.voxel_mm)
    lost = 2 * _INCLUSION_SHRINKS * side_of(grid)
    return {
        **_common_columns(dense, rows, grid),
        "volume": voxels,
        "volume_margin": area / 2,
        "zone_volume": voxels,
        "equivalent_diameter": equivalent_diameter(voxels, grid),
        "largest_diameter": np.maximum(extent_of(dense, grid)[rows] + lost, equivalent_diameter(voxels, grid)),
        "depth": distances(points, owners, surface, None, voxel),
        "gap": np.full(len(rows), np.inf),
        "sphericity": sphericity_of(dense, grid)[rows],
        "kind": np.full(len(rows), INCLUSION),
        **dict.fromkeys(("open", "faint", "unsure"), np.zeros(len(rows), bool)),
    }


def _common_columns(found: Pieces, rows: Array, grid: Grid) -> dict[str, Array]:
    centers = found.centers[rows] * grid.voxel_mm + grid.corners[0, ::-1]
    return {
        **dict(zip("zyx", centers.T, strict=True)),
        "body": found.bodies[rows],
        "region_shares": found.sums["regions"][rows] / found.voxels[rows, None],
    }


def extent_of(found: Pieces, grid: Grid) -> Array:
    """The widest extent of the voxels' centers, and at least the box around the voxels."""
    box = found.widths[:, :3] + np.where(np.array(grid.shape) > 1, grid.voxel_mm, 0)
    return np.maximum(found.widths[:, 3], box.max(axis=1))


def _length(shapes: Shapes, is_open: Array) -> Array:
    """A pore's edge lies as far from its voxels' as their volumes differ. Other kinds end where their marks do."""
    grid = shapes.grid
    extent = extent_of(shapes.found, grid)
    diameter = equivalent_diameter(shapes.volume.value, grid)
    shift = diameter - equivalent_diameter(shapes.found.voxels, grid)
    of_pore = np.where(np.abs(shift) < 1e-6 * diameter, extent, np.maximum(extent + shift, diameter))
    if shapes.contrast.is_gray:  # whole voxels round the extent off, and the moments do not
        of_ellipsoid = diameter * shapes.axes[:, -1] / np.exp(np.log(shapes.axes).mean(axis=1))
        is_ellipsoid = (np.abs(of_ellipsoid - of_pore) < side_of(grid)) & np.allclose(grid.voxel_mm, side_of(grid))
        of_pore = np.where(is_ellipsoid, (of_pore + of_ellipsoid) / 2, of_pore)
    lost = np.where(is_open, _if_gray(_LOST_AT_SURFACE, shapes), 0)
    tips = np.where(shapes.kind == CRACK, _if_gray(_CRACK_TIPS, shapes), 0)
    return np.where(shapes.kind == PORE, of_pore, extent) + lost + tips


def _if_gray(voxels: float, shapes: Shapes) -> float:
    """A correction for the image's blur, in the grid's unit. Labels need none."""
    return voxels * side_of(shapes.grid) if shapes.contrast.is_gray else 0.0


def sphericity_of(found: Pieces, grid: Grid) -> Array:
    """The surface of the sphere of the voxels' volume, over the surface that their faces show by Crofton's formula."""
    diameter = equivalent_diameter(found.voxels, grid)
    voxel = np.array(grid.voxel_mm)
    faces = found.sums["faces"][:, :3]
    if dimensions_of(grid.shape) == 3:
        round_surface = np.pi * diameter**2
        surface = SURFACE_PER_FACE * faces @ (voxel.prod() / voxel)
    else:
        round_surface = np.pi * diameter
        surface = np.pi / 4 * faces[:, 1:] @ voxel[:0:-1] / grid.shape[0]
    return np.minimum(round_surface / np.maximum(surface, 1e-30), 1)


def _runs_through(found: Pieces, grid: Grid) -> Array:
    """Whether it reaches from one of the volume's faces to the opposite one."""
    return found.borders(grid).min(axis=2).max(axis=1)
