"""The primal-dual hybrid gradient method (Chambolle and Pock 2011), preconditioned on the side of the data.

    y <- y + S (H (2 f - f before) - the prediction that y stands for)
    f <- prox(f - tau H' y)

In CT, H H' is nearly a filter along the detector. With S as its inverse, each iteration corrects all
frequencies at once, as filtered back-projection does. A step that proves too long is shortened before
it is used, so no norm of H is needed and an inexact adjoint does no harm.
"""

from typing import Any

import numpy as np

from tomoloom.arrays.functions import add_to, dot, filtered, library, norm, piecewise
from tomoloom.solvers.data_terms import Emission
from tomoloom.solvers.driver import Solver, State
from tomoloom.solvers.problem import Problem, largest_eigenvalue
from tomoloom.solvers.proximal import Proximal


def primal_step(problem: Problem) -> float:
    """tau, for an image of size 1: the priors may then move it by about a tenth in each iteration."""
    stride = 0.02 if isinstance(problem.data, Emission) else 0.12  # its duals have far to go where the data near zero
    return 1 / (sum(penalty.weight for penalty in problem.penalties) / stride + 0.003 * problem.curvatures[0])


def pdhg(problem: Problem, start: State, prox: Any = None) -> Solver:
    """A `prox` with the method `descend` replaces that of the problem's priors."""
    H, xp, carried = problem.H, library(start.f), start.carried
    prox = prox or Proximal(problem, carried.get("duals"))
    f, momentum = start.f, start.momentum
    ahead = momentum.pop("ahead") if momentum else xp.asarray(f, copy=True)
    y, pull = (carried["y"], carried["pull"]) if carried else (0 * problem.data.g, 0 * f)

    weighted, plain = problem.curvatures
    if (gain := H.spectrum()) is None:
        gain = np.array([largest_eigenvalue(lambda image: H.adjoint(H(image)), f) / plain])
    tau = primal_step(problem)
    sigma = 1 / (tau * plain * float(gain.min()))
    sharpen = ((tau * weighted * gain.min() + 1) / (tau * weighted * gain + 1)).astype(np.float32)
    trust = momentum.pop("trust", 1.0)
    repeats = 2 if gain.min() > 2.4 else 5  # many views make the priors' steps cheap by comparison

    def ascend(i: slice) -> tuple[float, float]:
        """Turn a piece of the prediction into the step in y; give its energy in the metric of S."""
        data = problem.data[i]
        root = (sigma * data.w / (data.w + sigma) + 1e-30) ** 0.5
        plain = (data.dual(y[i] + sigma * step[i], sigma) - y[i]) / root
        sharp = filtered(plain, sharpen) if sharpen.size > 1 else plain
        step[i] = root * sharp
        return dot(plain, sharp), dot(sharp * (sigma / (data.w + sigma)), sharp)

    while True:
        step = H(ahead)
        energy, damping = map(sum, zip(*piecewise(ascend, step), strict=True))
        back = H.adjoint(step)
        trust = min(1.0, 1.05 * trust, energy / (tau * norm(back) ** 2 + damping / 2)) if energy > 0 else trust
        add_to(y, trust, step)
        add_to(pull, trust, back)
        del step, back
        f, ahead = prox.descend(f, pull, tau, repeats, ahead)
        yield State.after(ahead, f, {"y": y, "pull": pull, "duals": prox.duals}, ahead=ahead, trust=trust)
