"""How much each ray counts in filtered back-projection, so that every line through the object counts once."""

from dataclasses import replace

import numpy as np

from tomoloom.base.types import Array
from tomoloom.operators.geometry import Geometry

TURN = 2 * np.pi

# Plain choices.
_SAME_ANGLE_RAD = 1e-4  # views that are closer repeat each other
_MISSING_GAP_RAD = np.radians(20)  # a gap is a missing wedge if it is wider than this,
_MISSING_GAP_RATIO = 6  # and also than so many usual gaps
_CENTERED_COLUMNS = 1  # an axis this near to the detector's middle is not offset
_MISALIGNED_SHARE = 0.02  # of the width: an axis that is nearer to the middle was meant to be there,
_MISALIGNED_COLUMNS = 4  # and so was one within so many columns
_SHORT_SCAN_TAPER_RAD = np.radians(30)  # over which the weights fade at each end of the arc
_LEAST_TAPER_COLUMNS = 16  # over which an offset scan's weights fade, if the short side is that wide


def view_shares(angles: Array, period: float) -> tuple[Array, float, float]:
    """The angle that each view stands for; then the start and the length of the arc that the views cover.

    Views may come in any order and over several turns. Repeated views split their share.
    """
    distinct, repeats, distinct_of_view = _distinct_angles(angles, period)
    gaps = np.diff(distinct, append=distinct[0] + period)
    usual_gap = float(np.median(gaps))
    is_missing = gaps > max(_MISSING_GAP_RATIO * usual_gap, _MISSING_GAP_RAD)

    widest = int(gaps.argmax())
    first = (widest + 1) % len(distinct)
    start = float(distinct[first]) - usual_gap / 2
    arc = period - gaps[widest] + usual_gap if is_missing.any() else period

    gaps[is_missing] = usual_gap  # the views beside a missing wedge do not stand for it
    shares = (gaps + np.roll(gaps, 1)) / 2 / repeats
    return shares[distinct_of_view], start, float(arc)


def _distinct_angles(angles: Array, period: float) -> tuple[Array, Array, Array]:
    """The distinct angles within one period, ascending; how many views each has; and which one each view has."""
    folded = np.mod(angles + _SAME_ANGLE_RAD, period) - _SAME_ANGLE_RAD
    order = np.argsort(folded)
    is_new = np.diff(folded[order]) > _SAME_ANGLE_RAD
    distinct_of_view = np.empty(len(angles), int)
    distinct_of_view[order] = np.r_[0, np.cumsum(is_new)]
    repeats = np.bincount(distinct_of_view)
    distinct = np.bincount(distinct_of_view, folded) / repeats
    return distinct, repeats, distinct_of_view


def detector_sides(center: float, columns: int) -> tuple[float, float]:
    """The columns from the axis to the detector's nearer edge, and to its farther edge."""
    left = center + 0.5
    right = columns - 0.5 - center
    return min(left, right), max(left, right)


def is_offset_scan(geometry: Geometry) -> bool:
    """Whether it is a full turn with the axis off center, in which the long side sees what the short side misses."""
    offset = geometry.center - (geometry.columns - 1) / 2
    if abs(offset) <= _CENTERED_COLUMNS:
        return False
    _, _, arc = view_shares(geometry.angles, TURN)
    return arc == TURN


def is_nearly_centered(geometry: Geometry) -> bool:
    """Whether the axis was meant to project to the detector's middle."""
    offset = abs(geometry.center - (geometry.columns - 1) / 2)
    return offset <= max(_MISALIGNED_SHARE * geometry.columns, _MISALIGNED_COLUMNS)


def full_field(geometry: Geometry) -> Geometry:
    """A default grid widened to all that a full turn sees with its axis off center."""
    if geometry.grid_known or is_nearly_centered(geometry) or not is_offset_scan(geometry):
        return geometry
    _, long_side = detector_sides(geometry.center, geometry.columns)
    width = 2 * round(long_side)
    grid = replace(geometry.grid, shape=(geometry.grid.shape[0], width, width))
    return replace(geometry, grid=grid)


def ray_weights(geometry: Geometry) -> Array:
    """(view, column) weights, in radians."""
    views, _, columns = geometry.shape
    shares, start, arc = view_shares(geometry.angles, TURN)
    if is_offset_scan(geometry):
        return shares[:, None] * _offset_weights(geometry.center, columns)
    if geometry.beam == "parallel":  # opposite views repeat each other
        shares, _, _ = view_shares(geometry.angles, np.pi)
        return np.broadcast_to(shares[:, None], (views, columns))
    if arc == TURN:  # every line is measured twice
        return np.broadcast_to(shares[:, None] / 2, (views, columns))
    return _short_scan_weights(geometry, shares, start, arc)


def _short_scan_weights(geometry: Geometry, shares: Array, start: float, arc: float) -> Array:
    """A ray at fan angle g is met again, from behind, pi - 2 g later. The two split one weight (Noo et al. 2002)."""

    def taper(angle: Array) -> Array:
        """1 well inside the scanned arc, and 0 at its ends and beyond them."""
        into_arc = np.mod(angle - start, TURN)
        return _smooth_step(np.minimum(into_arc, arc - into_arc) / _SHORT_SCAN_TAPER_RAD)

    angles = geometry.angles[:, None]
    direct = taper(angles)
    opposite = taper(angles + np.pi - 2 * _fan_angles(geometry))
    return shares[:, None] * direct / (direct + opposite + 1e-30)  # both may be 0


def _fan_angles(geometry: Geometry) -> Array:
    """(view, column) angles between each ray and the ray through the axis."""
    offsets = np.arange(geometry.columns) - (geometry.columns - 1) / 2
    rays = (geometry.detector - geometry.source)[:, None] + offsets[:, None] * geometry.u[:, None]
    as_complex = [1, 1j, 0]  # (x, y, z) to x + i y
    to_axis = -(geometry.source @ as_complex)
    return np.angle(to_axis[:, None] / (rays @ as_complex))


def _offset_weights(center: float, columns: int) -> Array:
    """Weights that rise from 0 at the short side's edge to 1 at its mirror image.

    In between they stay at a half, which gives the least noise, for as long as a smooth rise allows.
    """
    short_side, long_side = detector_sides(center, columns)
    toward_long_side = np.arange(columns) - center
    if center >= columns / 2:
        toward_long_side = -toward_long_side
    taper = max(2 * (long_side - short_side), _LEAST_TAPER_COLUMNS)
    taper = max(min(taper, short_side), 1e-6)  # the axis may miss the detector
    into_taper = (np.abs(toward_long_side) - short_side + taper) / taper
    return (1 + np.sign(toward_long_side) * _smooth_step(into_taper)) / 2


def _smooth_step(position: Array) -> Array:
    """0 up to position 0, and 1 from position 1."""
    return np.sin(np.pi / 2 * np.clip(position, 0, 1)) ** 2
