"""The primal-dual hybrid gradient method (Chambolle and Pock 2011), preconditioned on the side of the data.

    y <- y + S (H (2 f - f before) - the prediction that y stands for)
    f <- prox(f - tau H' y)

In CT, H H' is nearly a filter along the detector. With S as its inverse, each iteration corrects all
frequencies at once, as filtered back-projection does. A step that proves too long is shortened before
it is used, so no norm of H is needed and an inexact adjoint does no harm.
"""

import numpy as np

from tomoloom.solvers.arrays import Tensor, dot, filtered, library, piecewise
from tomoloom.solvers.driver import Solver, State
from tomoloom.solvers.problem import Problem, largest_eigenvalue
from tomoloom.solvers.proximal import Proximal

_PROXIMAL_REPEATS = 2


def primal_step(problem: Problem, slack: float = 2.0) -> float:
    """tau, for an image of size 1: the priors then move it by a few hundredths in each iteration."""
    weight = sum(penalty.weight for penalty in problem.penalties)
    return 1 / (weight / (0.012 * slack) + 0.01 * problem.curvatures[0])


def pdhg(problem: Problem, start: State) -> Solver:
    H, xp, carried = problem.H, library(start.f), start.carried
    prox = Proximal(problem, carried.get("duals"))
    f, ahead = start.f, xp.asarray(start.f, copy=True)
    y, pull = (carried["y"], carried["pull"]) if carried else (0 * problem.data.g, 0 * f)

    weighted, plain = problem.curvatures
    if (gain := H.spectrum()) is None:
        gain = np.array([largest_eigenvalue(lambda image: H.adjoint(H(image)), f) / plain])
    # The fewer the views, the more of the image is left to the priors, and the longer their steps should be.
    tau = primal_step(problem, min(float(gain.min()) ** 0.5, 5))
    sigma = 1 / (tau * plain * float(gain.min()))
    sharpen = ((tau * weighted * gain.min() + 1) / (tau * weighted * gain + 1)).astype(np.float32)
    trust = 1.0

    def ascend(i: slice) -> tuple[float, float]:
        """Turn a piece of the prediction into the step in y; give its energy in the metric of S."""
        data = problem.data[i]
        root = (sigma * data.w / (data.w + sigma) + 1e-30) ** 0.5
        plain = (data.dual(y[i] + sigma * step[i], sigma) - y[i]) / root
        sharp = filtered(plain, sharpen) if len(sharpen) > 1 else plain
        step[i] = root * sharp
        return dot(plain, sharp), dot(sharp * (sigma / (data.w + sigma)), sharp)

    while True:
        step = H(ahead)
        energy, damping = map(sum, zip(*piecewise(ascend, step), strict=True))
        back = H.adjoint(step)
        trust = min(trust, energy / (tau * dot(back, back) + damping / 2)) if energy > 0 else trust
        _add(y, trust, step)
        _add(pull, trust, back)
        del step, back
        f, ahead = prox.descend(f, pull, tau, _PROXIMAL_REPEATS, ahead)
        yield State.after(ahead, f, y=y, pull=pull, duals=prox.duals)


def _add(target: Tensor, factor: float, values: Tensor) -> None:
    def add(i: slice) -> None:
        target[i] += factor * values[i]

    piecewise(add, target)
