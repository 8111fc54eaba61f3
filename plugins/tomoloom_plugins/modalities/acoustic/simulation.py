from typing import Any

import numpy as np
from pydantic import Field, NonNegativeFloat

from tomoloom import Array, Scene
from tomoloom.engine.params import Params
from tomoloom_plugins.modalities.acoustic.model import HEARING_PA2, Acoustic, Listening, cells
from tomoloom_plugins.modalities.acoustic.recordings import cross_spectra
from tomoloom_plugins.modalities.stages import Simulation, noisy

_RATE_HZ = 51200


class Source(Params):
    x_mm: float = 0
    y_mm: float = 0
    level_db: float = Field(60, le=200)
    """Within the band, at the array's center."""


class SimulateAcoustic(Listening, Simulation):
    """Sources of white noise in the map's plane, recorded by a spiral of microphones at z = 0."""

    name = "simulate_acoustic"
    block: int = Field(512, ge=16, le=4096, multiple_of=2)
    """How many samples each Fourier transform takes."""
    sources: list[Source] = Field(
        [Source(x_mm=-20), Source(x_mm=40), Source(x_mm=160, y_mm=140, level_db=54)], min_length=1
    )
    microphones: int = Field(32, ge=4, le=256)
    aperture_mm: float = Field(700, gt=0)
    seconds: float = Field(1, ge=0.1, le=10)
    noise_percent: NonNegativeFloat = 30
    """Each microphone's own, against the sound."""

    def describe(self, scene: Scene) -> dict[str, Any]:
        model = Acoustic(**{name: getattr(self, name) for name in Listening.model_fields})
        turns = np.arange(self.microphones) + 0.5
        spiral = self.aperture_mm / 2 * np.sqrt(turns / self.microphones) * np.exp(1j * np.pi * (3 - 5**0.5) * turns)
        outputs = model.holding(np.c_[spiral.real, spiral.imag, 0 * turns], _RATE_HZ)
        grid = outputs["model"].grid
        truth = np.zeros(grid.shape, np.float32)
        for source in self.sources:
            nearest = np.linalg.norm(cells(grid)[:, :2] - [source.x_mm, source.y_mm], axis=1).argmin()
            truth.flat[nearest] += HEARING_PA2 * 10 ** (source.level_db / 10)
        return {**outputs, "truth": model.volume(scene.updated(outputs)).copy(data=truth)}

    def memory(self, scene: Scene, block_bytes: int, thickness: int) -> int:
        return int(48 * self.seconds * _RATE_HZ * self.microphones)

    def measure(self, scene: Scene, random: np.random.Generator) -> Array:
        """Each microphone's signal in time, with exact delays."""
        count, lines, places = int(self.seconds * _RATE_HZ), self.lines(_RATE_HZ), scene["microphones_mm"].values
        hz = np.fft.rfftfreq(count, 1 / _RATE_HZ)[:, None]
        heard = np.zeros((len(hz), len(places)), complex)
        for source in self.sources:
            at = np.array([source.x_mm, source.y_mm, self.z_mm])
            power = HEARING_PA2 * 10 ** (source.level_db / 10) * self.block / (2 * len(lines))
            paths, signal = (
                np.linalg.norm(places - at, axis=1),
                np.fft.rfft(random.normal(0, power**0.5, (count, 1)), axis=0),
            )
            heard += (
                signal * np.linalg.norm(at) / paths * np.exp(-2j * np.pi * hz * paths / 1000 / self.sound_speed_m_s)
            )
        samples = noisy(np.fft.irfft(heard, count, axis=0), self.noise_percent, random)
        return cross_spectra(samples, self.block, lines)[:, *np.triu_indices(len(places), 1)]
