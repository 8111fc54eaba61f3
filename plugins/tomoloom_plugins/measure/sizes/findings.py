"""All that the blocks gathered, as the values, the table and the doubts of `measure`."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import xarray as xr

from tomoloom import Z_90, Array, Bodies, Body, Doubt, Grid, Value
from tomoloom_plugins.measure import names
from tomoloom_plugins.measure.phase import dimensions_of, side_of
from tomoloom_plugins.measure.prepare.contrast import Contrast
from tomoloom_plugins.measure.prepare.maps import Maps
from tomoloom_plugins.measure.sizes.defects import Defects, inclusion_columns
from tomoloom_plugins.measure.sizes.gathering import Gathered
from tomoloom_plugins.measure.sizes.inserts import is_inclusion
from tomoloom_plugins.measure.sizes.kinds import KINDS, Shapes
from tomoloom_plugins.measure.sizes.pieces import Pieces
from tomoloom_plugins.measure.sizes.quantities import Census, Limits
from tomoloom_plugins.measure.sizes.volumes import Conditions, equivalent_diameter, volumes

# These were set on the castings of benchmarks/decisions.py and seeds under 3000 of benchmarks/lot.
_OF_SURFACE = 0.07  # the standard error of its place, in voxels
_OF_INCLUSIONS = 0.6  # that of an inclusion's length
_SKIN_PER_BLUR = 2.5
_WORST_PLACE = 99.9  # the percentile of the cells, which leaves out only those beside an insert or an edge
_MOST_DENSE = 0.2  # of the part
_WORST_OF_BODIES = {"smallest_gap_{}": min, "smallest_depth_{}": min}
_SUMMED_OVER_BODIES = ("defect_count", "open_count", "part_volume_{}3")


@dataclass(frozen=True)
class Findings:
    census: Census
    inclusions: dict[str, Array]
    parts: list[Gathered]
    maps: Maps
    bodies: Array
    """The voxels of each."""
    surface_share: float
    """The part's surface over its volume."""
    dense_share: float
    """Of the part, what is inserts and inclusions."""
    runs: Array | None
    """Rows of z, y, the ends along x, and the row of the table from 1."""

    @classmethod
    def of(
        cls,
        parts: list[Gathered],
        grid: Grid,
        maps: Maps,
        contrast: Contrast,
        conditions: Conditions,
        narrowest_gap: float,
        least: float,
        through_edges: bool,
        label: int,
    ) -> Self:
        """Defects under the equivalent diameter `least` are ignored."""
        voids, void_of_piece = Pieces.joined([part.voids for part in parts], grid.shape, through_edges)
        dense, dense_of_piece = Pieces.joined([part.dense for part in parts], grid.shape)
        surface = np.concatenate([part.surface for part in parts])
        lacking = volumes(voids.sums["moments"], voids.area, contrast, conditions)
        shapes = Shapes(voids, lacking, contrast, grid, narrowest_gap, maps.is_porous)
        defects = Defects.of(shapes, surface, least, maps.is_porous, label)

        bodies = np.sum([part.bodies for part in parts], axis=0)
        designed = shapes.is_designed
        bodies -= np.bincount(voids.bodies[designed], voids.voxels[designed], len(bodies))
        surface_share = sum(part.surface_voxels for part in parts) / max(bodies.sum(), 1)
        census = Census(defects, grid, least, contrast, _limits(contrast, maps, grid, surface_share))

        is_large = equivalent_diameter(dense.voxels, grid) >= least
        grains = np.flatnonzero(is_inclusion(dense, bodies.max(), grid) & is_large)
        grains = grains[np.lexsort([*dense.centers[grains].round(6).T, -dense.voxels[grains]])]
        runs = None
        if parts[0].runs:
            listed = defects.sets[census.counted]
            runs = np.r_[
                _numbered_runs([part.runs[0] for part in parts if part.runs], void_of_piece, listed, 1),
                _numbered_runs([part.runs[1] for part in parts if part.runs], dense_of_piece, grains, len(listed) + 1),
            ]
        inclusions = inclusion_columns(dense, grains, surface, grid)
        dense_share = dense.voxels.sum() / max(bodies.sum(), 1)
        return cls(census, inclusions, parts, maps, bodies, surface_share, dense_share, runs)

    def outputs(self, regions: list[str], window_cell: Array, label: int) -> dict[str, Any]:
        """`{}` in a name stands for the unit."""
        columns = self.census.defects.columns
        in_regions = np.sum([part.regions for part in self.parts], axis=0)
        places = [(columns["body"] == body).astype(float) for body in range(len(self.bodies))]
        places += list(columns["region_shares"].T)
        grains = [self.inclusions["body"] == body for body in range(len(self.bodies))]
        grains += list(self.inclusions["region_shares"].T > 0)
        local = self.census.local_porosity(self._windows(window_cell), window_cell, places)
        each = [
            self._values(shares, voxels, chosen) | {"local_porosity_percent": worst}
            for shares, voxels, chosen, worst in zip(places, [*self.bodies, *in_regions], grains, local, strict=True)
        ]
        of_bodies = each[: len(self.bodies)]

        outputs: dict[str, Any] = {name: _over_bodies(name, of_bodies) for name in names.PER_PLACE}
        for region, values, voxels in zip(regions, each[len(of_bodies) :], in_regions, strict=True):
            outputs |= {f"{region}_{name}": values[name] for name in names.PER_PLACE}
            if not voxels:
                outputs[f"{region}_empty"] = Doubt(
                    f"The region `{region}` holds none of the part, which may be seated differently than was planned."
                )
        outputs["body_count"] = Value(len(self.bodies))
        outputs["detection_limit_{}"] = Value(float(equivalent_diameter(self.census.limits.worst, self.census.grid)))
        if not label:
            outputs["bodies"] = Bodies([Body(*body) for body in zip(self._positions(), of_bodies, strict=True)])
        if self.runs is not None:
            outputs["numbered_runs"] = xr.DataArray(self.runs, dims=("run", "run_field"))
            outputs["void_bounds"] = xr.DataArray(self.census.bounds(), dims=("void", "void_field"))
        return outputs | self._table() | self._doubts()

    def _values(self, shares: Array, voxels: float, grains: Array) -> dict[str, Value]:
        error = Z_90 * _OF_SURFACE * self.surface_share
        part = Value(voxels, voxels * max(1 - error, 0), voxels * (1 + error))
        values = self.census.values(shares, part, voxels / max(self.bodies.sum(), 1))
        for name in ("open_porosity_percent", "total_porosity_percent"):
            values[name] = _with_envelope(values[name], *self.maps.envelope_margins)
        longest = float(self.inclusions["largest_diameter"][grains].max(initial=0))
        margin = Z_90 * _OF_INCLUSIONS * side_of(self.census.grid)
        return values | {"largest_inclusion_{}": Value(longest, max(longest - margin, 0), longest + margin)}

    def _windows(self, cell: Array) -> Array:
        counts = np.zeros(np.ceil(self.census.grid.shape / cell).astype(int))
        for first, layers in (part.windows for part in self.parts):
            counts[first : first + len(layers)] += layers
        return counts

    def _positions(self) -> list[dict[str, float]]:
        return [
            {f"{dim}_{{}}": round(float(place), 6) for dim, place in zip("xyz", center[::-1], strict=True)}
            for center in self.maps.centers
        ]

    def _table(self) -> dict[str, xr.DataArray]:
        defects = self.census.defects
        missing = defects.columns | {"volume": defects.volume.value, "volume_margin": defects.volume.margin}
        columns = {name: np.r_[missing[name][self.census.counted], self.inclusions[name]] for name in self.inclusions}
        return table_of(columns, self.census.grid)

    def _doubts(self) -> dict[str, Doubt]:
        contrast = self.census.contrast
        doubts = {}
        if contrast.confused_share:
            doubts["too_noisy"] = Doubt(
                f"The noise is {contrast.noise:.0%} of the contrast, so small defects cannot be told from it."
                " Scan with more photons or views, or put bin before the reconstruction."
            )
        if self.dense_share > _MOST_DENSE:
            doubts["mostly_inserts"] = Doubt(
                f"{self.dense_share:.0%} of the part is denser than the rest, and was not searched for defects."
                " If that is the part, give `threshold` a level just under it."
            )
        return doubts


def table_of(columns: dict[str, Array], grid: Grid) -> dict[str, xr.DataArray]:
    """From columns that have no units, and whose volumes are in voxels."""
    shares = columns["region_shares"]
    numbers = np.arange(1, shares.shape[1] + 1)
    region = np.where(shares > 0, numbers, 0).max(axis=1, initial=0)
    columns = columns | {"region": region, "body": columns["body"] + 1}
    table = {}
    for name, dtype in names.COLUMNS.items():
        column = columns[name.partition("_{}")[0]]
        size = np.prod(grid.voxel_mm) if name.endswith("3") else 1
        table[f"defect_{name}"] = xr.DataArray((size * column).astype(dtype), dims="defect")
    table["defect_kind"].attrs["names"] = KINDS
    return table


def _with_envelope(porosity: Value, less: float, more: float) -> Value:
    """Its interval, if the envelope may hold these shares less or more, which are all void."""
    low, high = porosity.ends
    return Value(porosity.value, max((low - 100 * less) / (1 - less), 0), (high + 100 * more) / (1 + more))


def _over_bodies(name: str, of_bodies: list[dict[str, Value]]) -> Value:
    """Counts and volumes add up. Of any other value, the scan has its worst body's."""
    join: Any = sum if name in _SUMMED_OVER_BODIES else _WORST_OF_BODIES.get(name, max)
    each = [values[name] for values in of_bodies]
    lows, highs = zip(*(value.ends for value in each), strict=True)
    return Value(join(value.value for value in each), join(lows), join(highs))


def _limits(contrast: Contrast, maps: Maps, grid: Grid, surface_share: float) -> Limits:
    dimensions = dimensions_of(grid.shape)
    usual = contrast.volume_of_spot(float(contrast.significant()), dimensions)
    depths = (contrast.significant(maps.noise) + maps.tolerance + maps.cone)[maps.sound > 0]
    worst = contrast.volume_of_spot(float(np.percentile(depths, _WORST_PLACE)), dimensions) if depths.size else 0
    blind = surface_share * (1 + _SKIN_PER_BLUR * contrast.blur)
    under_skin = max(usual, contrast.volume_under_skin(dimensions))
    return Limits(usual, max(worst, under_skin), under_skin, blind)


def _numbered_runs(blocks: list[Any], set_of_piece: Array, listed: Array, first_number: int) -> Array:
    number_of_set = np.zeros(set_of_piece.max(initial=-1) + 1, np.int32)
    number_of_set[listed] = first_number + np.arange(len(listed))
    firsts = np.cumsum([0, *(runs.count for runs in blocks)])
    pieces = np.concatenate([runs.pieces + first for runs, first in zip(blocks, firsts, strict=False)])
    rows = np.c_[np.concatenate([runs.places for runs in blocks]), number_of_set[set_of_piece[pieces]]]
    return rows[rows[:, -1] > 0]
