"""Splits the views' shifts into drift and jitter, and finds them for the views that a coarse scan skips."""

from dataclasses import replace

import numpy as np
from numpy.polynomial.legendre import legvander

from tomoloom import Array
from tomoloom.operators import TURN
from tomoloom_plugins.preprocess.correct.alignment.edges import NO_OUTLIERS
from tomoloom_plugins.preprocess.correct.alignment.fitting import view_steps
from tomoloom_plugins.preprocess.correct.alignment.matching import Matching, compared_with, solid_image
from tomoloom_plugins.preprocess.correct.coarse import CoarseScan, binned_views
from tomoloom_plugins.preprocess.pose import ACROSS, UP, Pose

# Plain choices.
_LEAST_DEGREE = 4  # of the polynomial in time that a drift follows,
_DEGREES_PER_TURN = 4  # and more for each turn, since the shadow of a straight path swings
_MOST_TURNS = 3
_PATH_DEGREES = (1, 2)  # of the simpler paths. One is taken if it differs from that polynomial
_SIMPLER_PIXELS = 0.05  # by less than so many coarse pixels,
_SIMPLER_SHARE = 0.25  # and less than this share of the drift
_ALIKE_TERMS = 1e-3
_LEAST_VIEWS_PER_DEGREE = 4
_MOST_ROUNDS = 10
_SETTLED_PIXELS = 0.02


def drift_in(shifts: Array, scan: CoarseScan) -> Array:
    """The slow part of a coarse scan's shifts, for all views.

    It is the shadow of the simplest path that fits, since that follows the errors of the fit least.
    """
    angles = scan.whole.geometry.angles
    times = np.linspace(-1, 1, len(angles))
    turns = min(abs(np.diff(np.unwrap(angles)).sum()) / TURN, _MOST_TURNS)
    most = min(_LEAST_DEGREE + round(_DEGREES_PER_TURN * turns), len(shifts) // _LEAST_VIEWS_PER_DEGREE)

    def fitted_by(terms: Array, direction: int) -> Array:
        return terms @ np.linalg.lstsq(terms[scan.numbers], shifts[:, direction], rcond=_ALIKE_TERMS)[0]

    drift = np.empty((len(angles), 2))
    steady = np.ones_like(angles)
    for direction, seen in ((UP, [steady]), (ACROSS, [steady, np.cos(angles), np.sin(angles)])):
        drift[:, direction] = free = fitted_by(legvander(times, most), direction)
        tolerance = min(_SIMPLER_PIXELS * scan.geometry.pixel_at_axis_mm[direction], _SIMPLER_SHARE * free.std())
        for degree in _PATH_DEGREES:
            simple = fitted_by(np.hstack([share[:, None] * legvander(times, degree) for share in seen]), direction)
            if np.std(simple - free) < tolerance:
                drift[:, direction] = simple
                break
    return drift


def with_skipped_views(matching: Matching, pose: Pose, guess: Array, directions: list[int], outlier: float) -> Array:
    """The shifts of all views. Those that were skipped start from the guess, and are matched to the others' image."""
    scan = matching.scan
    shifts = guess.copy()
    shifts[scan.numbers] = pose.shifts
    step = int(scan.numbers[1])
    if step == 1:
        return shifts
    image = solid_image(matching.posed(pose))
    for first in range(1, step):
        numbers = np.arange(first, len(shifts), step)
        geometry = replace(scan.whole.geometry.views(numbers).binned(*scan.factors), grid=scan.geometry.grid)
        others = Matching.of(replace(scan, data=binned_views(scan.whole, numbers, scan.factors), geometry=geometry))
        model = others.posed(replace(pose, shifts=shifts[numbers])).projected(image)
        for tolerated in (NO_OUTLIERS, outlier):
            for _ in range(_MOST_ROUNDS):
                posed = others.posed(replace(pose, shifts=shifts[numbers]))
                steps = view_steps(compared_with(posed, model, tolerated), directions)
                shifts[numbers] += steps * geometry.pixel_at_axis_mm
                if np.abs(steps).max() < _SETTLED_PIXELS:
                    break
    return shifts
