"""Deep splines (Unser 2019): activations that are learned, and kept simple by a penalty on their bends."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

from tomoloom.base.types import Array

_KNOTS, _REACH = 51, 4.0
_SPACING = 2 * _REACH / (_KNOTS - 1)


class Spline(nn.Module):
    """For each channel, a piecewise linear function with knots on [-4, 4], continued straight beyond."""

    def __init__(self, channels: int, initial: Callable[[Tensor], Tensor] = torch.relu) -> None:
        super().__init__()
        self.values = nn.Parameter(initial(torch.linspace(-_REACH, _REACH, _KNOTS)).repeat(channels, 1))

    def forward(self, x: Tensor) -> Tensor:
        position = (x + _REACH) / _SPACING
        knot = position.detach().nan_to_num().floor().clamp(0, _KNOTS - 2)
        index = knot.long() + _KNOTS * torch.arange(len(self.values), device=x.device)[:, None, None]
        left, right = self.values.take(index), self.values.take(index + 1)
        return left + (position - knot) * (right - left)

    def bends(self) -> Tensor:
        """The change of slope at each inner knot. Their absolute sum is the second-order total variation."""
        return self.values.diff(n=2) / _SPACING

    @torch.no_grad()
    def remove_knots(self, tolerance: float) -> int:
        """Take out knots, the least needed first, while no value moves by more than this. Returns how many stay."""
        places, kept = np.arange(_KNOTS), 0
        for values in self.values:
            given, knots = values.numpy(force=True), list(range(_KNOTS))

            def through(knots: list[int], given: Array = given) -> Array:
                return np.interp(places, knots, given[knots])

            while len(knots) > 2:
                errors = [np.abs(through(knots[:i] + knots[i + 1 :]) - given).max() for i in range(1, len(knots) - 1)]
                if min(errors) > tolerance:
                    break
                del knots[1 + int(np.argmin(errors))]
            values.copy_(torch.from_numpy(through(knots)))
            kept += len(knots) - 2
        return kept


def fit_spline(x: Array, y: Array, weight: float) -> tuple[Array, Array]:
    """Minimize half the mean squared error plus `weight` times the second-order total variation.

    Returns the ends and the knots between them, and the values there: the function is `np.interp` of those.
    """
    from sklearn.linear_model import LassoLars

    # Some solution has its knots at the samples, so this is a lasso, once the free straight line is projected out.
    places = np.unique(x)
    line, hinges = np.c_[np.ones_like(x), x], np.maximum(x[:, None] - places[1:-1], 0)
    flat = np.linalg.qr(line)[0]
    lasso = LassoLars(weight, fit_intercept=False, max_iter=20 * len(x))
    bends = lasso.fit(hinges - flat @ (flat.T @ hinges), y - flat @ (flat.T @ y)).coef_

    # Two neighbors that bend the same way stand for one knot between them, with the same fit and penalty.
    knots: list[tuple[float, float]] = []
    for index in np.flatnonzero(np.abs(bends) > 1e-9):
        place, bend = places[1 + index], bends[index]
        if knots and knots[-1][0] == places[index] and knots[-1][1] * bend > 0:
            before, other = knots.pop()
            place, bend = (place * bend + before * other) / (bend + other), bend + other
        knots.append((place, bend))
    nodes = np.r_[places[0], [place for place, _ in knots], places[-1]]
    offset, slope = np.linalg.lstsq(line, y - hinges @ bends)[0]
    return nodes, offset + slope * nodes + sum(bend * np.maximum(nodes - place, 0) for place, bend in knots)


def prune_spline(x: Array, y: Array, nodes: Array) -> tuple[Array, Array]:
    """Remove those knots of a fit that the data do not call for, by Schwarz's criterion, and refit the rest freely."""
    from scipy.optimize import least_squares

    def fitted(nodes: Array) -> tuple[Array, Array]:
        hats = np.stack([np.interp(x, nodes, unit) for unit in np.eye(len(nodes))], axis=1)
        values = np.linalg.lstsq(hats, y)[0]
        return values, hats @ values - y

    def score(nodes: Array) -> float:  # a knot has a place and a bend, and the search for its place counts once more
        return len(x) * np.log(np.mean(fitted(nodes)[1] ** 2) + 1e-12 * y.var()) + 3 * len(nodes) * np.log(len(x))

    def moved(nodes: Array) -> Array:
        def with_ends(knots: Array) -> Array:
            return np.r_[nodes[0], np.sort(knots).clip(nodes[0], nodes[-1]), nodes[-1]]

        if len(nodes) == 2:
            return nodes
        return with_ends(least_squares(lambda knots: fitted(with_ends(knots))[1], nodes[1:-1], max_nfev=10).x)

    trials = [moved(nodes)]
    while len(nodes := trials[-1]) > 2:
        trials.append(moved(min((np.delete(nodes, i) for i in range(1, len(nodes) - 1)), key=score)))
    return (best := min(trials, key=score)), fitted(best)[0]
