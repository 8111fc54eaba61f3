"""The drawing's values for a body or a region, each with its 90% interval."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tomoloom import Array, Value
from tomoloom_plugins.measure.drawing.nests import Nests
from tomoloom_plugins.measure.drawing.sections import worst_areas
from tomoloom_plugins.measure.drawing.settings import Drawing
from tomoloom_plugins.measure.drawing.voids import Bounded, Voids

_MOST_ANCHORS = 2000  # of a place's largest defects, about which squares are tried; a plain choice


@dataclass(frozen=True)
class Judged:
    drawing: Drawing
    voids: Voids
    walls: Bounded
    usual_wall: float
    unseen_mm: float
    """The size of the largest pore that counts, and may have been missed."""
    uncounted_mm: float
    """That of the largest which may count, and is not in the table. It may lie just under `ignore_below_mm`."""

    def values(self, chosen: Array, uncounted: int) -> dict[str, Value]:
        """Of the chosen defects, and at most so many that are not in the table. They follow `Drawing.value_names`."""
        length = self.voids.length
        ratios = Bounded(length.value / self.walls.value, length.low / self.walls.high, length.high / self.walls.low)
        values = [
            self._area_porosity(chosen),
            self._largest(Bounded(*(100 * ratio for ratio in ratios)), chosen, 100 * self.unseen_mm / self.usual_wall),
            self._largest(self._nests.lengths, chosen, self.unseen_mm),
            self._nests.count(chosen),
            *(self._count(ends, chosen, uncounted) for ends in self.drawing.classes.values()),
        ]
        return dict(zip(self.drawing.value_names, values, strict=True))

    @cached_property
    def _nests(self) -> Nests:
        return Nests.of(self.voids, self.drawing.nest_gap_mm)

    def _largest(self, each: Bounded, chosen: Array, unseen: float) -> Value:
        value = float(each.value[chosen].max(initial=0))
        low = float(each.low[chosen & self.voids.is_sure].max(initial=0))
        return Value(value, min(low, value), float(each.high[chosen].max(initial=max(unseen, value))))

    def _count(self, ends: tuple[float, float], chosen: Array, uncounted: int) -> Value:
        """A defect whose interval straddles an end of the class counts at the upper end only."""
        least, most = ends
        value, low, high = self.voids.length
        is_counted = chosen & (least <= value) & (value < most)
        is_sure = chosen & self.voids.is_sure & (least <= low) & (high < most)
        is_possible = chosen & (least <= high) & (low < most)
        may_be_two = is_possible & self.voids.may_be_two & (2 * least <= high)
        unseen = uncounted if least < self.uncounted_mm else 0
        return Value(int(is_counted.sum()), int(is_sure.sum()), int(is_possible.sum() + may_be_two.sum() + unseen))

    def _area_porosity(self, chosen: Array) -> Value:
        square = self.drawing.square_mm or np.inf
        rows = np.flatnonzero(chosen)
        boldness = self.voids.length.value[rows] / np.minimum(self.walls.value[rows], square)
        anchors = rows[np.argsort(-boldness, kind="stable")[:_MOST_ANCHORS]]
        side, shortest, longest = (np.minimum(wall[anchors], square) for wall in self.walls)
        areas = worst_areas(self.voids, anchors, side)
        unseen = np.pi / 4 * self.unseen_mm**2
        value = (areas.value / side**2).max(initial=0)
        low = (areas.low / longest**2).max(initial=0)
        high = ((areas.high + unseen) / shortest**2).max(initial=unseen / min(self.usual_wall, square) ** 2)
        return Value(*(100 * np.minimum([value, low, high], 1)).tolist())
