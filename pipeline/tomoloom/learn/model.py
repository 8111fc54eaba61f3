"""A network, its task and its scales: all that a weights file holds."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self

import safetensors.torch
import torch
from safetensors import SafetensorError
from torch import Tensor, nn

from tomoloom.base.errors import InputError
from tomoloom.base.threads import thread_count
from tomoloom.learn.blocks import UNet
from tomoloom.learn.bridge import Layer
from tomoloom.learn.card import Card
from tomoloom.learn.networks import Given, Svd, build
from tomoloom.learn.physics import Physics

_ONE_AT_A_TIME = threading.Lock()  # PyTorch draws first weights from one generator for all threads


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    with _ONE_AT_A_TIME, torch.random.fork_rng([]):
        torch.default_generator.manual_seed(seed)
        yield


def device() -> torch.device:
    torch.set_num_threads(thread_count())
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


class Model(nn.Module):
    def __init__(self, card: Card) -> None:
        super().__init__()
        geometry = card.geometry and card.geometry.build()
        shapes = (geometry.grid.shape[1:], geometry.shape[::2]) if geometry else ()
        self.card, self.network = card, build(card.network, *shapes)
        self.head = card.task and UNet(1, card.task.classes, card.task)
        self.scale = nn.Buffer(torch.tensor(1.0))
        """A typical value of the image."""
        self.norms = nn.Buffer(torch.ones(2))
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    @classmethod
    def loaded(cls, card: Card, content: bytes) -> Self:
        try:
            tensors = safetensors.torch.load(content)
            with torch.device("meta"):  # so that a card which claims a huge network costs nothing
                expected = {name: tensor.shape for name, tensor in cls(card).state_dict().items()}
        except (SafetensorError, RuntimeError):
            raise InputError("the weights are damaged") from None
        if expected != {name: tensor.shape for name, tensor in tensors.items()}:
            raise InputError("the weights are damaged: they do not fit the network that they name")
        if not all(tensor.isfinite().all() for tensor in tensors.values()):
            raise InputError("the weights are damaged: some are not finite")
        with seeded(0):
            model = cls(card)
        model.load_state_dict(tensors)
        return model

    def saved(self) -> bytes:
        """Convolutions are kept in half precision, which halves the file and changes the image by far under 0.1%."""
        tensors = {
            name: (tensor.half() if tensor.ndim == 4 else tensor).contiguous().cpu()
            for name, tensor in self.state_dict().items()
        }
        return safetensors.torch.save(tensors, {"tomoloom": self.card.model_dump_json(exclude_none=True)})

    def calibrate(self, scale: float, layer: Layer | None) -> None:
        self.scale.fill_(scale)
        if layer:
            H = Physics.measured(layer)
            self.norms.copy_(torch.tensor([H.norm, H.filtered_norm]))
            for part in self.modules():
                if isinstance(part, Svd):
                    part.decompose(H)

    def adopt(self, other: "Model") -> list[nn.Module]:
        """Take over the parts that are of the same design, and return them."""
        ours, theirs, pairs = self.card, other.card, list[tuple[Any, Any]]()
        if theirs.network in (ours.network, ours.network.start):
            pairs.append((self.network if theirs.network == ours.network else self.network.start, other.network))
        if ours.task and theirs.task and ours.task.model_copy(update={"share": theirs.task.share}) == theirs.task:
            pairs.append((self.head, other.head))
        for part, source in pairs:
            part.load_state_dict(source.state_dict())
        self.scale.copy_(other.scale)
        return [part for part, _ in pairs]

    def physics(self, layer: Layer) -> Physics:
        return Physics(layer, *self.norms.tolist())

    def forward(self, x: Given) -> tuple[Tensor, Tensor | None]:
        """The image, and the logits of the task: (batch, class, y, x), or (batch, class, 1, 1) for whole slices."""
        image = self.network(x)
        if not (self.head and self.card.task):
            return image, None
        logits = self.head(image)
        if self.card.task.kind == "classify":  # a soft maximum, since one small finding decides
            evidence = (logits - logits[:, :1]).flatten(2)
            logits = (evidence.logsumexp(2) - torch.tensor(evidence.shape[2]).log())[:, :, None, None]
        return image, logits
