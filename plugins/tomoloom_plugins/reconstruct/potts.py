"""Reconstruction and segmentation at once, for objects of a few materials."""

from math import prod
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, PositiveFloat, model_validator

from tomoloom import InputError, Outputs, Params, Scene, Spilling, Stage, Value, like, model_of
from tomoloom.arrays import GROUP, Tensor, slabwise
from tomoloom.inversion import Iterative
from tomoloom.operators import Backend
from tomoloom.solvers import Callback, Checkpoint, PottsModel, Progress
from tomoloom_plugins.reconstruct.regularized import Tv

_FLOAT_BYTES = np.dtype(np.float32).itemsize

# Allowances, in copies of the image. A test holds the measured peak of the joint model to the forecast.
_IMAGES = 8
_IMAGES_PER_CLASS = 4
_IMAGES_PER_SHADED_CLASS = 5
_IMAGES_OF_SOLVER = 4
_SCANS = 8
_LEAST_SLICES = 2 * GROUP  # of each array on disk that are in memory at once


class _Options(Params):
    classes: Annotated[int, Field(ge=2, le=16)] | Literal["auto"] = "auto"
    """How many materials there are, air included. `auto` counts the peaks of the histogram, up to six."""
    means: list[float] | None = Field(None, min_length=2, max_length=16)
    """The classes' values, in the image's unit, if they are known."""
    inference: Literal["variational", "jmap"] = "variational"
    """`variational` keeps each voxel's class probabilities; `jmap` keeps only its most likely class."""
    within: Literal["independent", "markov"] = "independent"
    """With `independent`, a voxel scatters about its class' mean. With `markov`, which suits shaded materials, it
    scatters about its neighbors of the same class."""
    gamma: PositiveFloat = 3.5
    """How strongly neighbors favor the same class."""
    source: Literal["auto", "data", "image"] = "auto"
    """Reconstruct from the data, or only segment the image. `auto` takes the data if there are any."""
    weight: PositiveFloat | Literal["auto"] = "auto"
    """The weight of the `tv` solve from which it starts."""
    rounds: int = Field(24, ge=1)
    """How often the labels and the image are updated in turn."""
    iterations: int = Field(500, ge=1)
    """The most iterations for the `tv` solve."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if not self.means:
            return self
        if self.classes not in ("auto", len(self.means)) or len(set(self.means)) < len(self.means):
            raise ValueError("`means` needs one value for each class, and no two the same")
        return self

    def _tv(self) -> Tv:
        return Tv(weight=self.weight, iterations=self.iterations)

    def _model(self, scale: float = 1) -> PottsModel:
        """For the image divided by `scale`."""
        return PottsModel(
            count=None if self.classes == "auto" else self.classes,
            means=[mean / scale for mean in self.means] if self.means else None,
            gamma=self.gamma,
            rounds=self.rounds,
            is_hard=self.inference == "jmap",
            is_markov=self.within == "markov",
        )

    def _images(self) -> int:
        per_class = _IMAGES_PER_SHADED_CLASS if self.within == "markov" else _IMAGES_PER_CLASS
        return _IMAGES + per_class * self._model().most_classes


class Potts(_Options, Stage):
    """Reconstruct and segment together, by the Gauss-Markov-Potts model; or only segment an existing image.

    Each voxel belongs to a class, most likely that of its neighbors, and is Gaussian within it. The stage starts from
    `tv`, and then updates the labels and the image in turn, on a fixed schedule with no test of convergence. A voxel on
    a boundary may hold some of each class. It gives `image`, `labels`, `probabilities` and `std`, and reports
    `classes`, `class_K_mean`, `class_K_std` and `noise`.

    `classes: auto` also adds a class for specks that are far denser than all peaks, but misses specks of a density in
    between. `inference: jmap` mislabels more than the default. `std` is the classes' own spread plus the disagreement
    with `tv`. Neither it nor `probabilities` is calibrated. Correct beam hardening first, or cupping may become a
    class.
    """

    name = "potts"

    def phases(self, scene: Scene) -> list[Stage]:
        segment = _Segment(**dict(self))
        may_take_image = self.source == "auto" and "image" in scene
        if self.source == "image" or (may_take_image and "data" not in scene):
            return [segment]
        if _has_one_value_per_voxel(scene):
            return [_Joint(**dict(self))]
        return [segment] if may_take_image else [self._tv(), segment]


class _Joint(_Options, Iterative):
    name = "potts"

    def describe(self, scene: Scene) -> Outputs:
        outputs = self._tv().describe(scene)
        image: Any = outputs["image"]
        return {**outputs, **_templates(image, self._model().most_classes), "std": like(image, **image.attrs)}

    def copies(self) -> tuple[int, int]:
        return _IMAGES_OF_SOLVER + self._images(), _SCANS

    def run(
        self,
        data: Tensor,
        scene: Scene,
        backend: Backend,
        progress: Progress,
        checkpoint: Checkpoint,
        callback: Callback | None,
    ) -> Outputs:
        tv = self._tv()
        inversion = tv.inversion(data, scene, backend)
        start = tv.minimum(inversion, progress, checkpoint, callback)
        model = self._model(inversion.scale)
        found = model.reconstruct(start.problem, start.f, start.noise, inversion.crop, progress, checkpoint)
        image = self.describe(scene)["image"]
        return {
            **start.facts,
            **inversion.results(found.f),
            "std": inversion.image(found.std),
            **_segmentation(image, found.labeling.probabilities(inversion.crop)),
            **_class_values(found.labeling.classes, inversion.scale),
        }


class _Segment(_Options, Spilling):
    name = "potts"

    def describe(self, scene: Scene) -> Outputs:
        return _templates(scene["image"], self._model().most_classes)

    def memory(self, scene: Scene, block_bytes: int, thickness: int) -> int:
        return _FLOAT_BYTES * self._images() * scene["image"].size

    def least_memory(self, scene: Scene) -> int:
        return _FLOAT_BYTES * self._images() * _LEAST_SLICES * prod(scene["image"].shape[1:])

    def run(self, image: Tensor, scene: Scene, progress: Progress, checkpoint: Checkpoint) -> Outputs:
        scale = float(np.max(abs(image)))
        if not 0 < scale < np.inf:
            raise InputError("the image is all zero, or holds NaN or infinity")
        labeling = self._model(scale).segment(np.astype(image / scale, np.float32), progress, checkpoint)
        return {**_segmentation(scene["image"], labeling.probabilities()), **_class_values(labeling.classes, scale)}


def _has_one_value_per_voxel(scene: Scene) -> bool:
    """Whether the unknowns are real numbers on a grid, as the joint model needs."""
    if "model" not in scene:
        return True
    unknowns = model_of(scene).unknowns(scene)
    return unknowns.parts == 1 and unknowns.have_neighbors


def _templates(image: Any, count: int) -> dict[str, Any]:
    return {
        "labels": like(image, np.uint8, classes=count),
        "probabilities": like(image).expand_dims({"class": count}),
        "classes": Value(),
    }


def _segmentation(image: Any, probabilities: Tensor) -> Outputs:
    count = len(probabilities)
    templates = _templates(image, count)
    labels = slabwise(lambda part: part.argmax(axis=0).astype(np.uint8), probabilities)
    return {
        "labels": templates["labels"].copy(data=labels),
        "probabilities": templates["probabilities"].copy(data=probabilities),
        "classes": Value(count),
    }


def _class_values(classes: Any, scale: float) -> Outputs:
    values: Outputs = {}
    for number, (mean, variance) in enumerate(zip(classes.means, classes.variances, strict=True)):
        values[f"class_{number}_mean"] = Value(mean * scale)
        values[f"class_{number}_std"] = Value(variance**0.5 * scale)
    return values
