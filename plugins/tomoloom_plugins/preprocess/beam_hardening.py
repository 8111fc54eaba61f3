import numpy as np
from pydantic import Field

from tomoloom import Access, Array, Blocks, Chart, InputError, Outputs, Scene, Stage, Value, like, spans, template
from tomoloom.arrays import histogram, otsu
from tomoloom.operators import mean_of_groups

_FIT_COLUMNS, _PIXELS_IN_CACHE = 256, 2**16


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
        return {
            "hardening_polynomial": template({"power": 2 + len(self.coefficients) if self.coefficients else 4}, float),
            "cupping_percent": Value(),
        }

    def memory(self, scene: Scene, block_bytes: int, thickness: int) -> int:
        return 4 * 64 * scene["data"][:, 0].size

    def run(self, scene: Scene) -> Outputs:
        from tomoloom.operators import fbp

        if self.coefficients:
            return {"hardening_polynomial": np.r_[0, 1, self.coefficients]}
        middle = scene["geometry"].grid.shape[0] // 2
        geometry, rows = scene["geometry"].slab(slice(middle, middle + 1))
        binning = -(-geometry.columns // _FIT_COLUMNS)
        data, geometry = (
            mean_of_groups(scene["data"][:, rows].values, 1, binning),
            geometry.binned(1, binning).coarsened(1, binning),
        )
        polynomial = _flattest([fbp(data**power, geometry, "hann")[0] for power in (1, 2, 3)], float(data.max()))
        measured = np.linspace(0, data.max(), 50)
        curve = Chart.line(
            "Beam hardening correction",
            "measured line integral",
            "corrected",
            measured.tolist(),
            polynomial(measured).tolist(),
        )
        cupping = 100 * (1 - measured[-1] / polynomial(measured[-1]))
        return {"hardening_polynomial": polynomial.coef, "cupping_percent": Value(cupping), "hardening_curve": curve}


def _flattest(images: list[Array], top: float) -> np.polynomial.Polynomial:
    """The mix of the reconstructed powers of the data that is 1 inside the material and 0 in the air."""
    from scipy.ndimage import binary_erosion

    image = images[0]
    for _ in range(2):  # the second time, on a picture without cupping
        material = image > otsu([histogram(image)], 2)[0][0]
        inside, air = binary_erosion(material, iterations=2), binary_erosion(~material & (image != 0), iterations=3)
        if inside.sum() < 50:
            raise InputError("the central slice has too little material to fit to: give coefficients")
        mix = np.linalg.lstsq(np.stack(images, axis=-1)[inside | air].astype(float), inside[inside | air])[0]
        image = np.tensordot(mix, images, 1)
    polynomial = np.polynomial.Polynomial(np.r_[0, mix / mix[0]])
    if mix[0] <= 0 or polynomial.deriv()(np.linspace(0, top)).min() < 0.8:
        raise InputError("the central slice does not look like one material: give coefficients")
    return polynomial


class _Linearize(Stage):
    name = "beam_hardening"

    def access(self) -> Access:
        return Blocks("angle")

    def describe(self, scene: Scene) -> Outputs:
        return {"data": like(scene["data"], **scene["data"].attrs)}

    def run(self, data: Array, hardening_polynomial: Array) -> Outputs:
        out, (_, *lower, highest) = np.empty(data.shape, np.float32), hardening_polynomial.astype(np.float32)
        for views in spans(len(data), 1 + _PIXELS_IN_CACHE // data[0].size):  # Horner's rule, in place
            total = np.multiply(data[views], highest, out=out[views])
            for coefficient in reversed(lower):
                total += coefficient
                total *= data[views]
        return {"data": out}
