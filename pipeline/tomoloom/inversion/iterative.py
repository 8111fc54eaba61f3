"""What all iterative stages share."""

from math import prod

import numpy as np

from tomoloom.arrays.functions import Tensor
from tomoloom.arrays.plane_files import GROUP
from tomoloom.base.errors import InputError
from tomoloom.base.types import FLOAT_BYTES
from tomoloom.inversion.base import Inversion
from tomoloom.inversion.model import ModelInversion
from tomoloom.inversion.padding import PaddedGrid
from tomoloom.inversion.scan import ScanInversion
from tomoloom.inversion.slabs import slab_bytes
from tomoloom.inversion.weights import Weighting, ray_weights
from tomoloom.operators import tiled
from tomoloom.operators.backend import Backend
from tomoloom.plugin.facts import Chart, Value
from tomoloom.plugin.model import model_of
from tomoloom.plugin.scene import Outputs, Scene
from tomoloom.plugin.spilling import Spilling
from tomoloom.plugin.templates import volume_template
from tomoloom.solvers.driver import Solution

_SPREAD_FROM = 2**30  # views times voxels: with fewer, sending an iteration's tasks takes as long as doing them

# Plain choices.
_MODEL_IMAGES = 12  # an allowance for a model's own temporaries, in copies of the image
_MODEL_DATA_FACTOR = 3  # and as a factor on its arrays and on the copies of the data
_LEAST_FOLDS = 3
_LEAST_CHARTED_CHANGE = 1e-9


class Iterative(Spilling):
    """A stage that finds `image` by iterating. Only CT is solved on disk or across a cluster."""

    def copies(self) -> tuple[int, int]:
        """How many arrays of the image's size it holds at its peak, and how many of the data's."""
        return 10, 8

    def describe(self, scene: Scene) -> Outputs:
        if "model" in scene:
            return {**model_of(scene).describe(scene), "iterations": Value()}
        scene.line_integrals()
        geometry = scene["geometry"]
        return {"image": volume_template(geometry.grid, geometry.unit), "iterations": Value()}

    def memory(self, scene: Scene, block_bytes: int, thickness: int) -> int:
        volumes, scans = self.copies()
        if "model" not in scene:
            voxels = PaddedGrid.holding(scene["geometry"]).voxel_count
            return FLOAT_BYTES * (volumes * voxels + scans * scene["data"].size)
        unknowns = model_of(scene).unknowns(scene)
        image_bytes = FLOAT_BYTES * unknowns.parts * prod(unknowns.padded)
        data_bytes = scans * scene["data"].nbytes + sum(array.nbytes for array in scene.variables.values())
        return (volumes + _MODEL_IMAGES) * image_bytes + _MODEL_DATA_FACTOR * data_bytes

    def fits(self, scene: Scene, memory: int) -> bool:
        """An object that is wider than the grid makes it grow, which only the data can tell."""
        if "model" in scene:
            return True
        spare = memory - self.memory(scene, 0, 0)
        if spare < 0:
            return False
        geometry = scene["geometry"]
        volumes, _ = self.copies()
        most_voxels = PaddedGrid.holding(geometry).voxel_count + spare / (FLOAT_BYTES * volumes)
        if PaddedGrid.largest(geometry).voxel_count <= most_voxels:
            return True
        return PaddedGrid.for_data(geometry, scene["data"].variable).voxel_count <= most_voxels

    def least_memory(self, scene: Scene) -> int:
        if "model" in scene:
            return self.memory(scene, 0, 0)
        geometry = PaddedGrid.holding(scene["geometry"]).geometry
        volumes, _ = self.copies()
        for_slabs = FLOAT_BYTES * volumes * GROUP * prod(geometry.grid.shape[1:])
        for_start = slab_bytes(geometry, GROUP) if geometry.is_circular else 0
        return max(for_slabs, for_start, tiled.least_memory(geometry))

    def is_worth_spreading(self, scene: Scene) -> bool:
        if "model" in scene:
            return False
        geometry = scene["geometry"]
        return geometry.shape[0] * prod(geometry.grid.shape) >= _SPREAD_FROM

    @staticmethod
    def require_enough_to_hold_out(scene: Scene, instead: str) -> None:
        """For `describe`, if something is to be chosen by cross-validation. `instead` is what the user can give."""
        if "model" in scene:
            if len(np.unique(model_of(scene).folds(scene))) < _LEAST_FOLDS:
                raise InputError(f"there are too few data to hold any out: give {instead}")
        elif scene["geometry"].shape[0] < _LEAST_FOLDS:
            raise InputError(f"there are too few views to hold any out: give {instead}")

    @staticmethod
    def convergence(solution: Solution) -> Outputs:
        """The count of a solve's iterations, and a chart of their changes."""
        count = len(solution.changes)
        changes = np.log10(np.maximum(solution.changes, _LEAST_CHARTED_CHANGE)).tolist()
        chart = Chart.line("Convergence", "iteration", "log10 of the relative change", range(1, count + 1), changes)
        return {"iterations": Value(count), "convergence": chart}


def inversion_of(data: Tensor, scene: Scene, backend: Backend, weighting: Weighting = "none") -> Inversion:
    """For a scan or a model. With any `weighting` but `none`, a model's data get the model's own weights."""
    if "model" in scene:
        return ModelInversion(scene, is_weighted=weighting != "none")
    # Once hardening and scatter are undone, a line integral no longer tells how many photons its ray had.
    weights = ray_weights(data, weighting, is_from_counts="gain" in scene and "scatter_percent" not in scene)
    return ScanInversion(data, weights, scene["geometry"], backend)
