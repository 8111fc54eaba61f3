"""A ray's counts are Poisson. Their mean is the activity along it, times exp(-the attenuation along it)."""

from math import prod
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import Field

from tomoloom import (
    Array,
    ForwardModel,
    Geometry,
    GeometrySpec,
    InputError,
    Operator,
    Outputs,
    Scene,
    data_template,
    volume_template,
)
from tomoloom.formats import open_path, reading
from tomoloom.inversion import volume_on
from tomoloom.operators import projector_for
from tomoloom_plugins.modalities.files import finite, require_small

# Plain choices.
_OPAQUE = 30  # a line integral that lets one photon in 1e13 through
_NEIGHBORHOOD = (5, 1, 5)  # views, rows and columns, whose counts stand for a ray's variance
_LEAST_VARIANCE = 0.1  # as a share of the mean count
_TINY = 1e-30


class Attenuated(Operator):
    """A projector whose rays are each weakened by the share of photons that survive."""

    def __init__(self, projector: Operator, survival: Array) -> None:
        self.projector = projector
        self.survival = survival
        self.image_shape = projector.image_shape
        self.data_shape = projector.data_shape

    def subset(self, index: Array) -> Operator:
        return Attenuated(self.projector.subset(index), self.survival[index])

    def _forward(self, image: Array) -> Array:
        return self.survival * self.projector(image)

    def _adjoint(self, data: Array) -> Array:
        return self.projector.adjoint(self.survival * data)


class Emission(ForwardModel):
    """Counts along lines, corrected for randoms and scatter but not for attenuation.

    ```yaml
    steps:
      - read:
          path: counts.npy
          model:
            emission:
              geometry: {beam: parallel, angles_deg: {stop: 180}, detector: {pixel_mm: 2}}
              attenuation: mu.npy
      - tv
    ```

    The counts may be in any format of a scan. They are Poisson, and their mean is the integral of the activity along a
    line times the share of photons that get through all of it, as in PET. SPECT's attenuation, which depends on the
    depth, is not modeled.

    `corrected_fbp` is the classical method. `mlem` is stopped by held-out counts, and with `subsets` it is OSEM. `tv`,
    `bayes` and `potts` weigh each line by the counts around it. For very few counts, `tv: {data_term:
    kullback_leibler}` takes the exact likelihood.
    """

    name = "emission"
    units = "counts/mm"
    geometry: GeometrySpec = Field(default_factory=GeometrySpec)
    """The scan's geometry, written as for CT."""
    attenuation: Path | None = None
    """A volume on the same grid, in 1/mm."""

    def files(self) -> list[Path]:
        """The attenuation may consist of more files than the one that is named."""
        parts = open_path(self.attenuation).files if self.attenuation else ()
        return [*parts, *self.geometry.files()]

    def read(self, path: Path) -> Outputs:
        frames = open_path(path).frames
        require_small(frames.shape)
        scanner = self.geometry.build(frames.shape)
        attenuation = _read_attenuation(self.attenuation, scanner) if self.attenuation else np.zeros(scanner.grid.shape)
        return self.outputs_for(scanner, finite(frames.read()), attenuation)

    def outputs_for(self, scanner: Geometry, counts: Array, attenuation: Array) -> dict[str, Any]:
        """Those of `read`. The geometry and the attenuation are among them, so the model is stored with neither."""
        volume = volume_template(scanner.grid, scanner.unit, title="The attenuation")
        return {
            "data": data_template(scanner, "counts").copy(data=counts.astype(np.float32)),
            "model": Emission().on(scanner.grid, scanner.unit, f"Emission counts in {len(counts)} views."),
            "scanner": scanner,
            "attenuation": volume.copy(data=attenuation.astype(np.float32)),
        }

    def operator(self, scene: Scene) -> Attenuated:
        projector = projector_for(scene["scanner"], "cpu")
        return Attenuated(projector, np.exp(-projector(scene["attenuation"].values)))

    def weights(self, scene: Scene) -> Array:
        """From the counts around a ray. With its own among them, the fit would be biased low."""
        from scipy.ndimage import uniform_filter

        counts = scene["data"].values
        size = prod(_NEIGHBORHOOD)
        around = (size * uniform_filter(counts, _NEIGHBORHOOD) - counts) / (size - 1)
        return 1 / np.maximum(around, _LEAST_VARIANCE * counts.mean() + _TINY)

    def noise(self, scene: Scene) -> float:
        return 1.0

    def is_nonnegative(self, scene: Scene) -> bool:
        return True

    def is_like_ct(self, scene: Scene) -> bool:
        return True


def _read_attenuation(path: Path, scanner: Geometry) -> Array:
    with reading(path):
        attenuation = finite(volume_on(path, scanner.grid).read())
        width = scanner.columns * scanner.grid.voxel_mm[2]
        if np.abs(attenuation).mean(axis=-1).max() * width > _OPAQUE:
            raise InputError("no photon would get through: give the attenuation in 1/mm")
        return attenuation
