"""Views that an image was made without. How well it predicts them tells how good it is, with no truth."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from math import sqrt
from typing import Self

import numpy as np

from tomoloom.arrays.functions import TINY, Tensor, dot, filtered, via_host
from tomoloom.base.types import Array
from tomoloom.plugin.facts import Doubt, Value
from tomoloom.plugin.scene import Outputs
from tomoloom.solvers.driver import State, solve
from tomoloom.solvers.primal_dual import pdhg
from tomoloom.solvers.problem import Problem

# Plain choices.
_ITERATIONS = 150
_TOLERANCE = 1e-3
_STANDARD_ERRORS = 2  # by which a network has to be worse than the prior, for a doubt

_KNEE = 0.2  # of the highest frequency; set by trial on concrete, snow and a tooth


@dataclass(frozen=True)
class Fold:
    """A regularized problem, solved without some of its views."""

    is_held: Array
    kept: Problem
    f: Tensor
    """The minimum of `kept`."""
    held: Problem
    response: Array
    """The filter in the norm of a prediction's error."""

    @classmethod
    def of(cls, problem: Problem, is_held: Array, start: Callable[[Problem], Tensor]) -> Self:
        """`start` gives a first estimate from a problem's own data. Any other would carry the held-out noise."""
        kept = problem.subset(np.flatnonzero(~is_held))
        f = solve(pdhg(kept, State(start(kept))), _ITERATIONS, _TOLERANCE).f
        held = problem.subset(np.flatnonzero(is_held))
        modeled = replace(held.data, g=via_host(held.H.as_modeled, held.data.g))
        return cls(is_held, kept, f, replace(held, data=modeled), _response(problem))

    def residual(self) -> Tensor:
        """What `f` leaves unexplained of the held-out views."""
        return self.held.data.g - self.held.H(self.f)

    def weighted(self, residual: Tensor) -> Tensor:
        """M r, where r' M r is the error of a prediction."""
        return weighted(residual, self.held.data.w**0.5, self.response)

    def verdict(self, predicted: Tensor) -> Outputs:
        """How a network's prediction of the held-out views compares with that of `f`, and a doubt if it is worse."""
        own = self._errors(self.residual())
        excess = self._errors(self.held.data.g - predicted) - own
        share = float(excess.sum() / (own.sum() + TINY))
        outputs: Outputs = {"held_out_error_percent": Value(100 * (1 + share))}
        if excess.mean() > _STANDARD_ERRORS * excess.std() / sqrt(max(len(excess) - 1, 1)) + TINY:
            outputs["worse_than_tv"] = Doubt(
                f"On views that it was not given, the network's error is {100 * share:.3g}% above that of `tv`."
                " It may draw what it was trained on and not what is there: use `tv`, or `weights: self`.",
                "scan",  # such an image may also show defects that are not there
            )
        return outputs

    def _errors(self, residual: Tensor) -> Array:
        """One for each view."""
        weighted = self.weighted(residual)
        return np.array([dot(residual[view], weighted[view]) for view in range(len(residual))])


def weighted(residual: Tensor, root: Tensor, response: Array) -> Tensor:
    """Filtered along the detector, between the roots of the rays' weights."""
    return root * filtered(root * residual, response)


def _response(problem: Problem) -> Array:
    """A ramp, which by the Fourier slice theorem turns an error in the views into that of the image.

    Above a knee it rises only as the root of the frequency, or else the finest noise would drown all that is learned.
    """
    spectrum = np.asarray(problem.H.spectrum())
    frequency = 1 / (1 + spectrum - spectrum.min())  # as a share of the highest, since H H' falls as its inverse
    response = frequency / np.sqrt(np.hypot(1, frequency / _KNEE))
    return (response / problem.curvatures.weighted).astype(np.float32)
