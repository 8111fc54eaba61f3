"""Splits the views' shifts into drift and jitter, and finds them for the views that a coarse scan skips."""

from dataclasses import replace

import numpy as np

from tomoloom import Array, Geometry
from tomoloom.operators import TURN
from tomoloom_plugins.preprocess.correct.alignment.edges import NO_OUTLIERS
from tomoloom_plugins.preprocess.correct.alignment.fitting import view_steps
from tomoloom_plugins.preprocess.correct.alignment.matching import Matching, compared_with, solid_image
from tomoloom_plugins.preprocess.correct.alignment.pose import Pose
from tomoloom_plugins.preprocess.correct.coarse import binned_views

# Plain choices.
_LEAST_DEGREE = 4  # of the polynomial in time that a drift follows,
_DEGREES_PER_TURN = 4  # and more for each turn, since the shadow of a straight path swings
_LEAST_VIEWS_PER_DEGREE = 4
_MOST_ROUNDS = 10
_SETTLED_PIXELS = 0.02


def drift_in(shifts: Array, numbers: Array, geometry: Geometry) -> Array:
    """The slow part of the shifts of the views with these numbers, for all views of the geometry."""
    turns = abs(np.diff(np.unwrap(geometry.angles)).sum()) / TURN
    degree = min(_LEAST_DEGREE + round(_DEGREES_PER_TURN * min(turns, 3)), len(numbers) // _LEAST_VIEWS_PER_DEGREE)
    terms = np.polynomial.legendre.legvander(np.linspace(-1, 1, geometry.shape[0]), degree)
    return terms @ np.linalg.lstsq(terms[numbers], shifts)[0]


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
