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
