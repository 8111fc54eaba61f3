"""The stage `study`. Only this file of the plugin uses the plugin `decide`."""

from itertools import compress
from typing import Any

import numpy as np
import xarray as xr
from pydantic import Field

from tomoloom import (
    Array,
    Case,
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
    template,
)
from tomoloom_plugins.decide.classifier import Classifier, can_learn, default_features, defect_table, matrix
from tomoloom_plugins.evaluate import study_report
from tomoloom_plugins.evaluate.detection import Trial
from tomoloom_plugins.evaluate.matching import NO_MATCH, is_sought, matches_in

_FOLDS = 5  # of the cross-validation; a plain choice
_ABOUT_INTERVALS = "Intervals hold 90%, from resampling the parts or patients. The upper end of a90_mm is a90/95."


class Study(Stage):
    """Compare the defects that were found with the phantom's own.

    Over a sweep, each setting gets its ROC areas, its probability of detection against size, and its false calls.

    The objects are castings, meshes with flaws, or chest slices with `lesions`. Seeds and input files repeat a trial,
    and each combination of the other axes is a setting. Files in one folder count as one patient. A finding is a true
    defect if it is the nearest to it, and within its radius or two voxels. A `classifier` is trained in five folds.

    The report and `detection.csv` have these columns, with 90% intervals from resampling parts or patients:

    - `scan_roc_area`: how well a scan's highest score tells scans with a defect from those without, if there are both.
    - `defect_roc_area`: the chance that a true defect outscores a scan's worst false finding.
    - `found_percent` and `false_calls_per_scan`, of the findings that score over `call_above`.
    - `a90_mm`: the equivalent diameter that is found 90% of the time, by a logistic law in its logarithm. Its upper end
      is a90/95. It is not finite if no size tried reaches that.

    Pores are found by the whole chain, in which `measure` goes back to the data for those that a prior erased. To judge
    the labels alone, give it `subvoxel: false`. No conformity with any standard is claimed.

    To judge single scans, keep a study's findings with `--set study.examples=true`, and train on them:

    ```yaml
    - measure: {label: 1}
    - classify: {examples: results/tumor/examples.csv}
    - accept: {rules: [{quantity: real_probability, max: 0.5}]}
    ```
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
        columns = list(defect_table(scene))
        if "true_defect_diameter_mm" not in scene:
            raise InputError(
                "it needs known defects: scan a casting or a mesh from phantom, or put lesions after phantom"
            )
        # Each of these raises for a column that the table lacks.
        Classifier(features=[self.score]).chosen(columns)
        if self.classifier:
            self.classifier.chosen(columns)
        return {
            "missed_defects": Value(),
            "false_findings": Value(),
            "defect_is_real": template({"defect": 0}, np.uint8),
        }

    def run(self, scene: Scene) -> Outputs:
        is_real = matches_in(scene) != NO_MATCH
        found = int(is_real.sum())
        return {
            "missed_defects": Value(scene["true_defect_diameter_mm"].size - found),
            "false_findings": Value(int(np.sum(~is_real & is_sought(scene)))),
            "defect_is_real": xr.DataArray(is_real.astype(np.uint8), dims="defect"),
        }

    def summarize(self, cases: list[Case]) -> Findings:
        notes = {}
        # A slice without lungs would be an easy one to call sound.
        kept = [case for case in cases if "no_lungs" not in case.scene]
        if len(kept) < len(cases):
            notes["skipped"] = Note(f"The study leaves out the {len(cases) - len(kept)} cases that show no lungs.")

        rows = []
        curves = []
        examples = []
        for setting, repeats in by_setting(kept):
            stage: Study = repeats[0].stage
            scores = stage._scores(repeats)
            if scores is None:
                notes["too_few"] = Note("A setting has too few real or spurious findings to train on, and is left out.")
                continue
            trials = [trial_of(case, of_case) for case, of_case in zip(repeats, scores, strict=True)]
            rows.append({**setting, **study_report.figures(trials, stage._level)})
            curves.append(study_report.curves(caption(setting) or "all", trials, stage._level))
            if self.examples:
                examples += [example for case in repeats for example in _examples(case)]

        findings: Findings = {"detection": Table("Detection", rows, _ABOUT_INTERVALS), **study_report.charts(curves)}
        if examples:
            findings["examples"] = Table("Examples for classify", examples)
        return findings | notes

    @property
    def _level(self) -> float:
        if self.call_above is not None:
            return self.call_above
        is_probability = self.classifier is not None or self.score.startswith("probability")
        return 0.5 if is_probability else 0

    def _scores(self, cases: list[Case]) -> list[Array] | None:
        """Those of each case's findings, or None if the classifier has too little to learn from."""
        tables = [defect_table(case.scene) for case in cases]
        if not self.classifier:
            return [table[self.score] for table in tables]
        names = self.classifier.chosen(list(tables[0]))
        features = np.concatenate([matrix(table, names) for table in tables])
        is_real = np.concatenate([table["is_real"] for table in tables])
        counts = [len(table["is_real"]) for table in tables]
        _, group_numbers = np.unique([_group(case) for case in cases], return_inverse=True)
        folds = np.repeat(group_numbers % _FOLDS, counts)

        scores = np.zeros(len(is_real))
        for fold in np.unique(folds):
            held = folds == fold
            if not can_learn(is_real[~held]):
                return None
            scores[held] = self.classifier.probabilities(features[~held], is_real[~held], features[held])[:, 1]
        return np.split(scores, np.cumsum(counts)[:-1])


def _group(case: Case) -> str:
    """Files in one folder are taken to show one patient. Without files, each seed is a part of its own."""
    files = [str(label) for axis, label in case.coordinates.items() if axis.endswith("path")]
    if not files:
        return str(case.coordinates.get("seed"))
    folder, _, _ = files[0].replace("\\", "/").rpartition("/")
    return folder or files[0]


def trial_of(case: Case, scores: Array, size: str = "true_defect_diameter_mm") -> Trial:
    matches = matches_in(case.scene)
    is_real = matches != NO_MATCH
    sizes = case.scene[size].values
    hits = np.full(len(sizes), -np.inf)
    hits[matches[is_real]] = scores[is_real]
    return Trial(sizes, hits, scores[~is_real & is_sought(case.scene)].astype(float), _group(case))


def _examples(case: Case) -> list[dict[str, Any]]:
    """A row for each of its findings."""
    table = defect_table(case.scene)
    columns = {name: table[name].tolist() for name in default_features(list(table))}
    columns["class"] = np.where(table["is_real"], "real", "spurious").tolist()
    origin = caption(case.coordinates)
    rows = compress(zip(*columns.values(), strict=True), is_sought(case.scene))
    return [{"case": origin, **dict(zip(columns, row, strict=True))} for row in rows]
