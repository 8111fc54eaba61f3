"""Muon (Jordan et al. 2024): momentum whose singular values are all made 1. It needs far fewer steps than Adam."""

from collections import defaultdict
from collections.abc import Iterable

import torch
from torch import Tensor

_MOMENTUM = 0.9
_QUINTIC = 3.4445, -4.775, 2.0315


def suits(parameter: Tensor) -> bool:
    """A convolution between many channels."""
    return parameter.ndim == 4 and min(parameter.shape[:2]) >= 8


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
            gradient = torch.stack([weight.grad for weight in weights]).flatten(2)
            momentum = self.state[weights[0]].setdefault("momentum", torch.zeros_like(gradient))
            momentum.lerp_(gradient, 1 - _MOMENTUM)
            update = _orthogonal(gradient.lerp(momentum, _MOMENTUM))
            size = 0.2 * max(update.shape[1:]) ** 0.5  # that of Adam's steps, so that one learning rate serves both
            torch._foreach_mul_(weights, 1 - group["lr"] * group["weight_decay"])
            torch._foreach_add_(weights, update.reshape(-1, *weights[0].shape).unbind(), alpha=-group["lr"] * size)


def _orthogonal(matrices: Tensor) -> Tensor:
    """By Newton-Schulz steps."""
    if matrices.shape[1] > matrices.shape[2]:
        return _orthogonal(matrices.mT).mT
    x, (a, b, c) = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-12), _QUINTIC
    for _ in range(5):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x
