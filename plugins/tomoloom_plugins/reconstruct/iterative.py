"""What all iterative stages share."""

from math import prod
from typing import ClassVar

import numpy as np

from tomoloom import Array, Outputs, Scene, Stage, Value
from tomoloom.engine.facts import Plot
from tomoloom.engine.scene import volume_template
from tomoloom.solvers.driver import Solution
from tomoloom_plugins.reconstruct.field import Field


class Iterative(Stage):
    volumes: ClassVar[int] = 10
    """How many copies of the image the solver holds."""

    def describe(self, scene: Scene) -> Outputs:
        scene.line_integrals()
        return {"image": volume_template(scene["geometry"].grid, scene["geometry"].unit), "iterations": Value()}

    def memory(self, scene: Scene, block_bytes: int, thickness: int) -> int:
        return 4 * (self.volumes * prod(Field.around(scene["geometry"]).geometry.grid.shape) + 7 * scene["data"].size)


def is_nonnegative(data: Array, wish: bool | None) -> bool:
    """Attenuation is, unless the data say otherwise by being negative well beyond their noise."""
    if wish is not None:
        return wish
    sample = data[:: 1 + len(data) // 16]
    sums = np.add.reduceat(sample, np.arange(0, sample.shape[2], 16), axis=2)
    return bool(np.percentile(sums, 1) > -0.2 * np.abs(sums).max())


def convergence(solution: Solution) -> Outputs:
    counts = list(range(1, len(solution.changes) + 1))
    curve = np.log10(np.maximum(solution.changes, 1e-9)).tolist()
    return {
        "iterations": Value(len(counts)),
        "convergence": Plot("Convergence", "iteration", "log10 of the relative change", [*counts], curve),
    }
