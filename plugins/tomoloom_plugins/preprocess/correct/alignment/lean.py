"""Finds the lean, from what no image at all can explain.

A cone beam's reconstruction is not exact, and its errors change with the lean as much as the true signs of a lean do.
So the views, and the change that a lean would make to them, are each reconstructed and reprojected until little is left
that an image could take up. At the right lean, the two rests are unrelated (Kaufman's variable projection, 1975).
"""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from tomoloom import Array
from tomoloom_plugins.preprocess.correct.alignment.edges import compared_pixels
from tomoloom_plugins.preprocess.correct.alignment.fitting import Freedom, fitted
from tomoloom_plugins.preprocess.correct.alignment.matching import Matching
from tomoloom_plugins.preprocess.correct.coarse import CoarseScan
from tomoloom_plugins.preprocess.pose import Pose, leaned

# These were set on seeds under 100 of benchmarks/lot. benchmarks/alignment.py measures what they give.
_REST_ROUNDS = 3
_MOST_TRIALS = 6
_REFITTING_ROUNDS = 4
_SETTLED_RAD = np.radians(0.03)
_LEAST_LEAN_RAD = np.radians(0.15)
_FIRST_STEP_RAD = np.radians(0.3)
_LONGEST_STEP_RAD = np.radians(2)
_LEAST_GAIN = 0.05  # of the squared rest, for the least lean; a larger one is no error of the fit, and needs less

_NUDGE_RAD = 0.005
_MOST_LEAN_RAD = np.radians(4)  # from here on, too much goes unmeasured, and the doubt `leaning_axis` says so


def with_lean(matching: Matching, pose: Pose, free: Collection[Freedom], outlier: float) -> Pose:
    """By the secant method, with what is `free` fitted anew for each trial.

    A pose without a lean gets one only if that leaves clearly less unexplained.
    """
    exact = Matching(replace(matching.scan, is_exact=True))
    change = _corners_of_rest(_per_lean(exact, pose), exact.posed(pose))
    first_rest = rest = _rest_in(exact, pose)
    local = np.mean(rest**2, axis=0)
    weights = 1 / (local + local.mean() + 1e-30)  # a level face that the cone blurs counts for less
    change *= weights

    trial = pose
    overlap = float(np.vdot(rest, change))
    step = np.copysign(_FIRST_STEP_RAD, overlap)
    for _ in range(_MOST_TRIALS):
        trial = fitted(matching, replace(trial, lean=trial.lean + step), free, outlier, _REFITTING_ROUNDS).pose
        rest = _rest_in(exact, trial)
        before = overlap
        overlap = float(np.vdot(rest, change))
        fall = (before - overlap) / step
        if fall <= 0 or abs(trial.lean) > _MOST_LEAN_RAD:
            return pose
        step = np.clip(overlap / fall, -_LONGEST_STEP_RAD, _LONGEST_STEP_RAD)
        if abs(trial.lean + step) < _LEAST_LEAN_RAD / 2:
            return pose
        if abs(step) < _SETTLED_RAD:
            break

    was, left = (np.vdot(values * weights, values) for values in (first_rest, rest))
    size = abs(trial.lean) / _LEAST_LEAN_RAD
    is_clear = size > 1 and (pose.lean or left < (1 - _LEAST_GAIN / size**2) * was)
    return replace(trial, lean=float(trial.lean + step)) if is_clear else pose


def _rest_in(matching: Matching, pose: Pose) -> Array:
    posed = matching.posed(pose)
    return _corners_of_rest(posed.data, posed)


def _corners_of_rest(views: Array, scan: CoarseScan) -> Array:
    """The mixed derivative of what no image explains, less all that does not turn. It uses up the views."""
    for _ in range(_REST_ROUNDS):
        views -= scan.projected(scan.reconstructed(views))
    rows, columns = compared_pixels(scan.geometry)
    upward = views[:, rows + 1] - views[:, rows - 1]
    corners = upward[:, :, columns + 1] - upward[:, :, columns - 1]
    return corners - corners.mean(axis=0)


def _per_lean(matching: Matching, pose: Pose) -> Array:
    """How the reprojection changes as the lean rises."""
    posed = matching.posed(pose)

    def projected(nudge: float) -> Array:
        return replace(posed, geometry=leaned(matching.geometry, pose.lean + nudge)).projected(posed.image)

    return projected(_NUDGE_RAD) - projected(-_NUDGE_RAD)
