"""Sinograms at even angles, and how far they are from their mirror image about a column."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.ndimage import gaussian_filter1d

from tomoloom import Array, Geometry, InputError, kernel
from tomoloom.operators import TURN, mean_of_groups, source_distance, view_shares

# Plain choices.
_LEAST_VIEWS = 4
_SAME_ANGLE_DECIMALS = 5  # of radians
_LACKING_RAD = np.radians(1.5)  # half a turn may lack this much, or else one step
_ON_A_VIEW = 0.02  # of a step; a position so near to a view needs no interpolation
_SEAM_ONLY_RAD = np.radians(190)
_FULL_TURN_RAD = 1.9 * np.pi
_SKIPPING_RAD = 1.5 * np.pi  # a longer arc has so many opposite rays that views can be skipped
_VARIANCE_VIEWS = 16


@dataclass(frozen=True)
class Sinograms:
    values: Array
    """(band, view, column), at evenly spaced, rising angles."""
    step: float
    fan: float
    """The tangent of the fan angle per column; zero for a parallel beam."""
    cushion: float = 0.02
    """The share of a view's variance that is added to both sides of the mismatch; a plain choice."""

    @classmethod
    def evenly_spaced(cls, bands: Array, geometry: Geometry) -> Self:
        _, start, arc = view_shares(geometry.angles, TURN)
        into_arc = np.mod(geometry.angles - start, TURN).round(_SAME_ANGLE_DECIMALS)
        angles, kept = np.unique(into_arc, return_index=True)
        count = len(angles)
        step = TURN / count if arc == TURN else np.ptp(angles) / max(count - 1, 1)
        if count < _LEAST_VIEWS or arc < np.pi - max(1.01 * step, _LACKING_RAD):
            raise InputError(f"its views cover {np.degrees(arc):.0f} degrees, and it takes 180")
        positions = np.interp(angles[0] + step * np.arange(count), angles, np.arange(count))
        values = views_at(bands[:, kept], positions)
        return cls(np.ascontiguousarray(values, np.float32), float(step), fan=1 / source_distance(geometry))

    @property
    def arc(self) -> float:
        return self.values.shape[1] * self.step

    @property
    def is_full_turn(self) -> bool:
        return self.arc > _FULL_TURN_RAD

    @property
    def seam_only(self) -> bool:
        """Half a turn of a parallel beam, where only the first and the last views face each other."""
        return not self.fan and self.arc < _SEAM_ONLY_RAD

    def facing(self, binning: int) -> "Sinograms":
        """The views that face others, with their columns merged and smoothed for comparing."""
        values = self.values
        step = self.step
        if self.seam_only:
            opposite = min(round(np.pi / step), values.shape[1] - 1)
            values = values[:, [0, opposite]]
            step = np.pi
        binned = mean_of_groups(values, 1, binning)
        return Sinograms(gaussian_filter1d(binned, 1.0, axis=2), step, self.fan * binning, self.cushion)

    def mismatch(self, doubled_centers: Array, most_views: int) -> Array:
        """For each of these centers: about 0 where the mirror image fits, and about 1 where the two are unrelated."""
        views = self.values.shape[1]
        some = self.values[:, :: max(1, views // _VARIANCE_VIEWS)]
        floor = self.cushion * float(some.var(axis=2).mean()) + 1e-20
        stride = max(1, views // most_views) if self.arc > _SKIPPING_RAD else 1
        return _mismatch(self.values, self.step, self.fan, doubled_centers, stride, floor)


def views_at(values: Array, positions: Array) -> Array:
    """Of (band, view, column) values, those at these fractional numbers of views."""
    nearest = positions.round().astype(int)
    if np.abs(positions - nearest).max() <= _ON_A_VIEW:
        return values[:, nearest]
    before = np.minimum(positions.astype(int), values.shape[1] - 2)
    fraction = (positions - before).astype(np.float32)[:, None]
    return values[:, before] + fraction * (values[:, before + 1] - values[:, before])


@kernel
def _mismatch(values: Array, step: float, fan: float, doubled_centers: Array, stride: int, floor: float) -> Array:
    """The squared differences between rays and those that retrace them, over the spread of both within a view.

    The cushion keeps a narrow overlap that holds only air, or only one bead, from winning.
    """
    bands, views, columns = values.shape
    views_per_turn = TURN / step
    is_closed = views_per_turn - views < 0.5
    result = np.ones(len(doubled_centers))
    for trial, doubled in enumerate(doubled_centers):
        first = max(0, doubled - columns + 1)
        end = min(columns, doubled + 1)
        fan_angles = np.arctan((np.arange(first, end) - doubled / 2) * fan)
        lags = (np.pi - 2 * fan_angles) / step  # in views, until each column's ray is retraced
        difference = 0.0
        spread = 0.0
        cushion = 0.0
        for band in range(bands):
            for view in range(0, views, stride):
                count = 0.0
                total = 0.0
                squares = 0.0
                for column in range(first, end):
                    position = view + lags[column - first]
                    if position >= views_per_turn:
                        position -= views_per_turn
                    if not is_closed and position > views - 1:
                        continue
                    before = min(int(position), views - 1)
                    after = before + 1 if before + 1 < views else 0
                    ray = values[band, view, column]
                    opposite = values[band, before, doubled - column]
                    opposite += (position - before) * (values[band, after, doubled - column] - opposite)
                    count += 1
                    total = total + ray + opposite
                    squares = squares + ray * ray + opposite * opposite
                    difference += (ray - opposite) ** 2
                if count:
                    spread += squares - total**2 / (2 * count)
                    cushion += floor * count / (end - first) * columns
        if cushion:
            result[trial] = (difference + cushion) / (spread + cushion)
    return result
