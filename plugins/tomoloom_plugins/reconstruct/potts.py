"""Reconstruction and segmentation at once, for objects of a few materials."""

from collections.abc import Callable, Iterable
from functools import partial
from math import prod
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, PositiveFloat, model_validator

from tomoloom import InputError, Outputs, Params, Scene, Spilling, Stage, Value, like, model_of
from tomoloom.arrays import GROUP, Tensor, off_gpu, slabwise
from tomoloom.inversion import Iterative
from tomoloom.operators import Backend, smoothed
from tomoloom.solvers import (
    Checkpoint,
    Classes,
    Labeling,
    Model,
    Progress,
    Solver,
    State,
    reconstruct,
    segment,
    solve_resumably,
)
from tomoloom_plugins.reconstruct.materials import MOST_FOUND, find_classes
from tomoloom_plugins.reconstruct.regularized import Tv
from tomoloom_plugins.reconstruct.stacks import stacked


class _Options(Params):
    classes: Annotated[int, Field(ge=2, le=16)] | Literal["auto"] = "auto"
    """How many materials there are, air included. `auto` counts the peaks of the histogram, up to six."""
    means: list[float] | None = Field(None, min_length=2, max_length=16)
    """The classes' values, in the image's unit, if they are known."""
    inference: Literal["variational", "jmap"] = "variational"
    """`variational` keeps each voxel's class probabilities; `jmap` keeps only its most likely class."""
    within: Literal["independent", "markov"] = "independent"
    """A voxel scatters about its class' mean or, for shaded materials, about its neighbors of the same class."""
    gamma: PositiveFloat = 3.5
    """How strongly neighbors favor the same class."""
    source: Literal["auto", "data", "image"] = "auto"
    """Reconstruct from the data, or only segment the image. `auto` takes the data if there are any."""
    weight: PositiveFloat | Literal["auto"] = "auto"
    """That of the `tv` solve from which it starts."""
    rounds: int = Field(24, ge=1)
    """How often the labels and the image take turns."""
    iterations: int = Field(500, ge=1)
    """The most for the `tv` solve."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.means and (self.classes not in ("auto", len(self.means)) or len(set(self.means)) < len(self.means)):
            raise ValueError("`means` needs one value for each class, and no two the same")
        return self

    @property
    def _count(self) -> int | None:
        return len(self.means) if self.means else None if self.classes == "auto" else self.classes

    def _model(self, f: Tensor, scale: float) -> Model:
        start = find_classes(f, self._count, self.means and sorted(mean / scale for mean in self.means))
        is_hard, is_markov = self.inference == "jmap", self.within == "markov"
        return Model(start, self.gamma, self.rounds, is_hard, is_markov, bool(self.means))

    def _solved(
        self, solver: Callable[[State], Solver], f: Tensor, progress: Progress, checkpoint: Checkpoint
    ) -> State:
        return solve_resumably(solver, lambda: State(f), f, self.rounds, 0, progress, checkpoint, "rounds").state

    def _templates(self, image: Any, count: int | None = None) -> dict[str, Any]:
        count = count or self._count or MOST_FOUND
        return {
            "labels": like(image, np.uint8, classes=count),
            "probabilities": like(image).expand_dims({"class": count}),
            "classes": Value(),
        }

    def _findings(self, image: Any, shares: Iterable[Tensor], classes: Classes, scale: float) -> Outputs:
        count = len(classes.means)
        outputs, q = self._templates(image, count), stacked(shares, count)
        labels = slabwise(lambda part: part.argmax(axis=0).astype(np.uint8), q)
        outputs |= {name: outputs[name].copy(data=item) for name, item in (("labels", labels), ("probabilities", q))}
        for number, (mean, variance) in enumerate(zip(classes.means, classes.variances, strict=True)):
            outputs |= {
                f"class_{number}_mean": Value(mean * scale),
                f"class_{number}_std": Value(variance**0.5 * scale),
            }
        return {**outputs, "classes": Value(count)}

    def _volumes(self) -> int:
        return 8 + (5 if self.within == "markov" else 4) * (self._count or MOST_FOUND)


class Potts(_Options, Stage):
    """Reconstruct and segment together, by the Gauss-Markov-Potts model; or only segment an existing image."""

    name = "potts"

    def phases(self, scene: Scene) -> list[Stage]:
        from_data = self.source == "data" or (self.source == "auto" and ("data" in scene or "image" not in scene))
        if from_data and "model" in scene:
            unknowns = model_of(scene).unknowns(scene)
            if unknowns.parts > 1 or not unknowns.have_neighbors:  # the joint model has one real value in each voxel
                has_image = self.source == "auto" and "image" in scene
                return [*[Tv(weight=self.weight, iterations=self.iterations)] * (not has_image), _Segment(**dict(self))]
        return [(_Joint if from_data else _Segment)(**dict(self))]


class _Joint(_Options, Iterative):
    name = "potts"

    def _start(self) -> Tv:
        return Tv(weight=self.weight, iterations=self.iterations)

    def describe(self, scene: Scene) -> Outputs:
        image: Any = (outputs := self._start().describe(scene))["image"]
        return {**outputs, **self._templates(image), "std": like(image, **image.attrs)}

    def copies(self) -> tuple[int, int]:
        return 4 + self._volumes(), 8

    def run(self, data: Tensor, scene: Scene, backend: Backend, progress: Progress, checkpoint: Checkpoint) -> Outputs:
        posed = self._start().posed(data, scene, backend)
        start = self._start().solved(posed, progress, checkpoint)
        model = self._model(posed.crop(start.f), posed.scale)
        solver = partial(reconstruct, start.problem, start.noise, model)
        labeling = Labeling.of(state := self._solved(solver, start.f, progress, checkpoint))
        # Where the two estimates disagree, the data have left room for both.
        variance = labeling.class_variance() + 1.5 * smoothed((state.f - start.f) ** 2, 1)
        shares = (posed.crop(off_gpu(share)) for share in labeling.q)
        return {
            **start.facts,
            **posed.results(state.f),
            "std": posed.image(variance**0.5),
            **self._findings(self.describe(scene)["image"], shares, labeling.classes, posed.scale),
        }


class _Segment(_Options, Spilling):
    name = "potts"

    def describe(self, scene: Scene) -> Outputs:
        return self._templates(scene["image"])

    def memory(self, scene: Scene, block_bytes: int, thickness: int) -> int:
        return 4 * self._volumes() * scene["image"].size

    def least_memory(self, scene: Scene) -> int:
        return 4 * GROUP * 2 * self._volumes() * prod(scene["image"].shape[1:])

    def run(self, image: Tensor, scene: Scene, progress: Progress, checkpoint: Checkpoint) -> Outputs:
        scale = float(np.max(abs(image)))
        if not 0 < scale < np.inf:
            raise InputError("the image is all zero, or holds NaN or infinity")
        f = np.astype(image / scale, np.float32)
        model = self._model(smoothed(f, 1), scale)
        labeling = Labeling.of(self._solved(partial(segment, model), f, progress, checkpoint))
        return self._findings(scene["image"], labeling.q, labeling.classes, scale)
