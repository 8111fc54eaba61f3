"""What `learned` does with `weights: self`, or with weights that this made: it corrects the image of `tv` in 3D."""

from math import prod
from typing import Any

import numpy as np

from tomoloom import Array, Destination, Outputs, Scene, Value
from tomoloom.inversion import Iterative
from tomoloom.learn import Card, Refiner
from tomoloom.operators import Backend
from tomoloom.solvers import Checkpoint, Progress
from tomoloom_plugins.learn.weights import SELF, as_variable, describe_weights, load, save
from tomoloom_plugins.reconstruct.regularized import Tv

TV = Tv()
"""What every network is held against."""

# Beside what `tv` holds.
_MORE_VOLUMES = 5  # its image, the network's two other inputs, and a fold's image with a temporary
_MORE_SCANS = 3  # the data and the weights of a fold, and a temporary
_VOLUMES_OF_LESSON = 4


class Refine(Iterative):
    name = "learned"
    weights: Any
    save_as: str

    def describe(self, scene: Scene) -> Outputs:
        scene.line_integrals()
        self.require_enough_to_hold_out(scene, "`fbp` or `tv` in its place")
        outputs = TV.describe(scene) | {"held_out_error_percent": Value()}
        if self.weights == SELF:
            outputs["weights"] = describe_weights(Card(network=Refiner()))
        return outputs

    def copies(self) -> tuple[int, int]:
        volumes, scans = TV.copies()
        return volumes + _MORE_VOLUMES, scans + _MORE_SCANS

    def memory(self, scene: Scene, block_bytes: int, thickness: int) -> int:
        geometry = scene["geometry"]
        voxels = prod(geometry.grid.shape)
        lessons = Refiner.lesson_count(geometry.shape[0], voxels) if self.weights == SELF else 0
        of_lessons = np.float32().nbytes * _VOLUMES_OF_LESSON * lessons * voxels
        return super().memory(scene, block_bytes, thickness) + of_lessons + Refiner.memory(geometry.grid.shape)

    def least_memory(self, scene: Scene) -> int:
        return super().least_memory(scene) + Refiner.memory(scene["geometry"].grid.shape)

    def run(
        self,
        data: Array,
        scene: Scene,
        seed: int,
        backend: Backend,
        destination: Destination | None,
        progress: Progress,
        checkpoint: Checkpoint | None,
    ) -> Outputs:
        from tomoloom.learn import Refinement, TrainedNetwork

        inversion = TV.inversion(data, scene, backend)
        minimum = TV.minimum(inversion, progress, checkpoint)
        refinement = Refinement(minimum.problem, minimum.f, inversion.first_estimate)
        if self.weights == SELF:
            card, content, outputs = refinement.train(seed, progress)
            save(content, self.save_as, destination)
            outputs["weights"] = as_variable(card, content)
            network = TrainedNetwork(card, content)
        else:
            network = load(self.weights, scene)
            outputs = refinement.check(network)
        return minimum.facts | outputs | inversion.results(refinement.image(network))
