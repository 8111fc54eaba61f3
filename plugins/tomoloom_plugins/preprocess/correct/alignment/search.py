"""Fits all that may be wrong with a scan's geometry, from a very coarse copy to a finer one."""

from collections.abc import Collection
from dataclasses import replace
from typing import Literal

import numpy as np

from tomoloom import Doubt, Geometry
from tomoloom.operators import TURN, is_whole_turn, view_shares
from tomoloom_plugins.preprocess.correct.alignment.choice import Alignment, Choice, Limits
from tomoloom_plugins.preprocess.correct.alignment.edges import FEW_ROWS, NO_OUTLIERS
from tomoloom_plugins.preprocess.correct.alignment.fitting import Freedom, fitted
from tomoloom_plugins.preprocess.correct.alignment.lean import with_lean
from tomoloom_plugins.preprocess.correct.alignment.leftovers import leftover_doubts
from tomoloom_plugins.preprocess.correct.alignment.matching import Matching
from tomoloom_plugins.preprocess.correct.coarse import CoarseScan
from tomoloom_plugins.preprocess.pose import ACROSS, UP, Pose

Fault = Literal["axis", "motion"]

# These were set on seeds under 100 of tests/support/lab.py and benchmarks/lot. benchmarks/alignment.py measures them.
_LEAST_COLUMNS = 28  # of any copy that is fitted,
_ENOUGH_COLUMNS = 48  # and of one that can show a lean, or that the scan is sound
_MOST_COLUMNS_PER_VIEW = 3  # of half a turn; with fewer views, an image explains each wherever it lies
_LEAST_SHORT_SIDE = 0.35  # of the detector
_MOST_ERROR_PIXELS = 0.5  # with a larger standard error, the part has nothing that would show it move up

_DIRECTIONS: dict[Freedom, int] = {"up": UP, "across": ACROSS}


def copies_to_fit(scan: CoarseScan) -> list[CoarseScan]:
    """The coarsest first. There are none if the scan is too small, or has too few views."""
    copies = [scan]
    while copies[0].geometry.columns >= 2 * _LEAST_COLUMNS:
        copies.insert(0, copies[0].halved())
    _, _, arc = view_shares(scan.geometry.angles, TURN)
    most_columns = _MOST_COLUMNS_PER_VIEW * len(scan.numbers) * np.pi / arc
    return [copy for copy in copies if _LEAST_COLUMNS <= copy.geometry.columns <= most_columns]


def aligned(
    copies: list[CoarseScan], faults: Collection[Fault], is_truncated: bool
) -> tuple[Alignment, dict[str, Doubt]]:
    """Their center must be right to a few pixels of the first."""
    finest = copies[-1]
    limits = Limits(finest, is_truncated)
    open_questions = _freedoms(finest.geometry, faults)
    is_short = not is_whole_turn(finest.geometry.angles)
    if is_truncated and is_short:
        open_questions.discard("roll")
    if is_truncated:
        open_questions.discard("center")
    pose = Pose(np.zeros((len(finest.numbers), 2)))
    has_sought_lean = is_truncated
    for copy in copies:
        matching = Matching.of(copy)
        is_enough = _is_enough(copy, finest)
        free = open_questions & (_freedoms(copy.geometry, faults) | {"center"})
        outlier = NO_OUTLIERS if copy is copies[0] else matching.compared(pose).outlier
        fit = fitted(matching, pose, free, outlier)
        if "up" in free and fit.comparison.errors[UP] > _MOST_ERROR_PIXELS:
            free.remove("up")
            fit = fitted(matching, replace(pose, shifts=pose.shifts * [0, 1]), free, outlier)
            if is_enough:  # a finer copy has more noise, which would pass for something to go by
                open_questions.remove("up")
        pose = fit.pose
        refines_lean = pose.lean and copy is finest and is_short  # it is less sure there
        if is_enough and "roll" in free and (refines_lean or not has_sought_lean):
            pose = _leaning(matching, pose, free, outlier, limits)
            has_sought_lean = True
        if is_enough and free == open_questions and limits.is_sound(pose):
            break
    errors_mm = fit.comparison.errors * matching.geometry.pixel_at_axis_mm
    alignment = Choice(matching, pose, outlier, limits).alignment(errors_mm, free)
    if is_truncated:  # it has a doubt already
        return alignment, {}

    kept = replace(alignment.pose, shifts=alignment.pose.shifts[finest.numbers])
    smallest = next(copy for copy in copies if _is_enough(copy, finest))
    free = _freedoms(smallest.geometry, faults) & open_questions
    return alignment, leftover_doubts(Matching.of(smallest), kept, free)


def _is_enough(copy: CoarseScan, finest: CoarseScan) -> bool:
    return copy.geometry.columns >= _ENOUGH_COLUMNS or copy is finest


def _freedoms(geometry: Geometry, faults: Collection[Fault]) -> set[Freedom]:
    """Beside an offset detector's narrow overlap, an image explains the views about any center."""
    short_side = min(geometry.center, geometry.columns - 1 - geometry.center)
    free: set[Freedom] = {"center"} if short_side > _LEAST_SHORT_SIDE * geometry.columns else set()
    if "axis" in faults and geometry.rows >= FEW_ROWS and geometry.beam != "fan":
        free.add("roll")
    if "motion" in faults:
        free.add("across")
        if geometry.rows >= FEW_ROWS:
            free.add("up")
    return free


def _leaning(matching: Matching, pose: Pose, free: set[Freedom], outlier: float, limits: Limits) -> Pose:
    """Shifts that are too small to be motion are not let take up the signs of a lean."""
    has_moved = limits.has_moved(pose)
    still = {name for name, direction in _DIRECTIONS.items() if not has_moved[direction]}
    found = with_lean(matching, replace(pose, shifts=pose.shifts * has_moved), free - still, outlier)
    return found if abs(found.lean) > limits.lean else pose
