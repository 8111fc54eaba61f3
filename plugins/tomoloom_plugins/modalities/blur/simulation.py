"""A simulated blurred picture."""

from pathlib import Path
from typing import Any

import numpy as np
from pydantic import Field, NonNegativeFloat

from tomoloom import Array, InputError, Scene
from tomoloom_plugins.modalities.blur.model import Blur, margins_of
from tomoloom_plugins.modalities.blur.pictures import read_picture
from tomoloom_plugins.modalities.simulation import Circle, Simulation, discs

# Lengths are shares of half the picture's side.
_BACKGROUND = 0.2
_PLATE = Circle(x=0.03, y=0, radius=0.85, value=0.4)
_INCLUSIONS = (Circle(x=-0.3, y=0.3, radius=0.25, value=0.4), Circle(x=0.35, y=-0.4, radius=0.12, value=0.4))
_PORES = (
    Circle(x=0.35, y=0.3, radius=0.14, value=-0.4),
    Circle(x=-0.35, y=-0.35, radius=0.09, value=-0.4),
    Circle(x=0, y=-0.1, radius=0.06, value=-0.4),
)


class SimulateBlur(Simulation):
    """Blur a sharp picture and add noise. Its border is cut off, since the blur there would need what lies outside."""

    name = "simulate_blur"
    path: Path | None = None
    """The sharp picture. By default it is a plate with three pores and two inclusions."""
    size: int = Field(192, ge=16, le=4096)
    """The side of the plate's picture."""
    blur: Blur = Field(default_factory=lambda: Blur(sigma_pixels=2))
    """As in the model `blur`. By default it is a Gaussian of 2 pixels."""
    noise_percent: NonNegativeFloat = 1
    """The noise, as a share of the sharp picture's largest value."""

    def describe(self, scene: Scene) -> dict[str, Any]:
        sharp, psf = self._sharp_and_psf()
        sizes = sharp.shape[1:]
        if np.less(sizes, 2 * np.array(psf.shape) - 1).any():
            raise InputError(f"the point-spread function, {psf.shape}, is over half as large as the picture")
        kept = [slice(low, size - high) for size, (low, high) in zip(sizes, margins_of(psf.shape), strict=True)]
        truth = sharp[:, *kept]
        outputs = self.blur.outputs_for(truth)
        return {**outputs, "truth": self.blur.results(truth, scene.updated(outputs))["image"]}

    def measure(self, scene: Scene, random: np.random.Generator) -> dict[str, Array]:
        from scipy.signal import fftconvolve

        sharp, psf = self._sharp_and_psf()
        clean = fftconvolve(sharp, psf[None], "valid").reshape(scene["data"].shape)
        noise = random.normal(0, self.noise_percent / 100 * float(sharp.max()), clean.shape)
        return {"data": np.add(clean, noise, dtype=np.float32)}

    def _sharp_and_psf(self) -> tuple[Array, Array]:
        if self.path:
            sharp = read_picture(self.path)
            return sharp, self.blur.kernel(is_volume=sharp.shape[1] > 1)
        psf = self.blur.kernel(is_volume=False)
        counts = [self.size + size - 1 for size in psf.shape[1:]]  # with the border that is cut off
        axes = [(np.arange(count) - (count - 1) / 2) * 2 / self.size for count in counts]
        sharp = _BACKGROUND + discs(axes, [_PLATE, *_INCLUSIONS, *_PORES])
        return sharp[None, None].astype(np.float32), psf
