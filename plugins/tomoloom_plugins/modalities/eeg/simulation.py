"""A simulated instant of EEG or MEG."""

from typing import Any, Literal

import numpy as np
from pydantic import Field, NonNegativeFloat

from tomoloom import Array, InputError, Params, Scene
from tomoloom_plugins.modalities.eeg.model import NANO, Eeg, on_grid
from tomoloom_plugins.modalities.eeg.recording import Recording
from tomoloom_plugins.modalities.simulation import GOLDEN_ANGLE, Simulation, noisy

_CAP_RADIUS_MM = {"eeg": 90, "meg": 110}
_CAP_HEIGHT = 1.3  # radii, from the crown to below the ears
_BRAIN_MM = 77  # as far as the sources of the model's default head reach


class Dipole(Params):
    at_mm: tuple[float, float, float] = (32, -18, 52)
    """Its x, y and z from the head's center."""
    moment_nam: tuple[float, float, float] = (10, 20, 0)
    """Its moment along x, y and z, in nA m."""


class SimulateEeg(Simulation):
    """Dipoles in a spherical head, which need not lie on the grid, under a cap of sensors."""

    name = "simulate_eeg"
    kind: Literal["eeg", "meg"] = "eeg"
    """Electrodes on the scalp, or magnetometers 20 mm above it."""
    dipoles: list[Dipole] = Field([Dipole()], min_length=1)
    """The true sources."""
    sensors: int = Field(128, ge=8, le=512)
    """How many there are in the cap."""
    voxel_mm: float = Field(10, ge=4, le=40)
    """The spacing of the sources that are looked for."""
    noise_percent: NonNegativeFloat = 5
    """The noise, as a share of the data's root mean square."""

    def describe(self, scene: Scene) -> dict[str, Any]:
        if np.linalg.norm(self._places, axis=1).max() > _BRAIN_MM:
            raise InputError(f"a dipole lies outside the brain, which reaches {_BRAIN_MM} mm from the center")
        model = self._model
        places = model.sources_within(self._cap)
        lead_field = np.zeros((self.sensors, 3, len(places)), np.float32)
        outputs = model.outputs_for(Recording(np.zeros((self.sensors, 1)), lead_field, places))
        truth = on_grid(np.linalg.norm(self._moments, axis=1), self._places, outputs["model"].grid)
        return {**outputs, "truth": model.volume(scene.updated(outputs)).copy(data=truth)}

    def measure(self, scene: Scene, random: np.random.Generator) -> dict[str, Array]:
        model = self._model
        whitener = model.whitener(self.sensors)
        clean = NANO * np.einsum("sod,do->s", model.spherical_lead_field(self._cap, self._places), self._moments)
        data = whitener @ noisy(clean, self.noise_percent, random)
        gains = model.spherical_lead_field(self._cap, scene["places_mm"].values)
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
        """The sensors' x, y and z, along a spiral."""
        numbers = np.arange(self.sensors) + 0.5
        z = 1 - _CAP_HEIGHT * numbers / self.sensors
        around = np.sqrt(1 - z**2) * np.exp(1j * GOLDEN_ANGLE * numbers)
        return _CAP_RADIUS_MM[self.kind] * np.column_stack([around.real, around.imag, z])
