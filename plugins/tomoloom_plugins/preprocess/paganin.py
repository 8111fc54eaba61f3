"""The stage `paganin`."""

import numpy as np
from pydantic import PositiveFloat

from tomoloom import Access, Array, Blocks, Geometry, InputError, Outputs, Scene, Stage, like

_HC_KEV_MM = 1.23984198e-6  # Planck's constant times the speed of light

# Plain choices. The filter's kernel fades as exp(-r / length); past that, padding keeps opposite edges apart.
_PAD_LENGTHS = 6
_PAD_PIXELS = 4
_LEAST_TRANSMISSION = 1e-6


class Paganin(Stage):
    """Phase retrieval for one material (Paganin et al. 2002): edge fringes become contrast.

    The result is still a line integral of the attenuation, which is proportional to the thickness.
    """

    name = "paganin"
    delta_beta: PositiveFloat
    """The material's ratio of refraction to absorption."""
    energy_kev: PositiveFloat
    """The beam's energy. For a broad spectrum, give its mean."""
    distance_mm: PositiveFloat | None = None
    """The distance from the object to the detector. A fan or cone beam's geometry gives it."""

    def access(self) -> Access:
        return Blocks("angle")

    def describe(self, scene: Scene) -> Outputs:
        self._length_squared(scene["geometry"])
        return {"data": like(scene.line_integrals(), **scene["data"].attrs)}

    def run(self, data: Array, scene: Scene) -> Outputs:
        from scipy import fft

        geometry = scene["geometry"]
        length_squared = self._length_squared(geometry)
        height, width = geometry.pixel_at_axis_mm
        _, rows, columns = data.shape
        below, above = _padding(rows, np.sqrt(length_squared) / height)
        left, right = _padding(columns, np.sqrt(length_squared) / width)
        shape = (below + rows + above, left + columns + right)
        frequency_squared = fft.fftfreq(shape[0], height)[:, None] ** 2 + fft.rfftfreq(shape[1], width) ** 2
        response = (1 / (1 + length_squared * (2 * np.pi) ** 2 * frequency_squared)).astype(np.float32)

        out = np.empty(data.shape, np.float32)
        for view, result in zip(data, out, strict=True):
            padded = np.pad(np.exp(-view), [(below, above), (left, right)], "edge")
            smooth = fft.irfft2(fft.rfft2(padded) * response, shape)
            transmission = smooth[below : below + rows, left : left + columns]
            result[:] = -np.log(np.maximum(transmission, _LEAST_TRANSMISSION))
        return {"data": out}

    def _length_squared(self, geometry: Geometry) -> float:
        """Distance x delta / mu, in mm squared. A cone acts like a parallel beam over distance / magnification."""
        if geometry.unit != "mm":
            raise InputError("it needs a pixel size: give geometry.detector.pixel_mm")
        if geometry.beam == "parallel" and not self.distance_mm:
            raise InputError("a parallel beam needs distance_mm")
        magnification = np.linalg.norm(geometry.u[0]) / geometry.pixel_at_axis_mm[1]
        source_to_axis = np.hypot(*geometry.source[0, :2])
        distance = self.distance_mm or source_to_axis * (magnification - 1)
        return float(distance / magnification * self.delta_beta * _HC_KEV_MM / self.energy_kev / (4 * np.pi))


def _padding(size: int, length_pixels: float) -> tuple[int, int]:
    """The pixels to add before and after an axis, which also make it quick to transform."""
    from scipy.fft import next_fast_len

    if size == 1:
        return 0, 0
    before = min(int(_PAD_LENGTHS * length_pixels) + _PAD_PIXELS, size)
    return before, next_fast_len(size + 2 * before, real=True) - size - before
