"""A simulated recording of a few sources."""

from typing import Any

import numpy as np
from pydantic import Field, NonNegativeFloat

from tomoloom import Array, Params, Scene, in_parallel
from tomoloom_plugins.modalities.acoustic.model import MM_PER_M, REFERENCE_PA2, Acoustic, MapOptions, cells
from tomoloom_plugins.modalities.acoustic.spectra import phasors
from tomoloom_plugins.modalities.acoustic.welch import cross_spectra
from tomoloom_plugins.modalities.simulation import GOLDEN_ANGLE, Simulation, noisy

_RATE_HZ = 51200
_BYTES_PER_SAMPLE = 48  # an allowance


class Source(Params):
    x_mm: float = 0
    """Its x in the map's plane."""
    y_mm: float = 0
    """Its y in the map's plane."""
    level_db: float = Field(60, le=200)
    """Its level within the band, at the array's center."""

    @property
    def power(self) -> float:
        return REFERENCE_PA2 * 10 ** (self.level_db / 10)


class SimulateAcoustic(MapOptions, Simulation):
    """Sources of white noise in the map's plane, recorded by a spiral of microphones at z = 0."""

    name = "simulate_acoustic"
    block: int = Field(512, ge=16, le=4096, multiple_of=2)
    """How many samples each Fourier transform takes."""
    sources: list[Source] = Field(
        [Source(x_mm=-20), Source(x_mm=40), Source(x_mm=160, y_mm=140, level_db=54)], min_length=1
    )
    """By default two loud ones close together, and a weaker one apart."""
    microphones: int = Field(32, ge=4, le=256)
    """How many there are in the spiral."""
    aperture_mm: float = Field(700, gt=0)
    """The spiral's diameter."""
    seconds: float = Field(1, ge=0.1, le=10)
    """The length of the recording, at 51.2 kHz."""
    noise_percent: NonNegativeFloat = 30
    """Each microphone's own noise, as a share of the sound's root mean square."""

    def describe(self, scene: Scene) -> dict[str, Any]:
        model = Acoustic(**{name: getattr(self, name) for name in MapOptions.model_fields})
        outputs = model.outputs_for(self._spiral(), _RATE_HZ)
        grid = outputs["model"].grid
        truth = np.zeros(grid.shape, np.float32)
        for source in self.sources:
            nearest = np.linalg.norm(cells(grid)[:, :2] - [source.x_mm, source.y_mm], axis=1).argmin()
            truth.flat[nearest] += source.power
        return {**outputs, "truth": model.volume(scene.updated(outputs)).copy(data=truth)}

    def memory(self, scene: Scene, block_bytes: int, thickness: int) -> int:
        return int(_BYTES_PER_SAMPLE * self.seconds * _RATE_HZ * self.microphones)

    def measure(self, scene: Scene, random: np.random.Generator) -> dict[str, Array]:
        """From each microphone's signal in time, with exact delays."""
        from scipy import fft

        count = int(self.seconds * _RATE_HZ)
        lines = self.lines(_RATE_HZ)
        microphones = scene["microphones_mm"].values
        points = np.array([[source.x_mm, source.y_mm, self.z_mm] for source in self.sources])
        to_origin = np.linalg.norm(points, axis=1, keepdims=True)
        cycles_per_mm = fft.rfftfreq(count, 1 / _RATE_HZ) / MM_PER_M / self.sound_speed_m_s
        # White noise has block / 2 lines, and a source's power is that in the band's.
        variances = [source.power * self.block / (2 * len(lines)) for source in self.sources]
        signals = fft.rfft(np.array([random.normal(0, variance**0.5, count) for variance in variances], np.float32))

        def heard(microphone: Array) -> Array:
            paths = np.linalg.norm(points - microphone, axis=1, keepdims=True)
            part_cycles = (paths * cycles_per_mm % 1).astype(np.float32)  # whole ones would use up float32's digits
            gains = phasors(-2 * np.pi * part_cycles, (to_origin / paths).astype(np.float32))
            return fft.irfft(np.sum(signals * gains, axis=0), count)

        samples = noisy(np.transpose(in_parallel(heard, microphones)), self.noise_percent, random)
        pairs = np.triu_indices(len(microphones), 1)
        return {"data": cross_spectra(samples, self.block, lines)[:, *pairs]}

    def _spiral(self) -> Array:
        """The microphones' x, y and z."""
        numbers = np.arange(self.microphones) + 0.5
        places = self.aperture_mm / 2 * np.sqrt(numbers / self.microphones) * np.exp(1j * GOLDEN_ANGLE * numbers)
        return np.column_stack([places.real, places.imag, np.zeros(self.microphones)])
