"""Uncorrelated sources of powers q give the cross spectra A diag(q) A', where A holds the paths' gains.

The data are the pairs of different microphones: a microphone's own power also holds its own noise.
"""

from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from pydantic import Field, NonNegativeInt, PositiveFloat

from tomoloom import Array, ForwardModel, Grid, InputError, Outputs, Params, Scene, Unknowns, Value, random_folds
from tomoloom_plugins.modalities.acoustic.recordings import open_recording, read_points
from tomoloom_plugins.modalities.acoustic.spectra import CrossSpectra, phasors
from tomoloom_plugins.modalities.acoustic.welch import cross_spectra
from tomoloom_plugins.modalities.files import require_small

REFERENCE_PA2 = 4e-10
"""The square of 20 micropascals, which is 0 dB."""
MM_PER_M = 1000

# Plain choices.
_LEAST_MICROPHONES = 3
_MOST_GAINS = 2**26  # 512 MiB
_TINY = 1e-30


class MapOptions(Params):
    """Where and at which frequencies sources are sought."""

    x_mm: tuple[float, float] = (-300, 300)
    """The x of the map's first and last cell."""
    y_mm: tuple[float, float] = (-300, 300)
    """The y of the map's first and last cell."""
    z_mm: float = 1000
    """The z of the map's plane."""
    cell_mm: PositiveFloat = 20
    """The map's spacing."""
    frequency_hz: PositiveFloat = 4000
    """The middle of the band."""
    bands_per_octave: int = Field(3, ge=1, le=48)
    """The band is an octave divided by this."""
    block: int = Field(128, ge=16, le=65536, multiple_of=2)
    """How many samples each Fourier transform takes. A wide array has long delays, and needs long blocks."""
    sound_speed_m_s: PositiveFloat = 343
    """The speed of sound in the still air between the sources and the microphones."""

    def lines(self, rate: float) -> Array:
        """The numbers of the Fourier transform's lines that lie within the band."""
        half_band = 2 ** (0.5 / self.bands_per_octave)
        low = self.frequency_hz / half_band
        high = self.frequency_hz * half_band
        if high > rate / 2:
            raise InputError(f"the band reaches {high:.0f} Hz, which is over half the sampling rate of {rate:g} Hz")
        lines = np.arange(np.ceil(low / rate * self.block), high / rate * self.block)
        if not len(lines):
            raise InputError(f"no line lies between {low:.0f} and {high:.0f} Hz: give a longer `block`")
        return lines

    def grid(self) -> Grid:
        ny, nx = (round(abs(last - first) / self.cell_mm) + 1 for first, last in (self.y_mm, self.x_mm))
        return Grid((1, ny, nx), (self.cell_mm,) * 3, (self.z_mm, sum(self.y_mm) / 2, sum(self.x_mm) / 2))


class Acoustic(MapOptions, ForwardModel):
    """Sources in a plane, heard by microphones. Their power is that at the origin of the coordinates.

    ```yaml
    steps:
      - read:
          path: recording.wav
          model:
            acoustic: {microphones: array.xml, frequency_hz: 4000, x_mm: [-600, 0], y_mm: [-300, 300], z_mm: 680}
      - delay_and_sum
      - damas
    ```

    The recording is a WAV file with a channel for each microphone, or Acoular's HDF5. Whole numbers count as shares of
    their full scale. `data` are the cross spectra of all pairs of microphones within one band. A microphone's own power
    is left out, since it holds its own noise.

    Sources are uncorrelated points in still air, with flat spectra within the band. `image` is the squared pressure
    that each cell causes. The report shows its highest 20 dB, and rules can use `peak_level_db`, `peak_x_mm` and
    `peak_y_mm`. To part close sources, use `damas`: an L1 prior takes thousands of iterations, and the mean of `bayes`,
    which puts a Laplace prior on the powers, is smoother.
    """

    name = "acoustic"
    units = "Pa²"
    microphones: Path | None = None
    """Their x, y and z in meters: Acoular's XML, or a table."""
    calibration: Path | None = None
    """Each channel's factor to pascals: Acoular's XML, or a table."""
    invalid_channels: list[NonNegativeInt] = Field(default_factory=list)
    """The channels to leave out, counted from 0."""

    def read(self, path: Path) -> Outputs:
        if not self.microphones:
            raise InputError("give `microphones`, the file of their positions")
        places = MM_PER_M * read_points(self.microphones, ("x", "y", "z"))
        factors = read_points(self.calibration, ("factor",))[:, 0] if self.calibration else np.ones(len(places))
        with open_recording(path) as (samples, rate):
            self._require_suited(samples.shape, len(places), len(factors))
            valid = self._valid_channels(len(places))
            outputs = self.outputs_for(places[valid], rate)
            spectra = cross_spectra(samples, self.block, self.lines(rate)) * np.outer(factors, factors)
        first, second = np.triu_indices(len(valid), 1)
        data = spectra[:, valid[first], valid[second]].astype(np.complex64)
        return {**outputs, "data": outputs["data"].copy(data=data)}

    def outputs_for(self, places: Array, rate: float) -> dict[str, Any]:
        """Those of `read` for these microphones, with data of zero."""
        grid = self.grid()
        hz = self.lines(rate) * rate / self.block
        count = len(places)
        _, ny, nx = grid.shape
        if len(hz) * count * max(ny * nx, count) > _MOST_GAINS:
            raise InputError("the map has too many cells for so many lines: raise `cell_mm`, or shorten `block`")
        map_z, map_y, map_x = grid.axes
        if any(z in map_z and y in map_y and x in map_x for x, y, z in [*places, (0, 0, 0)]):
            raise InputError("a cell of the map lies on a microphone or on the origin: change `z_mm`")
        pairs = count * (count - 1) // 2
        return {
            "data": xr.DataArray(np.zeros((len(hz), pairs), np.complex64), {"hz": hz}, ("hz", "pair")),
            "model": self.on(grid, "mm", f"{count} microphones; {len(hz)} lines from {hz[0]:g} to {hz[-1]:g} Hz."),
            "microphones_mm": xr.DataArray(places, dims=("microphone", "xyz")),
        }

    def operator(self, scene: Scene) -> CrossSpectra:
        return self.operator_for(cells(scene["model"].grid), scene["microphones_mm"].values, scene["data"].hz.values)

    def operator_for(self, points: Array, microphones: Array, hz: Array) -> CrossSpectra:
        """For sources at these points. Each path's gain is relative to that of the path to the origin."""
        paths = np.sqrt(sum((microphones[:, axis, None] - points[:, axis]) ** 2 for axis in range(3)))
        to_origin = np.linalg.norm(points, axis=-1)
        wavenumbers = 2 * np.pi * hz / self.sound_speed_m_s / MM_PER_M
        phases = np.multiply.outer(-wavenumbers, paths - to_origin, dtype=np.float32)
        return CrossSpectra(phasors(phases, (to_origin / paths).astype(np.float32)))

    def unknowns(self, scene: Scene) -> Unknowns:
        return Unknowns(scene["model"].grid.shape, are_sparse=True)

    def volume(self, scene: Scene, **attrs: Any) -> Any:
        return super().volume(scene, zero_db=REFERENCE_PA2, cut_at="peak", **attrs)

    def results(self, f: Array, scene: Scene) -> Outputs:
        x, y, _ = cells(scene["model"].grid)[f.argmax()].tolist()
        level = 10 * np.log10(max(f.max() / REFERENCE_PA2, _TINY))
        return {
            **super().results(f, scene),
            "peak_level_db": Value(float(level)),
            "peak_x_mm": Value(x),
            "peak_y_mm": Value(y),
        }

    def folds(self, scene: Scene) -> Array:
        """Neighboring lines share their errors, so a pair is held out at all of them."""
        return random_folds(scene["data"].shape[1:])

    def is_nonnegative(self, scene: Scene) -> bool:
        return True

    def _require_suited(self, shape: tuple[int, ...], microphones: int, factors: int) -> None:
        if len(shape) != 2 or not shape[1] == microphones == factors:
            expected = f"{microphones} microphones"
            if self.calibration:
                expected += f" and {factors} factors"
            raise InputError(f"it has {shape[-1]} channels, but there are {expected}")
        if shape[0] < self.block:
            raise InputError(f"it has {shape[0]} samples, which is less than one `block`")
        require_small(shape[:1])

    def _valid_channels(self, count: int) -> Array:
        valid = np.setdiff1d(np.arange(count), self.invalid_channels)
        if len(valid) < _LEAST_MICROPHONES or max(self.invalid_channels, default=0) >= count:
            raise InputError(f"`invalid_channels` are from 0 to {count - 1}, and must leave at least three")
        return valid


def cells(grid: Grid) -> Array:
    """Their centers, as rows of x, y and z."""
    z, y, x = np.meshgrid(*grid.axes, indexing="ij")
    return np.stack([x, y, z], axis=-1).reshape(-1, 3)
