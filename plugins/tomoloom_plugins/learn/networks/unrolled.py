"""Iterative methods whose iterations are layers. With fewer layers than iterations, the layers are used in turn."""

from itertools import cycle, islice

import torch
from torch import Tensor, nn

from tomoloom.learn import Inputs, UNet, UNetSize, activation
from tomoloom_plugins.learn.networks.on_images import soft_threshold

# After a trained start little is left to correct. It is a plain choice, and the weights `low-dose` depend on it.
_CORRECTION_AFTER_START = 0.05


class GradientStep(nn.Module):
    """f <- S(f + step H'(g - H f) + R f). R starts at zero. S is the identity, or ISTA's soft threshold."""

    def __init__(self, width: int, kind: str | None, threshold: float | None) -> None:
        super().__init__()
        self.step = nn.Parameter(torch.tensor(1.0))
        analysis = nn.Conv2d(1, width, 3, padding=1, bias=False)
        synthesis = nn.Conv2d(width, 1, 3, padding=1)
        for parameter in synthesis.parameters():
            nn.init.zeros_(parameter)
        self.R = nn.Sequential(analysis, activation(kind, width), synthesis)
        self.threshold = None if threshold is None else nn.Parameter(torch.tensor(threshold))

    def forward(self, f: Tensor, inputs: Inputs) -> Tensor:
        H = inputs.H
        f = f + self.step * H.adjoint(inputs.data - H(f)) + self.R(f)
        if self.threshold is None:
            return f
        return soft_threshold(f, self.threshold.abs())


class UnrolledDescent(nn.Module):
    """It starts from zero."""

    def __init__(self, layers: list[GradientStep], iterations: int) -> None:
        super().__init__()
        self.layers = nn.ModuleList(layers)
        self.iterations = iterations

    def forward(self, inputs: Inputs) -> Tensor:
        f = inputs.data.new_zeros(len(inputs.data), 1, *inputs.H.layer.image_shape)
        for layer in islice(cycle(self.layers), self.iterations):
            f = layer(f, inputs)
        return f


Memory = tuple[Tensor | None, Tensor | None]
"""The last features of the primal and of the dual U-Net, which the next iteration's go on from."""


class PrimalDualStep(nn.Module):
    """The dual U-Net weighs and shifts the filtered residual. The primal one corrects the step that this gives."""

    def __init__(self, primal: UNetSize, dual: UNetSize, dual_limit: float, has_start: bool) -> None:
        super().__init__()
        self.dual = UNet(2, 2, dual)
        self.primal = UNet(2, 1, primal)
        self.dual_limit = dual_limit
        self.correction = _CORRECTION_AFTER_START if has_start else 1
        # A step toward the data would bring back the noise that a trained start has removed.
        self.step = nn.Parameter(torch.tensor(0.0 if has_start else 1.0))

    def forward(self, f: Tensor, memory: Memory, inputs: Inputs) -> tuple[Tensor, Memory]:
        H = inputs.H
        primal_memory, dual_memory = memory
        residual = H.filter(inputs.data - H(f))
        dual, dual_memory = self.dual.continued(dual_memory, residual, inputs.data)
        weight = 1 + dual[:, :1].clamp(-self.dual_limit, self.dual_limit)
        offset = self.correction * dual[:, 1:]
        back = H.adjoint(weight * residual + offset)
        change, primal_memory = self.primal.continued(primal_memory, f, back)
        f = f + self.step * back + self.correction * change
        return f, (primal_memory, dual_memory)


class UnrolledPrimalDual(nn.Module):
    def __init__(self, start: nn.Module | None, layers: list[PrimalDualStep], iterations: int) -> None:
        super().__init__()
        self.start = start
        self.layers = nn.ModuleList(layers)
        self.iterations = iterations

    def forward(self, inputs: Inputs) -> Tensor:
        if self.start is None:
            f = inputs.H.adjoint(inputs.H.filter(inputs.data))
        else:
            f = self.start(inputs)
        memory: Memory = (None, None)
        for layer in islice(cycle(self.layers), self.iterations):
            f, memory = layer(f, memory, inputs)
        return f
