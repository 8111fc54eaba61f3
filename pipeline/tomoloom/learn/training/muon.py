"""Muon (Jordan et al. 2024): momentum whose singular values are all made 1. It needs far fewer steps than Adam."""

from collections import defaultdict
from collections.abc import Iterable

import torch
from torch import Tensor

# These three are the values of torch.optim.Muon.
_QUINTIC = (3.4445, -4.775, 2.0315)
_NEWTON_SCHULZ_STEPS = 5
_ADAM_STEP_SIZE = 0.2  # the root mean square of Adam's steps, so that one learning rate serves both

# These are plain choices.
_MOMENTUM = 0.9
_LEAST_CHANNELS = 8
_LEAST_NORM = 1e-12


def suits_muon(parameter: Tensor) -> bool:
    """Whether it is a convolution between many channels."""
    return parameter.ndim >= 4 and min(parameter.shape[:2]) >= _LEAST_CHANNELS


class Muon(torch.optim.Optimizer):
    """Unlike PyTorch's own, it takes convolutions, does those of one shape together, and stays in float32."""

    def __init__(self, parameters: Iterable[Tensor], lr: float, weight_decay: float) -> None:
        by_shape = defaultdict(list)
        for parameter in parameters:
            by_shape[parameter.shape].append(parameter)
        groups = [{"params": alike} for alike in by_shape.values()]
        super().__init__(groups, {"lr": lr, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            weights = group["params"]
            gradient = torch.stack([_gradient_of(weight) for weight in weights]).flatten(2)
            momentum = self.state[weights[0]].setdefault("momentum", torch.zeros_like(gradient))
            momentum.lerp_(gradient, 1 - _MOMENTUM)
            nesterov = gradient.lerp(momentum, _MOMENTUM)
            update = _orthogonal(nesterov)
            size = _ADAM_STEP_SIZE * max(update.shape[1:]) ** 0.5
            torch._foreach_mul_(weights, 1 - group["lr"] * group["weight_decay"])
            torch._foreach_add_(weights, update.reshape(-1, *weights[0].shape).unbind(), alpha=-group["lr"] * size)


def _gradient_of(weight: Tensor) -> Tensor:
    """A layer that the loss does not depend on has none."""
    return torch.zeros_like(weight) if weight.grad is None else weight.grad


def _orthogonal(matrices: Tensor) -> Tensor:
    """By Newton-Schulz steps: X <- a X + (b G + c G G) X, where G = X X'."""
    if matrices.shape[1] > matrices.shape[2]:
        return _orthogonal(matrices.mT).mT
    a, b, c = _QUINTIC
    x = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + _LEAST_NORM)
    for _ in range(_NEWTON_SCHULZ_STEPS):
        gram = x @ x.mT
        polynomial = torch.baddbmm(gram, gram, gram, beta=b, alpha=c)
        x = torch.baddbmm(x, polynomial, x, beta=a)
    return x
