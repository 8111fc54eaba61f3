from pathlib import Path

import numpy as np
import xarray as xr

from tomoloom import InputError, Outputs, Scene, Stage, Value, template
from tomoloom_plugins.decide.classifier import LEAST_EXAMPLES, Classifier, Columns, can_learn, matrix
from tomoloom_plugins.decide.examples import Examples


class Classify(Stage, Classifier):
    """Train a classifier on a table of examples, and give each defect its calibrated probability of each class.

    For a class `crack`, rules can test `crack_count` and `crack_probability`, which is the highest of any defect.
    """

    name = "classify"
    examples: Path
    """A CSV file: the defect table with a column `class` added, or the `examples.csv` of a `study`."""

    def describe(self, scene: Scene) -> Outputs:
        _, classes = self._training(scene)
        outputs: Outputs = {}
        for name in np.unique(classes):
            if f"{name}_count" in scene and scene.origins[f"{name}_count"].stage != self.name:
                raise InputError(f"a class cannot be named `{name}`: an earlier step gives `{name}_count`")
            outputs |= {f"{name}_count": Value(), f"{name}_probability": Value()}
            outputs[f"defect_probability_{name}"] = template({"defect": 0}, float)
        return outputs

    def run(self, scene: Scene) -> Outputs:
        (examples, classes), defects = self._training(scene), defect_table(scene)
        features, names = matrix({name: defects[name] for name in examples}), np.unique(classes)
        chances = self.chances(matrix(examples), classes, features) if len(features) else np.zeros((0, len(names)))
        outputs: Outputs = {}
        for name, chance in zip(names, chances.T, strict=True):
            outputs |= {f"{name}_count": _count(chance), f"{name}_probability": Value(float(chance.max(initial=0)))}
            outputs[f"defect_probability_{name}"] = xr.DataArray(chance, dims="defect")
        return outputs

    def _training(self, scene: Scene) -> tuple[Columns, np.ndarray]:
        examples, measured = Examples.read(self.examples), list(defect_table(scene))
        if not can_learn(examples.classes):
            counts = ", ".join(
                f"{count} of `{name}`"
                for name, count in zip(*np.unique(examples.classes, return_counts=True), strict=True)
            )
            raise InputError(
                f"{self.examples} has {counts or 'no rows'}: give {LEAST_EXAMPLES} or more of at least two classes"
            )
        if other_unit := [name for name in examples.cells if name not in measured and _in_other_unit(name) in measured]:
            raise InputError(
                f"{self.examples} has `{other_unit[0]}`, but this scan has `{_in_other_unit(other_unit[0])}`"
            )
        features = self.chosen([name for name in measured if name in examples.cells])
        if not features:
            raise InputError(f"{self.examples} has no column of the defect table: {', '.join(self.chosen(measured))}")
        return {name: examples.column(name) for name in features}, examples.classes


def defect_table(scene: Scene) -> Columns:
    if "defect_count" not in scene:
        raise InputError("it needs the defect table: put measure before it")
    return scene.table("defect")


def _in_other_unit(name: str) -> str:
    return name.replace("_mm", "_px") if "_mm" in name else name.replace("_px", "_mm")


def _count(chances: np.ndarray) -> Value:
    """The median number of independent events with these chances, and its 90% interval."""
    laws = np.c_[1 - chances, chances]
    laws = np.r_[laws, np.tile([1, 0], (2 ** len(laws).bit_length() - len(laws), 1))]  # events that never happen
    while len(laws) > 1:
        spectra = np.fft.rfft(laws, 2 * laws.shape[1])
        laws = np.fft.irfft(spectra[::2] * spectra[1::2])
    value, low, high = np.searchsorted(np.cumsum(laws), [0.5, 0.05, 0.95]).tolist()
    return Value(value, low, high)
