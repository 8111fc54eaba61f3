"""A simulated problem of compressed sensing."""

from typing import Any

import numpy as np
from pydantic import Field, NonNegativeFloat

from tomoloom import Array, Scene, in_parallel, spans
from tomoloom_plugins.modalities.matrix.model import Matrix
from tomoloom_plugins.modalities.simulation import Simulation, noisy

_STEPS_AT = (0.15, 0.3, 0.55, 0.62, 0.85)  # shares of the signal's length
_LEVELS = (0, 1, 0.3, 0.8, -0.4, 0.2)
_ROWS_PER_STREAM = 128  # of random numbers; the threads draw one stream each


class SimulateMatrix(Simulation):
    """Compressed sensing: a signal of a few steps, seen through a random matrix."""

    name = "simulate_matrix"
    unknowns: int = Field(256, ge=16, le=8192)
    """The signal's length."""
    data: int = Field(96, ge=8, le=8192)
    """How many sums of it are measured."""
    noise_percent: NonNegativeFloat = 1
    """The noise, as a share of the data's root mean square."""

    def describe(self, scene: Scene) -> dict[str, Any]:
        model = Matrix(shape=[self.unknowns])
        empty = np.broadcast_to(np.float32(0), (self.data, self.unknowns))
        outputs = model.outputs_for(empty, np.zeros(self.data))
        steps = np.searchsorted(_STEPS_AT, np.arange(self.unknowns) / self.unknowns)
        truth = np.array(_LEVELS, np.float32)[steps]
        return {**outputs, "truth": model.volume(scene.updated(outputs)).copy(data=truth[None, None])}

    def measure(self, scene: Scene, random: np.random.Generator) -> dict[str, Array]:
        """The matrix is the same for every seed."""
        matrix = np.empty(scene["matrix"].shape, np.float32)
        truth = scene["truth"].values.ravel()

        def draw_and_apply(rows: slice) -> Array:
            np.random.default_rng(1 + rows.start).standard_normal(dtype=np.float32, out=matrix[rows])
            return matrix[rows] @ truth

        clean = np.concatenate(in_parallel(draw_and_apply, spans(self.data, _ROWS_PER_STREAM)))
        return {"matrix": matrix, "data": noisy(clean, self.noise_percent, random)}
