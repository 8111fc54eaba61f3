"""What rules can test, for the part, one body or one region, each with its 90% interval."""

from dataclasses import dataclass
from functools import cached_property
from math import ceil, hypot, sqrt

import numpy as np

from tomoloom import Z_90, Array, Grid, Value
from tomoloom_plugins.measure.phase import WINDOW_CELLS, side_of
from tomoloom_plugins.measure.prepare.contrast import Contrast
from tomoloom_plugins.measure.sizes.defects import Defects
from tomoloom_plugins.measure.sizes.kinds import CRACK, PORE, POWDER
from tomoloom_plugins.measure.sizes.volumes import equivalent_diameter

# These were set on the castings of benchmarks/decisions.py and seeds under 3000 of benchmarks/lot.
_OF_EXTENTS = 0.42  # standard errors, in voxels
_OF_DISTANCES = 0.5
_OF_CRACKS = 0.7
_OF_ZONES = 0.07  # of the length of sponge or powder
_LONGEST_TIP = 5  # voxels that blur may take from a ragged pore
_BRIDGE = 0.8  # voxels: a thinner wall between two pores may be an artifact
_BARELY = 3  # times the detection limit
_WINDOW_STEP = 0.2  # of the local porosity: what the window's moving in steps may miss
_WINDOW_EDGE = 0.03
_MOST_BLIND = 0.8
_LARGEST_MAYBE_CLOSED = 0.02  # of the part, for an open pore that may have a wall too thin to see
_LARGEST_UNDER_SKIN = 0.05  # the same, for a cavity with a small mouth
_SURELY_OPEN_FROM = 30  # times the detection limit
_TIP_PER_EXCESS = 1.5  # of a pore's length over its equivalent diameter, less a voxel
_HIDDEN_PER_BLIND = 1.5  # faint pores under the skin, for each that is found
_UNSEEN_OF_NONE = 3  # the upper end of a Poisson count of 0, at 95%


@dataclass(frozen=True)
class Limits:
    """Volumes, in voxels, of the largest pores that may be missed."""

    usual: float
    worst: float
    """At the worst place in the part: where the noise and the artifacts are strongest, or under the skin."""
    under_skin: float
    blind: float
    """The share of the part that is too near its surface for a faint pore to stand out."""


@dataclass(frozen=True)
class Census:
    """The defects, and what is known about those that may have been missed. Volumes are in voxels."""

    defects: Defects
    grid: Grid
    least: float
    """The equivalent diameter under which defects are ignored."""
    contrast: Contrast
    limits: Limits

    @property
    def _voxel(self) -> float:
        return side_of(self.grid)

    def values(self, shares: Array, part: Value, share_of_part: float) -> dict[str, Value]:
        """Of a place that holds these `shares` of the defects. `{}` in a name stands for the unit."""
        volume = self.defects.volume
        columns = self.defects.columns
        size = float(np.prod(self.grid.voxel_mm))
        counted, sure, possible = ((shares > 0) & some for some in self._certainty)
        missed, missed_volume = self._missed(counted, share_of_part)
        missed_volume += self.contrast.hidden_share * part.value
        confused = self.contrast.confused_share * part.value

        def porosity(weights: Array, unseen: float, maybe: float = 0) -> Value:
            less, total, more = self._total(weights)
            of_part = total * np.ptp(part.ends) / 2 / max(part.value, 1e-30)
            low = max(total - hypot(less, of_part) - confused, 0)
            high = total + hypot(more, of_part, unseen) + confused + maybe
            percent = 100 / part.value if part.value else np.nan
            return Value(percent * total, percent * low, percent * high)

        def largest(values: Array, margin: Array, unseen: float, more: Array, less: Array | float = 0) -> Value:
            low = (values - margin - less)[sure].max(initial=0)
            high = (values + margin + more)[possible].max(initial=unseen)
            return Value(float(values[counted].max(initial=0)), float(low), float(high))

        def smallest(values: Array) -> Value:
            margin = Z_90 * _OF_DISTANCES * self._voxel
            low, value, high = (float(values[some].min(initial=np.inf)) for some in (possible, counted, sure))
            return Value(value, max(low - margin, 0), high + margin)

        is_open = columns["open"]
        # In an image, a small open pore may be a closed one whose wall is too thin to see.
        may_be_closed = columns["may_be_closed"] & (volume.value < _LARGEST_MAYBE_CLOSED * part.value)
        may_be_closed |= columns["is_under_skin"] & (volume.value < _LARGEST_UNDER_SKIN * part.value)
        may_be_closed &= bool(self.contrast.is_gray)
        hidden_walls = float(shares[may_be_closed] @ volume.value[may_be_closed])
        is_small = volume.value < _SURELY_OPEN_FROM * self.limits.worst
        surely_open = sure & is_open & ~(may_be_closed & is_small)
        most_defects = int(possible.sum()) + missed + ceil(confused / self.limits.usual)
        unseen_diameter = float(equivalent_diameter(self._unseen, self.grid))
        has_no_surface = counted.any() and np.isinf(columns["depth"]).all()  # in a volume cut from within a sample
        return {
            "porosity_percent": porosity(np.where(is_open, 0, shares), missed_volume, hidden_walls),
            "open_porosity_percent": porosity(np.where(is_open, shares, 0), 0),
            "total_porosity_percent": porosity(shares, missed_volume),
            "defect_count": Value(int(counted.sum()), int(sure.sum()), most_defects),
            "open_count": Value(
                int(np.sum(counted & is_open)), int(surely_open.sum()), int(np.sum(possible & is_open))
            ),
            "largest_diameter_{}": largest(
                columns["largest_diameter"], self._length_margin, unseen_diameter, self._tips, self._joined
            ),
            "largest_volume_{}3": largest(
                size * volume.value, size * volume.margin, size * self._unseen, size * self._shortfall
            ),
            "smallest_gap_{}": smallest(columns["gap"]),
            "smallest_depth_{}": Value(np.nan) if has_no_surface else smallest(columns["depth"]),
            "part_volume_{}3": Value(size * part.value, size * part.ends[0], size * part.ends[1]),
        }

    @cached_property
    def _certainty(self) -> tuple[Array, Array, Array]:
        """The defects that count, those that surely do, and those that may. No crack is too small to count."""
        volume = self.defects.volume
        columns = self.defects.columns
        is_long = (columns["kind"] != PORE) & (columns["largest_diameter"] >= self.least)
        low, value, high = (
            is_long | (equivalent_diameter(volume.value + sign * volume.margin, self.grid) >= self.least)
            for sign in (-1, 0, 1)
        )
        return value, low & ~columns["unsure"], high

    @property
    def counted(self) -> Array:
        return self._certainty[0]

    def bounds(self) -> Array:
        """A row for each defect that counts.

        It has the ends of its length and those of its volume in the grid's unit, whether it surely counts, and whether
        it may be two pores.
        """
        volume = self.defects.volume
        length = self.defects.columns["largest_diameter"]
        size = np.prod(self.grid.voxel_mm)
        counted, sure, _ = self._certainty
        columns = [
            np.maximum(length - self._length_margin - self._joined, 0),
            length + self._length_margin + self._tips,
            size * np.maximum(volume.value - volume.margin, 0),
            size * (volume.value + volume.margin + self._shortfall),
            sure,
            self._joined > self._voxel,
        ]
        return np.column_stack(columns)[counted]

    @cached_property
    def _length_margin(self) -> Array:
        volume = self.defects.volume
        columns = self.defects.columns
        smaller, larger = (equivalent_diameter(volume.value + sign * volume.margin, self.grid) for sign in (-1, 1))
        of_pore = np.hypot((larger - smaller) / 2, Z_90 * _OF_EXTENTS * self._voxel)
        of_zone = Z_90 * np.hypot(_OF_CRACKS * self._voxel, _OF_ZONES * columns["largest_diameter"])
        return np.where((columns["kind"] == PORE) & ~columns["open"], of_pore, of_zone)

    @cached_property
    def _tips(self) -> Array:
        """Blur takes the tips off a long or ragged pore, and the thin bridge to its neighbor."""
        columns = self.defects.columns
        excess = columns["largest_diameter"] - columns["equivalent_diameter"]
        of_pore = np.maximum(excess / 2, _TIP_PER_EXCESS * (excess - self._voxel))
        of_pore = of_pore.clip(0, _LONGEST_TIP * self._voxel)
        tips = np.select([columns["kind"] == PORE, columns["kind"] == CRACK], [of_pore, self._voxel], 0)
        is_bridged = (columns["gap"] < _BRIDGE * self._voxel) & bool(self.contrast.is_gray)
        tips = np.maximum(tips, columns["extent"] - columns["largest_diameter"] - self._length_margin)
        return tips + np.where(is_bridged, columns["equivalent_diameter"], 0)

    @cached_property
    def _joined(self) -> Array:
        """How much of a pore's length may be that of its neighbors."""
        columns = self.defects.columns
        excess = columns["largest_diameter"] - columns["equivalent_diameter"]
        return np.where(columns["may_be_several"], np.maximum(excess, 0), 0)

    @cached_property
    def _shortfall(self) -> Array:
        """Loose powder carries no load, so its whole cavity may be what the user counts."""
        volume = self.defects.volume
        columns = self.defects.columns
        filling = np.where(columns["kind"] == POWDER, columns["zone_volume"] - volume.value, 0)
        return np.maximum(volume.shortfall, filling)

    def local_porosity(self, part: Array, cell: Array, places: list[Array]) -> list[Value]:
        """The worst in any window that the part at least half fills, of the defects in each of the `places`.

        `part` counts its voxels in each cell, which is `cell` voxels large.
        """
        from scipy.ndimage import uniform_filter

        owners = self.defects.owners
        cells = np.ravel_multi_index(tuple((self.defects.points // cell).T), part.shape)
        share_of_point = 1 / np.bincount(owners)[owners]
        window = np.minimum(WINDOW_CELLS, part.shape)

        def in_windows(values: Array) -> Array:
            return uniform_filter(values.astype(float), window, mode="constant") * window.prod()

        filled = in_windows(part)
        percent = np.where(filled >= filled.max() / 2, 100 / np.maximum(filled, 1), 0)
        confused = 100 * self.contrast.confused_share

        def worst(chosen: Array, some: Array) -> tuple[float, float, float]:
            volumes = np.where(chosen & some, self.defects.volume.value, 0)[owners] * share_of_point
            porosities = percent * in_windows(np.bincount(cells, volumes, part.size).reshape(part.shape))
            middle = np.unravel_index(porosities.round(6).argmax(), part.shape)
            starts = np.array(middle) - window // 2
            is_inside = np.zeros(part.shape)
            is_inside[tuple(map(slice, np.maximum(starts, 0), starts + window))] = 1
            inside = np.bincount(owners, share_of_point * is_inside.take(cells), len(chosen))
            less, total, more = (percent[middle] * np.array(self._total(np.where(chosen, inside, 0)))).tolist()
            low = max(total - hypot(less, _WINDOW_EDGE * total) - confused, 0)
            return total, low, total + hypot(more, _WINDOW_STEP * total, percent[middle] * self._unseen) + confused

        counted, _, possible = self._certainty
        results = []
        for shares in places:
            value, low, high = worst(shares > 0, counted)
            if (possible != counted).any():
                high = max(high, worst(shares > 0, possible)[2])
            results.append(Value(*np.minimum([value, low, high], 100).tolist()))
        return results

    @property
    def _unseen(self) -> float:
        """The volume of the largest defect that counts and may be missed."""
        return self.limits.worst if equivalent_diameter(self.limits.worst, self.grid) >= self.least else 0

    def _total(self, weights: Array) -> tuple[float, float, float]:
        """How much less a weighted sum of volumes may be, the sum, and how much more it may be."""
        volume = self.defects.volume
        counted, sure, possible = self._certainty
        margin = volume.margin_of(np.where(counted, weights, 0))
        each = weights * volume.value
        less = hypot(margin, each[counted & ~sure].sum())
        more = margin + float(each[possible & ~counted].sum() + weights[counted] @ self._shortfall[counted])
        return less, float(each[counted].sum()), more

    def _missed(self, counted: Array, share_of_part: float) -> tuple[int, float]:
        """At most how many defects near the detection limit were missed, and how much volume under it.

        For each pore that was barely found, another will have been barely missed. Where none is seen, three may be
        there; and for each of those, as many under the skin as that is the larger share of the part.
        """
        blind = min(self.limits.blind, _MOST_BLIND)
        count_under_skin = _UNSEEN_OF_NONE * share_of_part * blind / (1 - blind)
        under_skin = count_under_skin * min(self._unseen, self.limits.under_skin)
        if equivalent_diameter(self.limits.usual, self.grid) < self.least:
            return 0, under_skin
        volumes = self.defects.volume.value
        columns = self.defects.columns
        barely = np.count_nonzero(counted & (volumes < _BARELY * self.limits.usual))
        faint = volumes[counted & columns["faint"] & (columns["kind"] == PORE)]
        hidden_per_faint = min(_HIDDEN_PER_BLIND * self.limits.blind, 1)
        count = barely / 2 + hidden_per_faint * len(faint)
        volume = self.limits.usual * (2 * barely + _UNSEEN_OF_NONE) + hidden_per_faint * faint.sum()
        return ceil(count + Z_90 * sqrt(count)), hypot(volume, under_skin)
