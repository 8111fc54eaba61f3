"""Runs a network on numpy arrays: scales them, and moves them to its device and back."""

import numpy as np
import torch
from torch import Tensor

from tomoloom.base.threads import thread_count
from tomoloom.base.types import Array
from tomoloom.learn.bridge import Layer
from tomoloom.learn.examples import Examples
from tomoloom.learn.module import NetworkWithTask
from tomoloom.learn.network import Inputs


class Predictor:
    """A module on its device, with the operator of the scans that it is given."""

    def __init__(self, module: NetworkWithTask, layer: Layer | None = None) -> None:
        torch.set_num_threads(thread_count())
        self.device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        self.scale = float(module.scale)
        self.module = module.to(self.device)
        self.H = module.scaled(layer) if layer else None

    def tensor(self, slices: Array, unit: float = 1) -> Tensor:
        """As (batch, 1, height, width), and divided by the image's typical value times the unit."""
        return torch.from_numpy(np.array(slices[:, None], np.float32)).to(self.device) / (self.scale * unit)

    def inputs(self, examples: Examples) -> Inputs:
        given: dict = {}
        if examples.image is not None:
            given["image"] = self.tensor(examples.image)
        if examples.noise is not None:
            given["noise"] = self.tensor(examples.noise)
        if examples.data is not None and self.H:
            given["data"] = self.tensor(examples.data, self.H.norm)
            given["H"] = self.H
        return Inputs(**given)

    @torch.no_grad()
    def __call__(self, examples: Examples) -> tuple[Array, Array | None]:
        """The images and, with a task, the probabilities as (slice, class, y, x)."""
        self.module.eval()
        images = []
        probabilities = []
        for batch in examples.batches():
            image, logits = self.module(self.inputs(batch))
            images.append((image[:, 0] * self.scale).numpy(force=True))
            if logits is not None:
                probabilities.append(logits.contiguous().softmax(1).numpy(force=True))
        if not probabilities:
            return np.concatenate(images), None
        return np.concatenate(images), np.concatenate(probabilities)

    def projected(self, images: Array) -> Array:
        assert self.H
        return self.H.layer(torch.from_numpy(images).to(self.device)).numpy(force=True)

    def squares(self, images: Array, sinograms: Array) -> Array:
        """For each slice, the sums of the squares of the residual and of the data."""
        of_residual = np.square(self.projected(images) - sinograms, dtype=float).sum(axis=(1, 2))
        of_data = np.square(sinograms, dtype=float).sum(axis=(1, 2))
        return np.column_stack([of_residual, of_data])
