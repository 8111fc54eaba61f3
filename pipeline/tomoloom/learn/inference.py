"""A trained model applied to arrays."""

from dataclasses import dataclass, replace
from math import prod

import numpy as np
import torch
from torch import Tensor

from tomoloom.base.threads import spans
from tomoloom.base.types import Array
from tomoloom.learn.bridge import Slices
from tomoloom.learn.card import PIXELS_AT_ONCE
from tomoloom.learn.model import Model, device
from tomoloom.learn.networks import Given
from tomoloom.learn.placement import stacked
from tomoloom.operators.analytic import fbp
from tomoloom.operators.geometry import Geometry


@dataclass(frozen=True)
class Examples:
    """Slices along the first axis, in their own units. Those that a network does not take may be missing."""

    data: Array | None = None
    image: Array | None = None
    noise: Array | None = None
    truth: Array | None = None
    labels: Array | None = None

    def __getitem__(self, index: object) -> "Examples":
        return Examples(**{name: array[index] for name, array in self.arrays().items()})  # type: ignore[call-overload]

    def __len__(self) -> int:
        return len(next(iter(self.arrays().values())))

    def arrays(self) -> dict[str, Array]:
        return {name: array for name, array in vars(self).items() if array is not None}

    def batches(self) -> list["Examples"]:
        pixels = max(prod(array.shape[1:]) for array in self.arrays().values())
        return [self[part] for part in spans(len(self), max(1, PIXELS_AT_ONCE // pixels))]


def back_projected(sinograms: Array, geometry: Geometry) -> Array:
    parts = (sinograms[part].swapaxes(0, 1) for part in spans(len(sinograms), 16))
    return np.concatenate([fbp(part, stacked(geometry, part.shape[1])) for part in parts])


class Running:
    """A model on its device, with its operator."""

    def __init__(self, model: Model, layer: Slices | None = None) -> None:
        self.device, self.scale = device(), float(model.scale)
        self.model, self.H = model.to(self.device), layer and model.physics(layer)

    def tensor(self, array: Array | None, unit: float = 1) -> Tensor:
        if array is None:
            return None  # type: ignore[return-value]
        return torch.from_numpy(np.array(array[:, None], np.float32)).to(self.device) / (self.scale * unit)

    def given(self, examples: Examples) -> Given:
        given = Given(image=self.tensor(examples.image), noise=self.tensor(examples.noise))
        return replace(given, g=self.tensor(examples.data, self.H.norm), H=self.H) if self.H else given

    @torch.no_grad()
    def __call__(self, examples: Examples) -> tuple[Array, Array | None]:
        """The images and, with a task, the probabilities (slice, class, y, x)."""
        images, probabilities = [], []
        for batch in examples.batches():
            image, logits = self.model(self.given(batch))
            images.append((image[:, 0] * self.scale).numpy(force=True))
            if logits is not None:
                probabilities.append(logits.contiguous().softmax(1).numpy(force=True))
        return np.concatenate(images), np.concatenate(probabilities) if probabilities else None

    def squares(self, images: Array, sinograms: Array) -> Array:
        """For each slice, the sums of squares of the residual and of the data."""
        assert self.H
        residual = self.H.layer(torch.from_numpy(images).to(self.device)).numpy(force=True) - sinograms
        return np.stack([np.square(part, dtype=float).sum(axis=(1, 2)) for part in (residual, sinograms)], axis=1)
