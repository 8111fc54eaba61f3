"""K-space from a file, and what an estimate of the image tells."""

from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from pydantic import PositiveFloat

from tomoloom import (
    Array,
    ForwardModel,
    InputError,
    Operator,
    Outputs,
    Scene,
    Stage,
    Unknowns,
    like,
    random_folds,
    template,
)
from tomoloom_plugins.modalities.files import read_array
from tomoloom_plugins.modalities.mri.encoding import Encoding, fourier, radii
from tomoloom_plugins.modalities.mri.sensitivities import Sensitivities
from tomoloom_plugins.modalities.pixels import grid_and_unit

# Plain choices.
_MOST_COILS = 32  # a last axis that is no longer, and shorter than the first, is taken for the coils
_NEVER_HELD_OUT = 0.06  # cycles per pixel from the middle of k-space


class Mri(ForwardModel):
    """K-space as a complex .npy file, (coil, y, x) or (coil, z, y, x), centered and zero where it was not sampled.

    ```yaml
    steps:
      - read: {path: kspace.npy, model: mri}
      - tv
    ```

    `image` is the magnitude, `complex_image` the whole estimate, and `kspace` what that predicts for every coil and
    sample. `zero_filling` is the classical method, `cgls` is SENSE, and `tv` or a wavelet prior is compressed sensing.

    Sensitivities are estimated from the middle 24 samples along each axis, or 16 in 3D. Gaps there are first filled
    such that small patches of k-space have a low rank. The estimates hold the image's slow phase too, so
    `complex_image` is nearly real. There is one set of them, so the object has to fit into the field of view.
    """

    name = "mri"
    sensitivities: Path | None = None
    """The coils' sensitivities, in the same form. By default they are estimated from the middle of k-space."""
    pixel_mm: PositiveFloat | tuple[PositiveFloat, PositiveFloat, PositiveFloat] | None = None
    """The pixel size, as one number or along z, y and x."""

    def read(self, path: Path) -> Outputs:
        kspace = read_array(path, complex_too=True)
        coils = _by_coil(kspace)
        _require_centered(coils)
        sampled = np.asarray(coils.any(axis=0))
        outputs = self.outputs_for(coils[:, sampled], sampled)
        if self.sensitivities:
            maps = read_array(self.sensitivities, complex_too=True)
            if maps.shape != kspace.shape:
                raise InputError(f"the sensitivities have the shape {maps.shape}, but the k-space has {kspace.shape}")
            maps = maps.reshape(coils.shape).astype(np.complex64)
            outputs["sensitivities"] = xr.DataArray(maps, dims=("coil", "z", "y", "x"))
        return outputs

    def outputs_for(self, samples: Array, sampled: Array) -> dict[str, Any]:
        """Those of `read`, for samples by coil and the mask of where they lie."""
        grid, unit = grid_and_unit(sampled.shape, self.pixel_mm)
        return {
            "data": xr.DataArray(samples.astype(np.complex64), dims=("coil", "sample")),
            "model": self.on(grid, unit, f"{len(samples)} coils; {sampled.mean():.1%} of k-space is sampled."),
            "sampled": xr.DataArray(sampled, dims=("kz", "ky", "kx")),
        }

    def preparation(self) -> list[Stage]:
        return [] if self.sensitivities else [Sensitivities()]

    def operator(self, scene: Scene) -> Operator:
        return Encoding(scene["sensitivities"].values, scene["sampled"].values)

    def unknowns(self, scene: Scene) -> Unknowns:
        return Unknowns(scene["model"].grid.shape, is_complex=True)

    def describe(self, scene: Scene) -> dict[str, Any]:
        image = self.volume(scene)
        return {
            "image": image,
            "complex_image": like(image, np.complex64, **image.attrs),
            "kspace": template({"coil": len(scene["data"]), **scene["sampled"].sizes}, np.complex64),
        }

    def results(self, f: Array, scene: Scene) -> Outputs:
        arrays = {
            "image": self.image(f, scene),
            "complex_image": f[0],
            "kspace": fourier(scene["sensitivities"].values * f),
        }
        return {name: each.copy(deep=False, data=arrays[name]) for name, each in self.describe(scene).items()}

    def folds(self, scene: Scene) -> Array:
        """The middle is always sampled, so predicting it tells nothing; and its errors would drown the rest."""
        sampled = scene["sampled"].values
        is_middle = radii(sampled.shape, per_pixel=True)[sampled] < _NEVER_HELD_OUT
        return np.where(is_middle, -1, random_folds(scene["data"].shape[1:]))


def _by_coil(kspace: Array) -> Array:
    """As (coil, z, y, x)."""
    if not np.iscomplexobj(kspace) or kspace.ndim not in (2, 3, 4) or not kspace.any():
        found = f"{kspace.dtype} {kspace.shape}"
        raise InputError(f"expected complex k-space (coil, y, x) that is not all zero, not {found}")
    if kspace.ndim == 2:
        return kspace[None, None]
    if kspace.shape[-1] <= _MOST_COILS and kspace.shape[-1] < len(kspace):
        raise InputError(f"its shape is {kspace.shape}: the coils have to come first")
    return kspace[:, None] if kspace.ndim == 3 else kspace


def _require_centered(coils: Array) -> None:
    power = np.sum(np.abs(coils) ** 2, axis=0)
    middle_half = tuple(slice(size // 4, size - size // 4) for size in power.shape)
    if power[middle_half].sum() < power.sum() / 2:
        raise InputError("most of its energy is far from the middle: center it, as numpy.fft.fftshift does")
