"""What the simulators share."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tomoloom import Array, Outputs, Scene, Stage

GOLDEN_ANGLE = np.pi * (3 - 5**0.5)
"""Points that follow each other by this angle cover a disc or a sphere evenly."""

_COPIES = 16  # an allowance for the memory


class Simulation(Stage):
    """Stands in for `read`, and gives the `truth` too."""

    def describe(self, scene: Scene) -> dict[str, Any]:
        """`model`, `truth` and the model's arrays. Those that `measure` gives are only templates here."""
        raise NotImplementedError

    def measure(self, scene: Scene, random: np.random.Generator) -> dict[str, Array]:
        """`data`, and whatever else takes too long for a check."""
        raise NotImplementedError

    def memory(self, scene: Scene, block_bytes: int, thickness: int) -> int:
        return _COPIES * block_bytes

    def run(self, scene: Scene, seed: int) -> Outputs:
        outputs = self.describe(scene)
        measured = self.measure(scene.updated(outputs), np.random.default_rng(seed))
        for name, values in measured.items():
            template = outputs[name]
            outputs[name] = template.copy(deep=False, data=values.astype(template.dtype, copy=False))
        return outputs


class Circle(NamedTuple):
    x: float
    y: float
    radius: float
    value: complex
    """What it adds to all that lies under it."""


def discs(axes: Sequence[Array], circles: Sequence[Circle]) -> Array:
    """A picture on the last two axes. A pixel on a circle's edge gets its share."""
    y, x = axes[-2:]
    pixel = x[1] - x[0]
    picture = np.zeros((len(y), len(x)))
    for center_x, center_y, radius, value in circles:
        distance = np.sqrt((x - center_x) ** 2 + (y[:, None] - center_y) ** 2)
        picture = picture + value * np.clip(0.5 + (radius - distance) / pixel, 0, 1)
    return picture


def noisy(clean: Array, percent: float, random: np.random.Generator) -> Array:
    """With white noise, as a share of the root mean square."""
    noise: Array = random.standard_normal(clean.shape)
    if np.iscomplexobj(clean):
        noise = (noise + 1j * random.standard_normal(clean.shape)) / np.sqrt(2)
    return clean + percent / 100 * np.sqrt(np.mean(np.abs(clean) ** 2)) * noise
