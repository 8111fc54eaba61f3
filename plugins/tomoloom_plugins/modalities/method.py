"""What the classical methods share."""

from math import prod
from typing import Any, ClassVar

from tomoloom import Array, ForwardModel, InputError, Outputs, Scene, Stage, model_of

# Allowances for the memory.
_BYTES_PER_UNKNOWN = 48
_COPIES_OF_SCENE = 4


class Method(Stage):
    """A way to invert one kind of model."""

    suits: ClassVar[type[ForwardModel]]

    def estimate(self, model: Any, scene: Scene) -> Array:
        """The unknowns, without their margins."""
        raise NotImplementedError

    def describe(self, scene: Scene) -> Outputs:
        model = model_of(scene) if "model" in scene else None
        if not isinstance(model, self.suits):
            raise InputError(f"it needs data of the model `{self.suits.name}`: read or simulate such data before it")
        return model.describe(scene)

    def memory(self, scene: Scene, block_bytes: int, thickness: int) -> int:
        unknowns = model_of(scene).unknowns(scene)
        scene_bytes = sum(array.nbytes for array in scene.variables.values())
        return _BYTES_PER_UNKNOWN * unknowns.parts * prod(unknowns.padded) + _COPIES_OF_SCENE * scene_bytes

    def run(self, scene: Scene) -> Outputs:
        model = model_of(scene)
        return model.results(self.estimate(model, scene), scene)
