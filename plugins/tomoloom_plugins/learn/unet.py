"""The stage `unet`: it applies a network's task to an image."""

from math import prod
from typing import Any

from tomoloom import Access, Array, Blocks, InputError, Outputs, Scene, Stage, grid_of
from tomoloom.formats import THICKNESS
from tomoloom.learn import Card
from tomoloom_plugins.learn.findings import FindingProbability, describe_findings
from tomoloom_plugins.learn.weights import UsesWeights, Weights, card_of, load

_MOST_VOXEL_RATIO = 1.5  # between the image's voxels and the training's, either way; a plain choice


class Unet(Stage, UsesWeights):
    """Segment or classify `image` slice by slice, with a U-Net from `train: {network: image, task: ...}`."""

    name = "unet"
    weights: Weights = "trained"
    """A file, or `trained` for those of an earlier step."""

    def phases(self, scene: Scene) -> list[Stage]:
        card = card_of(self.weights, scene)
        if card.network.takes != "image":
            raise InputError(f"the weights are of a `{card.network.name}` network, and it needs an `image` network")
        voxel = grid_of(scene["image"]).voxel_mm[2]
        if not 1 / _MOST_VOXEL_RATIO <= voxel / card.voxel_mm <= _MOST_VOXEL_RATIO:
            raise InputError(f"the weights are for voxels of {card.voxel_mm:.3g}, and the image's are {voxel:.3g}")
        units = scene["image"].attrs.get("units", "")
        if units != card.units:
            raise InputError(f"the weights are for values in {card.units or 'no unit'}, not in {units or 'none'}")
        return [_Segment(weights=self.weights, card=card), FindingProbability()]


class _Segment(Stage):
    name = "unet"
    weights: Any
    card: Card

    def access(self) -> Access:
        return Blocks("z", size=THICKNESS, threaded=True)

    def describe(self, scene: Scene) -> Outputs:
        return describe_findings(self.card.task, scene["image"])

    def memory(self, scene: Scene, block_bytes: int, thickness: int) -> int:
        classes = self.card.task.classes if self.card.task else 0
        copies = 1 + 2 * classes  # the probabilities are held in batches, and then joined
        return copies * block_bytes + self.card.memory_to_apply(prod(scene["image"].shape[1:]))

    def run(self, image: Array, scene: Scene) -> Outputs:
        return {**load(self.weights, scene).segment(image).arrays()}
