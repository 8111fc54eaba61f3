"""Draws of a scan's own noise, taken from the residual of a fit. Nothing here is fitted to other scans.

A real detector's noise is correlated from pixel to pixel, and each view also has errors of its own, as where an edge
falls between two pixels. What the prior or the model misses changes slowly from view to view, so a difference across
neighboring views takes that out and leaves the rest. A random sign for each view then gives another draw with the same
correlations, which is the wild bootstrap (Wu 1986).

At each frequency along the rows, the object's rim moves some part of a period from one view to the next. Well under
half a period, the difference holds pure noise. Over a whole one, the views are too far apart, and what they then get
wrong is as random as noise. In between, it holds traces of edges. They move the edges themselves, but their
streaks cancel, and would no longer do so with random signs. So draws for flat regions have white noise there.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from math import comb, sqrt
from typing import Self

import numpy as np

from tomoloom.arrays.functions import TINY, Tensor, assembled, beside, filtered, library, on_host
from tomoloom.base.types import Array
from tomoloom.operators.coverage import TURN
from tomoloom.operators.geometry import Geometry
from tomoloom.solvers.bayesian.streams import RandomStream
from tomoloom.solvers.least_squares import LeastSquares

_ORDER = 8  # of the difference; a plain choice, since any order leaves independent noise as large as it is
_PURE_BELOW = 0.35  # periods from view to view; that difference passes under half of what moves more slowly

# Plain choices.
_SAMPLED_VIEWS = 32
_SHADOW = 0.15  # of the darkest column; a darker one is in the object's shadow
_SMOOTHED_FREQUENCIES = 5
_LEAST_ROOT_WEIGHT = 1e-3  # as a share of the noise; it bounds the noise of a datum of weight 0


@dataclass(frozen=True)
class ScanNoise:
    data: LeastSquares
    level: float
    """The standard deviation of a datum of weight 1, were the noise white."""
    of_views: Tensor | None = None
    """One draw of each view's noise. Without it, the noise is white."""
    power: Array | None = None
    """That draw's spectrum along the rows."""
    has_traces: Array | None = None
    """The frequencies at which it holds traces of edges, which matter only on those edges."""

    @classmethod
    def from_residual(cls, data: LeastSquares, level: float, residual: Tensor, geometry: Geometry) -> Self:
        """`level` is an upper bound, since the object's finest detail counts toward it."""
        view_order = _order_of_views(geometry)
        of_views = _across_views(residual, view_order)
        power = _power(of_views, data.w)
        frequencies = np.linspace(0, np.pi, len(power)) / _aliased_from(data.g, geometry, view_order)
        is_pure_noise = frequencies < _PURE_BELOW
        if is_pure_noise.sum() >= _SMOOTHED_FREQUENCIES:
            level = min(level, sqrt(np.median(power[is_pure_noise])))
        return cls(data, level, of_views, power, has_traces=~is_pure_noise & (frequencies < 1))

    def draw(self, random: RandomStream, for_edges: bool = True) -> Tensor:
        """White noise makes up for what the views' own lacks at each frequency, as where the fit has absorbed it."""
        white = self.level * random.normal(self.data.g)
        root_weight = self.data.w**0.5 + _LEAST_ROOT_WEIGHT * self.level + TINY
        if self.of_views is None or self.power is None or self.has_traces is None:
            return white / root_weight
        kept = np.where(self.has_traces & (not for_edges), np.float32(0), np.float32(1))
        lacking = np.sqrt(np.maximum(1 - kept * self.power / (self.level**2 + TINY), 0), dtype=np.float32)
        shape = self.of_views.shape
        signs = np.broadcast_to(random.generator.choice(np.array([-1, 1], np.float32), (shape[0], 1, 1)), shape)
        flipped = self.of_views * assembled(self.of_views, shape, lambda views: signs[views].copy())
        return filtered(flipped, kept) + filtered(white, lacking) / root_weight


def _across_views(residual: Tensor, view_order: Array) -> Tensor:
    """The central difference, scaled so that it leaves the variance of independent views as it is."""
    ranks = np.argsort(view_order)
    mirrored = np.pad(view_order, _ORDER // 2, "reflect")
    gain = sqrt(comb(2 * _ORDER, _ORDER))
    difference = 0 * residual
    for step in range(_ORDER + 1):
        neighbors = library(residual).take(residual, beside(residual, mirrored[ranks + step]), axis=0)
        difference += (-1) ** step * comb(_ORDER, step) / gain * neighbors
    return difference


def _power(noise: Tensor, w: Tensor) -> Array:
    """The spectrum along the rows, for a datum of weight 1. That of white noise is its variance."""
    from scipy.ndimage import uniform_filter1d

    columns = noise.shape[2]
    even_length = columns + columns % 2
    whitened = (view * np.sqrt(weights) for view, weights in zip(_some_views(noise), _some_views(w), strict=True))
    powers = [np.mean(np.abs(np.fft.rfft(view, even_length)) ** 2, axis=0) for view in whitened]
    return uniform_filter1d(np.mean(powers, axis=0) / columns, _SMOOTHED_FREQUENCIES)


def _aliased_from(g: Tensor, geometry: Geometry, view_order: Array) -> float:
    """The frequency along the rows, in radians a column, at which the object's rim moves a period between views."""
    shadow = np.max([view.mean(axis=0) for view in _some_views(g)], axis=0)
    columns = np.flatnonzero(shadow >= _SHADOW * shadow.max())
    radius = np.abs(columns - geometry.center).max(initial=1)
    steps = np.abs(np.diff(np.unwrap(geometry.angles[view_order])))
    return TURN / (radius * np.mean(steps) + TINY) if len(steps) else np.inf


def _some_views(values: Tensor) -> Iterator[Array]:
    count = values.shape[0]
    return (on_host(values[view, ...]) for view in range(0, count, 1 + count // _SAMPLED_VIEWS))


def _order_of_views(geometry: Geometry) -> Array:
    """On a circle, by angle from the widest gap on. On any other path, as they were taken."""
    angles = geometry.angles
    if not geometry.is_circular:
        return np.arange(len(angles))
    order = np.argsort(angles, kind="stable")
    gaps = np.diff(angles[order], prepend=angles.max() - TURN)
    return np.roll(order, -int(gaps.argmax()))
