"""The PyTorch module that a card describes: a network, its task and its scales. Its state is a weights file's."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from tomoloom.base.errors import InputError
from tomoloom.learn.blocks import UNet
from tomoloom.learn.bridge import Layer
from tomoloom.learn.card import Card
from tomoloom.learn.network import Inputs
from tomoloom.learn.scaled_operator import ScaledOperator

_ONE_AT_A_TIME = threading.Lock()  # all threads share PyTorch's generator

# Where all pixels are alike, a soft maximum is a mean, in which a small finding teaches nothing. Set by trial on parts.
_FIRST_EVIDENCE = 3


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Within it, PyTorch's random numbers on the CPU follow from the seed."""
    with _ONE_AT_A_TIME, torch.random.fork_rng([]):
        torch.default_generator.manual_seed(seed)
        yield


class NetworkWithTask(nn.Module):
    def __init__(self, card: Card) -> None:
        super().__init__()
        self.card = card
        if card.geometry:
            geometry = card.geometry.build()
            self.network = card.network.build(geometry.grid.shape[1:], geometry.shape[::2])
        else:
            self.network = card.network.build((), ())
        if not isinstance(self.network, nn.Module):
            raise InputError(f"`build` of the network `{card.network.name}` must return a torch.nn.Module")
        self.head = UNet(1, card.task.classes, card.task) if card.task else None
        if self.head and card.task and card.task.kind == "classify":
            self.head.randomize_exit(_FIRST_EVIDENCE)
        self.scale = nn.Buffer(torch.tensor(1.0))
        """A typical value of the image."""
        self.norms = nn.Buffer(torch.ones(2))
        """Those of its ScaledOperator."""
        layout = torch.channels_last_3d if card.network.takes == "tv" else torch.channels_last
        self.to(memory_format=layout)  # type: ignore[call-overload]

    def calibrate(self, scale: float, layer: Layer | None) -> None:
        """Set what is measured and not learned."""
        self.scale.fill_(scale)
        if layer is None:
            return
        H = ScaledOperator.measured(layer)
        self.norms.copy_(torch.tensor([H.norm, H.filtered_norm]))
        for part in self.network.modules():
            if calibrate := getattr(part, "calibrate", None):
                calibrate(H)

    def adopt(self, other: "NetworkWithTask") -> list[nn.Module]:
        """Copy the other's scale, and its weights into the parts of the same design. Returns those parts."""
        pairs = []
        if other.card.network == self.card.network:
            pairs.append((self.network, other.network))
        for name, inner in self.card.network.inner().items():
            if other.card.network == inner:
                pairs.append((self.network.get_submodule(name), other.network))
        if self.head and other.head and _task_design(self.card) == _task_design(other.card):
            pairs.append((self.head, other.head))
        for part, source in pairs:
            part.load_state_dict(source.state_dict())
        self.scale.copy_(other.scale)
        return [part for part, _ in pairs]

    def scaled(self, layer: Layer) -> ScaledOperator:
        return ScaledOperator(layer, *self.norms.tolist())

    def state(self) -> dict[str, Tensor]:
        """Copies on the host, since safetensors takes no tensors that share their memory or have strides."""
        return {
            name: tensor.to("cpu", copy=True, memory_format=torch.contiguous_format)
            for name, tensor in self.state_dict().items()
        }

    def forward(self, inputs: Inputs) -> tuple[Tensor, Tensor | None]:
        """The image, and the logits of the task: (batch, class, y, x), or (batch, class, 1, 1) for whole slices."""
        image = self.network(inputs)
        if self.card.network.makes_image:
            self._require_image(image, inputs)
        if not (self.head and self.card.task):
            return image, None
        logits = self.head(image)
        if self.card.task.kind == "classify":
            logits = _pooled(logits)
        return image, logits

    def _require_image(self, image: object, inputs: Inputs) -> None:
        """A loss would broadcast one of another shape, and train on nonsense."""
        if inputs.image is None:
            expected = (len(inputs.data), 1, *inputs.H.layer.image_shape)
        else:
            expected = tuple(inputs.image.shape)
        found = tuple(image.shape) if isinstance(image, Tensor) else type(image).__name__
        if found != expected:
            name = self.card.network.name
            raise InputError(f"the network `{name}` must return a tensor of the shape {expected}, not {found}")


def _task_design(card: Card) -> dict[str, object]:
    return card.task.model_dump(exclude={"share"}) if card.task else {}


def _pooled(logits: Tensor) -> Tensor:
    """A soft maximum over each slice, since one small finding decides its class."""
    evidence = (logits - logits[:, :1]).flatten(2)
    pixels = torch.tensor(evidence.shape[2])
    return (evidence.logsumexp(2) - pixels.log())[:, :, None, None]
