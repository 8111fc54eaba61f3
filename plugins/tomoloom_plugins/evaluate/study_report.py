"""A study's table and charts. Each takes the trials of a setting, and the level over which a finding is called."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from tomoloom import Chart, Curve
from tomoloom_plugins.evaluate import detection
from tomoloom_plugins.evaluate.detection import Trial

_SIZE_BINS = 6  # a plain choice
_TITLES = {
    "sizes": ("Probability of detection", "equivalent diameter, mm", "share found"),
    "scans": ("ROC of scans", "share of sound scans called", "share of the others called"),
    "defects": ("ROC of defects", "share of scans with a false call", "share found"),
    "calls": ("Detection against false calls", "false calls for each scan", "share found"),
}
"""Those of each chart, and of its x and y axes."""


def figures(trials: list[Trial], level: float) -> dict[str, Any]:
    """A setting's row of the table, without the figures that its trials cannot give."""
    formulas: dict[str, Callable[[list[Trial]], float]] = {
        "scan_roc_area": lambda some: detection.roc_area(*detection.of_scans(some)),
        "defect_roc_area": lambda some: detection.roc_area(*detection.of_defects(some)),
        "found_percent": partial(detection.found_percent, level=level),
        "a90_mm": partial(detection.size_found, level=level),
        "false_calls_per_scan": partial(detection.false_calls_per_scan, level=level),
    }
    row: dict[str, Any] = {"scans": len(trials), "defects": len(detection.hits_in(trials))}
    for name, formula in formulas.items():
        value = detection.resampled(formula, trials)
        if not np.isnan(value.value):
            row[name] = value
    return row


def curves(label: str, trials: list[Trial], level: float) -> dict[str, Curve]:
    """A setting's curve for each chart, where its trials can give one."""
    if not len(detection.hits_in(trials)):
        return {}
    found = {"sizes": by_size(label, trials, level), "calls": _by_false_calls(label, trials)}
    for name, scores in (("defects", detection.of_defects(trials)), ("scans", detection.of_scans(trials))):
        if len(scores.negative):
            found[name] = Curve(label, *detection.roc_curve(*scores))
    return found


def charts(of_settings: list[dict[str, Curve]]) -> dict[str, Chart]:
    """From the `curves` of each setting."""
    found = {}
    for name, titles in _TITLES.items():
        if drawn := [of_setting[name] for of_setting in of_settings if name in of_setting]:
            found[f"detection_of_{name}"] = Chart(*titles, drawn)
    return found


def by_size(label: str, trials: list[Trial], level: float) -> Curve:
    """The share that is found in bins of equally many defects, with Jeffreys' 90% interval."""
    from scipy.stats import beta

    sizes = detection.sizes_in(trials)
    is_found = detection.hits_in(trials) > level
    bins = np.array_split(np.argsort(sizes), min(_SIZE_BINS, len(sizes)))
    medians = [float(np.median(sizes[members])) for members in bins]
    found = np.array([np.count_nonzero(is_found[members]) for members in bins])
    tried = np.array([len(members) for members in bins])
    shares = found / tried
    low, high = beta.interval(0.9, found + 0.5, tried - found + 0.5)
    return Curve(label, medians, shares.tolist(), np.minimum(low, shares).tolist(), np.maximum(high, shares).tolist())


def _by_false_calls(label: str, trials: list[Trial]) -> Curve:
    """The free-response ROC."""
    hits = detection.hits_in(trials)
    false = np.concatenate([trial.false for trial in trials])
    levels = np.unique(hits[np.isfinite(hits)])[::-1]
    calls = detection.count_from(levels, false) / len(trials)
    shares = detection.count_from(levels, hits) / len(hits)
    return Curve(label, [0, *calls], [0, *shares])
