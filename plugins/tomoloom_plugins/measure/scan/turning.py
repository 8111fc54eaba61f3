"""Finds angles that are not those by which the part turned, from the views that mirror each other, or all alike."""

import numpy as np

from tomoloom_plugins.measure.scan.facing import Facing
from tomoloom_plugins.measure.scan.shifts import LEAST_BLUR, edges_of, noise_variance, shifts_between

# benchmarks/scan_doubts.py measures what these limits find, and how often they doubt an ordinary scan.
_PAIRS = 12  # of views, that are compared in each trial
_TRIALS = 24  # on each side of half a turn
_LEAST_STEPS = 2  # of the angles, by which a trial differs from half a turn,
_LEAST_RIM_PIXELS = 4  # and it moves the field's rim at least so far
_MOST_ERROR_RAD = 0.6 * np.pi  # a stage that turned twice as far is off by half of half a turn
_BETTER = 0.4  # of the unlikeness at half a turn
_LEAST_UNLIKENESS = 0.001  # which interpolation leaves

# For a stage that did not turn.
_STILL_OVER_NOISE = 1.5  # in variance
_PATTERN_OVER_NOISE = 10  # in variance; a flat's own noise, and uneven gains, are the same in all views
LEAST_TURNING = 1e-6
"""Of the edges' variance. What changes less than this from view to view is rounding."""


def true_half_turn(bands: list[Facing]) -> float | None:
    """The stated angle after which the views mirror each other, if it clearly fits better than half a turn does."""
    if not bands:
        return None
    first, last = bands[0].directions
    step = bands[0].rays.step
    stated = min(np.pi, last - first)
    if stated < np.pi - _LEAST_STEPS * step:
        return None
    least_rad = max(_LEAST_STEPS * step, _LEAST_RIM_PIXELS / bands[0].offsets[-1])
    steps = np.unique(np.round(np.geomspace(least_rad, _MOST_ERROR_RAD, _TRIALS) / step))
    trials = stated + step * np.r_[-steps, steps]  # whole steps, so that all are interpolated alike
    trials = trials[trials <= last - first]

    def unlikeness(lag: float) -> float:
        """In the band that has the least."""
        directions = np.linspace(first, min(last - lag, first + np.pi), _PAIRS)
        pairs = ((band.front(directions, LEAST_BLUR), band.back(directions + lag, LEAST_BLUR)) for band in bands)
        return min(1 - shifts_between(*pair, LEAST_BLUR).likeness.mean() for pair in pairs) + _LEAST_UNLIKENESS

    best = min(trials, key=unlikeness)
    return float(best) if unlikeness(best) < _BETTER * unlikeness(stated) else None


def asymmetry_without_turning(bands: list[Facing]) -> float:
    """One less the correlation of the shadow with its mirror image, if only noise changes from view to view.

    An object that looks the same from all sides is round, so its shadow is symmetric. Or else it did not turn.
    """
    asymmetries = [0.0]
    for band in bands:
        edges = edges_of(band.measured, LEAST_BLUR)
        noise = noise_variance(edges)
        if edges.var(axis=0).mean() > _STILL_OVER_NOISE * noise + LEAST_TURNING * np.mean(edges**2):
            return 0
        shadow = edges.mean(axis=0, keepdims=True)
        asymmetry = 1 - float(shifts_between(shadow, -shadow[:, ::-1], LEAST_BLUR).likeness[0])
        if asymmetry * np.mean(shadow**2) > _PATTERN_OVER_NOISE * noise:
            asymmetries.append(asymmetry)
    return max(asymmetries)
