"""Joins close defects into nests."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from tomoloom import Z_90, Array, Value, kernel
from tomoloom_plugins.measure.drawing.voids import Bounded, Voids
from tomoloom_plugins.measure.phase import side_of
from tomoloom_plugins.measure.sizes.counting import reaches
from tomoloom_plugins.measure.sizes.pieces import directions

_GAP_ERROR = 0.5  # voxels; the standard error that `smallest_gap_mm` has
_ROUND_WITHIN = 1  # voxels by which a pore may be longer than a ball of its volume; a plain choice


@dataclass(frozen=True)
class Nests:
    """Each field has the groups as found, those that surely hold, and those that may. A lone defect is a group too."""

    groups: Bounded
    """The number of each defect's group."""
    lengths: Bounded
    """The greatest extent of each defect's group."""
    sizes: Bounded
    """The number of defects in each defect's group."""

    @classmethod
    def of(cls, voids: Voids, gap_mm: float | None) -> Self:
        margin = Z_90 * _GAP_ERROR * side_of(voids.grid)
        one, other = _near_pairs(voids, margin + (gap_mm or voids.length.high))
        value, low, high = (gap_mm or np.minimum(length[one], length[other]) for length in voids.length)
        is_sure = voids.is_sure[one] & voids.is_sure[other]
        # The error of a gap and that of a length are independent.
        surely = value - np.hypot(value - low, margin)
        possibly = value + np.hypot(high - value, margin)
        gaps = _gaps(voids, one, other, possibly + np.zeros(len(one)))
        links = [gaps < value, (gaps < surely) & is_sure, gaps < possibly]
        groups = Bounded(*(_components(one[linked], other[linked], len(voids)) for linked in links))
        ends, widths = _ends(voids)
        lengths = (
            _extents(ends, (length - widths) / 2, numbers) for length, numbers in zip(voids.length, groups, strict=True)
        )
        return cls(groups, Bounded(*lengths), Bounded(*(np.bincount(numbers)[numbers] for numbers in groups)))

    def count(self, chosen: Array) -> Value:
        """Of the nests that hold one of the chosen defects. Doubtful links can make new nests, or join two."""
        found, sure, possible = self.groups
        is_nested, is_surely_nested, may_be_nested = (size > 1 for size in self.sizes)
        value = len(np.unique(found[chosen & is_nested]))
        low = len(np.unique(possible[chosen & is_surely_nested]))
        is_involved = np.isin(possible, possible[chosen & may_be_nested])
        new_pairs = np.bincount(possible[is_involved & ~is_surely_nested]) // 2
        high = len(np.unique(sure[is_involved & is_surely_nested])) + int(new_pairs.sum())
        return Value(value, min(low, value), max(high, value))


def _components(one: Array, other: Array, count: int) -> Array:
    return connected_components(coo_array((np.ones(len(one), bool), (one, other)), (count, count)), directed=False)[1]


def _near_pairs(voids: Voids, widest_gap: Array | float) -> tuple[Array, Array]:
    """Each pair of one body that may be linked, once. No defect reaches further from its center than it is long."""
    reach = np.where(_is_round(voids), voids.length.high / 2, voids.length.high)
    neighbors = KDTree(voids.centers).query_ball_point(voids.centers, 2 * reach + widest_gap)
    one = np.repeat(np.arange(len(voids)), [len(near) for near in neighbors])
    other = np.concatenate([np.zeros(0, int), *neighbors]).astype(int)
    kept = (one != other) & (voids.body[one] == voids.body[other])
    keys = np.unique(np.minimum(one, other)[kept] * len(voids) + np.maximum(one, other)[kept])
    return np.divmod(keys, max(len(voids), 1))


def _is_round(voids: Voids) -> Array:
    diameter = np.cbrt(6 / np.pi * voids.volume.value)
    return voids.is_pore & (voids.length.value - diameter < _ROUND_WITHIN * side_of(voids.grid))


def _gaps(voids: Voids, one: Array, other: Array, widest: Array) -> Array:
    """Between round pores it is that of two balls, which is finer than the voxels. Beyond `widest` it is not exact."""
    radii = np.cbrt(3 / (4 * np.pi) * voids.volume.value)
    gaps = np.linalg.norm(voids.centers[one] - voids.centers[other], axis=1) - radii[one] - radii[other]
    is_round = _is_round(voids)
    is_odd = ~(is_round[one] & is_round[other])
    if is_odd.any():
        voxel = np.array(voids.grid.voxel_mm)
        side = side_of(voids.grid)
        furthest = widest[is_odd] + 2 * side
        gaps[is_odd] = _between_runs(voids.runs, voids.starts, one[is_odd], other[is_odd], furthest, voxel) - side
    return gaps


@kernel
def _between_runs(runs: Array, starts: Array, ones: Array, others: Array, furthest: Array, voxel: Array) -> Array:
    """The distance of the nearest two voxels of each pair of defects, or `furthest` if that is less."""
    distances = np.empty(len(ones))
    for pair in range(len(ones)):
        few = runs[starts[ones[pair]] : starts[ones[pair] + 1]]
        many = runs[starts[others[pair]] : starts[others[pair] + 1]]
        if len(few) > len(many):
            few, many = many, few
        least = furthest[pair] ** 2
        for this in range(len(few)):
            slices = np.sqrt(least) / voxel[0]
            for that in range(np.searchsorted(many[:, 0], few[this, 0] - slices), len(many)):
                if many[that, 0] > few[this, 0] + slices:
                    break
                dz = (few[this, 0] - many[that, 0]) * voxel[0]
                dy = (few[this, 1] - many[that, 1]) * voxel[1]
                dx = max(few[this, 2] - many[that, 3] + 1, many[that, 2] - few[this, 3] + 1, 0) * voxel[2]
                least = min(least, dz * dz + dy * dy + dx * dx)
        distances[pair] = np.sqrt(least)
    return distances


def _ends(voids: Voids) -> tuple[Array, Array]:
    """The two ends of each defect's voxels along many directions, and the greatest distance between them."""
    everything = np.ones(len(voids), bool)
    ends, widths = reaches(voids.runs, np.arange(len(voids.runs)), voids.starts, directions(voids.grid), everything)
    return ends, widths[:, 3]


def _extents(ends: Array, growth: Array, groups: Array) -> Array:
    """Of each defect's group, once each defect has grown by so much on every side."""
    if not len(groups):
        return np.zeros(0)
    order = np.argsort(groups)
    firsts = np.searchsorted(groups[order], np.arange(groups.max() + 1))
    lows = np.minimum.reduceat((ends[:, 0] - growth[:, None])[order], firsts)
    highs = np.maximum.reduceat((ends[:, 1] + growth[:, None])[order], firsts)
    return (highs - lows).max(axis=1)[groups]
