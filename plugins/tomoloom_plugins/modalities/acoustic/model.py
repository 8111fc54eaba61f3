"""Uncorrelated sources of powers q give the cross spectra A diag(q) A', where A holds the paths' gains.

The data are the pairs of different microphones: a microphone's own power also holds its own noise.
"""

from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from pydantic import Field, NonNegativeInt, PositiveFloat

from tomoloom import Array, ForwardModel, Grid, InputError, Outputs, Params, Scene, Unknowns, Value, random_folds
from tomoloom_plugins.modalities.acoustic.recordings import cross_spectra, open_recording, read_points
from tomoloom_plugins.modalities.acoustic.spectra import CrossSpectra, phasors
from tomoloom_plugins.modalities.files import require_small

HEARING_PA2 = 4e-10


class Listening(Params):
    x_mm: tuple[float, float] = (-300, 300)
    """The map's first and last cell."""
    y_mm: tuple[float, float] = (-300, 300)
    """Likewise."""
    z_mm: float = 1000
    """Of the map's plane."""
    cell_mm: PositiveFloat = 20
    """The map's spacing."""
    frequency_hz: PositiveFloat = 4000
    """The middle of the band."""
    bands_per_octave: int = Field(3, ge=1, le=48)
    """Sets the band's width."""
    block: int = Field(128, ge=16, le=65536, multiple_of=2)
    """How many samples each Fourier transform takes. Longer blocks blur wide arrays' delays less."""
    sound_speed_m_s: PositiveFloat = 343
    """In the still air between the sources and the microphones."""

    def lines(self, rate: float) -> Array:
        """Of the Fourier transform, within the band."""
        half = 2 ** (0.5 / self.bands_per_octave)
        low, high = self.frequency_hz / half, self.frequency_hz * half
        if high > rate / 2:
            raise InputError(f"the band reaches {high:.0f} Hz, which is over half the sampling rate of {rate:g} Hz")
        if not len(lines := np.arange(np.ceil(low / rate * self.block), high / rate * self.block)):
            raise InputError(f"no line lies between {low:.0f} and {high:.0f} Hz: give a longer `block`")
        return lines


class Acoustic(Listening, ForwardModel):
    """Sources in a plane, heard by microphones. Their power is that at the origin of the coordinates."""

    name = "acoustic"
    units = "Pa²"
    microphones: Path | None = None
    """Their x, y and z in meters: Acoular's XML, or a table."""
    calibration: Path | None = None
    """Each channel's factor to pascals: Acoular's XML, or a table."""
    invalid_channels: list[NonNegativeInt] = Field(default_factory=list)
    """Counted from 0."""

    def read(self, path: Path) -> Outputs:
        if not self.microphones:
            raise InputError("give `microphones`, the file of their positions")
        places = 1000 * read_points(self.microphones, ("x", "y", "z"))
        factors = read_points(self.calibration, ("factor",))[:, 0] if self.calibration else np.ones(len(places))
        with open_recording(path) as (samples, rate):
            if samples.ndim != 2 or not samples.shape[1] == len(places) == len(factors):
                counts = f"{len(places)} microphones" + f" and {len(factors)} factors" * bool(self.calibration)
                raise InputError(f"it has {samples.shape[-1]} channels, but there are {counts}")
            if len(samples) < self.block:
                raise InputError(f"it has {len(samples)} samples, which is less than one `block`")
            valid = np.setdiff1d(np.arange(len(places)), self.invalid_channels)
            if len(valid) < 3 or max(self.invalid_channels, default=0) >= len(places):
                raise InputError(f"`invalid_channels` are from 0 to {len(places) - 1}, and must leave at least three")
            require_small(samples.shape[:1])
            outputs = self.holding(places[valid], rate)
            spectra = cross_spectra(samples, self.block, self.lines(rate)) * np.outer(factors, factors)
        first, second = valid[np.array(np.triu_indices(len(valid), 1))]
        return {**outputs, "data": outputs["data"].copy(data=spectra[:, first, second].astype(np.complex64))}

    def holding(self, places: Array, rate: float) -> dict[str, Any]:
        """The scene of these microphones, with data of zero."""
        ny, nx = (round(abs(last - first) / self.cell_mm) + 1 for first, last in (self.y_mm, self.x_mm))
        hz, pairs = self.lines(rate) * rate / self.block, len(places) * (len(places) - 1) // 2
        if len(hz) * len(places) * max(ny * nx, len(places)) > 2**26:
            raise InputError("the map has too many cells for so many lines: raise `cell_mm`, or shorten `block`")
        grid = Grid((1, ny, nx), (self.cell_mm,) * 3, (self.z_mm, sum(self.y_mm) / 2, sum(self.x_mm) / 2))
        z, y, x = grid.axes
        if any(c in z and b in y and a in x for a, b, c in [*places, (0, 0, 0)]):
            raise InputError("a cell of the map lies on a microphone or on the origin: change `z_mm`")
        caption = f"{len(places)} microphones; {len(hz)} lines from {hz[0]:g} to {hz[-1]:g} Hz."
        return {
            "data": xr.DataArray(np.zeros((len(hz), pairs), np.complex64), {"hz": hz}, ("hz", "pair")),
            "model": self.on(grid, "mm", caption),
            "microphones_mm": xr.DataArray(places, dims=("microphone", "xyz")),
        }

    def operator(self, scene: Scene) -> CrossSpectra:
        return self.hearing(cells(scene["model"].grid), scene["microphones_mm"].values, scene["data"].hz.values)

    def hearing(self, points: Array, microphones: Array, hz: Array) -> CrossSpectra:
        paths = np.sqrt(sum((microphones[:, axis, None] - points[:, axis]) ** 2 for axis in range(3)))
        to_origin, numbers = np.linalg.norm(points, axis=-1), -2 * np.pi * hz / self.sound_speed_m_s / 1000
        phases = np.multiply.outer(numbers, paths - to_origin, dtype=np.float32)
        return CrossSpectra(phasors(phases, (to_origin / paths).astype(np.float32)))

    def unknowns(self, scene: Scene) -> Unknowns:
        return Unknowns(scene["model"].grid.shape, are_sparse=True)

    def volume(self, scene: Scene, **attrs: Any) -> Any:
        return super().volume(scene, zero_db=HEARING_PA2, cut_at="peak", **attrs)

    def results(self, f: Array, scene: Scene) -> Outputs:
        x, y, _ = cells(scene["model"].grid)[f.argmax()].tolist()
        peak = {
            "peak_level_db": float(10 * np.log10(max(f.max() / HEARING_PA2, 1e-30))),
            "peak_x_mm": x,
            "peak_y_mm": y,
        }
        return {**super().results(f, scene), **{name: Value(value) for name, value in peak.items()}}

    def folds(self, scene: Scene) -> Array:
        return random_folds(scene["data"].shape[1:])  # neighboring lines share their errors

    def is_nonnegative(self, scene: Scene) -> bool:
        return True


def cells(grid: Grid) -> Array:
    """As rows of x, y and z."""
    return np.stack(np.meshgrid(*grid.axes, indexing="ij")[::-1], axis=-1).reshape(-1, 3)
