from typing import Any, Literal

import numpy as np
from pydantic import Field, PositiveFloat

from tomoloom import Array, Chart, Outputs, Scene, Value, like, model_of
from tomoloom.inversion import ModelInversion
from tomoloom.solvers import Progress
from tomoloom_plugins.modalities.microwave.model import Microwave, measured
from tomoloom_plugins.modalities.stages import Method
from tomoloom_plugins.reconstruct.regularized import Tv


class _Method(Method):
    suits = Microwave

    def memory(self, scene: Scene, block_bytes: int, thickness: int) -> int:
        lines, sources, receivers = scene["data"].shape
        return 32 * scene["model"].grid.shape[1] ** 2 * (lines * (sources + 64) + 4 * receivers)


class Backpropagation(_Method):
    """The multiple of the adjoint's image that fits the data best: a quick look at a weak scatterer."""

    name = "backpropagation"

    def estimate(self, model: Microwave, scene: Scene) -> Array:
        H, g, w = model.operator(scene), scene["data"].values, model.weights(scene)
        p = H(back := H.adjoint(w * g))
        return (back * np.vdot(p, w * g) / (np.vdot(p, w * p) or 1))[None, None]


class DistortedBorn(_Method):
    """The full nonlinear problem, by `tv` on one linearization after another, from the lowest frequency upward.

    It leaves `data` linearized about its result, so that `bayes` and the other solvers can follow it.
    """

    name = "distorted_born"
    rounds: int = Field(4, ge=1, le=100)
    """With all frequencies. Before those, each round adds one."""
    weight: PositiveFloat | Literal["auto"] = "auto"
    """As in `tv`. `auto` chooses it anew in each round."""

    def describe(self, scene: Scene) -> Outputs:
        outputs: dict[str, Any] = super().describe(scene)
        linear = {
            "data": scene["data"],
            "scattered": scene["data"],
            "linearized_at": like(outputs["image"], np.complex64),
        }
        return {**outputs, **linear, "misfit_percent": Value(), "weight": Value()}

    def run(self, scene: Scene, progress: Progress) -> Outputs:  # type: ignore[override]
        model: Any = model_of(scene)
        fields, template = measured(scene).compute(), like(model.volume(scene), np.complex64)
        counts = [1, *range(1, len(fields)), *[len(fields)] * self.rounds]
        contrast, misfits = np.zeros(template.shape, np.complex64), []

        def linearized(count: int) -> tuple[Outputs, Any]:
            part = scene.updated({"data": fields[:count]})
            H = model.scattering(part, contrast[0])
            left = fields[:count] - H.scattered
            misfits.append(100 * float(np.mean(model.weights(part) * np.abs(left.values) ** 2)) ** 0.5)
            at = template.copy(data=contrast)
            return {"data": left + H(contrast[0]), "scattered": fields[:count], "linearized_at": at}, H

        for done, count in enumerate(counts, 1):
            linear, H = linearized(count)
            inversion = ModelInversion(scene.updated(linear), operator=H)
            found = Tv(weight=self.weight, noise=0.05, iterations=150).minimum(inversion)
            contrast = inversion.unknowns(found.f)[0]
            progress(done, len(counts))
        linear, _ = linearized(len(fields))
        return {
            **model.results(contrast[None], scene),
            **linear,
            "weight": found.facts["weight"],
            "misfit_percent": Value(misfits[-1]),
            "misfits": Chart.line("The nonlinear misfit", "round", "percent", list(range(len(misfits))), misfits),
        }
