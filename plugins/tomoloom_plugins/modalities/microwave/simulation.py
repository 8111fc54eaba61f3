"""Simulated fields around a slice of a breast, or around a rod in foam."""

from typing import Any, Literal

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat

from tomoloom import Array, Grid, Scene
from tomoloom_plugins.modalities.microwave.model import Microwave
from tomoloom_plugins.modalities.simulation import Circle, Simulation, discs, noisy

_WIDTH_MM = 110
_RING_RADIUS_MM = 85

# Relative permittivities. They are plain choices that show the method, and say nothing about patients.
_LIQUID = 10 + 1j
_FAT = 7 + 1j
_GLAND = 16 + 3j
_TUMOR = 45 + 12j
_BREAST = (
    Circle(x=0, y=0, radius=48, value=_FAT - _LIQUID),
    Circle(x=-15, y=-8, radius=17, value=_GLAND - _FAT),
    Circle(x=12, y=-24, radius=9, value=_GLAND - _FAT),
)
# The foam of 1.45 and the rod of 3 are those of the Institut Fresnel's targets.
_ROD_IN_FOAM = (Circle(x=0, y=0, radius=40, value=0.45), Circle(x=-8, y=5, radius=15, value=1.55))

# Allowances for the memory.
_BYTES_PER_CELL = 256  # of the image, for one antenna's fields at one frequency
_WORKING_FREQUENCIES = 4  # the solver's temporaries count as so many


class SimulateMicrowave(Simulation):
    """A ring of antennas around a slice of a breast in a matching liquid, or around a rod in foam in air.

    Fat has a permittivity of 7 + 1i, glands 16 + 3i and the tumor 45 + 12i. This shows the method, and says nothing
    about patients.
    """

    name = "simulate_microwave"
    object: Literal["breast", "rod"] = "breast"
    """The breast has fat, two glands and perhaps a tumor."""
    tumor_mm: float = Field(16, ge=0, le=30)
    """The diameter of the breast's tumor; 0 for none."""
    cells: int = Field(40, ge=8, le=128)
    """How many there are along each side of the image. The fields are computed on twice as many."""
    antennas: int = Field(16, ge=4, le=128)
    """How many there are in the ring. Each sends in turn, to receivers halfway between them."""
    frequencies_ghz: list[PositiveFloat] = Field([1, 2, 3], min_length=1, max_length=32)
    """The frequencies at which the fields are measured."""
    noise_percent: NonNegativeFloat = 2
    """The noise, as a share of each frequency's root mean square."""

    @property
    def _model(self) -> Microwave:
        medium = _LIQUID if self.object == "breast" else 1 + 0j
        return Microwave(
            width_mm=_WIDTH_MM,
            cells=self.cells,
            source_radius_mm=_RING_RADIUS_MM,
            receiver_radius_mm=_RING_RADIUS_MM,
            medium_permittivity=medium.real,
            medium_loss=medium.imag,
        )

    def describe(self, scene: Scene) -> dict[str, Any]:
        model = self._model
        ghz = np.unique(self.frequencies_ghz).astype(float)
        ring = _RING_RADIUS_MM * np.exp(1j * np.pi * np.arange(2 * self.antennas) / self.antennas)
        receivers = np.tile(ring[1::2], (self.antennas, 1))
        outputs = model.outputs_for(ghz, ring[::2], receivers, np.zeros((len(ghz), *receivers.shape)))
        truth = self._contrast(outputs["model"].grid)[None, None]
        return {**outputs, "truth": model.results(truth, scene.updated(outputs))["image"]}

    def memory(self, scene: Scene, block_bytes: int, thickness: int) -> int:
        return _BYTES_PER_CELL * self.cells**2 * self.antennas * (len(self.frequencies_ghz) + _WORKING_FREQUENCIES)

    def measure(self, scene: Scene, random: np.random.Generator) -> dict[str, Array]:
        fine = Grid((1, 2 * self.cells, 2 * self.cells), (_WIDTH_MM / self.cells / 2,) * 3)
        fields = self._model.scattering(scene, self._contrast(fine), fine).scattered
        return {"data": np.array([noisy(field, self.noise_percent, random) for field in fields])}

    def _contrast(self, grid: Grid) -> Array:
        if self.object == "rod":
            return discs(grid.axes, _ROD_IN_FOAM).astype(np.complex64)
        tissues = list(_BREAST)
        if self.tumor_mm:
            tissues.append(Circle(x=20, y=15, radius=self.tumor_mm / 2, value=_TUMOR - _FAT))
        return (discs(grid.axes, tissues) / _LIQUID).astype(np.complex64)
