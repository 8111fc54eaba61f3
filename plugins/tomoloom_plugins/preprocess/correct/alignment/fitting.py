"""Finds the pose in which the views match their reprojection.

Each round reconstructs, reprojects, and takes a Gauss-Newton step toward that. The image takes up much of a slow
motion, so these steps are too short; Anderson's (1965) mixing of the last rounds lengthens them.
"""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from tomoloom import Array, Geometry
from tomoloom_plugins.preprocess.correct.alignment.edges import ROLL, Comparison
from tomoloom_plugins.preprocess.correct.alignment.matching import Matching
from tomoloom_plugins.preprocess.pose import ACROSS, UP, Pose

Freedom = Literal["center", "roll", "up", "across"]
"""What a fit may change. The last two are the shifts of single views."""

_ROUNDING_PIXELS = 1e-9

# These were set on seeds under 100 of tests/support/lab.py. benchmarks/alignment.py measures what they give.
_MOST_ROUNDS = 10
_SETTLED_PIXELS = 0.006
_SETTLED_ERRORS = 0.15  # a shift is settled too, if it changes by so little of its standard error
_LONGEST_STEP_PIXELS = 2
_MOST_MIXING = 1e-3  # the least singular value that is mixed in, as a share of the greatest


@dataclass(frozen=True)
class Fit:
    pose: Pose
    comparison: Comparison
    """Of the last round."""


def fitted(
    matching: Matching, pose: Pose, free: Collection[Freedom], outlier: float, rounds: int = _MOST_ROUNDS
) -> Fit:
    geometry = matching.geometry
    mixing = _Mixing()
    place = _as_pixels(pose, geometry)
    for _ in range(rounds):
        comparison = matching.compared(pose, outlier)
        following = mixing.next(place, _step(comparison, place, free, geometry))
        moved = np.sqrt(np.mean((following - place) ** 2, axis=0))
        place = following
        pose = _moved_to(pose, place, geometry)
        if np.all(moved < np.maximum(_SETTLED_PIXELS, _SETTLED_ERRORS * np.r_[comparison.errors, 0])):
            break
    return Fit(pose, comparison)


def view_steps(comparison: Comparison, directions: list[int]) -> Array:
    """Toward a reprojection that stays as it is, in pixels."""
    normal = comparison.normal[:, directions][:, :, directions] + comparison.prior_weight * np.eye(len(directions))
    steps = np.zeros((len(normal), 2))
    steps[:, directions] = np.linalg.solve(normal, comparison.right[:, directions, None])[..., 0]
    return steps.clip(-_LONGEST_STEP_PIXELS, _LONGEST_STEP_PIXELS)


def _step(comparison: Comparison, place: Array, free: Collection[Freedom], geometry: Geometry) -> Array:
    """The causes that each view has for itself are eliminated, and those that all share are solved for first."""
    per_pixel = 1 / _pixels_per_unit(geometry)
    prior = comparison.prior_weight
    normal = comparison.normal * np.outer(per_pixel, per_pixel)
    right = comparison.right * per_pixel
    own = [cause for cause, name in ((UP, "up"), (ACROSS, "across")) if name in free]
    shared = [ROLL] if "roll" in free else []
    if "center" in free and ACROSS not in own:
        shared.append(ACROSS)

    among_own = normal[:, own][:, :, own] + prior * np.eye(len(own))
    between = normal[:, own][:, :, shared]
    pull = right[:, own] - prior * (place[:, own] - place[:, own].mean(axis=0))
    own_alone = np.linalg.solve(among_own, pull[..., None])
    own_per_shared = np.linalg.solve(among_own, between)
    reduced = (normal[:, shared][:, :, shared] - between.mT @ own_per_shared).sum(axis=0) + prior * np.eye(len(shared))
    reduced_right = (right[:, shared] - (between.mT @ own_alone)[..., 0]).sum(axis=0)

    step = np.zeros_like(place)
    step[:, shared] = np.linalg.solve(reduced, reduced_right)
    step[:, own] = own_alone[..., 0] - own_per_shared @ step[0, shared]
    step = _without_translation(step.clip(-_LONGEST_STEP_PIXELS, _LONGEST_STEP_PIXELS), geometry)
    if "center" not in free:
        step[:, ACROSS] -= step[:, ACROSS].mean()
    return step


def _without_translation(step: Array, geometry: Geometry) -> Array:
    """A part that stands elsewhere gives shifts too, which are no fault."""
    patterns = np.c_[np.ones(len(step)), np.cos(geometry.angles), np.sin(geometry.angles)]
    amounts = np.linalg.lstsq(patterns, step[:, ACROSS])[0]
    step[:, ACROSS] -= patterns[:, 1:] @ amounts[1:]
    step[:, UP] -= step[:, UP].mean()
    return step


def _pixels_per_unit(geometry: Geometry) -> Array:
    """Of each cause. The roll counts by how far it moves a point that is halfway to the detector's edge."""
    return np.array([1, 1, geometry.columns / 4])


def _as_pixels(pose: Pose, geometry: Geometry) -> Array:
    """(view, cause)."""
    shifts = (pose.shifts + np.array([0, pose.center])) / geometry.pixel_at_axis_mm
    return np.c_[shifts, np.full(len(shifts), pose.roll)] * _pixels_per_unit(geometry)


def _moved_to(pose: Pose, place: Array, geometry: Geometry) -> Pose:
    shifts = place[:, :ROLL] * geometry.pixel_at_axis_mm
    center = float(shifts[:, ACROSS].mean())
    roll = float(place[0, ROLL] / _pixels_per_unit(geometry)[ROLL])
    varies = np.ptp(place[:, :ROLL], axis=0) > _ROUNDING_PIXELS
    return replace(pose, shifts=np.where(varies, shifts - [0, center], 0), center=center, roll=roll)


class _Mixing:
    def __init__(self) -> None:
        self._targets: list[Array] = []
        self._steps: list[Array] = []

    def next(self, place: Array, step: Array) -> Array:
        """The mix of the rounds' targets whose steps cancel best."""
        is_far = np.abs(step[:, :2]).max() >= _LONGEST_STEP_PIXELS / 2  # where the steps are not yet linear
        if is_far:
            self._targets.clear()
            self._steps.clear()
        self._targets.append((place + step).ravel())
        self._steps.append(step.ravel())
        weights = np.linalg.lstsq(np.diff(self._steps, axis=0).T, step.ravel(), rcond=_MOST_MIXING)[0]
        mixed = self._targets[-1] - weights @ np.diff(self._targets, axis=0)
        return place + (mixed.reshape(place.shape) - place).clip(-_LONGEST_STEP_PIXELS, _LONGEST_STEP_PIXELS)
