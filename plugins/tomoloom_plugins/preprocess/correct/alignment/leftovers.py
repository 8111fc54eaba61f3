"""Doubts about what shifts cannot mend. They can take up its signs, and later checks would then miss it.

Each doubt comes from a trial: the scan is fitted again, as if the part had turned a little otherwise.
"""

from dataclasses import replace

import numpy as np

from tomoloom import Array, Doubt
from tomoloom_plugins.preprocess.correct.alignment.fitting import Freedom, fitted
from tomoloom_plugins.preprocess.correct.alignment.matching import Matching
from tomoloom_plugins.preprocess.pose import Pose

# These were set on seeds under 100 of tests/support/lab.py.
_TRIAL_PIXELS = 1  # by which a trial moves the field's rim, at the scan's ends
_FARTHER = 3  # times as far goes a second trial, if the first one helps at all
_TRIAL_ROUNDS = 3
_LEAST_GAIN = 0.02  # of the mismatch
_LEAST_GAIN_AFTER_MOTION = 0.01
_LEAST_TIPPING_GAIN = 0.04  # its trials are interpolated once more, which lowers the mismatch a little

_WRONG_ANGLES = (
    "The views fit better if the part turned {} than the angles say, so no one object fits the data."
    " Check the angles, and whether the part can twist in its holder."
)
_TIPPED = "The part tipped during the scan. That cannot be corrected, and blurs small defects away. Hold it firmly."


def leftover_doubts(matching: Matching, pose: Pose, free: set[Freedom]) -> dict[str, Doubt]:
    """At most one. The pose has what was kept, for the views of the matching."""
    geometry = matching.geometry
    outlier = matching.compared(pose).outlier
    nudges = np.linspace(-1, 1, len(pose.shifts)) * _TRIAL_PIXELS / (geometry.columns / 2)

    def mismatch_of(trial: Matching) -> float:
        return fitted(trial, pose, free, outlier, _TRIAL_ROUNDS).comparison.mismatch

    as_stated = mismatch_of(matching)
    least_gain = _LEAST_GAIN_AFTER_MOTION if pose.shifts.any() else _LEAST_GAIN
    rising = np.sign(np.diff(np.unwrap(geometry.angles)).sum())
    for how, sign in (("farther", rising), ("less far", -rising)):
        near = mismatch_of(_turned(matching, sign * nudges))
        far = mismatch_of(_turned(matching, _FARTHER * sign * nudges)) if near < as_stated else np.inf
        if min(near, far) < (1 - least_gain) * as_stated:
            return {"inconsistent": Doubt(_WRONG_ANGLES.format(how), "scan")}
    if "up" in free:
        seen_from = (np.cos(geometry.angles), np.sin(geometry.angles))
        trials = (_tipped(matching, sign * nudges * share) for share in seen_from for sign in (1, -1))
        if min(map(mismatch_of, trials)) < (1 - _LEAST_TIPPING_GAIN) * as_stated:
            return {"motion": Doubt(_TIPPED, "scan")}
    return {}


def _turned(matching: Matching, angles: Array) -> Matching:
    """Each view's geometry, about the axis."""

    def turn(vectors: Array) -> Array:
        level = (vectors[:, 0] + 1j * vectors[:, 1]) * np.exp(1j * angles)
        return np.c_[level.real, level.imag, vectors[:, 2]]

    stated = matching.geometry
    geometry = replace(stated, source=turn(stated.source), detector=turn(stated.detector), u=turn(stated.u))
    return Matching(replace(matching.scan, geometry=geometry))


def _tipped(matching: Matching, rolls: Array) -> Matching:
    """Each view, in its own plane."""
    return Matching(matching.posed(Pose(np.zeros((len(rolls), 2)), roll=rolls[:, None])))
