"""A simulated slice of a head."""

from typing import Any

import numpy as np
from pydantic import Field, NonNegativeFloat

from tomoloom import Array, Scene, Stage
from tomoloom_plugins.modalities.mri.encoding import fourier, radii
from tomoloom_plugins.modalities.mri.model import Mri
from tomoloom_plugins.modalities.mri.sensitivities import Sensitivities
from tomoloom_plugins.modalities.simulation import Circle, Simulation, discs, noisy

_FIELD_MM = 240
_FULLY_SAMPLED = 8  # samples from the middle of k-space

# Lengths are shares of half the field.
_COIL_RADIUS = 1.7
_HEAD = (
    Circle(x=0, y=0, radius=0.9, value=1),
    Circle(x=0, y=0, radius=0.82, value=-0.5),
    Circle(x=-0.25, y=0.1, radius=0.22, value=-0.3),
    Circle(x=0.3, y=0.2, radius=0.16, value=0.3),
    Circle(x=0.1, y=-0.45, radius=0.07, value=0.5),
)


class SimulateMri(Simulation):
    """A head in a ring of coils, drawn on a grid twice as fine, and sampled at random but densely in the middle."""

    name = "simulate_mri"
    size: int = Field(96, ge=32, le=512, multiple_of=2)
    """The image's side."""
    coils: int = Field(4, ge=1, le=32)
    """How many there are in the ring."""
    acceleration: float = Field(4, ge=1, le=20)
    """One sample in so many is taken."""
    noise_percent: NonNegativeFloat = 2
    """The noise, as a share of the samples' root mean square."""

    def phases(self, scene: Scene) -> list[Stage]:
        return [self, Sensitivities()]

    def describe(self, scene: Scene) -> dict[str, Any]:
        model = Mri(pixel_mm=_FIELD_MM / self.size)
        sampled = self._sampled()
        outputs = model.outputs_for(np.zeros((self.coils, sampled.sum())), sampled)
        axis = np.linspace(-1, 1, self.size, endpoint=False)
        truth = discs([axis, axis], _HEAD)[None].astype(np.float32)
        return {**outputs, "truth": model.volume(scene.updated(outputs)).copy(data=truth)}

    def measure(self, scene: Scene, random: np.random.Generator) -> dict[str, Array]:
        axis = np.linspace(-1, 1, 2 * self.size, endpoint=False)
        places = axis + 1j * axis[:, None]
        wires = _COIL_RADIUS * np.exp(2j * np.pi * np.arange(self.coils) / self.coils)
        maps = 1 / (places - wires[:, None, None, None])  # the field of a long wire
        fine = fourier(maps / np.linalg.norm(maps, axis=0) * discs([axis, axis], _HEAD))
        middle = slice(self.size // 2, 3 * self.size // 2)
        kspace = fine[..., middle, middle] / 2  # the unitary transform of four times the pixels is twice as large
        return {"data": noisy(kspace[:, scene["sampled"].values], self.noise_percent, random)}

    def _sampled(self) -> Array:
        """The same mask for every seed."""
        beyond_middle = np.maximum(radii((1, self.size, self.size), per_pixel=True) - _FULLY_SAMPLED / self.size, 0)
        rank = np.random.default_rng(0).random(beyond_middle.shape) * beyond_middle
        return rank <= np.quantile(rank, 1 / self.acceleration)
