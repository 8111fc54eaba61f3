"""The content of a weights file, and what it does to scans and images."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import safetensors.torch
import torch
from safetensors import SafetensorError

from tomoloom.base.errors import InputError
from tomoloom.base.types import Array
from tomoloom.learn.bridge import Slices
from tomoloom.learn.card import METADATA_KEY, Card
from tomoloom.learn.examples import Examples
from tomoloom.learn.module import NetworkWithTask, seeded
from tomoloom.learn.placement import Placement
from tomoloom.learn.predictor import Predictor
from tomoloom.learn.slices import back_projected
from tomoloom.operators.grid import Grid


@dataclass(frozen=True)
class Prediction:
    """What a network gives for some slices. Whatever it does not give is None."""

    image: Array | None = None
    residual_squares: Array | None = None
    """For each slice, the sums of the squares of the residual and of the data."""
    labels: Array | None = None
    slice_probability: Array | None = None
    """As (slice, class): each class's probability or, for a segmentation, its highest in the slice."""

    def arrays(self) -> dict[str, Array]:
        return {name: array for name, array in vars(self).items() if array is not None}


class TrainedNetwork:
    """A network with its weights, from the card and the bytes of a weights file. Threads can share one."""

    def __init__(self, card: Card, content: bytes) -> None:
        tensors = _checked_tensors(card, content)
        self.card = card
        with seeded(0):  # first weights are drawn, and must not disturb a training in another thread
            self.module = NetworkWithTask(card)
        self.module.load_state_dict(tensors)

    def reconstruct(self, sinograms: Array, placement: Placement, grid: Grid) -> Prediction:
        """From `placement.sinograms`, onto the scan's own grid."""
        gains = self.card.gains(sinograms)
        sinograms = sinograms * gains
        predictor = self._predictor(placement)
        images, probabilities = predictor(self._examples(sinograms, placement))
        findings = self._findings(probabilities, lambda maps: placement.resampled(maps, grid, order=1))
        if not self.card.network.makes_image:
            return findings
        return replace(
            findings,
            image=placement.resampled(images / (gains * placement.zoom), grid),
            residual_squares=predictor.squares(images, sinograms) / gains[:, 0].astype(float) ** 2,
        )

    def projected(self, sinograms: Array, placement: Placement) -> Array:
        """The sinograms of the images that it makes of these."""
        gains = self.card.gains(sinograms)
        predictor = self._predictor(placement)
        images, _ = predictor(self._examples(sinograms * gains, placement))
        return predictor.projected(images) / gains

    def segment(self, images: Array) -> Prediction:
        """What the task finds in (slice, y, x) images, for a network that takes an image."""
        _, probabilities = Predictor(self.module)(Examples(image=images))
        return self._findings(probabilities, np.asarray)

    def denoise(self, images: Array, noise: float) -> Array:
        """For (slice, y, x) images whose values are about 1, and noise of this standard deviation."""
        predictor = Predictor(self.module)
        scale = predictor.scale
        noises = np.full((len(images), 1, 1), noise * scale)
        denoised, _ = predictor(Examples(image=images * scale, noise=noises))
        return denoised / scale

    def _predictor(self, placement: Placement) -> Predictor:
        """Always on the CPU kernels: the network has learned their very weights, and ASTRA's differ."""
        return Predictor(self.module, Slices(placement.geometry))

    def _examples(self, sinograms: Array, placement: Placement) -> Examples:
        first = back_projected(sinograms, placement.geometry) if self.card.network.needs_fbp else None
        return Examples(data=sinograms, image=first)

    def _findings(self, probabilities: Array | None, on_grid: Callable[[Array], Array]) -> Prediction:
        if probabilities is None or self.card.task is None:
            return Prediction()
        labels = None
        if self.card.task.kind == "segment":
            labels = np.array([maps.argmax(axis=0) for maps in on_grid(probabilities)], np.uint8)
        return Prediction(labels=labels, slice_probability=probabilities.max(axis=(2, 3)))


def weights_file(module: NetworkWithTask, card: Card) -> bytes:
    """Convolutions are kept in half precision, which halves the file and changes the image by far under 0.1%."""
    tensors = {name: tensor.half() if tensor.ndim == 4 else tensor for name, tensor in module.state().items()}
    return safetensors.torch.save(tensors, {METADATA_KEY: card.model_dump_json(exclude_none=True)})


def _checked_tensors(card: Card, content: bytes) -> dict[str, torch.Tensor]:
    try:
        tensors = safetensors.torch.load(content)
    except SafetensorError:
        raise InputError("the weights are damaged") from None
    name = card.network.name
    try:
        with torch.device("meta"):  # so that a card which claims a huge network costs nothing
            expected = NetworkWithTask(card).state_dict()
    except RuntimeError as failure:
        raise InputError(f"the `{name}` network that the weights describe cannot be built: {failure}") from None
    if _shapes(tensors) != _shapes(expected):
        raise InputError(
            f"the weights do not fit the `{name}` network: they are damaged, or it has changed since their training"
        )
    if not all(tensor.isfinite().all() for tensor in tensors.values()):
        raise InputError("the weights are damaged: some are not finite")
    return tensors


def _shapes(tensors: dict[str, torch.Tensor]) -> dict[str, torch.Size]:
    return {name: tensor.shape for name, tensor in tensors.items()}
