"""What all iterative stages share."""

from math import prod
from typing import ClassVar

import numpy as np

from tomoloom import Outputs, Scene, Value
from tomoloom.engine.facts import Plot
from tomoloom.engine.scene import volume_template
from tomoloom.engine.spilling import Spilling
from tomoloom.operators import tiled
from tomoloom.operators.disk import GROUP
from tomoloom.solvers.arrays import Tensor
from tomoloom.solvers.driver import Solution
from tomoloom_plugins.reconstruct.field import Field

_SPREAD_FROM = 2**30  # views times voxels: with fewer, sending an iteration's tasks takes as long as doing them


class Iterative(Spilling):
    volumes: ClassVar[int] = 10
    """How many copies of the image the solver holds."""

    def describe(self, scene: Scene) -> Outputs:
        scene.line_integrals()
        return {"image": volume_template(scene["geometry"].grid, scene["geometry"].unit), "iterations": Value()}

    def copies(self) -> tuple[int, int]:
        """How many arrays of the image's size it holds at its peak, and how many of the data's."""
        return self.volumes, 8

    def memory(self, scene: Scene, block_bytes: int, thickness: int) -> int:
        volumes, scans = self.copies()
        return 4 * (volumes * _voxels(Field.around(scene["geometry"])) + scans * scene["data"].size)

    def fits(self, scene: Scene, memory: int) -> bool:
        """An object that is wider than the grid makes it grow, which only the data can tell."""
        geometry = scene["geometry"]
        spare, usual = memory - self.memory(scene, 0, 0), _voxels(Field.around(geometry))
        most = usual + spare / (4 * self.copies()[0])
        return spare >= 0 and (
            _voxels(Field.largest(geometry)) <= most or _voxels(Field.around(geometry, scene["data"].variable)) <= most
        )

    def least_memory(self, scene: Scene) -> int:
        from tomoloom.operators.analytic import peak_bytes

        geometry = Field.around(scene["geometry"]).geometry
        slab = 4 * GROUP * self.copies()[0] * prod(geometry.grid.shape[1:])
        start = peak_bytes(geometry.slab(slice(0, GROUP))[0]) if geometry.is_circular else 0
        return max(slab, start, tiled.least_memory(geometry))

    def is_worth_spreading(self, scene: Scene) -> bool:
        return scene["geometry"].shape[0] * prod(scene["geometry"].grid.shape) >= _SPREAD_FROM


def _voxels(field: Field) -> int:
    return prod(field.geometry.grid.shape)


def is_nonnegative(data: Tensor, wish: bool | None) -> bool:
    """Attenuation is, unless the data say otherwise by being negative well beyond their noise."""
    if wish is not None:
        return wish
    views, starts = range(0, len(data), 1 + len(data) // 16), np.arange(0, data.shape[2], 16)
    sums = np.array([np.add.reduceat(data[view], starts, axis=1) for view in views])
    return bool(np.percentile(sums, 1) > -0.2 * np.abs(sums).max())


def convergence(solution: Solution) -> Outputs:
    counts = list(range(1, len(solution.changes) + 1))
    curve = np.log10(np.maximum(solution.changes, 1e-9)).tolist()
    return {
        "iterations": Value(len(counts)),
        "convergence": Plot("Convergence", "iteration", "log10 of the relative change", [*counts], curve),
    }
