"""The stage `beam_hardening`."""

import numpy as np
from pydantic import Field

from tomoloom import Access, Array, Geometry, Outputs, Scene, Stage, Streamed, Value, like, template
from tomoloom_plugins.preprocess.correct.correction import Correction
from tomoloom_plugins.preprocess.correct.stage import Correcting
from tomoloom_plugins.preprocess.pieces import cache_sized

_STRAIGHT = np.array([0.0, 1, 0, 0])


class BeamHardening(Correcting):
    """Undo the cupping and the streaks that a broad spectrum and scatter cause, in one material or several.

    A model of the beam is fitted to the scan itself, which needs the center and at least half a turn. A scan that shows
    neither fault is left as it is.

    The model is fitted on a coarse copy, so that each material comes out even and the air empty.

    - Scatter is smooth fields from the object, the room and the detector's glare, which are subtracted from each view.
      `scatter_percent` is its share behind the thickest material.
    - Hardening is a convex function of the line integral, and of the ray's path through one denser and one lighter
      material. It never lowers a pore's contrast in the data, and its size is `cupping_percent`.
    - A ray with under 16 photons is blended with its neighbors' counts (`starved_rays_percent`). No value comes from a
      model.

    The model is kept only if it explains something that no density in the part could: streaks in the air, haze in a
    bore, or the sharp rim of cupping. Dark places count for little in the fit, so that it does not fill a porous zone.
    Iterative methods then weigh each ray by the noise that the corrected data show.

    It leaves alone a part that the detector cuts off, one with only thin walls, and objects of uneven materials. Noise
    grows where much scatter is taken away.
    """

    name = "beam_hardening"
    coefficients: list[float] | None = Field(None, min_length=1, max_length=5)
    """The a, b and so on with which a line integral p becomes p + a p^2 + b p^3, in place of the fit."""

    def corrections(self) -> list[type[Correction]]:
        from tomoloom_plugins.preprocess.correct.hardening import Hardening
        from tomoloom_plugins.preprocess.correct.starved_rays import StarvedRays

        return [StarvedRays, Hardening]

    def phases(self, scene: Scene) -> list[Stage]:
        if self.coefficients:
            return [_Given(coefficients=self.coefficients), _Linearize()]
        return super().phases(scene)

    def describe(self, scene: Scene) -> Outputs:
        polynomial = template({"power": len(_STRAIGHT)}, float)
        return super().describe(scene) | {"hardening_polynomial": polynomial, "cupping_percent": Value()}

    def run(self, scene: Scene, geometry: Geometry) -> Outputs:
        unchanged: Outputs = {"hardening_polynomial": _STRAIGHT, "cupping_percent": Value(0)}
        return unchanged | super().run(scene, geometry)


class _Given(Stage):
    name = "beam_hardening"
    coefficients: list[float]

    def describe(self, scene: Scene) -> Outputs:
        scene.line_integrals()
        return {"hardening_polynomial": template({"power": 2 + len(self.coefficients)}, float)}

    def run(self, scene: Scene) -> Outputs:
        return {"hardening_polynomial": np.r_[0, 1, self.coefficients]}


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
