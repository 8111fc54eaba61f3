"""A quick look at a scatterer, and the full nonlinear inversion."""

from typing import Any, Literal

import numpy as np
import xarray as xr
from pydantic import Field, PositiveFloat

from tomoloom import Array, Chart, Outputs, Scene, Value, like, model_of
from tomoloom.inversion import ModelInversion
from tomoloom.solvers import Progress
from tomoloom_plugins.modalities.method import Method
from tomoloom_plugins.modalities.microwave.model import Microwave, measured
from tomoloom_plugins.reconstruct.regularized import Tv

_NOISE = 0.05  # of each frequency's root mean square; a plain choice, from which the search for the weight starts

# Allowances for the memory.
_BYTES_PER_CELL = 32  # of one field
_MODES = 64  # of the receivers, at each frequency
_FIELDS_PER_RECEIVER = 4


class _Method(Method):
    suits = Microwave

    def memory(self, scene: Scene, block_bytes: int, thickness: int) -> int:
        frequencies, sources, receivers = scene["data"].shape
        _, ny, nx = scene["model"].grid.shape
        fields = frequencies * (sources + _MODES) + _FIELDS_PER_RECEIVER * receivers
        return _BYTES_PER_CELL * ny * nx * fields


class Backpropagation(_Method):
    """The multiple of the adjoint's image that fits the data best: a quick look at a weak scatterer."""

    name = "backpropagation"

    def estimate(self, model: Microwave, scene: Scene) -> Array:
        H = model.operator(scene)
        g = scene["data"].values
        w = model.weights(scene)
        back = H.adjoint(w * g)
        p = H(back)
        return (back * np.vdot(p, w * g) / (np.vdot(p, w * p) or 1))[None, None]


class DistortedBorn(_Method):
    """The full nonlinear problem, by `tv` on one linearization after another, from the lowest frequency upward.

    It leaves `data` linearized about its result, so that `bayes` and the other solvers can follow it.

    A `misfit_percent` far above the noise means a false minimum: add lower frequencies.
    """

    name = "distorted_born"
    rounds: int = Field(4, ge=1, le=100)
    """How many linearizations use all frequencies. Before those, each adds one frequency."""
    weight: PositiveFloat | Literal["auto"] = "auto"
    """As in `tv`. `auto` chooses it anew in each round."""
    iterations: int = Field(150, ge=1)
    """The most iterations for one linearization. Only the solve of the last has to converge."""

    def describe(self, scene: Scene) -> Outputs:
        outputs: dict[str, Any] = super().describe(scene)
        return {
            **outputs,
            "data": scene["data"],
            "scattered": scene["data"],
            "linearized_at": like(outputs["image"], np.complex64),
            "misfit_percent": Value(),
            "weight": Value(),
        }

    def run(self, scene: Scene, progress: Progress) -> Outputs:  # type: ignore[override]
        model: Microwave = model_of(scene)  # type: ignore[assignment]
        scattered = measured(scene).compute()
        frequencies = len(scattered)
        # The lowest frequency comes twice, since its first linearization is about empty space.
        counts = [1, *range(1, frequencies), *[frequencies] * self.rounds]
        tv = Tv(weight=self.weight, noise=_NOISE, iterations=self.iterations)
        contrast = np.zeros(scene["model"].grid.shape, np.complex64)
        misfits = []
        for done, count in enumerate(counts, 1):
            _, inversion, misfit = _linearized(model, scene, scattered[:count], contrast)
            misfits.append(misfit)
            minimum = tv.minimum(inversion)
            contrast = inversion.unknowns(minimum.f)[0]
            progress(done, len(counts))
        linear, _, misfit = _linearized(model, scene, scattered, contrast)
        misfits.append(misfit)

        outputs = {
            **model.results(contrast[None], scene),
            **linear,
            "weight": minimum.facts["weight"],
            "misfit_percent": Value(misfit),
            "misfits": Chart.line("The nonlinear misfit", "round", "percent", range(len(misfits)), misfits),
        }
        if "unconverged" in minimum.facts:
            outputs["unconverged"] = minimum.facts["unconverged"]
        return outputs


def _linearized(
    model: Microwave, scene: Scene, scattered: xr.DataArray, contrast: Array
) -> tuple[Outputs, ModelInversion, float]:
    """The outputs that state the problem linearized about a contrast, its inversion, and the misfit in percent."""
    part = scene.updated({"data": scattered})
    H = model.scattering(part, contrast[0])
    residual = scattered - H.scattered
    misfit = 100 * float(np.mean(model.weights(part) * np.abs(residual.values) ** 2)) ** 0.5
    outputs: Outputs = {
        "data": residual + H(contrast[0]),
        "scattered": scattered,
        "linearized_at": like(model.volume(scene), np.complex64).copy(data=contrast),
    }
    return outputs, ModelInversion(scene.updated(outputs), operator=H), misfit
