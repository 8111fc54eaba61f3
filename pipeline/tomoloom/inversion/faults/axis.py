"""Finds how the axis stands, from how the sums of the rows change as the object turns.

Turning moves a point sideways by an amount that depends on its depth, which a view does not show. A row's sum M0 does
not feel that. The point also moves up or down, by an amount that depends only on where it is seen. With the row's first
moment M1 about the axis, its height v and the source's distance D, all in pixels, the sums follow

    dM0/dangle = (M1 - v dM1/dv) / D + sin(lean) dM1/dv + roll d2M1/(dv dangle) - drift dM0/dv.

The lean is toward the source, the roll lies within the detector's plane, and the drift is along the axis.
"""

from dataclasses import dataclass

import numpy as np

from tomoloom.base.types import Array
from tomoloom.inversion.faults.runs import Run
from tomoloom.operators.circular import is_whole_turn, source_distance
from tomoloom.operators.geometry import Geometry
from tomoloom.plugin.facts import Doubt

# benchmarks/scan_doubts.py measures what these limits find, and how often they doubt an ordinary scan.
_LEAST_PIXELS = 16  # along each side of the detector
_LEAST_STEPS = 16
_WIDEST_STEP_RAD = np.radians(13)
_LEAST_BLUR_PIXELS = 2
_BLUR_SHARE = 0.01  # of the detector's shorter side
_ROUNDING = 1e-3  # of a profile's edges; a smaller change is none
_HORIZONTAL_RATIO = 4  # the rows' sums change this many times as much as the columns', in variance
_LEAST_LEAN_DEG = 4
_LEAST_WEIGHTED_LEAN_DEG = 2  # times the size of the change that it explains, over that of the change that is left
_LEAST_WEIGHTED_LEAN_SHORT_DEG = 3  # without opposite views, beam hardening can pass for a lean
_SUDDEN_PIXELS = 0.45  # a step this large between two views is motion,
_SUDDEN_SHARE = 0.5  # if it explains this share of their difference
_SLIP_SHARE = 0.5  # of all differences between views

# For the roll.
_FULL_ROW = 0.2  # of the largest sum
_CLEAR_EDGE = 0.05  # in line integral
_LEAST_ROLL_PIXELS = 2  # by which it moves the axis at the object's ends
_MOST_SCATTER = 0.2  # of the rows' centers about their line, as a share of that
_ERROR_PER_CHANGE = 2.5  # of a row's center in half a turn, in detector widths, if its sum changes by all of itself


@dataclass(frozen=True)
class _Fit:
    lean_deg: float
    """It is 0 unless it is clear."""
    unexplained: float
    """The variance of the change that the fit leaves."""
    unexplained_motion: float
    """The same as a motion across the lines, in pixels squared."""
    is_steady: bool
    """Whether the fit leaves only noise."""
    slips: bool
    """Whether it leaves one step that is far larger than the others."""


def axis_doubts(runs: list[Run], geometry: Geometry) -> dict[str, Doubt]:
    """Whether the axis is horizontal, or leans toward the source."""
    steps = np.abs(np.concatenate([np.diff(run.angles) for run in runs]))
    is_smooth = len(steps) >= _LEAST_STEPS and steps.max() <= _WIDEST_STEP_RAD
    if not (geometry.is_circular and is_smooth and min(geometry.rows, geometry.columns) >= _LEAST_PIXELS):
        return {}
    axis_rows, axis_columns = geometry.project(np.zeros((1, 3)))
    rows = _fit([(run.angles, run.by_row, run.row_moments) for run in runs], axis_rows.mean(), geometry)
    columns = _fit([(run.angles, run.by_column, run.column_moments) for run in runs], axis_columns.mean(), geometry)

    # The noise of a sum grows with the pixels in it.
    changes_more = rows.unexplained / geometry.columns > _HORIZONTAL_RATIO * columns.unexplained / geometry.rows
    moves_more = rows.unexplained_motion > _HORIZONTAL_RATIO * columns.unexplained_motion
    only_rows_change = columns.is_steady  # a long rod has no edges that could move
    if changes_more and (moves_more or only_rows_change) and not (rows.slips or rows.is_steady):
        text = "The axis is horizontal: the object turns about the images' rows. Transpose the images and their flats."
        return {"horizontal_axis": Doubt(text, "scan")}
    height, width = geometry.pixel_at_axis_mm
    lean_deg = abs(rows.lean_deg) * height / width
    if lean_deg >= _LEAST_LEAN_DEG:
        text = (
            f"The axis leans toward the source by about {lean_deg:.0f} degrees, as in laminography, but the geometry"
            " has it upright. Or else the beam or the source's height is not as stated."
        )
        return {"leaning_axis": Doubt(text, "scan")}
    return {}


def _fit(runs: list[tuple[Array, Array, Array]], middle: float, geometry: Geometry) -> _Fit:
    """The formula's integral over each run of angles, sums and moments, by least squares."""
    from scipy.ndimage import gaussian_filter1d

    angles, sums, moments = zip(*runs, strict=True)
    size = sums[0].shape[1]
    # It is the same for the rows and for the columns, or else the shorter side would seem to change more.
    blur = max(_LEAST_BLUR_PIXELS, _BLUR_SHARE * min(geometry.rows, geometry.columns))
    inner = slice(round(2 * blur), size - round(2 * blur))
    heights = np.arange(size) - middle if geometry.beam == "cone" else np.zeros(size)

    def derivative(profiles: Array, order: int) -> Array:
        return gaussian_filter1d(profiles, blur, axis=1, order=order, mode="nearest")[:, inner]

    # One more derivative along v leaves the edges, which beam hardening makes fainter but does not move.
    terms = []
    mean_moment = np.concatenate(moments).mean(axis=0)  # it comes from a wrong center, or a fixture that is cut off
    for angle, M0, M1 in runs:
        integral = _integral(M1 - mean_moment, angle)
        by_cone = (integral - heights * np.gradient(integral, axis=1)) / source_distance(geometry)
        by_causes = [derivative(profiles, 2) for profiles in (integral, M1, _integral(M0, angle))]
        terms.append(np.stack([derivative(M0 - by_cone, 1), *by_causes], axis=-1))
    steady = _without_trends(angles, terms).reshape(-1, 4)
    change = steady[:, 0]
    causes = steady[:, 1:]
    inverse = np.linalg.pinv(causes.T @ causes)
    fitted = inverse @ (causes.T @ change)

    edges = derivative(np.concatenate(sums), 1)
    slopes = np.gradient(edges, axis=1)
    left = (change - causes @ fitted).reshape(edges.shape)
    unexplained = float(np.mean(left**2) + _ROUNDING**2 * np.mean(edges**2)) + 1e-30
    explained = fitted[0] ** 2 / (inverse[0, 0] + 1e-30) / len(change)
    lean_deg = float(np.degrees(np.arcsin(np.clip(fitted[0], -1, 1))))
    least = _LEAST_WEIGHTED_LEAN_DEG if is_whole_turn(geometry.angles) else _LEAST_WEIGHTED_LEAN_SHORT_DEG
    is_clear = abs(lean_deg) * np.sqrt(explained / unexplained) > least

    is_in_run = np.ones(len(left) - 1, bool)
    is_in_run[np.cumsum([len(angle) for angle in angles])[:-1] - 1] = False
    differences = np.diff(left, axis=0)[is_in_run]
    squares = np.mean(differences**2, axis=1)
    is_sudden = _is_sudden(differences, (slopes[1:] + slopes[:-1])[is_in_run] / 2)
    return _Fit(
        lean_deg=lean_deg if is_clear and not is_sudden.any() else 0,
        unexplained=unexplained,
        unexplained_motion=unexplained / float(np.mean(slopes**2) + 1e-30),
        is_steady=bool(np.mean(left**2) <= squares.mean()),  # noise gives half of that
        slips=bool(squares[is_sudden].max(initial=0) > _SLIP_SHARE * squares.sum()),
    )


def _integral(values: Array, angles: Array) -> Array:
    """From the first angle to each, by the trapezoid rule. Importing SciPy's takes longer than all of this."""
    areas = (values[1:] + values[:-1]) / 2 * np.diff(angles)[:, None]
    return np.cumulative_sum(areas, axis=0, include_initial=True)


def _without_trends(angles: tuple[Array, ...], terms: list[Array]) -> Array:
    """All runs together, less each run's mean, and less what rises evenly with the angle."""
    turned = np.concatenate([angle - angle.mean() for angle in angles])
    centered = np.concatenate([term - term.mean(axis=0) for term in terms])
    rates = np.tensordot(turned, centered, 1) / max(turned @ turned, 1e-30)
    return centered - np.multiply.outer(turned, rates)


def _is_sudden(differences: Array, slopes: Array) -> Array:
    """Which differences between views are a step of the whole shadow. A part that slips can look like a lean."""
    products = np.sum(differences * slopes, axis=1)
    steps = products / (np.sum(slopes**2, axis=1) + 1e-30)
    return (np.abs(steps) > _SUDDEN_PIXELS) & (steps * products > _SUDDEN_SHARE * np.sum(differences**2, axis=1))


def roll_doubts(runs: list[Run], geometry: Geometry) -> dict[str, Doubt]:
    """Whether the axis leans sideways. In each row, the centroid swings about the axis."""
    sample = Run.joined(runs)
    sums = sample.by_row.mean(axis=0)
    is_whole = sample.edges.mean(axis=0).max(axis=1) < _CLEAR_EDGE
    rows = np.flatnonzero(is_whole & (sums > _FULL_ROW * np.abs(sums).max()))
    if not geometry.is_circular or len(rows) < _LEAST_PIXELS or len(sample.angles) < _LEAST_STEPS:
        return {}
    sines = np.c_[np.ones(len(sample.angles)), np.cos(sample.angles), np.sin(sample.angles)]
    centers = np.linalg.lstsq(sines, sample.row_moments[:, rows])[0][0] / sums[rows]

    half = len(rows) // 2
    slope = np.median((centers[half:][:half] - centers[:half]) / (rows[half:][:half] - rows[:half]))
    at_ends = abs(slope) * np.ptp(rows) / 2
    off_line = centers - slope * rows
    error = np.median(np.abs(off_line - np.median(off_line))) / _MOST_SCATTER
    if not is_whole_turn(geometry.angles):  # only opposite views cancel what beam hardening does to a centroid
        error += _ERROR_PER_CHANGE * geometry.columns * np.median(sample.by_row[:, rows].std(axis=0) / sums[rows])
    height, width = geometry.pixel_at_axis_mm
    if at_ends < max(_LEAST_ROLL_PIXELS * max(geometry.grid.voxel_mm[2] / width, 1), error):
        return {}
    roll_deg = np.degrees(np.arctan(abs(slope) * width / height))
    text = f"The axis leans sideways by about {roll_deg:.1f} degrees. `find_center` can set it upright."
    return {"rolled_axis": Doubt(text, "scan")}
