"""Deep splines (Unser 2019): activations that are learned, and kept simple by a penalty on their bends."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

from tomoloom.base.types import Array

# The knots of Bohra et al. 2020.
_KNOTS = 51
_REACH = 4.0
_SPACING = 2 * _REACH / (_KNOTS - 1)


class Spline(nn.Module):
    """For each channel, a piecewise linear function with knots on [-4, 4], continued straight beyond."""

    def __init__(self, channels: int, initial: Callable[[Tensor], Tensor] = torch.relu) -> None:
        super().__init__()
        knots = torch.linspace(-_REACH, _REACH, _KNOTS)
        self.values = nn.Parameter(initial(knots).repeat(channels, 1))

    def forward(self, x: Tensor) -> Tensor:
        position = (x + _REACH) / _SPACING
        knot = position.detach().nan_to_num().floor().clamp(0, _KNOTS - 2)
        channel = torch.arange(len(self.values), device=x.device)[:, None, None]
        index = knot.long() + _KNOTS * channel
        left = self.values.take(index)
        right = self.values.take(index + 1)
        return left + (position - knot) * (right - left)

    def bends(self) -> Tensor:
        """The change of slope at each inner knot. Their absolute sum is the second-order total variation."""
        return self.values.diff(n=2) / _SPACING

    @torch.no_grad()
    def remove_knots(self, tolerance: float) -> int:
        """Take out knots while no value moves by more than this. Returns how many inner ones stay, in all channels."""
        kept = 0
        for channel in self.values:
            values = channel.numpy(force=True)
            knots = _needed_knots(values, tolerance)
            channel.copy_(torch.from_numpy(_through(knots, values)))
            kept += len(knots) - 2
        return kept


def _needed_knots(values: Array, tolerance: float) -> Array:
    """The least needed knot goes first. The two ends always stay."""
    knots = np.arange(_KNOTS)
    while len(knots) > 2:
        candidates = [np.delete(knots, inner) for inner in range(1, len(knots) - 1)]
        errors = [np.abs(_through(fewer, values) - values).max() for fewer in candidates]
        if min(errors) > tolerance:
            break
        knots = candidates[np.argmin(errors)]
    return knots


def _through(knots: Array, values: Array) -> Array:
    """The values, with straight lines between these knots."""
    return np.interp(np.arange(_KNOTS), knots, values[knots])
