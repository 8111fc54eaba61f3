"""What the checks and the corrections of a scan ask about its circle."""

import numpy as np

from tomoloom.base.types import Array
from tomoloom.operators.coverage import TURN, view_shares
from tomoloom.operators.geometry import Geometry

# A flat crack shows in the views within its width over its length, in radians. benchmarks/detector.py measures what
# is left of one whose views are missing.
_WIDEST_WEDGE_RAD = np.radians(4)
_LONGEST_KEPT_CRACK = 0.1  # of the object's width, for a crack that is one voxel wide
_FACED_WEDGE_RATIO = 3  # a wedge may be so many times as wide, if the views that face it were taken
_ONE_VIEW = 1.5  # steps
_SAME_ANGLE_DECIMALS = 4  # of radians


def is_whole_turn(angles: Array) -> bool:
    """Whether views at these angles, in radians, go all the way around."""
    _, _, arc = view_shares(angles, TURN)
    return arc == TURN


def source_row(geometry: Geometry) -> float:
    """The row that is level with a cone's source, which may lie off the detector. For other beams, the middle one."""
    if geometry.beam != "cone":
        return (geometry.rows - 1) / 2
    return float(np.mean((geometry.source - geometry.corner)[:, 2] / geometry.v[:, 2]))


def source_distance(geometry: Geometry) -> float:
    """From the source to the axis, in the width that a column has there. It is infinite for a parallel beam."""
    if geometry.beam == "parallel":
        return np.inf
    return float(np.hypot(*geometry.source[0, :2]) / geometry.pixel_at_axis_mm[1])


def missing_wedge_deg(angles: Array, voxels: float) -> float:
    """The widest wedge without views that can hide a crack in an object so many voxels wide, or else 0."""
    gaps = _gaps(angles, TURN)
    faced_gaps = gaps if is_whole_turn(angles) else gaps[:-1]  # a short scan's ends are weighed as such
    if not len(faced_gaps):
        return 0
    step = np.median(faced_gaps[len(faced_gaps) // 2 :])  # not of all, since a second turn may nearly repeat the first
    widest = min(_WIDEST_WEDGE_RAD, 1 / (_LONGEST_KEPT_CRACK * max(voxels, 1)))
    for gap, limit in (_gaps(angles, np.pi)[-1], widest), (faced_gaps[-1], _FACED_WEDGE_RATIO * widest):
        if round(gap - step - max(limit, _ONE_VIEW * step), _SAME_ANGLE_DECIMALS - 1) > 0:
            return float(np.degrees(gap - step))
    return 0


def _gaps(angles: Array, period: float) -> Array:
    """Between the distinct angles within one period, from the narrowest to the widest."""
    distinct = np.unique(np.mod(angles, period).round(_SAME_ANGLE_DECIMALS))
    return np.sort(np.diff(distinct, append=distinct[0] + period))
