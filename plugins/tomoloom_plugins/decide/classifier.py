"""scikit-learn classifiers with calibrated probabilities. They are fitted anew each time, so none is ever stored."""

from collections.abc import Callable
from typing import Literal

import numpy as np
from pydantic import Field

from tomoloom import Array, InputError, Params, in_parallel, suggestion, thread_count

Columns = dict[str, Array]
LEAST_EXAMPLES = 3
_MANY = 1000  # rows; with fewer, threads only wait for each other
_NO_FEATURES = ("z", "y", "x", "region", "probability", "class", "case", "defect", "is")  # as a name's first word


class Classifier(Params):
    method: Literal["forest", "svm", "neighbors", "tree"] = "forest"
    """A random forest, a support vector machine, k-nearest neighbors or a decision tree."""
    features: list[str] | None = Field(None, min_length=1)
    """Columns of the defect table, such as `sphericity`; by default, all that tell of size, shape and spacing."""

    def chosen(self, available: list[str]) -> list[str]:
        usable = [name for name in available if name.partition("_")[0] not in _NO_FEATURES]
        for name in set(self.features or ()) - set(available):
            raise InputError(f"there is no feature `{name}`. {suggestion(name, usable)}")
        return self.features or usable

    def chances(self, examples: Array, classes: Array, defects: Array) -> Array:
        """Each defect's probability of each class, in sorted order. Examples and defects are each a `matrix`."""
        predict = self._forest(examples, classes) if self.method == "forest" else self._in_folds(examples, classes)
        return np.concatenate(
            in_parallel(predict, np.array_split(defects, min(thread_count(), 1 + len(defects) // _MANY)))
        )

    def _forest(self, examples: Array, classes: Array) -> Callable[[Array], Array]:
        """The trees that have not seen an example tell how far their votes can be trusted, so it needs no folds."""
        from sklearn.ensemble import RandomForestClassifier
        from sklearn.linear_model import LogisticRegression

        forest = RandomForestClassifier(80, min_samples_leaf=2, oob_score=True, random_state=0).fit(examples, classes)
        calibration = LogisticRegression(C=10).fit(forest.oob_decision_function_, classes)
        return lambda defects: calibration.predict_proba(forest.predict_proba(defects))

    def _in_folds(self, examples: Array, classes: Array) -> Callable[[Array], Array]:
        from sklearn.calibration import CalibratedClassifierCV
        from sklearn.model_selection import StratifiedKFold
        from sklearn.neighbors import KNeighborsClassifier
        from sklearn.pipeline import make_pipeline
        from sklearn.preprocessing import QuantileTransformer
        from sklearn.svm import SVC
        from sklearn.tree import DecisionTreeClassifier

        model = {
            "svm": SVC(class_weight="balanced"),
            "neighbors": KNeighborsClassifier(max(round(len(classes) ** 0.5 / 2), 1), weights="distance"),
            "tree": DecisionTreeClassifier(min_samples_leaf=max(round(len(classes) ** 0.5 / 3), 1), random_state=0),
        }[self.method]
        # Ranks put volumes, ratios and infinite gaps on one footing.
        ranks = QuantileTransformer(n_quantiles=min(len(classes) // 2, 500), subsample=None)
        folds = StratifiedKFold(LEAST_EXAMPLES, shuffle=True, random_state=0)
        return CalibratedClassifierCV(make_pipeline(ranks, model), cv=folds).fit(examples, classes).predict_proba


def matrix(columns: Columns) -> Array:
    return np.clip(np.column_stack(list(columns.values())).astype(float), -1e12, 1e12)


def can_learn(classes: Array) -> bool:
    counts = np.unique(classes, return_counts=True)[1]
    return len(counts) > 1 and counts.min() >= LEAST_EXAMPLES
