"""How much each ray counts in filtered back-projection, so that every line through the object counts once."""

from dataclasses import replace

import numpy as np

from tomoloom.base.types import Array
from tomoloom.operators.geometry import Geometry

TURN = 2 * np.pi
_SAME_ANGLE = 1e-4


def view_shares(angles: Array, period: float) -> tuple[Array, float, float]:
    """The angle that each view stands for; then the start and the length of the arc that they cover.

    Views may come in any order and over several turns. Repeated views split their share.
    """
    folded = np.mod(angles + _SAME_ANGLE, period) - _SAME_ANGLE
    order = np.argsort(folded)
    group = np.empty(len(angles), int)
    group[order] = np.r_[0, np.cumsum(np.diff(folded[order]) > _SAME_ANGLE)]
    repeats = np.bincount(group)
    distinct = np.bincount(group, folded) / repeats
    gaps = np.diff(distinct, append=distinct[0] + period)
    usual, widest = float(np.median(gaps)), int(gaps.argmax())
    missing = gaps > max(6 * usual, np.radians(20))
    arc = period - gaps[widest] + usual if missing.any() else period
    gaps[missing] = usual
    shares = (gaps + np.roll(gaps, 1)) / 2 / repeats
    return shares[group], float(distinct[(widest + 1) % len(distinct)]) - usual / 2, float(arc)


def is_offset_scan(geometry: Geometry) -> bool:
    """A full turn with the axis off center, in which the long side sees what the short side misses."""
    return abs(2 * geometry.center - geometry.columns + 1) > 2 and view_shares(geometry.angles, TURN)[2] == TURN


def full_field(geometry: Geometry) -> Geometry:
    """A default grid widened to what a half-acquisition sees: a full turn with the axis in an outer quarter."""
    long = max(geometry.center + 0.5, geometry.columns - 0.5 - geometry.center)
    if geometry.grid_known or long < 0.75 * geometry.columns or not is_offset_scan(geometry):
        return geometry
    return replace(geometry, grid=replace(geometry.grid, shape=(geometry.grid.shape[0], *(2 * round(long),) * 2)))


def ray_weights(geometry: Geometry) -> Array:
    """(view, column) weights, in radians."""
    views, _, columns = geometry.shape
    shares, start, arc = view_shares(geometry.angles, TURN)
    if is_offset_scan(geometry):
        return shares[:, None] * _offset_weights(geometry.center, columns)
    if geometry.beam == "parallel":
        return np.broadcast_to(view_shares(geometry.angles, np.pi)[0][:, None], (views, columns))
    if arc == TURN:
        return np.broadcast_to(shares[:, None] / 2, (views, columns))

    # A short scan: a ray at fan angle g is met again, from behind, pi - 2 g later (Noo et al. 2002).
    offsets = np.arange(columns) - (columns - 1) / 2
    rays = (geometry.detector - geometry.source)[:, None] + offsets[:, None] * geometry.u[:, None]
    fan = np.angle(-(geometry.source @ [1, 1j, 0])[:, None] / (rays @ [1, 1j, 0]))

    def presence(angle: Array) -> Array:
        along = np.mod(angle - start, TURN)
        return _ease(np.minimum(along, arc - along) / np.radians(30))

    here = presence(geometry.angles[:, None])
    return shares[:, None] * here / (here + presence(geometry.angles[:, None] + np.pi - 2 * fan) + 1e-30)


def _offset_weights(center: float, columns: int) -> Array:
    """Rise from 0 at the short edge to 1 at its mirror image, staying at a half for as long as is smooth."""
    short, long = sorted((center + 0.5, columns - 0.5 - center))
    outward = (np.arange(columns) - center) * (1 if center < columns / 2 else -1)
    ramp = max(min(short, max(2 * (long - short), 16)), 1e-6)
    return (1 + np.sign(outward) * _ease((np.abs(outward) - short + ramp) / ramp)) / 2


def _ease(position: Array) -> Array:
    return np.sin(np.pi / 2 * np.clip(position, 0, 1)) ** 2
