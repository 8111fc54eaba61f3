"""Scattered fields from a file, and what an estimate of the contrast tells."""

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
_TINY = 1e-30


class Microwave(ForwardModel):
    """Line sources around a long object. The unknown is its contrast: its permittivity over the medium's, less 1.

    ```yaml
    steps:
      - read: {path: FoamDielExtTM.exp, model: microwave}
      - distorted_born
      - threshold: {classes: 3}
    ```

    The electric field runs along the object (TM). `image` is the real part of the relative permittivity, and `loss` its
    imaginary part. Both are taken to be the same at all frequencies. Files are the Institut Fresnel's, and each source
    is calibrated on the incident field straight across from it. By default, the frequencies used have at least 16 cells
    to a wavelength.

    `tv`, `tikhonov` and `bayes` solve Born's approximation, which holds only for weak scatterers. `distorted_born`
    solves the full problem, and `bayes` after it gives error bars.
    """

    name = "microwave"
    units = "(relative permittivity)"
    width_mm: PositiveFloat = 170
    """The side of the square that holds the object."""
    cells: int = Field(56, ge=8, le=256)
    """How many there are along each side."""
    frequencies_ghz: list[PositiveFloat] | None = Field(None, min_length=1)
    """The frequencies to use. By default, all for which the cells are small enough."""
    source_radius_mm: PositiveFloat = 1670
    """The sources' distance from the center. The default is that of the Institut Fresnel in 2005."""
    receiver_radius_mm: PositiveFloat = 1670
    """The receivers' distance from the center."""
    medium_permittivity: float = Field(1, ge=1)
    """The relative permittivity of what surrounds the object."""
    medium_loss: NonNegativeFloat = 0
    """The imaginary part of its permittivity."""

    @property
    def medium(self) -> complex:
        return complex(self.medium_permittivity, self.medium_loss)

    def read(self, path: Path) -> Outputs:
        from tomoloom_plugins.modalities.microwave.fields import line_source, wavenumber

        found = read_fresnel(path)
        wavenumbers = np.array([wavenumber(ghz, self.medium) for ghz in found.ghz])
        used = self._used_frequencies(found.ghz, wavenumbers)
        sources = self.source_radius_mm * np.exp(1j * found.source_angles)
        receivers = self.receiver_radius_mm * np.exp(1j * found.receiver_angles)

        # Each antenna is scaled to the line source that gives the same field straight across.
        distances = np.abs(receivers - sources[:, None])
        measured_across = found.incident[:, np.arange(len(sources)), distances.argmax(axis=1)]
        if not measured_across.all():
            raise InputError("an incident field is zero, so its antenna cannot be calibrated")
        modeled_across = np.array([line_source(k, distances.max(axis=1)) for k in wavenumbers])
        scattered = (found.total - found.incident) * (modeled_across / measured_across)[..., None]
        return self.outputs_for(found.ghz[used], sources, receivers, scattered[used])

    def outputs_for(self, ghz: Array, sources: Array, receivers: Array, scattered: Array) -> dict[str, Any]:
        """Those of `read`. Places are x + i y, and `receivers` are by source."""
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
        """The operator about a contrast, which lies on the model's grid unless another is given."""
        from tomoloom_plugins.modalities.microwave.fields import Fields, wavenumber
        from tomoloom_plugins.modalities.microwave.scattering import Scattering

        grid = grid or scene["model"].grid
        frequencies = [Fields(wavenumber(ghz, self.medium), grid) for ghz in scene["data"].ghz.values]
        return Scattering(frequencies, scene["sources_mm"].values, scene["receivers_mm"].values, contrast)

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
        return self._permittivity(f).real

    def results(self, f: Array, scene: Scene) -> Outputs:
        loss = self.volume(scene, title="The permittivity's imaginary part").copy(data=self._permittivity(f).imag)
        return {**super().results(f, scene), "loss": loss}

    def weights(self, scene: Scene) -> Array:
        """All frequencies count alike."""
        return 1 / (np.mean(np.abs(measured(scene).values) ** 2, axis=(1, 2), keepdims=True) + _TINY)

    def folds(self, scene: Scene) -> Array:
        """An antenna's errors are alike at all its receivers, so those are held out together."""
        return random_folds((*scene["data"].shape[:2], 1))

    def is_nonnegative(self, scene: Scene) -> bool:
        """Nothing has a lower permittivity or loss than air."""
        return self.medium == 1

    def _permittivity(self, f: Array) -> Array:
        return self.medium * (1 + f[0])

    def _used_frequencies(self, ghz: Array, wavenumbers: Array) -> Array:
        """A mask of those in the file."""
        if self.frequencies_ghz:
            if missing := set(self.frequencies_ghz) - set(ghz):
                present = ", ".join(f"{frequency:g}" for frequency in ghz)
                raise InputError(f"it has no data at {min(missing):g} GHz, only at {present}")
            return np.isin(ghz, self.frequencies_ghz)
        is_resolved = wavenumbers.real * self.width_mm / self.cells <= 2 * np.pi / _CELLS_PER_WAVELENGTH
        if not is_resolved.any():
            raise InputError(f"the cells are too large for {ghz[0]:g} GHz: give more `cells`, or a smaller `width_mm`")
        return is_resolved


def measured(scene: Scene) -> xr.DataArray:
    """The scattered fields. After `distorted_born`, `data` holds their linearization in their place."""
    return scene["scattered" if scene.came_with("scattered", "data") else "data"]
