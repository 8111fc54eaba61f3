import numpy as np
from pydantic import PositiveFloat

from tomoloom import Access, Array, Blocks, Geometry, InputError, Outputs, Scene, Stage, like

_HC_KEV_MM = 1.23984198e-6


class Paganin(Stage):
    """Phase retrieval for one material (Paganin et al. 2002): edge fringes become contrast.

    The result is still a line integral of the attenuation, which is proportional to the thickness.
    """

    name = "paganin"
    delta_beta: PositiveFloat
    """The material's ratio of refraction to absorption."""
    energy_kev: PositiveFloat
    """Of the beam; for a broad spectrum, its mean."""
    distance_mm: PositiveFloat | None = None
    """From the object to the detector. A fan or cone beam's geometry gives it."""

    def access(self) -> Access:
        return Blocks("angle")

    def describe(self, scene: Scene) -> Outputs:
        self._length_squared(scene["geometry"])
        return {"data": like(scene.line_integrals(), **scene["data"].attrs)}

    def run(self, data: Array, scene: Scene) -> Outputs:
        from scipy import fft

        geometry, out = scene["geometry"], np.empty(data.shape, np.float32)
        pixel, area = np.array(geometry.pixel_at_axis_mm), self._length_squared(geometry)
        # The filter's kernel fades as exp(-r / length); past that, the padding keeps opposite edges apart.
        pads = [
            min(int(6 * np.sqrt(area) / pitch) + 4, size) * (size > 1)
            for pitch, size in zip(pixel, data.shape[1:], strict=True)
        ]
        shape = [fft.next_fast_len(size + 2 * pad, True) for size, pad in zip(data.shape[1:], pads, strict=True)]
        widths = [(pad, total - size - pad) for pad, total, size in zip(pads, shape, data.shape[1:], strict=True)]
        squared = fft.fftfreq(shape[0], pixel[0])[:, None] ** 2 + fft.rfftfreq(shape[1], pixel[1]) ** 2
        response = (1 / (1 + area * (2 * np.pi) ** 2 * squared)).astype(np.float32)
        for view, result in zip(data, out, strict=True):
            smooth = fft.irfft2(fft.rfft2(np.pad(np.exp(-view), widths, "edge")) * response, shape)
            result[:] = -np.log(np.maximum(smooth[pads[0] :, pads[1] :][: len(view), : view.shape[1]], 1e-6))
        return {"data": out}

    def _length_squared(self, geometry: Geometry) -> float:
        """Distance x delta / mu, in mm squared. A cone acts like a parallel beam over distance / magnification."""
        if geometry.unit != "mm":
            raise InputError("it needs a pixel size: give geometry.detector.pixel_mm")
        if geometry.beam == "parallel" and not self.distance_mm:
            raise InputError("a parallel beam needs distance_mm")
        magnification = np.linalg.norm(geometry.u[0]) / geometry.pixel_at_axis_mm[1]
        distance = self.distance_mm or np.hypot(*geometry.source[0, :2]) * (magnification - 1)
        return float(distance / magnification * self.delta_beta * _HC_KEV_MM / self.energy_kev / (4 * np.pi))
