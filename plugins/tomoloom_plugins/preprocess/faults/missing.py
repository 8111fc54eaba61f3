"""Whether a scan can do without its dark and blank views."""

import numpy as np

from tomoloom import Array, Doubt, Facts, Geometry, Note, Value
from tomoloom.operators import is_whole_turn, missing_wedge_deg
from tomoloom_plugins.preprocess.faults.views import Faults

# benchmarks/detector.py measures what the loss of so many views does to the image.
_MOST_MISSING = 0.15  # of the angles
_LEAST_LEFT = 0.5  # of the views; with fewer, later steps would fail for the lack of views, and not name its cause
_SAME_ANGLE_RAD = 1e-4
_CLOSING_STEPS = 1.5  # the last view of a whole turn is within so many steps of the first
_BESIDE_VIEWS = 4


def left_out(faults: Faults, profiles: Array, geometry: Geometry) -> tuple[Array, Facts]:
    """A mask of the views to leave out, and what is then to be said of the scan."""
    is_out = faults.is_dark | faults.is_blank
    facts: Facts = {**faults.doubts}
    if not is_out.any() or is_out.mean() > 1 - _LEAST_LEFT:
        return np.zeros_like(is_out), facts

    turned = np.unwrap(geometry.angles)
    is_lost = is_out & ~np.isin(_rounded(turned), _rounded(turned[~is_out]))
    obstacle = _too_many(is_lost, turned, geometry.columns)
    obstacle = obstacle or _may_have_no_angle(faults.is_blank & is_lost, profiles, turned)
    for name in faults.doubts.keys() & {"dark_views", "blank_views"}:
        text = f"{faults.doubts[name].text} They were left out"
        del facts[name]
        if obstacle:
            facts[name] = Doubt(f"{text}, {obstacle}.", "scan")
        else:
            facts[f"{name}_left_out"] = Note(f"{text}.")
    return is_out, facts | {"views_left_out": Value(int(is_out.sum()))}


def _rounded(angles: Array) -> Array:
    return np.round(angles / _SAME_ANGLE_RAD)


def _too_many(is_lost: Array, angles: Array, columns: int) -> str:
    if is_lost.mean() > _MOST_MISSING:
        return f"but {is_lost.mean():.0%} of the scan is then missing"
    if is_lost.any() and (wedge_deg := missing_wedge_deg(angles[~is_lost], columns)):
        return f"but a wedge of {wedge_deg:.2g} degrees is then missing, which leaves streaks and can hide a crack"
    return ""


def _may_have_no_angle(is_blank: Array, profiles: Array, angles: Array) -> str:
    """Flats before or after the scan take no part in its turn. If the angles count them, all are wrong.

    A whole turn tells: without the flats, its last view then leads to its first as to any next one.
    """
    if not (is_blank[0] or is_blank[-1]):
        return ""
    shown = np.flatnonzero(~is_blank)
    views = profiles[shown[0] : shown[-1] + 1]
    steps = np.diff(views, axis=0).std(axis=1)
    step = max(steps[:_BESIDE_VIEWS].mean(), steps[-_BESIDE_VIEWS:].mean())
    if is_whole_turn(angles) and np.std(views[-1] - views[0]) > _CLOSING_STEPS * step:
        return ""
    return "but if they are flats, the angles should not count them: read the scan without them"
