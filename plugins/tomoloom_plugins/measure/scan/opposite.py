"""Compares each ray of a whole turn with the one that retraces it. Beam hardening and truncation change both alike.

A wrong center shifts each view against its opposite by twice its error. An object that drifts by d over the turn has
gone half of the way when its opposite is seen, which adds the part of d / 2 that lies across the rays.
"""

from dataclasses import astuple, dataclass, replace

import numpy as np

from tomoloom import Array
from tomoloom_plugins.measure.scan.facing import Facing
from tomoloom_plugins.measure.scan.shifts import blur_for, edges_of, noise_variance, shifts_between, significant
from tomoloom_plugins.measure.scan.turning import LEAST_TURNING

# benchmarks/scan_doubts.py measures what these limits find, and how often they doubt an ordinary scan.
_SECTORS = 24  # of half a turn, each with one shift
_NOISIEST = 0.05  # the noise's share of the variance of a sector's edges
_NOISIEST_TURNING = 0.5  # and its share in the part of single views that changes with the angle
_LEAST_ERROR = 0.02  # pixels, which interpolation leaves
_UNLIKENESS_RATIO = 2  # a band counts if its unlikeness is at most so many times the least,
_LIKE_ENOUGH = 0.005  # plus this
_AS_DRIFT = 2 / (3 * np.pi)  # the second harmonic of |sin| / 2, which is what a drift of 1 gives
_LEAST_ALIKE = 0.75  # of the sectors
_FIXED_PATTERN = 0.02  # of the edges' variance, by which the detector's two halves may differ
_ONE_STEP = 1.5  # with room for uneven ones


@dataclass(frozen=True)
class Disagreement:
    """Lengths are in pixels, and 0 unless they stand out from the noise."""

    center: float = 0
    """The axis' column, less the one that the geometry states."""
    drift_across: float = 0
    """Across the rays of the first view."""
    drift_along: float = 0
    wander: float = 0
    """The root mean square of the shifts that neither of those explains."""
    unlikeness: float = 0
    """One less the correlation of opposite views, at their best shift."""
    turning_mismatch: float = 0
    """Of what changes with the angle: 0 where opposite views agree but for noise, and 1 where they are unrelated."""
    ends_mismatch: float = 0
    """The same for the two ends of a shorter scan, at their best shift."""


def opposite_disagreement(bands: list[Facing], columns: int) -> Disagreement:
    """The median over the bands that show the object clearly. The detector has so many columns."""
    found = []
    for band in bands:
        per_sector = max(band.rays.count // 2 // _SECTORS, 1)
        directions = (np.arange(_SECTORS * per_sector) + 0.5) * np.pi / (_SECTORS * per_sector)
        blur = blur_for(band.rays.step / 2, columns)
        front = band.front(directions, blur)
        back = band.back(directions + np.pi, blur)
        noise = noise_variance(edges_of(band.measured, blur))
        if noise < _NOISIEST * per_sector * np.mean(front**2):
            shifted = _by_shifts(front, back, directions, blur)
            found.append(replace(shifted, turning_mismatch=_turning_mismatch(front, back, noise)))
    if not found:
        return Disagreement()
    # A band that only grazes the object sees other parts of it from the two sides.
    least = min(band.unlikeness for band in found)
    alike = [band for band in found if band.unlikeness <= _UNLIKENESS_RATIO * least + _LIKE_ENOUGH]
    median = Disagreement(*np.median([astuple(band) for band in alike], axis=0))
    return replace(median, turning_mismatch=max(band.turning_mismatch for band in alike))


def ends_disagreement(bands: list[Facing], columns: int) -> Disagreement:
    """For a shorter scan, whose two ends alone face each other. They may be one step short of that."""
    found = []
    for band in bands:
        step = band.rays.step
        first, last = band.directions
        if last - first < np.pi - _ONE_STEP * step:
            continue
        opposite = min(first + np.pi, last)
        blur = blur_for(step, columns)
        turning = band.front(np.linspace(first, opposite, _SECTORS), blur)
        front = band.front(np.array([first, first + step]), blur)
        back = band.back(np.array([opposite, opposite - step]), blur)
        in_one_step = max(np.mean(np.diff(front, axis=0) ** 2), np.mean(np.diff(back, axis=0) ** 2))
        variance = 2 * turning.var(axis=0).mean() + _FIXED_PATTERN * np.mean(front**2)
        if in_one_step >= _NOISIEST_TURNING * variance:
            continue
        shift = shifts_between(back[:1], front[:1], blur)
        left = 2 * (1 - shift.likeness[0]) * np.mean(front**2)
        center = significant(shift.pixels, np.hypot(shift.errors, blur / 3))[0] / 2
        found.append([center, (left - 2 * in_one_step) / variance])
    if not found:
        return Disagreement()
    center, mismatch = np.median(found, axis=0)
    return Disagreement(center=center, ends_mismatch=mismatch)


def _by_shifts(front: Array, back: Array, directions: Array, blur: float) -> Disagreement:
    def by_sector(values: Array) -> Array:
        return values.reshape(_SECTORS, -1, *values.shape[1:]).mean(axis=1)

    shifts = shifts_between(by_sector(back), by_sector(front), blur)
    unlikeness = 1 - float(np.median(shifts.likeness))
    if np.isfinite(shifts.errors).mean() < _LEAST_ALIKE:
        return Disagreement(unlikeness=unlikeness)
    weights = 1 / np.hypot(shifts.errors, _LEAST_ERROR)
    middles = by_sector(directions)
    # A slightly wrong geometry shifts views by a sine of twice the angle, at any phase. One phase looks like a drift
    # along the first view's rays. The other shows how much of that to believe.
    patterns = [np.full(_SECTORS, 2), np.cos(middles) / 2, np.sin(middles) / 2, _AS_DRIFT * np.sin(2 * middles)]
    causes = np.transpose(patterns) * weights[:, None]
    covariance = np.linalg.inv(causes.T @ causes)
    fitted = covariance @ causes.T @ (shifts.pixels * weights)
    center, across, along, skew = significant(fitted, np.sqrt(np.diag(covariance)))
    along = max(abs(along) - abs(skew), 0)
    left = shifts.pixels * weights - causes[:, :3] @ fitted[:3]
    wander = significant(np.sqrt(left @ left), np.sqrt(_SECTORS)) / np.linalg.norm(weights)
    return Disagreement(center, across, along, float(wander), unlikeness)


def _turning_mismatch(front: Array, back: Array, noise: float) -> float:
    """A round part's outline agrees at any angles. Its pores do not."""
    front_turning = front - front.mean(axis=0)
    back_turning = back - back.mean(axis=0)
    variance = np.mean(front_turning**2 + back_turning**2)
    if 2 * noise > _NOISIEST_TURNING * variance or variance < LEAST_TURNING * np.mean(front**2):
        return 0
    return float((np.mean((front_turning - back_turning) ** 2) - 2 * noise) / (variance - 2 * noise))
