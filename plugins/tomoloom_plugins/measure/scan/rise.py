"""Finds a drift along the axis in a scan of under a whole turn, from the sums of the rows.

Unless the beam is a cone, turning leaves each row's sum as it is. In a cone the sums M0 follow the rows' first moments
M1, as dM0/dangle = (M1 - v dM1/dv) / D, with the height v above the source and its distance D from the axis.
"""

from typing import Any

import numpy as np

from tomoloom import Array, Geometry
from tomoloom.operators import source_distance, source_row
from tomoloom_plugins.measure.scan.shifts import LEAST_BLUR, LEAST_PIXELS, edges_of, shifts_between, significant

# benchmarks/scan_doubts.py measures what these limits find, and how often they doubt an ordinary scan.
_CONE_ERROR = 0.3  # of what the cone changes; beam hardening makes the moments that unsure
_USUAL_TILT_RAD = np.radians(1)  # a lean or a roll this large moves the rows' edges too


def rise_in(runs: list[Any], geometry: Geometry) -> float:
    """From the first view to the last, in rows. It is 0 unless it is clear. `runs` are those of a `ScanSample`."""
    if geometry.rows < LEAST_PIXELS:
        return 0
    if geometry.beam != "cone":
        return _shift(runs[0].by_row[0], runs[-1].by_row[-1])
    angles, sums, moments = (
        np.concatenate([getattr(run, name) for run in runs]) for name in ("angles", "by_row", "row_moments")
    )
    angles = np.unwrap(angles)
    turned = np.abs(angles - angles[0])
    opposite = int(np.abs(turned - np.pi).argmin())  # only that view is hardened as the first one is
    if not opposite:
        return 0
    integral = np.trapezoid(moments[: opposite + 1], angles[: opposite + 1], axis=0)
    by_lean = np.gradient(integral)
    by_roll = np.gradient(moments[opposite] - moments[0])
    heights = np.arange(geometry.rows) - source_row(geometry)
    by_cone = (integral - heights * by_lean) / source_distance(geometry)

    rise = _shift(sums[0], sums[opposite] - by_cone)
    unsure = _CONE_ERROR * _size(by_cone) + _USUAL_TILT_RAD * np.hypot(_size(by_lean), _size(by_roll))
    if abs(rise) * _size(np.gradient(sums[0])) <= unsure:
        return 0
    return rise * turned.max() / turned[opposite]


def _shift(first: Array, second: Array) -> float:
    shift = shifts_between(edges_of(first[None], LEAST_BLUR), edges_of(second[None], LEAST_BLUR), LEAST_BLUR)
    return float(significant(shift.pixels, shift.errors)[0])


def _size(change: Array) -> float:
    """Of a change to a profile, by its edges."""
    return float(np.linalg.norm(edges_of(change, LEAST_BLUR)))
