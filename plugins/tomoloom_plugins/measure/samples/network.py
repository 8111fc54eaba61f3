"""The stage `pore_network`: the pores' volume, their surface, and how they are connected."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import reduce
from typing import TYPE_CHECKING

import numpy as np

from tomoloom import (
    Access,
    Array,
    Chart,
    Curve,
    Outputs,
    Reduce,
    Scene,
    Stage,
    Value,
    grid_of,
    unit_of,
)
from tomoloom_plugins.measure.phase import SLAB
from tomoloom_plugins.measure.samples import topology
from tomoloom_plugins.measure.samples.envelope import Envelope, SampleStage
from tomoloom_plugins.measure.samples.survey import Survey, slab_thickness, slabs_of, unclear_voxels

if TYPE_CHECKING:
    from tomoloom_plugins.measure.samples.clusters import Clusters

# Plain choices.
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

    slices: slice
    sample_voxels: Array
    pore_voxels: Array
    """Both are for each slice."""
    crossings: Array
    euler_number: int
    clusters: "Clusters"

    def joined(self, following: "_Slab", shape: tuple[int, ...]) -> "_Slab":
        both = slice(self.slices.start, following.slices.stop)
        return _Slab(
            both,
            np.r_[self.sample_voxels, following.sample_voxels],
            np.r_[self.pore_voxels, following.pore_voxels],
            self.crossings + following.crossings,
            self.euler_number + following.euler_number,
            self.clusters.joined(following.clusters, both, shape),
        )


def _joined(slabs: Iterable[list[_Slab]], scene: Scene) -> list[_Slab]:
    """Each reading of consecutive slabs as one. They are joined as they come, so only one is held at a time."""

    def join(these: list[_Slab], those: list[_Slab]) -> list[_Slab]:
        return [this.joined(that, scene["labels"].shape) for this, that in zip(these, those, strict=True)]

    return reduce(join, slabs)


class PoreNetwork(SampleStage):
    """Measure a sample's pores as a whole: their volume, surface and clusters, and whether they percolate.

    Each interval spans what the value would be with the pores a little narrower and a little wider.

    For that, the threshold moves by a tenth of the contrast.

    | Value | Meaning |
    |---|---|
    | `pore_volume_percent` | All pores, open or closed |
    | `surface_area_mm2`, `specific_surface_per_mm` | Their surface by Crofton's formula, and that over the volume |
    | `cluster_count`, `largest_cluster_percent` | Groups of pore voxels that share faces, and the largest's share |
    | `euler_number` | Clusters, less loops, plus enclosed grains |
    | `percolates_x`, likewise y and z | 1 if a cluster runs from end to end |
    | `percolating_x_percent`, likewise y and z | The share of the pores that do |
    """

    name = "pore_network"

    def phases(self, scene: Scene) -> list[Stage]:
        return [self.envelope_phase(), Survey(label=self.label), self]

    def access(self) -> Access:
        return Reduce("z", size=32 * SLAB)

    def memory(self, scene: Scene, block_bytes: int, thickness: int) -> int:
        return _BYTES_PER_VOXEL * scene["labels"][: slab_thickness(scene) + 2].size + scene["labels"][:SLAB].size

    def describe(self, scene: Scene) -> Outputs:
        return {name.format(unit_of(scene["labels"])): Value() for name in _NAMES}

    def run(self, block: slice, scene: Scene) -> list[_Slab]:
        return _joined((self._slab(slab, scene) for slab in slabs_of(block, scene)), scene)

    def _slab(self, slab: slice, scene: Scene) -> list[_Slab]:
        """As labeled, narrower and wider. The wider pores also connect through the voxels' edges."""
        from tomoloom_plugins.measure.samples.clusters import Clusters, openings, possible_openings

        envelope = Envelope.of(scene, self.label)
        with_next = slice(slab.start, slab.stop + 1)
        own = slice(0, slab.stop - slab.start)
        is_void = envelope.is_void(with_next)
        is_unclear = unclear_voxels(scene, with_next)
        readings = [is_void, is_void & ~is_unclear, is_void | is_unclear]
        is_inside = envelope.within(np.ones_like(is_void), slab.start)
        ends = openings(is_void[own], slab, envelope, scene["solid_ends"].values)
        found = []
        for reading, is_wider in zip(readings, (False, False, True), strict=True):
            open_ends = possible_openings(ends, slab, envelope) if is_wider else ends
            is_pore = reading & is_inside
            found.append(
                _Slab(
                    slab,
                    np.count_nonzero(is_inside[own], axis=(1, 2)),
                    np.count_nonzero(is_pore[own], axis=(1, 2)),
                    topology.crossings(is_pore, is_inside & ~is_pore, own.stop),
                    topology.euler_number(is_pore, own.stop),
                    Clusters.of(is_pore[own], slab, scene["labels"].shape, open_ends, through_edges=is_wider),
                )
            )
        return found

    def combine(self, parts: list[list[_Slab]], scene: Scene) -> Outputs:
        readings = _joined(parts, scene)
        figures = np.array([_figures(reading, scene) for reading in readings])
        lows = figures.min(axis=0)
        highs = figures.max(axis=0)
        values = {name: Value(*ends) for name, *ends in zip(_NAMES, figures[0], lows, highs, strict=True)}
        _widen(values, max(grid_of(scene["labels"]).voxel_mm))
        unit = unit_of(scene["labels"])
        outputs: Outputs = {name.format(unit): value for name, value in values.items()}
        return outputs | {"porosity_profile": _profile(readings[0], scene)}


def _figures(whole: _Slab, scene: Scene) -> list[float]:
    """In the order of `_NAMES`."""
    grid = grid_of(scene["labels"])
    sample = whole.sample_voxels.sum()
    area = topology.surface_area(whole.crossings, grid.voxel_mm)
    voxels = whole.clusters.voxels
    percent_per_voxel = 100 / max(voxels.sum(), 1)
    percolating = (voxels @ whole.clusters.percolates)[::-1]
    return [
        100 * voxels.sum() / sample,
        area,
        area / (sample * np.prod(grid.voxel_mm)),
        len(voxels),
        percent_per_voxel * voxels.max(initial=0),
        whole.euler_number,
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


def _profile(whole: _Slab, scene: Scene) -> Chart:
    sample = whole.sample_voxels
    pores = whole.pore_voxels
    heights = scene["labels"].z.values[sample > 0]
    curve = Curve("", heights.tolist(), (100 * pores[sample > 0] / sample[sample > 0]).tolist())
    return Chart("Pores in each slice", f"z, {unit_of(scene['labels'])}", "% of the sample's area", [curve])
