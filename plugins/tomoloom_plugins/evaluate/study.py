from typing import Any

import numpy as np
import xarray as xr
from pydantic import Field

from tomoloom import (
    Array,
    Case,
    Chart,
    Curve,
    Findings,
    InputError,
    Note,
    Outputs,
    Scene,
    Stage,
    Table,
    Value,
    by_setting,
    caption,
    grid_of,
    template,
)
from tomoloom_plugins.decide.classifier import Classifier, can_learn, matrix
from tomoloom_plugins.decide.classify import defect_table
from tomoloom_plugins.evaluate import detection
from tomoloom_plugins.evaluate.detection import Trial

_FOLDS = 5
_SIZE_BINS = 6


class Study(Stage):
    """Compare the defects that were found with the phantom's own.

    Over a sweep, each setting gets its ROC areas, its probability of detection against size, and its false calls.
    """

    name = "study"
    score: str = "equivalent_diameter_mm"
    """The column of the defect table that ranks what was found, such as `probability_real` from `classify`."""
    classifier: Classifier | None = None
    """Rank instead by a classifier, which for each scan is trained on the other patients or parts of its setting."""
    call_above: float | None = Field(None, ge=0)
    """The score over which a finding is called a defect. By default 0.5 for a probability, and otherwise 0."""
    examples: bool = False
    """Also write `examples.csv`: every finding of the sweep as `real` or `spurious`, for `classify` to train on."""

    def describe(self, scene: Scene) -> Outputs:
        defects = defect_table(scene)
        if "true_defect_diameter_mm" not in scene:
            raise InputError("it needs known defects: scan a casting from phantom, or put lesions after phantom")
        Classifier(features=[self.score]).chosen(list(defects))
        if self.classifier:
            self.classifier.chosen(list(defects))
        return {
            "missed_defects": Value(),
            "false_findings": Value(),
            "defect_is_real": template({"defect": 0}, np.uint8),
        }

    def run(self, scene: Scene) -> Outputs:
        matches, count = _matches(scene), scene["true_defect_diameter_mm"].size
        return {
            "missed_defects": Value(count - int(np.sum(matches >= 0))),
            "false_findings": Value(int(np.sum(matches < 0))),
            "defect_is_real": xr.DataArray((matches >= 0).astype(np.uint8), dims="defect"),
        }

    def summarize(self, cases: list[Case]) -> Findings:
        rows, examples, findings = [], list[dict[str, Any]](), {}
        curves: dict[str, list[Curve]] = {"sizes": [], "defects": [], "scans": [], "calls": []}
        # A slice without lungs would be an easy one to call sound.
        if skipped := sum("no_lungs" in case.scene for case in cases):
            findings["skipped"] = Note(f"The study leaves out the {skipped} cases that show no lungs.")
        for setting, group in by_setting(case for case in cases if "no_lungs" not in case.scene):
            stage, label = group[0].stage, caption(setting) or "all"
            tables = [defect_table(case.scene) for case in group]
            scores = stage._scores(group, tables)
            if scores is None:
                findings["too_few"] = Note(
                    "A setting has too few real or spurious findings to train on, and is left out."
                )
                continue
            trials = [_trial(case, score) for case, score in zip(group, scores, strict=True)]
            is_chance = stage.classifier or stage.score.startswith("probability")
            level = stage.call_above if stage.call_above is not None else 0.5 if is_chance else 0
            rows.append({**setting, **_figures(trials, level)})
            for name, curve in _curves(label, trials, level).items():
                curves[name].append(curve)
            for case, table in zip(group, tables, strict=True) if self.examples else ():
                columns = {name: table[name].tolist() for name in Classifier().chosen(list(table))}
                columns["class"] = np.where(table["is_real"], "real", "spurious").tolist()
                origin = caption(case.coordinates)
                examples += [
                    {"case": origin, **dict(zip(columns, row, strict=True))}
                    for row in zip(*columns.values(), strict=True)
                ]
        charts = {
            "sizes": Chart("Probability of detection", "equivalent diameter, mm", "share found", curves["sizes"]),
            "scans": Chart(
                "ROC of scans", "share of sound scans called", "share of the others called", curves["scans"]
            ),
            "defects": Chart("ROC of defects", "share of scans with a false call", "share found", curves["defects"]),
            "calls": Chart(
                "Detection against false calls", "false calls for each scan", "share found", curves["calls"]
            ),
        }
        about = "Intervals hold 90%, from resampling the parts or patients. The upper end of a90_mm is a90/95."
        return {
            "detection": Table("Detection", rows, about),
            **{f"detection_of_{name}": chart for name, chart in charts.items() if chart.curves},
            **({"examples": Table("Examples for classify", examples)} if examples else {}),
            **findings,
        }

    def _scores(self, cases: list[Case], tables: list[dict[str, Array]]) -> list[Array] | None:
        if not self.classifier:
            return [table[self.score] for table in tables]
        names, sizes = self.classifier.chosen(list(tables[0])), [len(table["is_real"]) for table in tables]
        features = np.concatenate([matrix({name: table[name] for name in names}) for table in tables])
        classes, scores = np.concatenate([table["is_real"] for table in tables]), np.zeros(sum(sizes))
        folds = np.repeat(np.unique([_group(case) for case in cases], return_inverse=True)[1] % _FOLDS, sizes)
        for held in (folds == fold for fold in np.unique(folds)):
            if not can_learn(classes[~held]):
                return None
            scores[held] = self.classifier.chances(features[~held], classes[~held], features[held])[:, 1]
        return np.split(scores, np.cumsum(sizes)[:-1])


def _matches(scene: Scene) -> Array:
    """The true defect that each finding is, or -1: the nearest one within its radius, or two voxels, each once."""
    from scipy.spatial import KDTree

    found, true = (
        np.column_stack([scene[f"{table}_{dim}_mm"].values for dim in "zyx"]) for table in ("defect", "true_defect")
    )
    matches = np.full(len(found), -1)
    if len(found) and len(true):
        distances, nearest = KDTree(found).query(true)
        reach = np.maximum(scene["true_defect_diameter_mm"].values / 2, 2 * max(grid_of(scene["labels"]).voxel_mm[1:]))
        # The body around a lesion is no match for it, though their centers may meet.
        is_near = (distances <= reach) & (scene["defect_equivalent_diameter_mm"].values[nearest] < 6 * reach)
        for number in np.argsort(-distances):
            matches[nearest[number]] = number if is_near[number] else matches[nearest[number]]
    return matches


def _group(case: Case) -> str:
    """Files in one folder are taken to show one patient. Without files, each seed is a part of its own."""
    files = [str(label) for axis, label in case.coordinates.items() if axis.endswith("path")]
    return files[0].replace("\\", "/").rpartition("/")[0] or files[0] if files else str(case.coordinates.get("seed"))


def _trial(case: Case, scores: Array) -> Trial:
    matches, sizes = _matches(case.scene), case.scene["true_defect_diameter_mm"].values
    hits = np.full(len(sizes), -np.inf)
    hits[matches[matches >= 0]] = scores[matches >= 0]
    return Trial(sizes, hits, scores[matches < 0].astype(float), _group(case))


def _figures(trials: list[Trial], level: float) -> dict[str, Any]:
    def found(some: list[Trial]) -> float:
        hits = detection.of_defects(some)[0]
        return float(100 * np.mean(hits > level)) if len(hits) else np.nan

    figures = {
        "scan_roc_area": lambda some: detection.roc_area(*detection.of_scans(some)),
        "defect_roc_area": lambda some: detection.roc_area(*detection.of_defects(some)),
        "found_percent": found,
        "a90_mm": lambda some: detection.size_found(some, level),
        "false_calls_per_scan": lambda some: float(np.mean([np.count_nonzero(trial.false > level) for trial in some])),
    }
    values = {name: detection.resampled(figure, trials) for name, figure in figures.items()}
    counts = {"scans": len(trials), "defects": sum(len(trial.hits) for trial in trials)}
    return counts | {name: value for name, value in values.items() if not np.isnan(value.value)}


def _curves(label: str, trials: list[Trial], level: float) -> dict[str, Curve]:
    from scipy.stats import beta

    (hits, _), sizes = detection.of_defects(trials), np.concatenate([trial.sizes for trial in trials])
    if not len(hits):
        return {}
    pairs = {"defects": detection.of_defects(trials), "scans": detection.of_scans(trials)}
    curves = {name: Curve(label, *detection.roc_curve(*pair)) for name, pair in pairs.items() if len(pair[1])}
    bins = np.array_split(np.argsort(sizes), min(_SIZE_BINS, len(sizes)))
    found, tried = np.array([(np.sum(hits[some] > level), len(some)) for some in bins]).T
    low, high = (beta.ppf(end, found + 0.5, tried - found + 0.5) for end in (0.05, 0.95))  # Jeffreys' interval
    shares = [found / tried, np.minimum(low, found / tried), np.maximum(high, found / tried)]
    curves["sizes"] = Curve(
        label, [float(np.median(sizes[some])) for some in bins], *(some.tolist() for some in shares)
    )
    levels, false = np.unique(hits[np.isfinite(hits)])[::-1], np.sort(np.concatenate([trial.false for trial in trials]))
    calls = (len(false) - np.searchsorted(false, levels)) / len(trials)
    curves["calls"] = Curve(label, [0, *calls], [0, *(1 - np.searchsorted(np.sort(hits), levels) / len(hits))])
    return curves
