"""The rows about the source's plane, sorted into parallel rays. There, a ray is retraced half a turn later."""

from math import ceil
from typing import Any

import numpy as np

from tomoloom import Array, Geometry, in_parallel, spans, thread_count
from tomoloom.formats import THICKNESS
from tomoloom.operators import TURN, source_distance, source_row, view_shares

# Plain choices.
_PIXELS_READ = 2**25  # a tenth of a second's worth
_PIXELS_AT_ONCE = 2**20
_THINNEST_BAND = 2  # rows on each side of the plane
_BAND_RATIO = 3  # of each band's height to that of the one before
_SAME_ANGLE_DECIMALS = 5  # of radians
_SINOGRAM_COPIES = 28  # up to five bands, as read and as centered, and the edges of one in double precision


def central_sinograms(data: Any, geometry: Geometry) -> Array:
    """As (band, view, column). Each is a mean over a band of rows about the source's plane, from thin to thick.

    Rays that pass as far above the plane as others pass below it differ from their opposites in opposite ways, which
    cancel. A thick band is less exact, but the plane itself may miss the part.
    """
    views, rows, _ = geometry.shape
    plane = min(max(source_row(geometry), 0), rows - 1)
    reach = _reach(geometry)
    halves = [reach]
    while geometry.beam == "cone" and halves[0] >= _BAND_RATIO * _THINNEST_BAND:
        halves.insert(0, halves[0] / _BAND_RATIO)
    band = slice(max(ceil(plane - reach), 0), min(ceil(plane + reach), rows))
    heights = np.arange(band.start, band.stop) - plane
    weights = np.cos(np.pi / 2 * np.clip(heights / np.array(halves)[:, None], -1, 1)) ** 2
    weights = (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)

    def mean_of(some: slice) -> Array:
        return weights @ np.nan_to_num(np.asarray(data[some, band], np.float32), copy=False, posinf=0, neginf=0)

    return np.concatenate(in_parallel(mean_of, spans(views, _views_at_once(geometry)))).swapaxes(0, 1)


def sinograms_bytes(geometry: Geometry) -> int:
    """The memory for the pixels that are being read, and for the sinograms with their working copies."""
    views, rows, columns = geometry.shape
    at_once = min(thread_count() * _views_at_once(geometry), views)
    return 4 * columns * int(2 * at_once * min(2 * _reach(geometry), rows) + _SINOGRAM_COPIES * views)


def _reach(geometry: Geometry) -> float:
    views, rows, columns = geometry.shape
    return min(max(_PIXELS_READ // (views * columns), THICKNESS), rows + 1) / 2


def _views_at_once(geometry: Geometry) -> int:
    band_pixels = int(2 * _reach(geometry)) * geometry.columns
    return THICKNESS * max(_PIXELS_AT_ONCE // (THICKNESS * band_pixels), 1)


class Rays:
    """Looks up a sinogram by a ray's direction, and by the column that it meets, counted from the axis."""

    def __init__(self, geometry: Geometry) -> None:
        _, start, self.arc = view_shares(geometry.angles, TURN)
        self.is_closed = self.arc == TURN
        if self.is_closed:  # so that the first and the last view lie at the ends
            start = geometry.angles[0]
        turned = np.mod(geometry.angles - start + 10.0**-_SAME_ANGLE_DECIMALS, TURN).round(_SAME_ANGLE_DECIMALS)
        self.angles, self.views = np.unique(turned, return_index=True)
        """The distinct angles, rising, and the number of the view at each."""
        _, centers = geometry.project(np.zeros((1, 3)))
        self._centers = centers[self.views, 0]
        self._per_column = 1 / source_distance(geometry)
        self.left = float(self._centers.min())
        """The columns that all views have on this side of the axis."""
        self.right = float(geometry.columns - 1 - self._centers.max())

    @property
    def count(self) -> int:
        return len(self.angles)

    @property
    def step(self) -> float:
        """The mean angle between them."""
        return self.arc / self.count

    @property
    def offsets(self) -> Array:
        """The whole columns from the axis that all views have."""
        return np.arange(-int(self.left), int(self.right) + 1.0)

    def fan_angles(self, offsets: Array) -> Array:
        return np.arctan(offsets * self._per_column)

    def directions(self, offsets: Array) -> tuple[float, float]:
        """The first and the last direction in which the scan has a ray at all of these offsets."""
        fan = self.fan_angles(offsets)
        return self.angles[0] - fan.min(), self.angles[-1] - fan.max()

    def spacing(self, offsets: Array) -> tuple[Array, Array]:
        """How far each of these rays passes from the axis, and how far apart they are there, in columns."""
        cosines = np.cos(self.fan_angles(offsets))
        return offsets * cosines, cosines**3

    def as_measured(self, sinogram: Array, offsets: Array) -> Array:
        """As (view, offset), at rising angles."""
        return _interpolated(sinogram[self.views], self._centers[:, None] + offsets, axis=1)

    def at(self, measured: Array, directions: Array, offsets: Array) -> Array:
        """As (direction, offset), from what `as_measured` gave for these offsets."""
        angles = self.angles
        wanted = directions[:, None] + self.fan_angles(offsets)
        if self.is_closed:
            measured = np.concatenate([measured[-1:], measured, measured[:1]])
            angles = np.r_[angles[-1] - TURN, angles, angles[0] + TURN]
            wanted %= TURN
        return _interpolated(measured, np.interp(wanted, angles, np.arange(len(angles))), axis=0)


def _interpolated(values: Array, positions: Array, axis: int) -> Array:
    before = np.clip(positions.astype(int), 0, values.shape[axis] - 2)
    fractions = (positions - before).astype(np.float32)
    lower = np.take_along_axis(values, before, axis)
    return lower + fractions * (np.take_along_axis(values, before + 1, axis) - lower)
