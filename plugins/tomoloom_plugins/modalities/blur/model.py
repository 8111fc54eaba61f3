"""A blurred picture, and what an estimate of the sharp one tells."""

from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np
import xarray as xr
from pydantic import Field, PositiveFloat, model_validator

from tomoloom import Array, ForwardModel, InputError, Operator, Outputs, Scene, Unknowns, volume_template
from tomoloom.solvers import noise_level
from tomoloom_plugins.modalities.blur import kernels
from tomoloom_plugins.modalities.blur.pictures import read_picture
from tomoloom_plugins.modalities.pixels import grid_and_unit

Width = Annotated[float, Field(gt=0, le=500)]
_LUMINANCE = np.array([0.299, 0.587, 0.114], np.float32)  # ITU-R BT.601

# Plain choices.
_LEAST_SUM = 1e-3  # of a PSF, as a share of the sum of its sizes
_START_SIGMA = 2  # pixels; so smooth a start gives no held-out pixel away
_SIGN_PERCENTILE = 0.1
_NEGATIVE_SIGMAS = 4


class Blur(ForwardModel):
    """A picture or a volume, blurred and noisy. With no point-spread function, it is only noisy.

    ```yaml
    steps:
      - read: {path: photo.png, blur: {psf: psf.npy}}
      - tv
    ```

    Files are PNG, JPEG, TIFF or `.npy`. `image` has the file's size, values and order of rows, so y runs downward. An
    array whose last axis has 3 or 4 entries is in color, and any other with three axes is a volume. Colors are restored
    one by one into `color`, and `image` is their luminance. A flat point-spread function blurs a volume slice by slice.
    The solvers also estimate the strip outside the picture that the blur draws in.

    The classical methods are `inverse_filter`, `wiener` and `richardson_lucy`. `potts` restores and segments at once.
    """

    name = "blur"
    psf: Path | None = None
    """The point-spread function. Its center is at half its size, rounded down, and it is scaled to a sum of 1."""
    sigma_pixels: Width | tuple[Width, Width, Width] | None = None
    """In place of `psf`, a Gaussian: one width for all axes, or those along z, y and x."""
    defocus_pixels: Width | None = None
    """In place of `psf`, a disc of this radius."""
    motion_pixels: Width | None = None
    """In place of `psf`, a line of this length."""
    motion_deg: float = 0
    """The line's angle, from the rows toward rising row numbers."""
    pixel_mm: PositiveFloat | tuple[PositiveFloat, PositiveFloat, PositiveFloat] | None = None
    """The pixel size, as one number or along z, y and x."""

    @model_validator(mode="after")
    def _one_blur(self) -> Self:
        given = [blur for blur in (self.psf, self.sigma_pixels, self.defocus_pixels, self.motion_pixels) if blur]
        if len(given) > 1:
            raise ValueError("give only one of `psf`, `sigma_pixels`, `defocus_pixels` and `motion_pixels`")
        return self

    def kernel(self, is_volume: bool) -> Array:
        """The point-spread function, as (z, y, x)."""
        if self.psf:
            psf = read_picture(self.psf).mean(axis=0)
            if not psf.sum() > _LEAST_SUM * np.abs(psf).sum():
                raise InputError(f"{self.psf}: a point-spread function needs a positive sum")
        elif self.sigma_pixels:
            psf = kernels.gaussian(np.broadcast_to(self.sigma_pixels, 3), is_volume)
        elif self.defocus_pixels:
            psf = kernels.disc(self.defocus_pixels)
        elif self.motion_pixels:
            psf = kernels.line(self.motion_pixels, self.motion_deg)
        else:
            psf = np.ones((1, 1, 1))
        return (psf / psf.sum()).astype(np.float32)

    def read(self, path: Path) -> Outputs:
        return self.outputs_for(read_picture(path))

    def outputs_for(self, picture: Array) -> dict[str, Any]:
        """Those of `read`, for a picture (channel, z, y, x)."""
        shape = picture.shape[1:]
        psf = self.kernel(is_volume=shape[0] > 1)
        if np.greater(psf.shape, shape).any():
            raise InputError(f"the point-spread function, {psf.shape}, is larger than the picture, {shape}")
        sizes = " x ".join(map(str, psf.shape))
        caption = f"Blurred by a point-spread function of {sizes}." if psf.size > 1 else ""
        grid, unit = grid_and_unit(shape, self.pixel_mm)
        model = self.on(grid, unit, caption)
        volume = self.volume(Scene().updated({"model": model}), title="The picture as measured")
        return {
            "data": _with_channels(volume, picture),
            "model": model,
            "psf": xr.DataArray(psf, dims=("psf_z", "psf_y", "psf_x")),
        }

    def volume(self, scene: Scene, **attrs: Any) -> Any:
        volume = volume_template(scene["model"].grid, scene["model"].unit, units="", **attrs)
        volume.y.attrs["positive"] = "down"
        return volume

    def unknowns(self, scene: Scene) -> Unknowns:
        channels = scene["data"].sizes.get("channel", 1)
        return Unknowns(scene["model"].grid.shape, channels, margins=margins_of(scene["psf"].shape))

    def operator(self, scene: Scene) -> Operator:
        from tomoloom_plugins.modalities.blur.convolution import Convolution

        return Convolution(scene["psf"].values, (self.unknowns(scene).channels, *scene["model"].grid.shape))

    def image(self, f: Array, scene: Scene) -> Array:
        if len(f) == 1:
            return f[0]
        if len(f) == len(_LUMINANCE):
            return np.tensordot(_LUMINANCE, f, 1)
        return f.mean(axis=0)

    def results(self, f: Array, scene: Scene) -> Outputs:
        outputs = super().results(f, scene)
        if len(f) > 1:
            outputs["color"] = _with_channels(self.volume(scene, title="The estimate in color"), f)
        return outputs

    def noise(self, scene: Scene) -> float:
        data = scene["data"].values
        return noise_level(data, np.ones_like(data))

    def start(self, scene: Scene) -> Array:
        from scipy.ndimage import gaussian_filter

        soft = gaussian_filter(channels_of(scene), (0, 0, _START_SIGMA, _START_SIGMA))
        return np.pad(soft, ((0, 0), *self.unknowns(scene).margins), "edge")

    def is_nonnegative(self, scene: Scene) -> bool:
        return bool(np.percentile(scene["data"].values, _SIGN_PERCENTILE) >= -_NEGATIVE_SIGMAS * self.noise(scene))

    def is_like_ct(self, scene: Scene) -> bool:
        return "channel" not in scene["data"].dims


def channels_of(scene: Scene) -> Array:
    """The data, as (channel, z, y, x)."""
    return scene["data"].values.reshape(-1, *scene["model"].grid.shape)


def margins_of(psf_shape: tuple[int, ...]) -> tuple[tuple[int, int], ...]:
    """How many pixels the blur draws in from beyond each end of each axis."""
    return tuple(((size - 1) // 2, size // 2) for size in psf_shape)


def _with_channels(volume: xr.DataArray, channels: Array) -> xr.DataArray:
    """The template with these values. A single channel gets no axis."""
    if len(channels) == 1:
        return volume.copy(deep=False, data=channels[0])
    return volume.expand_dims(channel=len(channels)).copy(data=channels)
