"""The figures that qualify a method of detection, with intervals from resampling its scans."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tomoloom import Z_90, Array, Value

_RESAMPLES = 400  # a plain choice, which leaves 20 beyond each end of an interval
_SIZE_STEPS = 1000  # between the smallest and the largest defect; a plain choice

# Newton's method for the logistic law. All are plain choices.
_MOST_STEPS = 50
_LONGEST_STEP = 5
_TOLERANCE = 1e-3
_MOST_LOG_ODDS = 30
_RIDGE = 1e-9  # keeps the information invertible when all sizes are equal


@dataclass(frozen=True)
class Trial:
    """One scan."""

    sizes: Array
    """Those of the true defects."""
    hits: Array
    """The score of each true defect. It is minus infinity if nothing was found there."""
    false: Array
    """The scores of all else that was found."""
    group: str
    """Its patient or part, since scans of the same one are not independent."""

    @property
    def worst_false(self) -> float:
        return float(self.false.max(initial=-np.inf))

    @property
    def highest(self) -> float:
        return max(self.worst_false, float(self.hits.max(initial=-np.inf)))


class Scores(NamedTuple):
    positive: Array
    """Of what should be called a defect."""
    negative: Array
    """Of what should not."""


def sizes_in(trials: list[Trial]) -> Array:
    return np.concatenate([trial.sizes for trial in trials])


def hits_in(trials: list[Trial]) -> Array:
    return np.concatenate([trial.hits for trial in trials])


def of_defects(trials: list[Trial]) -> Scores:
    """Each true defect stands against the worst false call of each scan, as in the alternative free-response ROC."""
    return Scores(hits_in(trials), np.array([trial.worst_false for trial in trials]))


def of_scans(trials: list[Trial]) -> Scores:
    """The scans with a true defect stand against those without, each with its highest score."""
    highest = np.array([trial.highest for trial in trials])
    has_defects = np.array([len(trial.hits) > 0 for trial in trials])
    return Scores(highest[has_defects], highest[~has_defects])


def count_from(levels: Array, scores: Array) -> Array:
    """For each level, how many scores reach it."""
    return len(scores) - np.searchsorted(np.sort(scores), levels)


def roc_area(positive: Array, negative: Array) -> float:
    """The chance that a positive outscores a negative, where a tie counts half. scikit-learn takes no infinities."""
    if not (len(positive) and len(negative)):
        return np.nan
    rising = np.sort(negative)
    beaten = np.searchsorted(rising, positive, "left")
    beaten_or_tied = np.searchsorted(rising, positive, "right")
    return float(np.mean(beaten + beaten_or_tied) / 2 / len(negative))


def roc_curve(positive: Array, negative: Array) -> tuple[list[float], list[float]]:
    """The shares of the negatives and of the positives that are called, as the level falls."""
    levels = np.unique(np.r_[positive, negative])[::-1]
    false_shares = count_from(levels, negative) / len(negative)
    true_shares = count_from(levels, positive) / len(positive)
    return [0, *false_shares], [0, *true_shares]


def found_percent(trials: list[Trial], level: float) -> float:
    hits = hits_in(trials)
    return float(100 * np.mean(hits > level)) if len(hits) else np.nan


def false_calls_per_scan(trials: list[Trial], level: float) -> float:
    return float(np.mean([np.count_nonzero(trial.false > level) for trial in trials]))


def detection_law(sizes: Array, found: Array) -> tuple[float, float]:
    """The offset and the slope of the log odds of detection, as a straight line in the size's logarithm.

    Firth's penalty keeps them finite when one size parts all the hits from all the misses.
    """
    center = np.log(sizes).mean()
    design = np.column_stack([np.ones(len(sizes)), np.log(sizes) - center])
    coefficients = np.zeros(2)
    for _ in range(_MOST_STEPS):
        log_odds = np.clip(design @ coefficients, -_MOST_LOG_ODDS, _MOST_LOG_ODDS)
        chance = 1 / (1 + np.exp(-log_odds))
        weighted = design * (chance * (1 - chance))[:, None]
        covariance = np.linalg.inv(design.T @ weighted + _RIDGE * np.eye(2))
        leverage = np.sum(weighted @ covariance * design, axis=1)
        step = covariance @ design.T @ (found - chance + leverage * (0.5 - chance))
        length = np.abs(step).max()
        coefficients += step / max(length / _LONGEST_STEP, 1)
        if length < _TOLERANCE:
            break
    at_center, slope = coefficients
    return float(at_center - slope * center), float(slope)


def size_found(trials: list[Trial], level: float, share: float = 0.9) -> float:
    """The size from which this share of defects scores over the level. It is infinite if no size tried reaches that."""
    sizes = sizes_in(trials)
    if not len(sizes):
        return np.nan
    found = hits_in(trials) > level
    offset, slope = detection_law(sizes, found)
    needed = np.log(share / (1 - share))
    at_smallest = offset + slope * np.log(sizes.min())
    at_largest = offset + slope * np.log(sizes.max())
    if found.all() or min(at_smallest, at_largest) >= needed:
        return float(sizes.min())
    if at_largest < needed:
        return np.inf
    return float(np.exp((needed - offset) / slope))


def size_found_among(sizes: Array, found: Array, share: float = 0.9) -> Value:
    """The size from which this share is found, for defects that are independent, with Wald's 90% interval.

    The upper end is where the log odds' own lower end reaches the share. No end lies beyond the sizes that were tried.
    """
    offset, slope = detection_law(sizes, found)
    design = np.column_stack([np.ones(len(sizes)), np.log(sizes)])
    chance = 1 / (1 + np.exp(-np.clip(design @ (offset, slope), -_MOST_LOG_ODDS, _MOST_LOG_ODDS)))
    covariance = np.linalg.inv(design.T @ (design * (chance * (1 - chance))[:, None]) + _RIDGE * np.eye(2))
    tried = np.geomspace(sizes.min(), sizes.max(), _SIZE_STEPS)
    at = np.column_stack([np.ones(len(tried)), np.log(tried)])
    log_odds = at @ (offset, slope)
    margin = Z_90 * np.sqrt(np.sum(at @ covariance * at, axis=1))

    def reached_from(curve: Array) -> float:
        reaches = curve >= np.log(share / (1 - share))
        return float(tried[reaches.argmax()]) if reaches.any() else np.inf

    return Value(reached_from(log_odds), reached_from(log_odds + margin), reached_from(log_odds - margin))


def resampled(figure: Callable[[list[Trial]], float], trials: list[Trial]) -> Value:
    """The figure with its 90% bootstrap interval, if there are several groups to resample."""
    names = sorted({trial.group for trial in trials})
    groups = [[trial for trial in trials if trial.group == name] for name in names]
    value = figure(trials)
    if len(groups) < 2 or np.isnan(value):
        return Value(value)
    values = []
    for picks in np.random.default_rng(0).integers(len(groups), size=(_RESAMPLES, len(groups))):
        values.append(figure([trial for pick in picks for trial in groups[pick]]))
    low, high = np.nanquantile(values, [0.05, 0.95], method="nearest")
    return Value(value, min(float(low), value), max(float(high), value))
