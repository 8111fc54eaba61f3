from typing import Any

import numpy as np
from pydantic import Field, NonNegativeFloat

from tomoloom import Array, Params, Scene, in_parallel
from tomoloom_plugins.modalities.acoustic.model import HEARING_PA2, Acoustic, Listening, cells
from tomoloom_plugins.modalities.acoustic.recordings import cross_spectra
from tomoloom_plugins.modalities.acoustic.spectra import phasors
from tomoloom_plugins.modalities.stages import Simulation, noisy

_RATE_HZ = 51200


class Source(Params):
    x_mm: float = 0
    """In the map's plane."""
    y_mm: float = 0
    """Likewise."""
    level_db: float = Field(60, le=200)
    """Within the band, at the array's center."""

    @property
    def power(self) -> float:
        return HEARING_PA2 * 10 ** (self.level_db / 10)


class SimulateAcoustic(Listening, Simulation):
    """Sources of white noise in the map's plane, recorded by a spiral of microphones at z = 0."""

    name = "simulate_acoustic"
    block: int = Field(512, ge=16, le=4096, multiple_of=2)
    """How many samples each Fourier transform takes."""
    sources: list[Source] = Field(
        [Source(x_mm=-20), Source(x_mm=40), Source(x_mm=160, y_mm=140, level_db=54)], min_length=1
    )
    """By default two loud ones close together, and a weaker one apart."""
    microphones: int = Field(32, ge=4, le=256)
    """In the spiral."""
    aperture_mm: float = Field(700, gt=0)
    """The spiral's diameter."""
    seconds: float = Field(1, ge=0.1, le=10)
    """Of recording, at 51.2 kHz."""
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
            truth.flat[nearest] += source.power
        return {**outputs, "truth": model.volume(scene.updated(outputs)).copy(data=truth)}

    def memory(self, scene: Scene, block_bytes: int, thickness: int) -> int:
        return int(48 * self.seconds * _RATE_HZ * self.microphones)

    def measure(self, scene: Scene, random: np.random.Generator) -> dict[str, Array]:
        """Each microphone's signal in time, with exact delays."""
        from scipy import fft

        count, lines, places = int(self.seconds * _RATE_HZ), self.lines(_RATE_HZ), scene["microphones_mm"].values
        cycles_per_mm = fft.rfftfreq(count, 1 / _RATE_HZ) / 1000 / self.sound_speed_m_s
        points = np.array([[source.x_mm, source.y_mm, self.z_mm] for source in self.sources])
        powers = [source.power * self.block / (2 * len(lines)) for source in self.sources]
        signals = fft.rfft(np.array([random.normal(0, power**0.5, count) for power in powers], np.float32))

        def heard(place: Array) -> Array:
            paths = np.linalg.norm(points - place, axis=1, keepdims=True)
            turns, sizes = paths * cycles_per_mm, np.linalg.norm(points, axis=1, keepdims=True) / paths
            gains = phasors(-2 * np.pi * (turns % 1).astype(np.float32), sizes.astype(np.float32))
            return fft.irfft(np.sum(signals * gains, axis=0), count)

        samples = noisy(np.transpose(in_parallel(heard, places)), self.noise_percent, random)
        return {"data": cross_spectra(samples, self.block, lines)[:, *np.triu_indices(len(places), 1)]}
