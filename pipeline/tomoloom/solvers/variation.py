"""`Proximal.descend` for one penalty on the gradient's length, through the fused CPU kernels."""

import numpy as np

from tomoloom.base.types import Array
from tomoloom.solvers.gradient_kernels import TABLE_STEPS, by_lines, dual_ascent, primal_descent
from tomoloom.solvers.potentials import Huber, Power
from tomoloom.solvers.priors import Constraint, Penalty

_TABULATED_LENGTHS = (1e-10, 1e5)  # far to either side of a gradient's length in an image whose values are about 1


def descend(
    term: Penalty, constraint: Constraint, dual: Array, f: Array, pull: Array, step: float, repeats: int, ahead: Array
) -> tuple[Array, Array]:
    """It overwrites `dual`, `f` and `ahead`, and returns the last two."""
    scales = np.array(term.transform.scales, np.float32)  # type: ignore[attr-defined]
    low = -np.inf if constraint.low is None else float(constraint.low)
    high = np.inf if constraint.high is None else float(constraint.high)
    ascent = 1 / (step * term.transform.norm_squared)
    weight = float(term.weight)

    # The duals of total variation and of Huber's function have closed forms. Any other potential is tabulated.
    damping = 1.0
    table = np.empty(0, np.float32)
    if type(term.potential) is Huber:
        damping = 1 / (1 + ascent * term.potential.corner / weight)
    elif term.potential != Power(1):
        table = _shrinking_factors(term, ascent)

    for _ in range(repeats):
        by_lines(primal_descent, f, pull, dual, scales, step, low, high, ahead, False)
        by_lines(dual_ascent, ahead, dual, scales, ascent, damping, weight, table)
    by_lines(primal_descent, f, pull, dual, scales, step, low, high, ahead, True)
    return f, ahead


def _shrinking_factors(term: Penalty, ascent: float) -> Array:
    """The factor by which a dual of length v shrinks, at even steps of v / (v + weight).

    Each length t of the gradient gives one exact point, since the dual ends as the penalty's slope at t.
    """
    t = np.geomspace(*_TABULATED_LENGTHS, TABLE_STEPS)
    stiffness = term.weight * term.potential.slope_over_t(t)
    v = np.maximum.accumulate((ascent + stiffness) * t)
    steps = np.arange(TABLE_STEPS + 2) / TABLE_STEPS
    return np.interp(steps, v / (v + term.weight), stiffness / (stiffness + ascent)).astype(np.float32)
