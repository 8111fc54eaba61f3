"""The stage `classify`."""

from collections import Counter
from difflib import get_close_matches
from pathlib import Path

import numpy as np
import xarray as xr

from tomoloom import Array, InputError, Note, Outputs, Scene, Stage, Value, template
from tomoloom_plugins.decide.classifier import FOLDS, Classifier, can_learn, default_features, defect_table, matrix
from tomoloom_plugins.decide.examples import ExampleTable

_BOOKKEEPING = ("class", "defect", "case")  # `export` numbers its rows under `defect`, and `study` names each `case`
_MISSPELT = 0.7  # difflib's likeness from which a column's name is taken for a slip; `volume` has 0.75 to `volume_mm3`


class Classify(Stage, Classifier):
    """Train a classifier on a table of examples, and give each defect its calibrated probability of each class.

    For a class `crack`, rules can test `crack_count` and `crack_probability`, which is the highest of any defect.

    ```yaml
    - measure
    - classify: {examples: graded.csv, method: forest}
    - accept: {rules: [{quantity: crack_count, max: 0}]}
    ```

    `crack_count` is a median with its 90% interval, and `defect_probability_crack` has each defect's probability. To
    make the table, export the defects as CSV and add a column `class`. Commas, semicolons and tabs all serve, up to 20
    MB and 20 classes.

    - A row that has no class, starts with `#`, or stands above the row of names is left out, and a note gives its line.
    - A column that has no name, or that the defect table lacks, is left out with a note. If its name is close to that
      of a missing feature, the table is refused unless you list the `features`.
    - A class without a letter or digit is refused, as are two that differ only in signs, such as `A+` and `A-`.
    - If a class has letters beyond ASCII in a file that is not UTF-8 or UTF-16, a note says how it was read. If letters
      are lost, it is refused.

    The classifier is scikit-learn's, and is fitted from the table on each run, always alike. A sigmoid calibrates its
    probabilities: the forest's on the examples that each tree has not seen, and the others' on three folds, in which
    they see the ranks of the features. The probabilities hold where the classes are as common as among the examples.
    """

    name = "classify"
    examples: Path
    """A CSV file: the defect table with a column `class` added, or the `examples.csv` of a `study`."""

    def describe(self, scene: Scene) -> Outputs:
        examples = self._examples()
        for feature in self._features(examples, list(defect_table(scene))):
            examples.column(feature)  # so that a faulty cell is found before any work
        outputs: Outputs = {}
        for name in np.unique(examples.classes):
            for value in (f"{name}_count", f"{name}_probability"):
                if value in scene and scene.origins[value].stage != self.name:
                    raise InputError(f"a class cannot be named `{name}`: an earlier step gives `{value}`")
                outputs[value] = Value()
            outputs[f"defect_probability_{name}"] = template({"defect": 0}, float)
        return outputs

    def run(self, scene: Scene) -> Outputs:
        examples = self._examples()
        defects = defect_table(scene)
        features = self._features(examples, list(defects))
        known = matrix({name: examples.column(name) for name in features}, features)
        probabilities = self.probabilities(known, examples.classes, matrix(defects, features))

        outputs: Outputs = {}
        for name, of_class in zip(np.unique(examples.classes), probabilities.T, strict=True):
            outputs[f"{name}_count"] = _count(of_class)
            outputs[f"{name}_probability"] = Value(float(of_class.max(initial=0)))
            outputs[f"defect_probability_{name}"] = xr.DataArray(of_class, dims="defect")
        remarks = dict(examples.remarks)
        if unknown := self._unknown_columns(examples, list(defects)):
            names = ", ".join(f"`{name}`" for name in unknown)
            remarks["unknown_columns"] = (
                f"These columns of {self.examples.name} are not used, since the defect table lacks them: {names}."
            )
        return outputs | {f"examples_{name}": Note(text) for name, text in remarks.items()}

    def _examples(self) -> ExampleTable:
        examples = ExampleTable.read(self.examples)
        if not can_learn(examples.classes):
            counts = ", ".join(f"{count} of `{name}`" for name, count in sorted(Counter(examples.classes).items()))
            fault = f"{self.examples} has {counts or 'no examples'}: give {FOLDS} or more of at least two classes"
            raise InputError(". ".join([fault, *examples.remarks.values()]))
        return examples

    def _features(self, examples: ExampleTable, measured: list[str]) -> list[str]:
        """The columns to train on. Raises where the table seems to mean one that it does not name rightly."""
        for name in examples.cells:
            if name not in measured and _in_other_unit(name) in measured:
                raise InputError(f"{self.examples} has `{name}`, but this scan has `{_in_other_unit(name)}`")
        missing = [name for name in default_features(measured) if name not in examples.cells]
        for name in self._unknown_columns(examples, measured):
            if meant := get_close_matches(name, missing, 1, _MISSPELT):
                raise InputError(
                    f"{self.examples} has a column `{name}`, which the defect table lacks. Did you mean `{meant[0]}`? "
                    "If not, remove the column, or list the ones to use under `features`"
                )
        features = self.chosen([name for name in measured if name in examples.cells])
        if not features:
            raise InputError(f"{self.examples} has no column of the defect table: {', '.join(missing)}")
        return features

    def _unknown_columns(self, examples: ExampleTable, measured: list[str]) -> list[str]:
        """Whoever lists the features has chosen to leave out all other columns."""
        if self.features:
            return []
        return [name for name in examples.cells if name not in (*measured, *_BOOKKEEPING)]


def _in_other_unit(name: str) -> str:
    return name.replace("_mm", "_px") if "_mm" in name else name.replace("_px", "_mm")


def _count(probabilities: Array) -> Value:
    """The median number of independent events with these probabilities, and its 90% interval.

    The law of a sum is the convolution of its terms' laws. They are convolved in pairs, by FFT: SciPy's
    `poisson_binom` takes a time that grows with the square of their number.
    """
    padded = np.zeros(2 ** len(probabilities).bit_length())  # with events that never happen
    padded[: len(probabilities)] = probabilities
    laws = np.column_stack([1 - padded, padded])
    while len(laws) > 1:
        spectra = np.fft.rfft(laws, 2 * laws.shape[1])
        laws = np.fft.irfft(spectra[::2] * spectra[1::2])
    median, low, high = np.searchsorted(np.cumsum(laws[0]), [0.5, 0.05, 0.95]).tolist()
    return Value(median, low, high)
