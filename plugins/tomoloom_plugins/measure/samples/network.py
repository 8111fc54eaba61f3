"""The stage `pore_network`: the pores' volume, their surface, and how they are connected."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import xarray as xr

from tomoloom import (
    Access,
    Array,
    Chart,
    Curve,
    InputError,
    Outputs,
    Reduce,
    Scene,
    Stage,
    Value,
    grid_of,
    template,
    unit_of,
)
from tomoloom_plugins.measure.phase import SLAB, dimensions_of
from tomoloom_plugins.measure.samples import topology
from tomoloom_plugins.measure.samples.envelope import Envelope, SampleStage

if TYPE_CHECKING:
    from tomoloom_plugins.measure.samples.clusters import Clusters

# Plain choices.
_LEVEL_MARGIN = 0.1  # of the step from the pores' mean to the solid's
_EDGE_MARGIN = 0.25  # voxels, by which the labels' edge may be off
_SURFACE_MARGINS = (0.03, 0.08)  # what 13 directions add to a flat face, and take from it, at most
_BYTES_PER_VOXEL = 40  # by tracemalloc, on pure noise
_NAMES = [
    "pore_volume_percent",
    "surface_area_{}2",
    "specific_surface_per_{}",
    "cluster_count",
    "largest_cluster_percent",
    "euler_number",
    *(f"percolates_{axis}" for axis in "xyz"),
    *(f"percolating_{axis}_percent" for axis in "xyz"),
]


@dataclass(frozen=True)
class _Slab:
    """What some slices hold, by one reading of where the pores end."""

    sample_voxels: Array
    pore_voxels: Array
    """Both are for each slice."""
    crossings: Array
    euler_number: int
    clusters: "Clusters"


class PoreNetwork(SampleStage):
    """Measure a sample's pores as a whole: their volume, surface and clusters, and whether they percolate.

    Each interval spans what the value would be with the pores a little narrower and a little wider.
    """

    name = "pore_network"

    def phases(self, scene: Scene) -> list[Stage]:
        return [self.envelope_phase(), _Survey(label=self.label), self]

    def access(self) -> Access:
        return Reduce("z", size=4 * SLAB)

    def memory(self, scene: Scene, block_bytes: int, thickness: int) -> int:
        return _BYTES_PER_VOXEL * scene["labels"][: SLAB + 1].size

    def describe(self, scene: Scene) -> Outputs:
        return {name.format(unit_of(scene["labels"])): Value() for name in _NAMES}

    def run(self, block: slice, scene: Scene) -> list[list[_Slab]]:
        """A slab belongs to the block that holds its first slice."""
        length = len(scene["labels"])
        starts = [start for start in range(0, length, SLAB) if block.start <= start < block.stop]
        return [self._slab(slice(start, min(start + SLAB, length)), scene) for start in starts]

    def _slab(self, slab: slice, scene: Scene) -> list[_Slab]:
        """As labeled, narrower and wider. The wider pores also connect through the voxels' edges."""
        from tomoloom_plugins.measure.samples.clusters import Clusters, openings, possible_openings

        envelope = Envelope.of(scene, self.label)
        with_next = slice(slab.start, slab.stop + 1)
        own = slice(0, slab.stop - slab.start)
        is_void = envelope.is_void(with_next)
        is_unclear = _is_unclear(scene, with_next)
        readings = [is_void, is_void & ~is_unclear, is_void | is_unclear]
        is_inside = envelope.within(np.ones_like(is_void), slab.start)
        ends = openings(is_void[own], slab, envelope, scene["solid_ends"].values)
        found = []
        for reading, is_wider in zip(readings, (False, False, True), strict=True):
            open_ends = possible_openings(ends, slab, envelope) if is_wider else ends
            is_pore = reading & is_inside
            found.append(
                _Slab(
                    np.count_nonzero(is_inside[own], axis=(1, 2)),
                    np.count_nonzero(is_pore[own], axis=(1, 2)),
                    topology.crossings(is_pore, is_inside & ~is_pore, own.stop),
                    topology.euler_number(is_pore, own.stop),
                    Clusters.of(is_pore[own], slab, scene["labels"].shape, open_ends, through_edges=is_wider),
                )
            )
        return found

    def combine(self, parts: list[list[list[_Slab]]], scene: Scene) -> Outputs:
        readings = list(zip(*(slab for part in parts for slab in part), strict=True))
        figures = np.array([_figures(slabs, scene) for slabs in readings])
        lows = figures.min(axis=0)
        highs = figures.max(axis=0)
        values = {name: Value(*ends) for name, *ends in zip(_NAMES, figures[0], lows, highs, strict=True)}
        _widen(values, max(grid_of(scene["labels"]).voxel_mm))
        unit = unit_of(scene["labels"])
        outputs: Outputs = {name.format(unit): value for name, value in values.items()}
        return outputs | {"porosity_profile": _profile(readings[0], scene)}


def _is_unclear(scene: Scene, slices: slice) -> Array | np.bool_:
    """The voxels whose gray value is so near the level that they may be of either phase."""
    pore_mean, solid_mean = scene["solid_ends"].attrs["means"]
    if pore_mean == solid_mean:
        return np.False_
    level = scene["threshold"].value if scene.came_with("threshold", "labels") else (pore_mean + solid_mean) / 2
    distance = np.abs(scene["image"].variable[slices].values - np.float32(level))
    return distance < _LEVEL_MARGIN * abs(solid_mean - pore_mean)


def _figures(slabs: tuple[_Slab, ...], scene: Scene) -> list[float]:
    """In the order of `_NAMES`."""
    from tomoloom_plugins.measure.samples.clusters import joined

    grid = grid_of(scene["labels"])
    sample = sum(slab.sample_voxels.sum() for slab in slabs)
    area = topology.surface_area(np.sum([slab.crossings for slab in slabs], axis=0), grid.voxel_mm)
    voxels, percolates = joined([slab.clusters for slab in slabs], grid.shape)
    percent_per_voxel = 100 / max(voxels.sum(), 1)
    percolating = (voxels @ percolates)[::-1]
    return [
        100 * voxels.sum() / sample,
        area,
        area / (sample * np.prod(grid.voxel_mm)),
        len(voxels),
        percent_per_voxel * voxels.max(initial=0),
        sum(slab.euler_number for slab in slabs),
        *(percolating > 0),
        *(percent_per_voxel * percolating),
    ]


def _widen(values: dict[str, Value], side: float) -> None:
    """By what the voxels hide, whatever their gray values."""
    volume = values["pore_volume_percent"]
    margin = 100 * _EDGE_MARGIN * side * values["specific_surface_per_{}"].value
    low, high = volume.ends
    low = max(min(low, volume.value - margin), 0)
    high = min(max(high, volume.value + margin), 100)
    values["pore_volume_percent"] = Value(volume.value, low, high)
    less, more = _SURFACE_MARGINS
    for name in ("surface_area_{}2", "specific_surface_per_{}"):
        low, high = values[name].ends
        values[name] = Value(values[name].value, low * (1 - less), high * (1 + more))


def _profile(slabs: tuple[_Slab, ...], scene: Scene) -> Chart:
    sample = np.concatenate([slab.sample_voxels for slab in slabs])
    pores = np.concatenate([slab.pore_voxels for slab in slabs])
    heights = scene["labels"].z.values[sample > 0]
    curve = Curve("", heights.tolist(), (100 * pores[sample > 0] / sample[sample > 0]).tolist())
    return Chart("Pores in each slice", f"z, {unit_of(scene['labels'])}", "% of the sample's area", [curve])


class _Survey(SampleStage):
    """Gives the first and the last solid slice of each column along z, and the mean gray value of either phase."""

    name = "pore_network"

    def access(self) -> Access:
        return Reduce("z", size=16 * SLAB)

    def memory(self, scene: Scene, block_bytes: int, thickness: int) -> int:
        return 12 * scene["labels"][:SLAB].size

    def describe(self, scene: Scene) -> Outputs:
        if dimensions_of(scene["labels"].shape) < 3:
            raise InputError("it needs a volume of three slices or more")
        _, rows, columns = scene["labels"].shape
        return {"solid_ends": template({"end": 2, "line_y": rows, "line_x": columns}, np.int32, means=[0, 0])}

    def run(self, block: slice, scene: Scene) -> tuple[Array, Array, Array]:
        envelope = Envelope.of(scene, self.label)
        has_gray = scene.is_made_from("labels", "image") and grid_of(scene["image"]) == grid_of(scene["labels"])
        length, rows, columns = scene["labels"].shape
        first = np.full((rows, columns), length, np.int32)
        last = np.full((rows, columns), -1, np.int32)
        sums = np.zeros((2, 2))
        for start in range(block.start, block.stop, SLAB):
            slab = slice(start, min(start + SLAB, block.stop))
            is_solid = ~envelope.is_void(slab)
            for z, plane in enumerate(is_solid, start):
                np.minimum(first, np.where(plane, np.int32(z), np.int32(length)), out=first)
                np.maximum(last, np.where(plane, np.int32(z), np.int32(-1)), out=last)
            if has_gray:
                image = scene["image"].variable[slab].values
                for phase, mask in enumerate((~is_solid, is_solid)):
                    values = image[envelope.within(mask, start) & np.isfinite(image)]
                    sums[phase] += values.sum(dtype=float), len(values)
        return first, last, sums

    def combine(self, parts: list[tuple[Array, Array, Array]]) -> Outputs:
        firsts, lasts, sums = zip(*parts, strict=True)
        totals, counts = np.sum(sums, axis=0).T
        means = (totals / counts).tolist() if counts.all() else [0, 0]
        ends = np.array([np.min(firsts, axis=0), np.max(lasts, axis=0)])
        return {"solid_ends": xr.DataArray(ends, dims=("end", "line_y", "line_x"), attrs={"means": means})}
