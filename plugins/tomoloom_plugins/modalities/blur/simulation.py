from operator import call
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import Field, NonNegativeFloat

from tomoloom import Array, InputError, Scene, in_parallel
from tomoloom_plugins.modalities.blur.model import Blur
from tomoloom_plugins.modalities.blur.pictures import read_picture
from tomoloom_plugins.modalities.stages import Simulation, discs

_PLATE = [
    *((0.03, 0, 0.85, 0.4), (-0.3, 0.3, 0.25, 0.4), (0.35, -0.4, 0.12, 0.4)),
    *((0.35, 0.3, 0.14, -0.4), (-0.35, -0.35, 0.09, -0.4), (0, -0.1, 0.06, -0.4)),
]


class SimulateBlur(Simulation):
    """Blur a sharp picture and add noise. Its border is cut off, since the blur there would need what lies outside."""

    name = "simulate_blur"
    path: Path | None = None
    """The sharp picture. By default it is a plate with three pores and two inclusions."""
    size: int = Field(192, ge=16, le=4096)
    """Of the plate's picture."""
    blur: Blur = Field(default_factory=lambda: Blur(sigma_pixels=2))
    """As in the model `blur`. By default it is a Gaussian of 2 pixels."""
    noise_percent: NonNegativeFloat = 1
    """Of the sharp picture's largest value."""

    def files(self) -> list[Path]:
        return [*super().files(), *self.blur.files()]

    def describe(self, scene: Scene) -> dict[str, Any]:
        sharp, psf = self._sharp()
        if np.less(sharp.shape[1:], 2 * np.array(psf.shape) - 1).any():
            raise InputError(f"the point-spread function, {psf.shape}, is over half as large as the picture")
        kept = (slice((n - 1) // 2, size - n // 2) for size, n in zip(sharp.shape[1:], psf.shape, strict=True))
        outputs = self.blur.holding(truth := sharp[:, *kept])
        return {**outputs, "truth": self.blur.results(truth, scene.updated(outputs))["image"]}

    def measure(self, scene: Scene, random: np.random.Generator) -> dict[str, Array]:
        from scipy.signal import fftconvolve

        (sharp, psf), shape = self._sharp(), scene["data"].shape
        level = self.noise_percent / 100 * float(sharp.max())
        work = (lambda: fftconvolve(sharp, psf[None], "valid"), lambda: random.normal(0, level, shape))
        clean, noise = in_parallel(call, work)
        return {"data": np.add(clean.reshape(shape), noise, dtype=np.float32)}

    def _sharp(self) -> tuple[Array, Array]:
        if self.path:
            return (sharp := read_picture(self.path)), self.blur.kernel(sharp.shape[1] > 1)
        psf = self.blur.kernel(False)
        y, x = ((np.arange(self.size + n - 1) - (self.size + n - 2) / 2) * 2 / self.size for n in psf.shape[1:])
        return (0.2 + discs([y, x], _PLATE))[None, None].astype(np.float32), psf
