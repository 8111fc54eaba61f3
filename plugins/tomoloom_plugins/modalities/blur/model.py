from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np
import xarray as xr
from pydantic import Field, PositiveFloat, model_validator

from tomoloom import Array, ForwardModel, Grid, InputError, Operator, Outputs, Scene, Unknowns, volume_template
from tomoloom.solvers import noise_level
from tomoloom_plugins.modalities.blur.pictures import read_picture

Width = Annotated[float, Field(gt=0, le=500)]
_LUMINANCE = np.array([0.299, 0.587, 0.114], np.float32)


class Blur(ForwardModel):
    """A picture or a volume, blurred and noisy. With no point-spread function, it is only noisy."""

    name = "blur"
    psf: Path | None = None
    """The point-spread function. Its center is at half its size, rounded down, and it is scaled to a sum of 1."""
    sigma_pixels: Width | tuple[Width, Width, Width] | None = None
    """Or a Gaussian: one width for all axes, or those along z, y and x."""
    defocus_pixels: Width | None = None
    """Or a disc of this radius."""
    motion_pixels: Width | None = None
    """Or a line of this length."""
    motion_deg: float = 0
    """The line's angle, from the rows toward rising row numbers."""
    pixel_mm: PositiveFloat | tuple[PositiveFloat, PositiveFloat, PositiveFloat] | None = None
    """One size, or those along z, y and x."""

    @model_validator(mode="after")
    def _one_blur(self) -> Self:
        if sum(map(bool, (self.psf, self.sigma_pixels, self.defocus_pixels, self.motion_pixels))) > 1:
            raise ValueError("give only one of `psf`, `sigma_pixels`, `defocus_pixels` and `motion_pixels`")
        return self

    def kernel(self, is_volume: bool) -> Array:
        """As (z, y, x)."""
        if self.psf:
            psf = read_picture(self.psf).mean(axis=0)
            if not psf.sum() > 1e-3 * np.abs(psf).sum():
                raise InputError(f"{self.psf}: a point-spread function needs a positive sum")
        elif self.sigma_pixels:
            sigmas = np.broadcast_to(self.sigma_pixels, 3) * [1 if is_volume else 1e-3, 1, 1]
            z, y, x = (np.exp(-0.5 * (_offsets(3.5 * sigma) / sigma) ** 2) for sigma in sigmas)
            psf = z[:, None, None] * y[:, None] * x
        elif self.defocus_pixels:
            x = _offsets(self.defocus_pixels + 0.5)
            psf = np.clip(self.defocus_pixels + 0.5 - np.hypot(x, x[:, None]), 0, 1)[None]
        elif self.motion_pixels:
            x = _offsets(self.motion_pixels / 2 + 0.5)
            at = (x + 1j * x[:, None]) * np.exp(-1j * np.radians(self.motion_deg))
            psf = (np.clip(self.motion_pixels / 2 + 0.5 - abs(at.real), 0, 1) * np.maximum(1 - abs(at.imag), 0))[None]
        else:
            psf = np.ones((1, 1, 1))
        return (psf / psf.sum()).astype(np.float32)

    def read(self, path: Path) -> Outputs:
        return self.holding(read_picture(path))

    def holding(self, picture: Array) -> dict[str, Any]:
        """The scene of a picture (channel, z, y, x)."""
        shape: Any = picture.shape[1:]
        psf = self.kernel(shape[0] > 1)
        if np.greater(psf.shape, shape).any():
            raise InputError(f"the point-spread function, {psf.shape}, is larger than the picture, {shape}")
        grid = Grid(shape, tuple(np.broadcast_to(self.pixel_mm or 1.0, 3).tolist()))
        caption = f"Blurred by a point-spread function of {' x '.join(map(str, psf.shape))}." * (psf.size > 1)
        model = self.on(grid, "mm" if self.pixel_mm else "pixel", caption)
        data = _colored(self.volume(Scene().updated({"model": model}), title="The picture as measured"), picture)
        return {"data": data, "model": model, "psf": xr.DataArray(psf, dims=("psf_z", "psf_y", "psf_x"))}

    def volume(self, scene: Scene, **attrs: Any) -> Any:
        volume = volume_template(scene["model"].grid, scene["model"].unit, units="", **attrs)
        volume.y.attrs["positive"] = "down"
        return volume

    def unknowns(self, scene: Scene) -> Unknowns:
        margins = tuple(((size - 1) // 2, size // 2) for size in scene["psf"].shape)
        return Unknowns(scene["model"].grid.shape, scene["data"].sizes.get("channel", 1), margins=margins)

    def operator(self, scene: Scene) -> Operator:
        from tomoloom_plugins.modalities.blur.convolution import Convolution

        return Convolution(scene["psf"].values, (self.unknowns(scene).channels, *scene["model"].grid.shape))

    def image(self, f: Array, scene: Scene) -> Array:
        return f[0] if len(f) == 1 else np.tensordot(_LUMINANCE, f, 1) if len(f) == 3 else f.mean(axis=0)

    def results(self, f: Array, scene: Scene) -> Outputs:
        colors = {"color": _colored(self.volume(scene, title="The estimate in color"), f)} if len(f) > 1 else {}
        return {**super().results(f, scene), **colors}

    def noise(self, scene: Scene) -> float:
        data = scene["data"].values
        return noise_level(data, np.ones_like(data))

    def start(self, scene: Scene) -> Array:
        from scipy.ndimage import gaussian_filter

        soft = gaussian_filter(channels_of(scene), (0, 0, 2, 2))
        return np.pad(soft, ((0, 0), *self.unknowns(scene).margins), "edge")

    def is_nonnegative(self, scene: Scene) -> bool:
        return bool(np.percentile(scene["data"].values, 0.1) >= -4 * self.noise(scene))

    def is_like_ct(self, scene: Scene) -> bool:
        return "channel" not in scene["data"].dims


def channels_of(scene: Scene) -> Array:
    return scene["data"].values.reshape(-1, *scene["model"].grid.shape)


def _colored(volume: xr.DataArray, channels: Array) -> xr.DataArray:
    if len(channels) == 1:
        return volume.copy(deep=False, data=channels[0])
    return volume.expand_dims(channel=len(channels)).copy(data=channels)


def _offsets(reach: float) -> Array:
    return np.arange(-int(reach), int(reach) + 1)
