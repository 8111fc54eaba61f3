"""What the modalities' simulators and direct methods share."""

from collections.abc import Sequence
from math import prod
from typing import Any, ClassVar

import numpy as np

from tomoloom import Array, ForwardModel, InputError, Outputs, Scene, Stage, model_of


class Simulation(Stage):
    def describe(self, scene: Scene) -> dict[str, Any]:
        """`model`, `truth` and the model's arrays. Those that `measure` gives are only templates here."""
        raise NotImplementedError

    def measure(self, scene: Scene, random: np.random.Generator) -> dict[str, Array]:
        """`data`, and whatever else takes too long for a check."""
        raise NotImplementedError

    def memory(self, scene: Scene, block_bytes: int, thickness: int) -> int:
        return 16 * block_bytes

    def run(self, scene: Scene, seed: int) -> Outputs:
        outputs = self.describe(scene)
        for name, values in self.measure(scene.updated(outputs), np.random.default_rng(seed)).items():
            outputs[name] = outputs[name].copy(deep=False, data=values.astype(outputs[name].dtype, copy=False))
        return outputs


class Method(Stage):
    """A way to invert one kind of model."""

    suits: ClassVar[type[ForwardModel]]

    def estimate(self, model: Any, scene: Scene) -> Array:
        """The unknowns, without their margins."""
        raise NotImplementedError

    def describe(self, scene: Scene) -> Outputs:
        if "model" not in scene or not isinstance(model := model_of(scene), self.suits):
            raise InputError(f"it needs data of the model `{self.suits.name}`: read or simulate such data before it")
        return model.describe(scene)

    def memory(self, scene: Scene, block_bytes: int, thickness: int) -> int:
        unknowns = model_of(scene).unknowns(scene)
        return 48 * unknowns.parts * prod(unknowns.padded) + 4 * sum(item.nbytes for item in scene.variables.values())

    def run(self, scene: Scene) -> Outputs:
        model = model_of(scene)
        return model.results(self.estimate(model, scene), scene)


def noisy(clean: Array, percent: float, random: np.random.Generator) -> Array:
    """With white noise, as a share of the root mean square."""
    noise: Array = random.standard_normal(clean.shape)
    if clean.dtype.kind == "c":
        noise = (noise + 1j * random.standard_normal(clean.shape)) / np.sqrt(2)
    return clean + percent / 100 * np.sqrt(np.mean(np.abs(clean) ** 2)) * noise


def discs(axes: Sequence[Array], circles: Sequence[tuple[float, float, float, Any]]) -> Array:
    """On the last two axes. Each circle is x, y, radius and what it adds; pixels on its edge get their share."""
    y, x = axes[-2:]
    picture = np.zeros((len(y), len(x)))
    for a, b, radius, value in circles:
        distance = np.sqrt((x - a) ** 2 + (y[:, None] - b) ** 2)
        picture = picture + value * np.clip(0.5 + (radius - distance) / (x[1] - x[0]), 0, 1)
    return picture
