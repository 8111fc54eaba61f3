"""The primal-dual hybrid gradient method (Chambolle and Pock 2011), preconditioned on the side of the data.

    y <- y + S (H (2 f - f before) - the prediction that y stands for)
    f <- prox(f - tau H' y)

In CT, H H' is nearly a filter along the detector. With S as its inverse, each iteration corrects all
frequencies at once, as filtered back-projection does. A step that proves too long is shortened before
it is used, so no norm of H is needed and an inexact adjoint does no harm.
"""

from typing import Any, Protocol

import numpy as np

from tomoloom.arrays.functions import TINY, Tensor, add_to, dot, filtered, library, norm
from tomoloom.base.types import Array
from tomoloom.solvers.driver import Solver, State, sums
from tomoloom.solvers.problem import Problem, largest_eigenvalue
from tomoloom.solvers.proximal import Proximal

# Plain choices, which decide how soon it converges and not to what. benchmarks/iterative.py times `tv` with them.
_TRUST_RECOVERY = 1.05  # a shortened step grows back by this factor in each iteration
_FEW_VIEWS_GAIN = 2.4  # the least gain of H H' is above this where views are few
_REPEATS_FOR_FEW_VIEWS = 2  # of the priors' dual step, in each iteration
_REPEATS_FOR_MANY_VIEWS = 5  # beside many projections, the priors' steps are cheap


class PrimalStep(Protocol):
    """What the method needs of a `Proximal`."""

    duals: list[Tensor]

    def descend(self, f: Tensor, pull: Tensor, step: float, repeats: int, ahead: Tensor) -> tuple[Tensor, Tensor]: ...


def pdhg(problem: Problem, start: State, prox: PrimalStep | None = None) -> Solver:
    """For any problem. A `prox` takes the place of the proximal map of its priors.

    The states carry `y` and `pull`, which is H' y, and both are updated in place. Whatever a caller adds to `pull`
    acts as the gradient of a linear term in J.
    """
    H = problem.H
    f = start.f
    prox = prox or Proximal(problem, start.carried.get("duals"))
    y = start.carried["y"] if start.carried else 0 * problem.data.g
    pull = start.carried["pull"] if start.carried else 0 * f
    ahead = start.momentum.pop("ahead") if start.momentum else library(f).asarray(f, copy=True)
    trust = start.momentum.pop("trust", 1.0)  # the share of each step in y that is taken

    gain = _gain(problem, f)
    curvatures = problem.curvatures
    tau = problem.primal_step()
    sigma = 1 / (tau * curvatures.plain * float(gain.min()))
    stiffness = tau * curvatures.weighted * gain + 1
    sharpening = (stiffness.min() / stiffness).astype(np.float32)
    repeats = _REPEATS_FOR_FEW_VIEWS if gain.min() > _FEW_VIEWS_GAIN else _REPEATS_FOR_MANY_VIEWS

    def ascend(piece: Any) -> tuple[float, float]:
        """Turn a piece of the prediction into the step in y. Gives its energy in the metric of S, and its damping."""
        data = problem.data[piece]
        root = (sigma * data.w / (data.w + sigma) + TINY) ** 0.5
        plain = (data.dual(y[piece] + sigma * step[piece], sigma) - y[piece]) / root
        sharp = filtered(plain, sharpening) if sharpening.size > 1 else plain
        step[piece] = root * sharp
        return dot(plain, sharp), dot(sharp * (sigma / (data.w + sigma)), sharp)

    while True:
        step = H(ahead)
        energy, damping = sums(ascend, step)
        back = H.adjoint(step)
        if energy > 0:
            longest = energy / (tau * norm(back) ** 2 + damping / 2)
            trust = min(1.0, _TRUST_RECOVERY * trust, longest)
        add_to(y, trust, step)
        add_to(pull, trust, back)
        del step, back  # the priors' step needs their memory
        f, ahead = prox.descend(f, pull, tau, repeats, ahead)
        # `ahead` is as far from f as the estimate before was.
        yield State.after(ahead, f, {"y": y, "pull": pull, "duals": prox.duals}, ahead=ahead, trust=trust)


def _gain(problem: Problem, model: Tensor) -> Array:
    """The frequency response of H H' or, if the operator does not know it, one bound for all frequencies."""
    H = problem.H
    spectrum = H.spectrum()
    if spectrum is not None:
        return spectrum
    return np.array([largest_eigenvalue(lambda f: H.adjoint(H(f)), model) / problem.curvatures.plain])
