"""Algorithms that minimize a Problem. Each is an endless generator of states, and finds its own step sizes."""

from collections.abc import Callable
from math import inf, sqrt
from operator import add

from tomoloom.arrays.functions import Tensor, add_to, dot, library, norm, pointwise
from tomoloom.base.errors import InputError
from tomoloom.solvers.driver import Solver, State
from tomoloom.solvers.primal_dual import pdhg, primal_step
from tomoloom.solvers.problem import Problem
from tomoloom.solvers.proximal import Proximal

_PROXIMAL_REPEATS, _CG_REPEATS = 10, 5


def require_suited(algorithm: str, problem: Problem) -> None:
    if algorithm == "cg" and not problem.is_quadratic:
        raise InputError("cg needs least squares, l2 priors and no bounds: use fista, admm or pdhg")
    if algorithm == "gradient_descent" and any(penalty.lipschitz == inf for penalty in problem.penalties):
        raise InputError("gradient descent needs smooth priors: use fista, admm or pdhg")
    if algorithm not in ("auto", "pdhg"):
        problem.data_curvature()


def gradient_descent(problem: Problem, start: State) -> Solver:
    """f <- f - gradient J(f) / L, projected on the constraint."""
    require_suited("gradient_descent", problem)
    f, step = start.f, 1 / (problem.data_lipschitz() + sum(penalty.lipschitz for penalty in problem.penalties))
    while True:
        before, f = f, problem.constraint.moved(f, -step, problem.gradient(f))
        yield State.after(before, f)


def conjugate_gradient(problem: Problem, start: State) -> Solver:
    """For a quadratic J. Each step's length comes from H alone, so J falls even if the adjoint is inexact."""
    require_suited("cg", problem)
    H, w, keep = problem.H, problem.data.w, problem.constraint.project
    f = 1 * keep(start.f)
    if held := start.momentum.pop("held", None):
        direction, previous, pull, prior = held
    else:  # the last two are the gradients of the data term, by the prediction, and of the priors
        direction, previous, pull = 0 * f, 0 * f, problem.data.gradient(H(f))
        prior = sum((term.gradient(f) for term in problem.penalties), 0 * f)

    def descend(direction: Tensor) -> float:
        """Move to the least J along it, in place, and give the step's length."""
        p, bends = H(direction), [term.transform.normal(direction, term.weight) for term in problem.penalties]
        curvature = dot(wp := w * p, p) + sum(dot(bent, direction) for bent in bends)
        length = -(dot(pull, p) + dot(prior, direction)) / (curvature or 1)
        for value, slope in ((f, direction), (pull, wp), *((prior, bent) for bent in bends)):
            add_to(value, length, slope)
        return length

    while True:
        gradient = keep(pointwise(add, H.adjoint(pull), prior))
        before = dot(previous, previous)
        beta = max(dot(gradient, gradient) - dot(gradient, previous), 0) / before if before else 0.0
        direction, previous = pointwise(lambda d, g, beta: beta * d - g, direction, gradient, beta), gradient
        change = abs(descend(direction)) * norm(direction) / (norm(f) or 1)
        yield State(f, change, momentum={"held": (direction, previous, pull, prior)})


def ista(problem: Problem, start: State) -> Solver:
    """f <- prox(f - gradient of the data term / L)."""
    f, step, prox = start.f, 1 / problem.data_lipschitz(), Proximal(problem, start.momentum.pop("duals", None))
    while True:
        before, f = f, prox(f - step * problem.data_gradient(f), step, _PROXIMAL_REPEATS, f)
        yield State.after(before, f, duals=prox.duals)


def fista(problem: Problem, start: State) -> Solver:
    """ISTA from an extrapolated point. The momentum restarts when it leads uphill (O'Donoghue and Candes 2015)."""
    f, (ahead, t) = start.f, start.momentum.pop("held", (start.f, 1.0))
    step, prox = 1 / problem.data_lipschitz(), Proximal(problem, start.momentum.pop("duals", None))
    while True:
        before, f = f, prox(ahead - step * problem.data_gradient(ahead), step, _PROXIMAL_REPEATS, ahead)
        t = 1.0 if dot(ahead - f, f - before) > 0 else t
        t, last_t = (1 + sqrt(1 + 4 * t * t)) / 2, t
        ahead = f + (last_t - 1) / t * (f - before)
        yield State.after(before, f, held=(ahead, t), duals=prox.duals)


def admm(problem: Problem, start: State) -> Solver:
    """Splits off z = K f for each penalty and z = f for the constraint; u holds the scaled multipliers.

    The step in f is a few CG iterations on the data term's quadratic bound, which is exact for least squares.
    """
    H, w, f, rho = problem.H, problem.data_curvature(), start.f, 1 / primal_step(problem)
    maps = [penalty.transform for penalty in problem.penalties]
    inside = problem.constraint.project(f)
    f, u, u_inside = start.momentum.pop("held", None) or (f, [0 * K(f) for K in maps], 0 * f)

    def hessian(d: Tensor) -> Tensor:
        return H.adjoint(w * H(d)) + rho * sum((K.normal(d) for K in maps), d)

    while True:
        before, inside = inside, problem.constraint.project(f + u_inside)
        u_inside = u_inside + f - inside
        pull = f - inside + u_inside
        for index, penalty in enumerate(term.at(f) for term in problem.penalties):
            parts = penalty.coefficients(f)
            gap = parts - penalty.shrink(parts + u[index], 1 / rho)
            u[index] = u[index] + gap
            pull = pull + penalty.transform.adjoint(gap + u[index])
        f = f - solve_linear(hessian, problem.data_gradient(f) + rho * pull, _CG_REPEATS)
        yield State.after(before, inside, held=(f, u, u_inside))


def solve_linear(apply: Callable[[Tensor], Tensor], right_side: Tensor, iterations: int) -> Tensor:
    """Conjugate gradients from zero, for a symmetric positive definite map."""
    x, residual, direction = library(right_side).zeros_like(right_side), right_side, right_side
    for _ in range(iterations):
        size, mapped = dot(residual, residual), apply(direction)
        length = size / (dot(direction, mapped) or 1)
        x, residual = x + length * direction, residual - length * mapped
        direction = residual + dot(residual, residual) / (size or 1) * direction
    return x


Algorithm = Callable[[Problem, State], Solver]
ALGORITHMS: dict[str, Algorithm] = {
    "gradient_descent": gradient_descent,
    "cg": conjugate_gradient,
    "ista": ista,
    "fista": fista,
    "admm": admm,
    "pdhg": pdhg,
}
