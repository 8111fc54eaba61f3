"""scikit-learn classifiers of defects, with calibrated probabilities. Each is fitted anew, so none is ever stored."""

from collections.abc import Callable
from typing import Literal

import numpy as np
from pydantic import Field

from tomoloom import Array, InputError, Params, Scene, in_parallel, suggestion, thread_count

Columns = dict[str, Array]
Predictor = Callable[[Array], Array]

FOLDS = 3
"""Of the calibration. Each needs an example of every class."""
_NOT_FEATURES = {"z", "y", "x", "scan", "region", "body", "kind", "probability", "class", "is"}
"""The first words of the columns that tell where a defect is, or what some step took it for."""

# These are plain choices. The tests check that the probabilities hold with them.
_TREES = 80
_LEAST_LEAF = 2  # examples in a leaf of the forest
_CALIBRATION_C = 10  # scikit-learn's inverse of a penalty, so this is a weak one
_MOST_QUANTILES = 500
_ROWS_PER_THREAD = 1000  # with fewer, threads only wait for each other
_INFINITY = 1e12  # stands for an infinite gap or depth, which scikit-learn does not take


class Classifier(Params):
    method: Literal["forest", "svm", "neighbors", "tree"] = "forest"
    """A random forest, a support vector machine, k-nearest neighbors or a decision tree."""
    features: list[str] | None = Field(None, min_length=1)
    """Columns of the defect table, such as `sphericity`. By default all but the position, region, body and kind."""

    def chosen(self, available: list[str]) -> list[str]:
        """The features among these columns. Raises if one that was asked for is not there."""
        for name in self.features or ():
            if name not in available:
                raise InputError(f"there is no feature `{name}`. {suggestion(name, default_features(available))}")
        return self.features or default_features(available)

    def probabilities(self, examples: Array, classes: Array, defects: Array) -> Array:
        """Each defect's probability of each class, in sorted order. Examples and defects are each a `matrix`."""
        if not len(defects):
            return np.zeros((0, len(np.unique(classes))))
        if self.method == "forest":
            predict = _calibrated_forest(examples, classes)
        else:
            predict = _calibrated_in_folds(self.method, examples, classes)
        threads = min(thread_count(), 1 + len(defects) // _ROWS_PER_THREAD)
        return np.concatenate(in_parallel(predict, np.array_split(defects, threads)))


def defect_table(scene: Scene) -> Columns:
    if "defect_count" not in scene:
        raise InputError("it needs the defect table: put measure before it")
    return scene.table("defect")


def default_features(columns: list[str]) -> list[str]:
    return [name for name in columns if name.partition("_")[0] not in _NOT_FEATURES]


def matrix(table: Columns, features: list[str]) -> Array:
    """As (row, feature)."""
    return np.column_stack([table[name] for name in features]).astype(float).clip(-_INFINITY, _INFINITY)


def can_learn(classes: Array) -> bool:
    _, counts = np.unique(classes, return_counts=True)
    return len(counts) > 1 and counts.min() >= FOLDS


def _calibrated_forest(examples: Array, classes: Array) -> Predictor:
    """The trees that have not seen an example tell how far their votes can be trusted, so it needs no folds."""
    from sklearn.ensemble import RandomForestClassifier
    from sklearn.linear_model import LogisticRegression

    forest = RandomForestClassifier(_TREES, min_samples_leaf=_LEAST_LEAF, oob_score=True, random_state=0)
    forest.fit(examples, classes)
    calibration = LogisticRegression(C=_CALIBRATION_C).fit(forest.oob_decision_function_, classes)
    return lambda defects: calibration.predict_proba(forest.predict_proba(defects))


def _calibrated_in_folds(method: str, examples: Array, classes: Array) -> Predictor:
    from sklearn.calibration import CalibratedClassifierCV
    from sklearn.model_selection import StratifiedKFold
    from sklearn.neighbors import KNeighborsClassifier
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import QuantileTransformer
    from sklearn.svm import SVC
    from sklearn.tree import DecisionTreeClassifier

    # The examples that vote grow as the root of their number. The two divisors are plain choices.
    root = len(classes) ** 0.5
    estimators = {
        "svm": SVC(class_weight="balanced"),
        "neighbors": KNeighborsClassifier(max(round(root / 2), 1), weights="distance"),
        "tree": DecisionTreeClassifier(min_samples_leaf=max(round(root / 3), 1), random_state=0),
    }
    # Ranks put volumes, ratios and infinite gaps on one footing.
    ranks = QuantileTransformer(n_quantiles=min(len(classes) // 2, _MOST_QUANTILES), subsample=None)
    folds = StratifiedKFold(FOLDS, shuffle=True, random_state=0)
    calibrated = CalibratedClassifierCV(make_pipeline(ranks, estimators[method]), cv=folds)
    return calibrated.fit(examples, classes).predict_proba
