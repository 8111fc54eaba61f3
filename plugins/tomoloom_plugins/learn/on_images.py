"""Networks that take an image: the segmenting U-Net as a stage, and the denoiser as a prior."""

from functools import partial
from math import prod
from pathlib import Path

import numpy as np
from pydantic import Field, PositiveFloat, computed_field
from xxhash import xxh3_64_hexdigest

from tomoloom import Access, Array, Blocks, Domain, InputError, Outputs, Prior, Scene, Stage, grid_of
from tomoloom.arrays import via_host
from tomoloom.learn import Card
from tomoloom.prior import Constraint, Penalty, Power
from tomoloom_plugins.learn import findings
from tomoloom_plugins.learn.footprint import working_bytes
from tomoloom_plugins.learn.weights import Weights, card_of, files_of, model_of

_SIZE_SLACK = 1.5


class Unet(Stage):
    """Segment or classify `image` slice by slice, with a U-Net from `train: {network: image, task: ...}`."""

    name = "unet"
    weights: Weights = "trained"
    """A file, or `trained` for those of an earlier step."""

    def files(self) -> list[Path]:
        return files_of(self.weights)

    def phases(self, scene: Scene) -> list[Stage]:
        card, voxel = card_of(self.weights, scene), grid_of(scene["image"]).voxel_mm[2]
        if card.network.takes != "image":
            raise InputError(f"the weights are of a `{card.network.kind}` network, and it needs an `image` network")
        if not 1 / _SIZE_SLACK <= voxel / card.voxel_mm <= _SIZE_SLACK:
            raise InputError(f"the weights are for voxels of {card.voxel_mm:.3g}, and the image's are {voxel:.3g}")
        if (units := scene["image"].attrs.get("units", "")) != card.units:
            raise InputError(f"the weights are for values in {card.units or 'no unit'}, not in {units or 'none'}")
        return [part(weights=self.weights, card=card) for part in (_Slabs, _Summary)]


class _Slabs(Unet):
    card: Card

    def access(self) -> Access:
        return Blocks("z", size=16, threaded=True)

    def describe(self, scene: Scene) -> Outputs:
        return findings.templates(self.card.task, scene["image"])

    def memory(self, scene: Scene, block_bytes: int, thickness: int) -> int:
        classes = self.card.task.classes if self.card.task else 0
        return (1 + 2 * classes) * block_bytes + working_bytes(self.card, prod(scene["image"].shape[1:]), 0)

    def run(self, image: Array, scene: Scene) -> Outputs:
        from tomoloom.learn import Examples, Running

        return findings.found(self.card.task, Running(model_of(self.weights, scene))(Examples(image=image))[1])


class _Summary(Unet):
    card: Card

    def describe(self, scene: Scene) -> Outputs:
        return findings.summary(self.card.task)

    def run(self, scene: Scene) -> Outputs:
        return findings.summary(self.card.task, scene)


class LearnedDenoiser(Prior):
    """The image is one whose slices a trained denoiser leaves as they are."""

    name = "learned_denoiser"
    weights: Weights = "denoiser"
    """The shipped `denoiser`, or a file."""
    noise: float = Field(0.1, gt=0, le=0.5)
    """What the denoiser is told to remove, as a share of the image's typical value."""
    strength: PositiveFloat = 1
    """Its weight among the other priors."""

    def files(self) -> list[Path]:
        """Those are volumes; the weights enter a step's key through `digest`."""
        return []

    @computed_field  # type: ignore[prop-decorator]
    @property
    def digest(self) -> str:
        return xxh3_64_hexdigest(b"".join(file.read_bytes() for file in files_of(self.weights) if file.is_file()))

    def terms(self, domain: Domain) -> list[Penalty | Constraint]:
        if (network := card_of(self.weights, Scene()).network).takes != "noisy image":
            raise InputError(f"the weights are of a `{network.kind}` network, which is no denoiser")
        return [Penalty(Power(2), weight=self.strength, denoiser=partial(via_host, self._denoised, halo=0))]

    def memory(self, pixels: int) -> int:
        return working_bytes(card_of(self.weights, Scene()), pixels, 0)

    def _denoised(self, f: Array) -> Array:
        from tomoloom.learn import Examples, Running

        running = Running(model_of(self.weights, Scene()))
        slices = f.reshape(-1, *f.shape[-2:]) * running.scale
        noise = np.full((len(slices), 1, 1), self.noise * running.scale)
        return running(Examples(image=slices, noise=noise))[0].reshape(f.shape) / running.scale
