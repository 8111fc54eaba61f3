"""The figures that qualify a method of detection, with intervals from resampling its scans."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from tomoloom import Array, Value

_RESAMPLES = 400


@dataclass(frozen=True)
class Trial:
    """One scan. A true defect that nothing was found at has the score minus infinity."""

    sizes: Array
    hits: Array
    """The score of each true defect."""
    false: Array
    """The scores of all else that was found."""
    group: str
    """Scans of one patient or part are not independent."""

    @property
    def worst_false(self) -> float:
        return float(self.false.max(initial=-np.inf))

    @property
    def highest(self) -> float:
        return max(self.worst_false, float(self.hits.max(initial=-np.inf)))


Scores = tuple[Array, Array]
"""Of what should be called, and of what should not."""


def of_defects(trials: list[Trial]) -> Scores:
    """Each true defect stands against the worst false call of each scan, as in the alternative free-response ROC."""
    return np.concatenate([trial.hits for trial in trials]), np.array([trial.worst_false for trial in trials])


def of_scans(trials: list[Trial]) -> Scores:
    highest, has_defects = np.array([trial.highest for trial in trials]), np.array([len(t.hits) > 0 for t in trials])
    return highest[has_defects], highest[~has_defects]


def roc_area(positive: Array, negative: Array) -> float:
    """The chance that a positive outscores a negative; a tie counts half."""
    if not (len(positive) and len(negative)):
        return np.nan
    below, up_to = (np.searchsorted(np.sort(negative), positive, side) for side in ("left", "right"))
    return float(np.mean(below + up_to) / 2 / len(negative))


def roc_curve(positive: Array, negative: Array) -> tuple[list[float], list[float]]:
    levels = np.unique(np.r_[positive, negative])[::-1]
    false, true = ([0, *(1 - np.searchsorted(np.sort(some), levels) / len(some))] for some in (negative, positive))
    return false, true


def detection_law(sizes: Array, found: Array) -> tuple[float, float]:
    """The probability of detection is logistic in the size's logarithm: this gives its offset and slope.

    Firth's penalty keeps them finite when one size parts all the hits from all the misses.
    """
    design, weights = np.c_[np.ones(len(sizes)), np.log(sizes) - np.log(sizes).mean()], np.zeros(2)
    for _ in range(50):
        chance = 1 / (1 + np.exp(-np.clip(design @ weights, -30, 30)))
        weighted = design * (chance * (1 - chance))[:, None]
        inverse = np.linalg.inv(design.T @ weighted + 1e-9 * np.eye(2))
        leverage = np.sum(weighted @ inverse * design, axis=1)
        step = inverse @ design.T @ (found - chance + leverage * (0.5 - chance))
        weights += step / max(np.abs(step).max() / 5, 1)
        if np.abs(step).max() < 1e-3:
            break
    return float(weights[0] - weights[1] * np.log(sizes).mean()), float(weights[1])


def size_found(trials: list[Trial], level: float, share: float = 0.9) -> float:
    """The size from which this share of defects scores over the level: among the sizes tried, or infinite."""
    sizes, found = np.concatenate([trial.sizes for trial in trials]), of_defects(trials)[0] > level
    if not len(sizes):
        return np.nan
    offset, slope = detection_law(sizes, found)
    needed, ends = np.log(share / (1 - share)), np.log([sizes.min(), sizes.max()])
    if found.all() or (offset + slope * ends).min() >= needed:
        return float(sizes.min())
    return float(np.exp((needed - offset) / slope)) if offset + slope * ends[1] >= needed else np.inf


def resampled(figure: Callable[[list[Trial]], float], trials: list[Trial]) -> Value:
    """With its 90% interval, if there are several groups to resample."""
    groups = [[trial for trial in trials if trial.group == name] for name in sorted({trial.group for trial in trials})]
    value = figure(trials)
    if len(groups) < 2 or np.isnan(value):
        return Value(value)
    picks = np.random.default_rng(0).integers(len(groups), size=(_RESAMPLES, len(groups)))
    values = np.array([figure([trial for pick in row for trial in groups[pick]]) for row in picks])
    low, high = np.quantile(values[~np.isnan(values)], [0.05, 0.95], method="nearest")
    return Value(value, min(float(low), value), max(float(high), value))
