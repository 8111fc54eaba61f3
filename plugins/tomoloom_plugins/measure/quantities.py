"""What rules can test, for the part or a region of it, each with its 90% interval."""

from dataclasses import dataclass
from functools import cached_property
from math import ceil, hypot, sqrt

import numpy as np

from tomoloom import Z_90, Array, Grid, Value
from tomoloom_plugins.measure.contrast import CELLS, Contrast, dimensions_of
from tomoloom_plugins.measure.defects import Defects, equivalent_diameter

_OF_EXTENTS, _OF_DISTANCES = 0.42, 0.5  # standard errors, in voxels


@dataclass(frozen=True)
class Census:
    """The defects, and what is known about those that may have been missed. Volumes are in voxels."""

    defects: Defects
    grid: Grid
    least: float
    """The equivalent diameter under which defects are ignored."""
    contrast: Contrast
    dim_spots: int
    pale_spots: int
    blind: float
    """The share of the part that is too near its surface for a faint pore to stand out."""

    @property
    def limit(self) -> float:
        """The volume under which defects may be missed."""
        return self.contrast.detection_limit(dimensions_of(self.grid.shape))

    def values(self, chosen: Array, part: Value, share: float) -> dict[str, Value]:
        """Of the chosen defects, in a `share` of the whole part. `{}` in a name stands for the unit."""
        volume, columns, size = self.defects.volume, self.defects.columns, float(np.prod(self.grid.voxel_mm))
        counted, sure, possible = (chosen & some for some in self.certainty)
        missed, missed_volume = self._missed(counted, share)

        less, total, more = self._total(1.0 * chosen)
        relative = (part.high - part.value) / part.value if part.value and part.high is not None else 0
        percent = 100 / part.value if part.value else np.nan
        fog, unseen = self.contrast.fog * part.value, self._unseen
        less, more = hypot(less, relative * total) + fog, hypot(more, relative * total, missed_volume) + fog

        smaller, larger = (equivalent_diameter(volume.value + sign * volume.margin, self.grid) for sign in (-1, 1))
        diameter, voxel = columns["largest_diameter"], float(np.mean(self.grid.voxel_mm[1:]))
        of_diameter = np.hypot((larger - smaller) / 2, Z_90 * _OF_EXTENTS * voxel)

        # Blur takes the tips off a long or ragged pore, and the thin bridge to its neighbor.
        excess = diameter - columns["equivalent_diameter"]
        tips = np.clip(np.maximum(excess / 2, 1.5 * (excess - voxel)), 0, 5 * voxel)
        tips += self.contrast.is_gray * (columns["gap"] < 1.5 * voxel) * columns["equivalent_diameter"]

        def largest(values: Array, margin: Array, unseen: float, more: Array | float = 0) -> Value:
            value = float(values[counted].max(initial=0))
            high = (values + margin + more)[possible].max(initial=unseen)
            return Value(value, float((values - margin)[sure].max(initial=0)), float(high))

        def smallest(values: Array) -> Value:
            margin = Z_90 * _OF_DISTANCES * voxel
            low, value, high = (float(values[some].min(initial=np.inf)) for some in (possible, counted, sure))
            return Value(value, max(low - margin, 0), high + margin)

        return {
            "porosity_percent": Value(percent * total, percent * max(total - less, 0), percent * (total + more)),
            "defect_count": Value(
                int(counted.sum()), int(sure.sum()), int(possible.sum()) + missed + ceil(fog / self.limit)
            ),
            "largest_diameter_{}": largest(diameter, of_diameter, float(equivalent_diameter(unseen, self.grid)), tips),
            "largest_volume_{}3": largest(
                size * volume.value, size * volume.margin, size * unseen, size * volume.shortfall
            ),
            "smallest_gap_{}": smallest(columns["gap"]),
            "smallest_depth_{}": smallest(columns["depth"]),
            "part_volume_{}3": Value(size * part.value, size * part.ends[0], size * part.ends[1]),
        }

    @cached_property
    def certainty(self) -> tuple[Array, Array, Array]:
        """The defects that count, those that surely do, and those that may."""
        volume, columns = self.defects.volume, self.defects.columns
        low, value, high = (
            equivalent_diameter(volume.value + sign * volume.margin, self.grid) >= self.least for sign in (-1, 0, 1)
        )
        closed = ~columns["open"]
        # In an image, an open pore may be a closed one whose wall is too thin to see.
        return value & closed, low & closed & ~columns["unsure"], high & (closed | bool(self.contrast.is_gray))

    def local_porosity(self, material: Array, hollows: Array, cell: Array, regions: Array) -> list[Value]:
        """The worst in any window that the part at least half fills, of each row of `regions`, which chooses defects.

        The part is the `material` in each cell, which is `cell` voxels large, and the `hollows` of each defect.
        """
        from scipy.ndimage import uniform_filter

        volume, owners, cells = self.defects.volume, self.defects.owners, (self.defects.points // cell).T
        flat, weight = np.ravel_multi_index(tuple(cells), material.shape), 1 / np.bincount(owners)[owners]
        window = np.minimum(CELLS, material.shape)

        def in_windows(values: Array) -> Array:
            return uniform_filter(values.astype(float), window, mode="constant") * window.prod()

        def spread(of_defects: Array) -> Array:
            return in_windows(np.bincount(flat, of_defects[owners] * weight, material.size).reshape(material.shape))

        part = in_windows(material) + spread(hollows)
        percent = np.where(part >= part.max() / 2, 100 / np.maximum(part, 1), 0)
        counted, _, possible = self.certainty
        fog, results = 100 * self.contrast.fog, []

        def worst(chosen: Array, some: Array) -> tuple[float, float, float]:
            place = np.unravel_index((percent * spread(volume.value * (chosen & some))).round(9).argmax(), part.shape)
            near = np.zeros(part.shape)
            near[
                tuple(
                    slice(max(at - size // 2, 0), at - size // 2 + size) for at, size in zip(place, window, strict=True)
                )
            ] = 1
            inside = np.bincount(owners, weight * near.take(flat), len(chosen))
            less, total, more = (percent[place] * np.array(self._total(inside * chosen))).tolist()
            # The window moves in steps, and may not hit the worst place.
            more = hypot(more, 0.2 * total, percent[place] * self._unseen)
            return total, max(total - hypot(less, 0.03 * total) - fog, 0), total + more + fog

        for chosen in regions:
            value, low, high = worst(chosen, counted)
            results.append(Value(value, low, max(high, worst(chosen, possible)[2])))
        return results

    @property
    def _unseen(self) -> float:
        """The volume of the largest defect that counts and may be missed."""
        volume = self.contrast.limit_under_skin(dimensions_of(self.grid.shape))
        return volume if equivalent_diameter(volume, self.grid) >= self.least else 0

    def _total(self, weights: Array) -> tuple[float, float, float]:
        """How much less a weighted sum of volumes may be, the sum, and how much more it may be."""
        volume, (counted, sure, possible) = self.defects.volume, self.certainty
        margin, each = volume.margin_of(weights * counted), weights * volume.value
        return (
            hypot(margin, each[counted & ~sure].sum()),
            float(each[counted].sum()),
            margin + float(each[possible & ~counted].sum() + weights @ (counted * volume.shortfall)),
        )

    def _missed(self, counted: Array, share: float) -> tuple[int, float]:
        """At most how many defects near the detection limit were missed, and how much volume under it.

        Noise makes as many pale spots as dim ones, so an excess of dim ones is pores. And for each pore that was
        barely found, another will have been barely missed. Where one is not seen, three may be; and for each of
        those, as many under the skin as that is the larger share of the part.
        """
        blind = min(self.blind, 0.8)
        under_skin = 3 * share * blind / (1 - blind) * self._unseen
        if equivalent_diameter(self.limit, self.grid) < self.least:
            return 0, under_skin
        chance = sqrt(self.dim_spots + self.pale_spots)
        excess = max(self.dim_spots - self.pale_spots, 0)
        barely = np.count_nonzero(counted & (self.defects.volume.value < 3 * self.limit))
        hidden = min(1.5 * self.blind, 1) * (counted & self.defects.columns["faint"])
        count = share * max(excess - 2 * chance, 0) + barely / 2 + hidden.sum()
        volume = self.limit * (share * (excess + Z_90 * chance) + barely + 3) + hidden @ self.defects.volume.value
        return ceil(count + Z_90 * sqrt(count)), hypot(volume, under_skin)
