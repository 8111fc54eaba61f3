from typing import Self

import numpy as np
from pydantic import Field, model_validator

from tomoloom import Access, Array, Blocks, Doubt, Outputs, Reduce, Scene, Stage, Value, like
from tomoloom.arrays import HISTOGRAM_BYTES, Histogram, classify, histogram, otsu

_ONE_PEAK = 0.7  # the best split of a single normal peak explains 64% of its variance


class Threshold(Stage):
    """Split the image into classes by its values, numbered from 0 upward."""

    name = "threshold"
    classes: int = Field(2, ge=2, le=16)
    """How many classes Otsu's method finds."""
    levels: float | list[float] | None = None
    """The thresholds to use instead, in the image's units."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.levels is not None and not 1 <= (count := np.size(self.levels)) < 16:
            raise ValueError("give 1 to 15 levels")
        if self.levels is not None and "classes" in self.model_fields_set and count != self.classes - 1:
            raise ValueError(f"{self.classes} classes need {self.classes - 1} levels, not {count}")
        return self

    def phases(self, scene: Scene) -> list[Stage]:
        return [_FindLevels(classes=self.classes), self] if self.levels is None else [self]

    def access(self) -> Access:
        return Blocks("z")

    def memory(self, scene: Scene, block_bytes: int, thickness: int) -> int:
        return block_bytes

    def describe(self, scene: Scene) -> Outputs:
        names = self._names()
        return {"labels": like(scene["image"], np.uint8, classes=len(names) + 1), **dict.fromkeys(names, Value())}

    def run(self, image: Array, scene: Scene) -> Outputs:
        levels = (
            [scene[name].value for name in self._names()] if self.levels is None else np.sort(self.levels, axis=None)
        )
        return {"labels": classify(image, np.array(levels)), **_named(levels)}

    def _names(self) -> list[str]:
        return list(_named(np.zeros(self.classes - 1 if self.levels is None else np.size(self.levels))))


def _named(levels: Array | list[float]) -> dict[str, Value]:
    return {
        "threshold" + f"_{number}" * (len(levels) > 1): Value(float(level)) for number, level in enumerate(levels, 1)
    }


class _FindLevels(Stage):
    name = "threshold"
    classes: int

    def access(self) -> Access:
        return Reduce("z")

    def memory(self, scene: Scene, block_bytes: int, thickness: int) -> int:
        return block_bytes + HISTOGRAM_BYTES

    def describe(self, scene: Scene) -> Outputs:
        return {**_named(np.zeros(self.classes - 1))}

    def run(self, image: Array) -> Histogram:
        return histogram(image)

    def combine(self, parts: list[Histogram]) -> Outputs:
        levels, separation = otsu(parts, self.classes)
        doubt = Doubt("The image's values form one broad peak, so the threshold may be splitting noise.", "scan")
        return {**_named(levels), **({"one_peak": doubt} if separation < _ONE_PEAK else {})}
