from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr
from pydantic import Field, NonNegativeFloat, PositiveFloat

from tomoloom import Array, ForwardModel, Grid, InputError, Outputs, Scene, Unknowns, random_folds
from tomoloom_plugins.modalities.microwave.fresnel import read_fresnel

if TYPE_CHECKING:
    from tomoloom_plugins.modalities.microwave.scattering import Scattering

_CELLS_PER_WAVELENGTH = 16  # in the medium, which leaves 8 in an object of four times its permittivity


class Microwave(ForwardModel):
    """Line sources around a long object. The unknown is its contrast: its permittivity over the medium's, less 1."""

    name = "microwave"
    units = "(relative permittivity)"
    width_mm: PositiveFloat = 170
    """Of the square that holds the object."""
    cells: int = Field(56, ge=8, le=256)
    """Along each side."""
    frequencies_ghz: list[PositiveFloat] | None = Field(None, min_length=1)
    """By default, all for which the cells are small enough."""
    source_radius_mm: PositiveFloat = 1670
    """From the center; the default is that of the Institut Fresnel in 2005."""
    receiver_radius_mm: PositiveFloat = 1670
    """Likewise."""
    medium_permittivity: float = Field(1, ge=1)
    """Relative, of what surrounds the object."""
    medium_loss: NonNegativeFloat = 0
    """The imaginary part of its permittivity."""

    @property
    def medium(self) -> complex:
        return complex(self.medium_permittivity, self.medium_loss)

    def read(self, path: Path) -> Outputs:
        from tomoloom_plugins.modalities.microwave.scattering import line_source, wavenumber

        ghz, source_angles, receiver_angles, total, incident = read_fresnel(path)
        k = np.array([wavenumber(line, self.medium) for line in ghz])
        if missing := set(self.frequencies_ghz or ()) - set(ghz):
            raise InputError(f"it has no data at {missing.pop():g} GHz, only at {', '.join(f'{f:g}' for f in ghz)}")
        is_resolved = k.real * self.width_mm / self.cells <= 2 * np.pi / _CELLS_PER_WAVELENGTH
        if not (used := np.isin(ghz, self.frequencies_ghz) if self.frequencies_ghz else is_resolved).any():
            raise InputError(f"the cells are too large for {ghz[0]:g} GHz: give more `cells`, or a smaller `width_mm`")
        sources = self.source_radius_mm * np.exp(1j * source_angles)
        receivers = self.receiver_radius_mm * np.exp(1j * receiver_angles)
        # Each antenna is scaled to the line source that gives the same field straight across.
        distances = np.abs(receivers - sources[:, None])
        across = incident[:, np.arange(len(sources)), distances.argmax(axis=1)]
        if not across.all():
            raise InputError("an incident field is zero, so its antenna cannot be calibrated")
        scale = np.array([line_source(number, distances.max(axis=1)) for number in k]) / across
        return self.holding(ghz[used], sources, receivers, ((total - incident) * scale[..., None])[used])

    def holding(self, ghz: Array, sources: Array, receivers: Array, scattered: Array) -> dict[str, Any]:
        if min(self.source_radius_mm, self.receiver_radius_mm) <= self.width_mm / np.sqrt(2):
            raise InputError("the antennas have to lie outside the square of `width_mm`")
        grid = Grid((1, self.cells, self.cells), (self.width_mm / self.cells,) * 3)
        caption = f"{len(sources)} sources, {receivers.shape[1]} receivers each, at {ghz[0]:g} to {ghz[-1]:g} GHz."
        return {
            "data": xr.DataArray(scattered.astype(np.complex64), {"ghz": ghz}, ("ghz", "antenna", "receiver")),
            "model": self.on(grid, "mm", caption),
            "sources_mm": xr.DataArray(sources, dims="antenna"),
            "receivers_mm": xr.DataArray(receivers, dims=("antenna", "receiver")),
        }

    def scattering(self, scene: Scene, contrast: Array, grid: Grid | None = None) -> "Scattering":
        from tomoloom_plugins.modalities.microwave.scattering import Scattering, Waves, wavenumber

        waves = [Waves(wavenumber(ghz, self.medium), grid or scene["model"].grid) for ghz in scene["data"].ghz.values]
        return Scattering(waves, scene["sources_mm"].values, scene["receivers_mm"].values, contrast)

    def operator(self, scene: Scene) -> "Scattering":
        return self.scattering(scene, self.start(scene)[0, 0])

    def start(self, scene: Scene) -> Array:
        """The contrast about which the data are linearized."""
        if scene.came_with("linearized_at", "data"):
            return scene["linearized_at"].values[None]
        return np.zeros((1, *scene["model"].grid.shape), np.complex64)

    def unknowns(self, scene: Scene) -> Unknowns:
        return Unknowns(scene["model"].grid.shape, is_complex=True)

    def image(self, f: Array, scene: Scene) -> Array:
        return (self.medium * (1 + f[0])).real

    def results(self, f: Array, scene: Scene) -> Outputs:
        loss = self.volume(scene, title="The permittivity's imaginary part").copy(data=(self.medium * (1 + f[0])).imag)
        return {**super().results(f, scene), "loss": loss}

    def weights(self, scene: Scene) -> Array:
        """All frequencies count alike."""
        return 1 / (np.mean(np.abs(measured(scene).values) ** 2, axis=(1, 2), keepdims=True) + 1e-30)

    def folds(self, scene: Scene) -> Array:
        """An antenna's errors are alike at all its receivers, so those are held out together."""
        return random_folds((*scene["data"].shape[:2], 1))

    def is_nonnegative(self, scene: Scene) -> bool:
        return self.medium == 1


def measured(scene: Scene) -> xr.DataArray:
    return scene["scattered" if scene.came_with("scattered", "data") else "data"]
