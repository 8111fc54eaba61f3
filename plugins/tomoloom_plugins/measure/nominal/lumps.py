"""Joins the voxels of missing and of extra material into lumps, and measures those."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from tomoloom import Array, Grid
from tomoloom.meshes import Nominal, Probes, mapped
from tomoloom_plugins.measure.phase import side_of
from tomoloom_plugins.measure.search import codes
from tomoloom_plugins.measure.search.runs import Runs
from tomoloom_plugins.measure.sizes import counting
from tomoloom_plugins.measure.sizes.defects import extent_of, sphericity_of
from tomoloom_plugins.measure.sizes.kinds import EXTRA
from tomoloom_plugins.measure.sizes.pieces import Pieces
from tomoloom_plugins.measure.sizes.volumes import equivalent_diameter

_COUNTED = ("cores", "front", "plugs", "solid", "in_hull", "at_fixture")
# These were set on seeds under 1000 of benchmarks/nominal.py. Lengths are in voxels.
_MOST_POINTS = 3000  # of a lump, whose distances are sought
_FEWEST_CORES = 2  # voxels
_SURE_FROM_CORES = 4
_SURE_LEVEL = 0.3  # of the part's: a lighter filling may be haze
_FIXTURE_MOUTH = 0.15  # of a light lump's surface goes on into light material outside the part's hull
_HAZE_LEVEL = 0.15  # a dimmer lump is haze, unless it fills its place
_HAZE_FRONT = 0.5  # of its surface then faces the air
_FEWEST_DIM_CORES = 20
_DETACHED = 3
_BETWEEN_CENTERS = 0.5  # what a distance between the voxels at the two ends of a lump lacks
_OF_SURFACE = 0.25  # the margin of its place


@dataclass(frozen=True)
class Lumps:
    """Of one kind, as one block sees them."""

    pieces: Pieces
    fronts: Array
    """The indices of voxels at the surface that the part has instead."""

    @classmethod
    def of(
        cls,
        mask: Array,
        counted: dict[str, Array],
        smooth: Array,
        first: int,
        block: slice,
        grid: Grid,
        region_bits: Array | None,
        region_count: int,
    ) -> Self:
        """The first three start at the slice `first`."""
        own = slice(block.start - first, block.stop - first)
        runs = Runs.of(mask[own].view(np.uint8), 1, 1, block.start, grid.shape, through_edges=True)
        sums = {name: np.zeros(runs.count) for name in (*_COUNTED, "levels")}
        sums["regions"] = np.zeros((runs.count, region_count), np.int64)
        fronts = np.zeros((0, 3), int)
        marks = mask.view(np.uint8)
        if runs.count:
            marks = marks * np.uint8(codes.VOID)
            owners = np.repeat(runs.pieces, runs.places[:, 3] - runs.places[:, 2])
            for name, values in counted.items():
                sums[name] += np.bincount(owners[values[own][mask[own]]], minlength=runs.count)
            is_core = counted["cores"][own][mask[own]]
            sums["levels"] += np.bincount(owners[is_core], smooth[own][mask[own]][is_core], runs.count)
            fronts = np.argwhere(mask[own] & counted["front"][own]) + np.array([block.start, 0, 0])
            if region_bits is not None:
                counting.count_bits(region_bits, runs.places, block.start, runs.pieces, sums["regions"])
        return cls(Pieces.of(runs, marks, first, block, grid, 1).with_sums(**sums), fronts.astype(np.int16))


def columns_of(blocks: list[Lumps], kind: int, nominal: Nominal, probes: Probes, grid: Grid) -> dict[str, Array]:
    """The columns of the table of defects, without units; and `deviation`, `region_shares` and `blocks`."""
    found, _ = Pieces.joined([block.pieces for block in blocks], grid.shape, through_edges=True)
    sums = found.sums
    has_no_solid = (sums["solid"] == 0) & (kind == EXTRA)
    is_fixture = has_no_solid & (sums["at_fixture"] > _FIXTURE_MOUTH * found.area)
    is_dim = has_no_solid & (sums["levels"] < _HAZE_LEVEL * sums["cores"])
    is_haze = is_dim & ((sums["front"] > _HAZE_FRONT * found.area) | (sums["cores"] < _FEWEST_DIM_CORES))
    rows = np.flatnonzero((sums["cores"] >= _FEWEST_CORES) & ~is_fixture & ~is_haze)
    bodies = nominal.owners_at(*np.rint(found.centers[rows]).astype(int).T)
    fronts = np.concatenate([block.fronts for block in blocks])
    nearest, deviations = _distances(found, rows, nominal.poses()[bodies], fronts, probes, grid)
    is_near = (nearest < _DETACHED * side_of(grid)) | (sums["in_hull"][rows] > 0) | (kind != EXTRA)

    is_faint = has_no_solid & (sums["levels"] < _SURE_LEVEL * sums["cores"])
    is_unsure = (sums["cores"] < _SURE_FROM_CORES) | is_faint | (has_no_solid & (sums["at_fixture"] > 0))
    voxels = found.voxels.astype(float)
    centers = found.centers * grid.voxel_mm + grid.corners[0, ::-1]
    columns = {
        **dict(zip("zyx", centers.T, strict=True)),
        "volume": voxels,
        "volume_margin": _OF_SURFACE * found.area,
        "zone_volume": voxels,
        "equivalent_diameter": equivalent_diameter(voxels, grid),
        "largest_diameter": np.maximum(extent_of(found, grid), equivalent_diameter(voxels, grid)),
        "depth": np.zeros(len(found)),
        "gap": np.full(len(found), np.inf),
        "sphericity": sphericity_of(found, grid),
        "kind": np.full(len(found), kind),
        "open": np.ones(len(found), bool),
        "faint": has_no_solid,
        "unsure": is_unsure,
        "region_shares": sums["regions"] / np.maximum(voxels, 1)[:, None],
        "blocks": (sums["plugs"] > 0) | has_no_solid,
    }
    columns = {name: column[rows] for name, column in columns.items()} | {"body": bodies, "deviation": deviations}
    order = np.lexsort([*centers[rows].round(6).T, -voxels[rows]])
    return {name: column[order[is_near[order]]] for name, column in columns.items()}


def _distances(found: Pieces, rows: Array, poses: Array, fronts: Array, probes: Probes, grid: Grid) -> Array:
    """Each lump's least distance from the nominal's surface, and its greatest from that or from the part's own."""
    from scipy.spatial import KDTree

    def in_mm(indices: Array) -> Array:
        return grid.corners[0] + (indices * grid.voxel_mm)[:, ::-1]

    points, owners = found.points_of(rows)
    ends = np.searchsorted(owners, np.arange(len(rows) + 1))
    to_fronts = KDTree(in_mm(fronts))
    distances = np.zeros((2, len(rows)))
    for number, pose in enumerate(poses):
        own = points[ends[number] : ends[number + 1]]
        places = in_mm(own[np.lexsort(own.T)][:: 1 + len(own) // _MOST_POINTS])
        from_nominal, _ = probes.nearest(mapped(np.linalg.inv(pose), places))
        from_front = to_fronts.query(places)[0] + _BETWEEN_CENTERS * side_of(grid)
        has_front = found.sums["front"][rows[number]] > 0
        deepest = from_nominal.max() + side_of(grid) / 2  # a voxel reaches past its center
        distances[:, number] = from_nominal.min(), max(deepest, from_front.max() if has_front else 0)
    return distances
