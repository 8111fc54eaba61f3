from typing import Any, Literal

import numpy as np
from pydantic import Field, NonNegativeFloat

from tomoloom import Array, InputError, Params, Scene
from tomoloom_plugins.modalities.eeg.model import NANO, Eeg, on_grid
from tomoloom_plugins.modalities.stages import Simulation, noisy


class Dipole(Params):
    at_mm: tuple[float, float, float] = (32, -18, 52)
    """Its x, y and z from the head's center."""
    moment_nam: tuple[float, float, float] = (10, 20, 0)
    """Along x, y and z, in nA m."""


class SimulateEeg(Simulation):
    """Dipoles in a spherical head, which need not lie on the grid, under a cap of sensors."""

    name = "simulate_eeg"
    kind: Literal["eeg", "meg"] = "eeg"
    """Electrodes on the scalp, or magnetometers 20 mm above it."""
    dipoles: list[Dipole] = Field([Dipole()], min_length=1)
    """The true sources."""
    sensors: int = Field(128, ge=8, le=512)
    """In the cap."""
    voxel_mm: float = Field(10, ge=4, le=40)
    """The spacing of the sources that are looked for."""
    noise_percent: NonNegativeFloat = 5
    """Of the data's root mean square."""

    def describe(self, scene: Scene) -> dict[str, Any]:
        if np.linalg.norm(self._places, axis=1).max() > 77:
            raise InputError("a dipole lies outside the brain, which reaches 77 mm from the center")
        places = self._model.sources_within(self._cap)
        outputs = self._model.holding(
            np.zeros((self.sensors, 1)), np.zeros((self.sensors, 3, len(places)), "f4"), places
        )
        truth = on_grid(np.linalg.norm(self._moments, axis=1), self._places, outputs["model"].grid)
        return {**outputs, "truth": self._model.volume(scene.updated(outputs)).copy(data=truth)}

    def measure(self, scene: Scene, random: np.random.Generator) -> dict[str, Array]:
        model, whitener = self._model, self._model.whitener(self.sensors)
        clean = NANO * np.einsum("sod,do->s", model.gains(self._cap, self._places), self._moments)
        data, gains = (
            whitener @ noisy(clean, self.noise_percent, random),
            model.gains(self._cap, scene["places_mm"].values),
        )
        lead_field = np.tensordot((NANO * whitener).astype(gains.dtype), gains, 1)
        return {"data": data, "recording": data[:, None], "lead_field": lead_field}

    @property
    def _model(self) -> Eeg:
        return Eeg(kind=self.kind, voxel_mm=self.voxel_mm)

    @property
    def _places(self) -> Array:
        return np.array([dipole.at_mm for dipole in self.dipoles])

    @property
    def _moments(self) -> Array:
        return np.array([dipole.moment_nam for dipole in self.dipoles])

    @property
    def _cap(self) -> Array:
        """A spiral from the crown to below the ears."""
        turns = np.arange(self.sensors) + 0.5
        z = 1 - 1.3 * turns / self.sensors
        around = np.sqrt(1 - z**2) * np.exp(1j * np.pi * (3 - 5**0.5) * turns)
        return (90 if self.kind == "eeg" else 110) * np.c_[around.real, around.imag, z]
