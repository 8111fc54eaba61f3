"""What all iterative stages share."""

from collections.abc import Callable
from math import prod
from typing import ClassVar

import numpy as np

from tomoloom.arrays.disk import GROUP
from tomoloom.arrays.functions import Tensor
from tomoloom.base.errors import InputError
from tomoloom.inversion.field import Field
from tomoloom.inversion.posed import Posed
from tomoloom.inversion.posed_model import PosedModel
from tomoloom.inversion.posed_scan import PosedScan
from tomoloom.operators import tiled
from tomoloom.operators.analytic_plan import peak_bytes
from tomoloom.operators.backend import Backend
from tomoloom.plugin.facts import Chart, Value
from tomoloom.plugin.model import model_of
from tomoloom.plugin.scene import Outputs, Scene
from tomoloom.plugin.spilling import Spilling
from tomoloom.plugin.templates import volume_template
from tomoloom.solvers.driver import Solution

_SPREAD_FROM = 2**30  # views times voxels: with fewer, sending an iteration's tasks takes as long as doing them


class Iterative(Spilling):
    """Only CT is solved on disk or across a cluster. Another model has to fit into memory."""

    volumes: ClassVar[int] = 10
    """How many copies of the image the solver holds."""

    def describe(self, scene: Scene) -> Outputs:
        if "model" in scene:
            return {**model_of(scene).describe(scene), "iterations": Value()}
        scene.line_integrals()
        return {"image": volume_template(scene["geometry"].grid, scene["geometry"].unit), "iterations": Value()}

    def copies(self) -> tuple[int, int]:
        """How many arrays of the image's size it holds at its peak, and how many of the data's."""
        return self.volumes, 8

    def memory(self, scene: Scene, block_bytes: int, thickness: int) -> int:
        volumes, scans = self.copies()
        if "model" in scene:
            unknowns, arrays = model_of(scene).unknowns(scene), sum(item.nbytes for item in scene.variables.values())
            image_bytes = 4 * unknowns.parts * prod(unknowns.padded)
            return (volumes + 12) * image_bytes + 3 * (arrays + scans * scene["data"].nbytes)
        return 4 * (volumes * _voxels(Field.around(scene["geometry"])) + scans * scene["data"].size)

    def fits(self, scene: Scene, memory: int) -> bool:
        """An object that is wider than the grid makes it grow, which only the data can tell."""
        if "model" in scene:
            return True
        geometry = scene["geometry"]
        spare, usual = memory - self.memory(scene, 0, 0), _voxels(Field.around(geometry))
        most = usual + spare / (4 * self.copies()[0])
        return spare >= 0 and (
            _voxels(Field.largest(geometry)) <= most or _voxels(Field.around(geometry, scene["data"].variable)) <= most
        )

    def least_memory(self, scene: Scene) -> int:
        if "model" in scene:
            return self.memory(scene, 0, 0)
        geometry = Field.around(scene["geometry"]).geometry
        slab = 4 * GROUP * self.copies()[0] * prod(geometry.grid.shape[1:])
        start = peak_bytes(geometry.slab(slice(0, GROUP))[0]) if geometry.is_circular else 0
        return max(slab, start, tiled.least_memory(geometry))

    def is_worth_spreading(self, scene: Scene) -> bool:
        return "model" not in scene and scene["geometry"].shape[0] * prod(scene["geometry"].grid.shape) >= _SPREAD_FROM


def _voxels(field: Field) -> int:
    return prod(field.geometry.grid.shape)


def pose(data: Tensor, scene: Scene, backend: Backend, weigh: Callable[[Tensor], Tensor] | None = None) -> Posed:
    """Unweighted, or else with the weights that `weigh` gives a scan. A model has its own."""
    if "model" in scene:
        return PosedModel(scene, is_weighted=weigh is not None)
    return PosedScan(data, (weigh or np.ones_like)(data), scene["geometry"], backend)


def is_nonnegative(posed: Posed, wish: bool | None) -> bool:
    return posed.is_nonnegative() if wish is None else wish


def require_enough_to_hold_out(scene: Scene, instead: str) -> None:
    if "model" in scene:
        if len(np.unique(model_of(scene).folds(scene))) < 3:
            raise InputError(f"there are too few data to hold any out: give {instead}")
    elif scene["geometry"].shape[0] < 3:
        raise InputError(f"there are too few views to hold any out: give {instead}")


def convergence(solution: Solution) -> Outputs:
    counts = list(range(1, len(solution.changes) + 1))
    curve = np.log10(np.maximum(solution.changes, 1e-9)).tolist()
    return {
        "iterations": Value(len(counts)),
        "convergence": Chart.line("Convergence", "iteration", "log10 of the relative change", [*counts], curve),
    }
