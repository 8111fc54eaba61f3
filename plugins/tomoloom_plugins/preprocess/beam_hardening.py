"""The stage `beam_hardening`."""

from math import ceil

import numpy as np
from pydantic import Field

from tomoloom import Access, Array, Chart, InputError, Outputs, Scene, Stage, Streamed, Value, like, template
from tomoloom.arrays import histogram, otsu
from tomoloom.operators import mean_of_groups
from tomoloom_plugins.preprocess.pieces import cache_sized

_FITTED_POWERS = (1, 2, 3)

# Plain choices.
_FIT_COLUMNS = 256
_MATERIAL_MARGIN = 2  # pixels on each side of an edge, which the fit leaves out
_AIR_MARGIN = 3
_LEAST_MATERIAL_PIXELS = 50
_LEAST_SLOPE = 0.8  # of the correction; for one material it is 1 or more


class BeamHardening(Stage):
    """Undo the cupping that a broad spectrum causes in an object of one material.

    A line integral p becomes p + a p^2 + b p^3. By default, a and b are those that make the material in the
    central slice flattest (Kachelriess et al. 2006); that needs the center and at least half a turn.
    """

    name = "beam_hardening"
    coefficients: list[float] | None = Field(None, min_length=1, max_length=5)
    """Of p^2, p^3 and so on, in place of the fitted ones."""

    def phases(self, scene: Scene) -> list[Stage]:
        return [self, _Linearize()]

    def describe(self, scene: Scene) -> Outputs:
        scene.line_integrals()
        degree = 1 + len(self.coefficients) if self.coefficients else max(_FITTED_POWERS)
        return {"hardening_polynomial": template({"power": degree + 1}, float), "cupping_percent": Value()}

    def memory(self, scene: Scene, block_bytes: int, thickness: int) -> int:
        sinogram_bytes = 4 * scene["data"][:, 0].size
        return 64 * sinogram_bytes  # for the rows that the central slice touches, their powers and their filtering

    def run(self, scene: Scene) -> Outputs:
        from tomoloom.operators import fbp

        if self.coefficients:
            return {"hardening_polynomial": np.r_[0, 1, self.coefficients]}
        middle = scene["geometry"].grid.shape[0] // 2
        geometry, rows = scene["geometry"].slab(slice(middle, middle + 1))
        binning = ceil(geometry.columns / _FIT_COLUMNS)
        data = mean_of_groups(scene["data"][:, rows].values, 1, binning)
        geometry = geometry.binned(1, binning).coarsened(1, binning)
        images = [fbp(data**power, geometry, "hann")[0] for power in _FITTED_POWERS]
        polynomial = _flattest(images, float(data.max()))

        measured = np.linspace(0, data.max())
        corrected = polynomial(measured)
        labels = ("Beam hardening correction", "measured line integral", "corrected")
        return {
            "hardening_polynomial": polynomial.coef,
            "cupping_percent": Value(100 * (1 - measured[-1] / corrected[-1])),
            "hardening_curve": Chart.line(*labels, measured.tolist(), corrected.tolist()),
        }


def _flattest(images: list[Array], highest: float) -> np.polynomial.Polynomial:
    """The mix of the reconstructed powers of the data that is 1 inside the material and 0 in the air."""
    from scipy.ndimage import binary_erosion

    image = images[0]
    powers = np.stack(images, axis=-1)
    for _ in range(2):  # the second time, on a picture without cupping
        threshold = otsu([histogram(image)], 2)[0][0]
        material = image > threshold
        in_field = image != 0
        inside = binary_erosion(material, iterations=_MATERIAL_MARGIN)
        air = binary_erosion(~material & in_field, iterations=_AIR_MARGIN)
        if inside.sum() < _LEAST_MATERIAL_PIXELS:
            raise InputError("the central slice has too little material to fit to: give coefficients")
        fitted = inside | air
        mix = np.linalg.lstsq(powers[fitted].astype(float), inside[fitted])[0]
        image = np.tensordot(mix, images, 1)
    polynomial = np.polynomial.Polynomial(np.r_[0, mix / mix[0]])
    slopes = polynomial.deriv()(np.linspace(0, highest))
    if mix[0] <= 0 or slopes.min() < _LEAST_SLOPE:
        raise InputError("the central slice does not look like one material: give coefficients")
    return polynomial


class _Linearize(Stage):
    name = "beam_hardening"

    def access(self) -> Access:
        return Streamed(reports=False)

    def describe(self, scene: Scene) -> Outputs:
        return {"data": like(scene["data"], **scene["data"].attrs)}

    def run(self, data: Array, hardening_polynomial: Array) -> Outputs:
        out = np.empty(data.shape, np.float32)
        _, *lower, highest = hardening_polynomial.astype(np.float32)
        for views in cache_sized(data):  # Horner's rule, in place
            total = np.multiply(data[views], highest, out=out[views])
            for coefficient in reversed(lower):
                total += coefficient
                total *= data[views]
        return {"data": out}
