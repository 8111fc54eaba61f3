"""A simulated slice of a PET scan."""

from typing import Any

import numpy as np
from pydantic import Field, PositiveFloat

from tomoloom import Array, Geometry, GeometrySpec, Scene, in_parallel, spans
from tomoloom_plugins.modalities.emission.model import Emission
from tomoloom_plugins.modalities.simulation import Circle, Simulation, discs

_FIELD_MM = 256
_BODY = Circle(x=0, y=0, radius=110, value=1)
_LUNG = Circle(x=-45, y=20, radius=30, value=-0.8)
_LESIONS = (Circle(x=40, y=35, radius=16, value=3), Circle(x=20, y=-50, radius=10, value=3))
_ACTIVITY = (_BODY, _LUNG, *_LESIONS)
_ATTENUATION = (_BODY._replace(value=0.0096), _LUNG._replace(value=-0.0066))  # per mm, of water and lung at 511 keV
_RAYS_IN_PIXEL = np.array([-3, -1, 1, 3]) / 8
_VIEWS_PER_TASK = 32


class SimulateEmission(Simulation):
    """A slice of a body with a lung and two hot lesions, from its exact chords."""

    name = "simulate_emission"
    size: int = Field(96, ge=16, le=1024)
    """The image's side, and the number of views."""
    counts: PositiveFloat = Field(1e6, le=1e15)
    """The expected number of counts in the whole scan."""

    def describe(self, scene: Scene) -> dict[str, Any]:
        spec = {
            "beam": "parallel",
            "angles_deg": {"stop": 180, "count": self.size},
            "detector": {"pixel_mm": _FIELD_MM / self.size},
        }
        scanner = GeometrySpec.model_validate(spec).build((self.size, 1, self.size))
        model = Emission()
        outputs = model.outputs_for(scanner, np.zeros(scanner.shape), discs(scanner.grid.axes, _ATTENUATION)[None])
        truth = self.counts / _expected(scanner).sum() * discs(scanner.grid.axes, _ACTIVITY)
        return {**outputs, "truth": model.results(truth[None, None], scene.updated(outputs))["image"]}

    def measure(self, scene: Scene, random: np.random.Generator) -> dict[str, Array]:
        expected = _expected(scene["scanner"])
        return {"data": random.poisson(self.counts / expected.sum() * expected)}


def _expected(scanner: Geometry) -> Array:
    """The mean counts, up to a factor."""
    offsets = scanner.grid.axes[2][:, None] + scanner.grid.voxel_mm[2] * _RAYS_IN_PIXEL

    def integral(circle: Circle, angles: Array) -> Array:
        from_center = offsets - circle.x * np.cos(angles) - circle.y * np.sin(angles)
        return 2 * circle.value * np.sqrt(np.maximum(circle.radius**2 - from_center**2, 0))

    def expected(views: slice) -> Array:
        angles = scanner.angles[views, None, None, None]
        activity = sum(integral(circle, angles) for circle in _ACTIVITY)
        attenuation = sum(integral(circle, angles) for circle in _ATTENUATION)
        return np.mean(activity * np.exp(-attenuation), axis=-1)

    return np.concatenate(in_parallel(expected, spans(len(scanner.angles), _VIEWS_PER_TASK)))
