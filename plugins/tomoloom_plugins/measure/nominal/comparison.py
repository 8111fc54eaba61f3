"""All that the blocks compared with the nominal, as values, rows of the table of defects, and maps."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import xarray as xr

from tomoloom import Array, Bodies, Doubt, Grid, Outputs, Value
from tomoloom.meshes import Nominal
from tomoloom_plugins.measure import names
from tomoloom_plugins.measure.nominal.deviation import Deviation, Shape, blur_of
from tomoloom_plugins.measure.nominal.features import feature_value
from tomoloom_plugins.measure.nominal.lumps import columns_of
from tomoloom_plugins.measure.nominal.readings import Readings
from tomoloom_plugins.measure.nominal.recession import Scan
from tomoloom_plugins.measure.sizes.findings import table_of
from tomoloom_plugins.measure.sizes.kinds import EXTRA, MISSING

# These are plain choices, in voxels.
_LENGTH_MARGIN = 1.5
_DEPTH_MARGIN = 1.0  # of a lump. Where the probes find nearly as much, they are the more exact
_MOST_MAPPED = 1_000_000  # probes of all parts together


@dataclass(frozen=True)
class Comparison:
    nominal: Nominal
    grid: Grid
    lumps: dict[str, Array]
    deviations: list[Deviation]
    """For each part."""

    @classmethod
    def of(cls, blocks: list[Any], nominal: Nominal, grid: Grid, scan: Scan | None, is_gray: bool) -> Self:
        probes = nominal.probes()
        missing = columns_of([block.missing for block in blocks], MISSING, nominal, probes, grid)
        extra = columns_of([block.extra for block in blocks], EXTRA, nominal, probes, grid)
        by_part = zip(*(block.readings for block in blocks), strict=True)
        readings = [Readings.joined(list(of_part), len(probes)) for of_part in by_part]
        voxel = max(grid.voxel_mm)
        shape = Shape(probes, nominal.walls(), voxel, scan, blur_of(readings, voxel), nominal.is_scanned, is_gray)
        lumps = {name: np.concatenate([missing[name], extra[name]]) for name in missing}
        deviations = [Deviation(shape, *of_part) for of_part in zip(readings, nominal.poses(), strict=True)]
        return cls(nominal, grid, lumps, deviations)

    def added_to(self, outputs: dict[str, Any], regions: list[str]) -> Outputs:
        """To those of `Gather`."""
        bodies = []
        for number, (body, deviation) in enumerate(zip(outputs["bodies"].bodies, self.deviations, strict=True)):
            is_own = self.lumps["body"] == number
            values = self._of_surface(deviation, np.ones(len(deviation.offsets), bool), is_own)
            for name, quantity in self.nominal.features.items():
                values[f"{name}_{quantity}_mm"] = feature_value(quantity, self.nominal.probes_of(name), deviation)
            bodies.append(replace(body, values=body.values | values | self._with_lumps(body.values, "", is_own)))

        everywhere = np.ones(len(self.lumps["body"]), bool)
        added: dict[str, Any] = {"bodies": Bodies(bodies)}
        added |= {name: _worst(name, [body.values[name] for body in bodies]) for name in values}
        added |= self._with_lumps(outputs, "", everywhere)
        for bit, region in enumerate(regions):
            is_there = self.lumps["region_shares"][:, bit] > 0
            flag = np.uint64(1 << bit)
            each = [self._of_surface(part, (part.readings.regions & flag) > 0, is_there) for part in self.deviations]
            added |= {f"{region}_{name}": _worst(name, [part[name] for part in each]) for name in each[0]}
            added |= self._with_lumps(outputs, f"{region}_", is_there)
        return outputs | added | self._table(outputs) | self._maps() | self._doubts()

    def _of_surface(self, deviation: Deviation, probes: Array, lumps: Array) -> dict[str, Value]:
        largest = deviation.largest(probes)
        margin = _DEPTH_MARGIN * max(self.grid.voxel_mm)
        depths = self.lumps["deviation"]
        deepest = float(depths[lumps].max(initial=0))
        if deepest and not deepest <= largest.value + margin:
            surely = float(depths[lumps & ~self.lumps["unsure"]].max(initial=0)) - margin
            largest = Value(deepest, float(np.fmax(largest.ends[0], max(surely, 0))), deepest + margin)
        return {"largest_deviation_mm": largest, "thinnest_wall_mm": deviation.thinnest(probes)}

    def _with_lumps(self, values: dict[str, Any], place: str, chosen: Array) -> dict[str, Value]:
        """The values that missing and extra material count toward. It is no porosity."""
        sure = chosen & ~self.lumps["unsure"]
        size = np.prod(self.grid.voxel_mm)
        count = Value(int(chosen.sum()), int(sure.sum()), int(chosen.sum()))

        def largest(name: str, sizes: Array, margins: Array | float) -> Value:
            old = values[place + name]
            low = (sizes - margins)[sure].max(initial=old.low)
            high = (sizes + margins)[chosen].max(initial=old.high)
            return Value(float(sizes[chosen].max(initial=old.value)), float(low), float(high))

        old = values[f"{place}defect_count"]
        changed = {
            "mismatch_count": count,
            "defect_count": Value(old.value + count.value, old.low + count.low, old.high + count.high),
            "largest_diameter_mm": largest(
                "largest_diameter_mm", self.lumps["largest_diameter"], _LENGTH_MARGIN * max(self.grid.voxel_mm)
            ),
            "largest_volume_mm3": largest(
                "largest_volume_mm3", size * self.lumps["volume"], size * self.lumps["volume_margin"]
            ),
        }
        return {place + name: value for name, value in changed.items()}

    def _table(self, outputs: dict[str, Any]) -> dict[str, xr.DataArray]:
        rows = names.named(table_of(self.lumps, self.grid), "mm", 0)
        table = {}
        for name, column in outputs.items():
            if isinstance(column, xr.DataArray) and column.dims == ("defect",):
                blank = np.full(len(self.lumps["body"]), np.nan if column.dtype.kind == "f" else 0, column.dtype)
                table[name] = xr.DataArray(np.r_[column, rows.get(name, blank)], dims="defect", attrs=column.attrs)
        return table

    def _maps(self) -> dict[str, xr.DataArray]:
        """The table `surface`, which has a row for each probe of each part."""
        probes = self.deviations[0].shape.probes
        some = np.arange(len(probes))
        if (most := _MOST_MAPPED // len(self.deviations)) < len(probes):
            some = np.random.default_rng(0).permutation(len(probes))[:most]
        by_part = [
            {
                **dict(zip(("x_mm", "y_mm", "z_mm"), probes.points[some].T, strict=True)),
                **dict(zip(("normal_x", "normal_y", "normal_z"), probes.normals[some].T, strict=True)),
                "deviation_mm": part.means[0][some],
                "lost": part.lost[some],
                "wall_mm": part.thicknesses[0][some],
                "body": np.full(len(some), number),
            }
            for number, part in enumerate(self.deviations, 1)
        ]
        table = {
            f"surface_{name}": xr.DataArray(
                np.concatenate([part[name] for part in by_part]).astype(dtype), dims="surface"
            )
            for name, dtype in names.SURFACE.items()
        }
        spacing = probes.spacing * np.sqrt(len(probes) / len(some))
        table["surface_deviation_mm"].attrs = {"spacing_mm": float(spacing), "tolerance_mm": self.nominal.tolerance_mm}
        return table

    def _doubts(self) -> dict[str, Doubt]:
        """However short a plug is, the channel does not work."""
        count = np.count_nonzero(self.lumps["blocks"]) or sum(part.has_closed_gap for part in self.deviations)
        if not count:
            return {}
        places = "one place" if count == 1 else f"{count} places"
        return {"blocked": Doubt(f"A designed channel, gap or cavity may be closed or filled in {places}.")}


def _worst(name: str, of_parts: list[Value]) -> Value:
    """A feature has no worse side, so the scan has the middle part's value, and an interval that spans all."""
    values, lows, highs = np.array([[value.value, *value.ends] for value in of_parts]).T
    if name == "largest_deviation_mm":
        return Value(float(values.max()), float(lows.max()), float(highs.max()))
    if name == "thinnest_wall_mm":
        return Value(float(values.min()), float(lows.min()), float(highs.min()))
    return Value(float(np.median(values)), float(lows.min()), float(highs.max()))
