from typing import Any, Literal

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat

from tomoloom import Array, Grid, Scene
from tomoloom_plugins.modalities.microwave.model import Microwave
from tomoloom_plugins.modalities.stages import Simulation, discs, noisy

_MEDIUM, _FAT, _GLAND, _TUMOR = 10 + 1j, 7 + 1j, 16 + 3j, 45 + 12j


class SimulateMicrowave(Simulation):
    """A ring of antennas around a slice of a breast in a matching liquid, or around a rod in foam in air."""

    name = "simulate_microwave"
    object: Literal["breast", "rod"] = "breast"
    """The breast has fat, two glands and perhaps a tumor."""
    tumor_mm: float = Field(16, ge=0, le=30)
    """The diameter of the breast's tumor; 0 for none."""
    cells: int = Field(40, ge=8, le=128)
    """Along each side of the image. The fields are computed on twice as many."""
    antennas: int = Field(16, ge=4, le=128)
    """Each sends in turn, to receivers halfway between them."""
    frequencies_ghz: list[PositiveFloat] = Field([1, 2, 3], min_length=1, max_length=32)
    """Those at which it is measured."""
    noise_percent: NonNegativeFloat = 2
    """Of each frequency's root mean square."""

    @property
    def _model(self) -> Microwave:
        medium = _MEDIUM if self.object == "breast" else 1 + 0j
        return Microwave(
            width_mm=110,
            cells=self.cells,
            source_radius_mm=85,
            receiver_radius_mm=85,
            medium_permittivity=medium.real,
            medium_loss=medium.imag,
        )

    def describe(self, scene: Scene) -> dict[str, Any]:
        model, ghz = self._model, np.unique(self.frequencies_ghz).astype(float)
        ring = model.source_radius_mm * np.exp(1j * np.pi * np.arange(2 * self.antennas) / self.antennas)
        receivers = np.tile(ring[1::2], (self.antennas, 1))
        outputs = model.holding(ghz, ring[::2], receivers, np.zeros((len(ghz), *receivers.shape)))
        truth = self._contrast(outputs["model"].grid)[None, None]
        return {**outputs, "truth": model.results(truth, scene.updated(outputs))["image"]}

    def memory(self, scene: Scene, block_bytes: int, thickness: int) -> int:
        return 256 * self.cells**2 * self.antennas * (len(self.frequencies_ghz) + 4)

    def measure(self, scene: Scene, random: np.random.Generator) -> dict[str, Array]:
        fine = Grid((1, 2 * self.cells, 2 * self.cells), (self._model.width_mm / self.cells / 2,) * 3)
        fields = self._model.scattering(scene, self._contrast(fine), fine).scattered
        return {"data": np.array([noisy(field, self.noise_percent, random) for field in fields])}

    def _contrast(self, grid: Grid) -> Array:
        if self.object == "rod":
            return discs(grid.axes, [(0, 0, 40, 0.45), (-8, 5, 15, 1.55)]).astype(np.complex64)
        tumor = [(20, 15, self.tumor_mm / 2, _TUMOR - _FAT)] if self.tumor_mm else []
        tissues = [(0, 0, 48, _FAT - _MEDIUM), (-15, -8, 17, _GLAND - _FAT), (12, -24, 9, _GLAND - _FAT), *tumor]
        return (discs(grid.axes, tissues) / _MEDIUM).astype(np.complex64)
