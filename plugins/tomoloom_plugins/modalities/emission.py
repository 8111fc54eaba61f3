"""Emission tomography as in PET: a ray's counts are Poisson, with the mean exp(-its attenuation) times its activity."""

from pathlib import Path
from typing import Any

import numpy as np
from pydantic import Field, PositiveFloat

from tomoloom import (
    Array,
    ForwardModel,
    Geometry,
    GeometrySpec,
    InputError,
    Operator,
    Outputs,
    Scene,
    data_template,
    in_parallel,
    spans,
    volume_template,
)
from tomoloom.formats import open_path, reading
from tomoloom.inversion import volume_on
from tomoloom.operators import projector_for
from tomoloom_plugins.modalities.files import finite, require_small
from tomoloom_plugins.modalities.stages import Method, Simulation, discs

_BODY = (0, 0, 110)
_ACTIVITY = [(*_BODY, 1), (-45, 20, 30, -0.8), (40, 35, 16, 3), (20, -50, 10, 3)]
_ATTENUATION = [(*_BODY, 0.0096), (-45, 20, 30, -0.0066)]  # water and lung at 511 keV


class Emission(ForwardModel):
    """Counts along lines, corrected for randoms and scatter but not for attenuation."""

    name = "emission"
    units = "counts/mm"
    geometry: GeometrySpec = Field(default_factory=GeometrySpec)
    """As in CT."""
    attenuation: Path | None = None
    """A volume on the same grid, in 1/mm."""

    def files(self) -> list[Path]:
        return [*(open_path(self.attenuation).files if self.attenuation else ()), *self.geometry.files()]

    def read(self, path: Path) -> Outputs:
        frames = open_path(path).frames
        require_small(frames.shape)
        scanner = self.geometry.build(frames.shape)
        attenuation = np.zeros(scanner.grid.shape)
        if self.attenuation:
            with reading(self.attenuation):
                attenuation = finite(volume_on(self.attenuation, scanner.grid).read())
                if np.abs(attenuation).mean(axis=-1).max() * scanner.columns * scanner.grid.voxel_mm[2] > 30:
                    raise InputError("no photon would get through: give the attenuation in 1/mm")
        return self.holding(scanner, finite(frames.read()), attenuation)

    def holding(self, scanner: Geometry, counts: Array, attenuation: Array) -> dict[str, Any]:
        mu = volume_template(scanner.grid, scanner.unit, title="The attenuation")
        return {
            "data": data_template(scanner, "counts").copy(data=counts.astype(np.float32)),
            "model": Emission().on(scanner.grid, scanner.unit, f"Emission counts in {len(counts)} views."),
            "scanner": scanner,
            "attenuation": mu.copy(data=attenuation.astype(np.float32)),
        }

    def operator(self, scene: Scene) -> "Attenuated":
        projector = projector_for(scene["scanner"], "cpu")
        return Attenuated(projector, np.exp(-projector(scene["attenuation"].values)))

    def weights(self, scene: Scene) -> Array:
        """From the counts around a ray: with its own, the fit would be biased low."""
        from scipy.ndimage import uniform_filter

        around = (25 * uniform_filter(counts := scene["data"].values, (5, 1, 5)) - counts) / 24
        return 1 / np.maximum(around, 0.1 * counts.mean() + 1e-30)

    def noise(self, scene: Scene) -> float:
        return 1.0

    def is_nonnegative(self, scene: Scene) -> bool:
        return True

    def is_like_ct(self, scene: Scene) -> bool:
        return True


class Attenuated(Operator):
    def __init__(self, projector: Operator, survival: Array) -> None:
        self.projector, self.survival = projector, survival
        self.image_shape, self.data_shape = projector.image_shape, projector.data_shape

    def subset(self, index: Array) -> Operator:
        return Attenuated(self.projector.subset(index), self.survival[index])

    def _forward(self, image: Array) -> Array:
        return self.survival * self.projector(image)

    def _adjoint(self, data: Array) -> Array:
        return self.projector.adjoint(self.survival * data)


class CorrectedFbp(Method):
    """Filtered back-projection, with Hann's window, of emission counts that are corrected for attenuation."""

    name = "corrected_fbp"
    suits = Emission

    def estimate(self, model: Emission, scene: Scene) -> Array:
        from tomoloom.operators import fbp

        return fbp(scene["data"].values / model.operator(scene).survival, scene["scanner"], "hann")[None]


class SimulateEmission(Simulation):
    """A slice of a body with a lung and two hot lesions, from its exact chords."""

    name = "simulate_emission"
    size: int = Field(96, ge=16, le=1024)
    """The image's side, and the number of views."""
    counts: PositiveFloat = Field(1e6, le=1e15)
    """Expected in all."""

    def describe(self, scene: Scene) -> dict[str, Any]:
        spec = {"angles_deg": {"stop": 180, "count": self.size}, "detector": {"pixel_mm": 256 / self.size}}
        scanner = GeometrySpec.model_validate({"beam": "parallel", **spec}).build((self.size, 1, self.size))
        axes, model = scanner.grid.axes, Emission()
        outputs = model.holding(scanner, np.zeros(scanner.shape), discs(axes, _ATTENUATION)[None])
        truth = self.counts / _expected(scanner).sum() * discs(axes, _ACTIVITY)
        return {**outputs, "truth": model.results(truth[None, None], scene.updated(outputs))["image"]}

    def measure(self, scene: Scene, random: np.random.Generator) -> dict[str, Array]:
        expected = _expected(scene["scanner"])
        return {"data": random.poisson(self.counts / expected.sum() * expected)}


def _expected(scanner: Geometry) -> Array:
    """Four rays make a pixel."""
    offsets = scanner.grid.axes[2][:, None] + scanner.grid.voxel_mm[2] * np.array([-3, -1, 1, 3]) / 8

    def integrals(circles: list[Any], angles: Array) -> Any:
        return sum(
            2 * value * np.sqrt(np.maximum(radius**2 - (offsets - x * np.cos(angles) - y * np.sin(angles)) ** 2, 0))
            for x, y, radius, value in circles
        )

    def expected(views: slice) -> Array:
        angles = scanner.angles[views, None, None, None]
        return np.mean(integrals(_ACTIVITY, angles) * np.exp(-integrals(_ATTENUATION, angles)), axis=-1)

    return np.concatenate(in_parallel(expected, spans(len(scanner.angles), 32)))
