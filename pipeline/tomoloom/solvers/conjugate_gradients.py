"""Conjugate gradients: one iteration, for a quadratic `Problem` and for any positive definite system."""

from collections.abc import Callable
from math import sqrt
from operator import add
from typing import Any

from tomoloom.arrays.functions import Tensor, add_to, dot, norm, piecewise, pointwise
from tomoloom.solvers.driver import Solution, Solver, State, solve, sums
from tomoloom.solvers.problem import Problem


def conjugate_gradient(problem: Problem, start: State) -> Solver:
    """For a quadratic J; with no penalties it is CGLS.

    Each step's length comes from H alone, so J falls even if the adjoint is inexact.
    """
    H = problem.H
    project = problem.constraint.project
    f = 1 * project(start.f)
    held = start.momentum.pop("held", None) or {
        "by_prediction": problem.data.gradient(H(f)),
        "of_priors": sum((term.gradient(f) for term in problem.penalties), 0 * f),
    }
    by_prediction = held["by_prediction"]  # the data term's gradient, with respect to H f
    of_priors = held["of_priors"]  # the penalties' gradient

    def gradient() -> Tensor:
        return project(pointwise(add, H.adjoint(by_prediction), of_priors))

    def descend(direction: Tensor) -> float:
        p = H(direction)
        weighted = problem.data.w * p
        bends = [term.transform.normal(direction, term.weight) for term in problem.penalties]
        slope = dot(by_prediction, p) + dot(of_priors, direction)
        curvature = dot(weighted, p) + sum(dot(bend, direction) for bend in bends)
        length = -slope / (curvature or 1)
        add_to(f, length, direction)
        add_to(by_prediction, length, weighted)
        for bend in bends:
            add_to(of_priors, length, bend)
        return abs(length) * norm(direction) / (norm(f) or 1)

    return _iterate(f, gradient, descend, held)


def solve_linear(
    Q: Callable[[Tensor], Tensor], b: Tensor, iterations: int, tolerance: float = 0, preconditioner: Tensor = None
) -> Solution:
    """Q f = b, from zero, for a symmetric positive definite map Q that returns a new array.

    `tolerance` is the residual's share of b. A `preconditioner` is an array near the inverse of Q's diagonal.
    """
    f = 0 * b
    gradient = -b  # Q f - b
    first = dot(b if preconditioner is None else preconditioner * b, b)

    def descend(direction: Tensor) -> float:
        nonlocal gradient
        before = gradient
        after = Q(direction)

        def slope_and_curvature(piece: Any) -> tuple[float, float]:
            return dot(before[piece], direction[piece]), dot(after[piece], direction[piece])

        slope, curvature = sums(slope_and_curvature, f)
        length = -slope / (curvature or 1)

        def advance(piece: Any) -> float:
            f[piece] += length * direction[piece]
            left = before[piece] + length * after[piece]
            after[piece] = left
            return dot(_scaled(left, preconditioner, piece), left)

        size = sum(piecewise(advance, f))
        gradient = after
        return sqrt(size / (first or 1))

    return solve(_iterate(f, lambda: gradient, descend, {}, preconditioner), iterations, tolerance)


def _iterate(
    f: Tensor,
    gradient: Callable[[], Tensor],
    descend: Callable[[Tensor], float],
    held: dict[str, Any],
    preconditioner: Tensor = None,
) -> Solver:
    """`descend` moves f, in place, to the lowest point along a direction, and gives the state's change.

    `held` is all that it takes to resume. It gains the direction, and the last gradient with its squared size.
    """
    if "direction" not in held:
        held |= {"direction": 0 * f, "gradient": 0 * f, "size": 0.0}
    while True:
        _turn(held, gradient(), preconditioner)
        change = descend(held["direction"])
        yield State(f, change, momentum={"held": held})


def _turn(held: dict[str, Any], gradient: Tensor, preconditioner: Tensor) -> None:
    """direction <- beta direction - gradient, in place.

    Beta is Polak and Ribiere's. It falls to zero, which restarts the method, where the gradients are not orthogonal.
    """
    direction = held["direction"]
    previous = held["gradient"]

    def products(piece: Any) -> tuple[float, float]:
        now = gradient[piece]
        scaled = _scaled(now, preconditioner, piece)
        return dot(scaled, now), dot(scaled, previous[piece])

    size, overlap = sums(products, gradient)
    beta = max(size - overlap, 0) / held["size"] if held["size"] else 0.0

    def turn(piece: Any) -> None:
        direction[piece] = beta * direction[piece] - _scaled(gradient[piece], preconditioner, piece)

    piecewise(turn, direction)
    held |= {"gradient": gradient, "size": size}


def _scaled(values: Tensor, preconditioner: Tensor, piece: Any) -> Tensor:
    return values if preconditioner is None else preconditioner[piece] * values
