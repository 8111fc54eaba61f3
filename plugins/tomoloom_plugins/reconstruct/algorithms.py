"""The built-in algorithms. Each finds its own step sizes."""

from math import inf, sqrt

from tomoloom import Algorithm, InputError
from tomoloom.arrays import Tensor, dot
from tomoloom.solvers import Problem, Proximal, Solver, State, conjugate_gradient, pdhg, solve_linear

_ADMM_CG_ITERATIONS = 5  # a plain choice: each step starts from the last estimate, so a few are enough

# Copies of the image and of the data, with the fused kernels. benchmarks/iterative.py measures those of `tv`.
_COPIES_FOR_VARIATION = (10, 9)
_COPIES_FOR_QUADRATIC = (12, 9)


class Pdhg(Algorithm):
    """The primal-dual hybrid gradient method, preconditioned by a ramp filter. It solves any problem."""

    name = "pdhg"

    def iterate(self, problem: Problem, start: State) -> Solver:
        return pdhg(problem, start)

    def copies(self, problem: Problem) -> tuple[int, int]:
        if not problem.is_plain_variation:
            return super().copies(problem)
        return _COPIES_FOR_QUADRATIC if problem.is_quadratic else _COPIES_FOR_VARIATION


class Auto(Pdhg):
    """The fastest that suits the problem: `cg` where that can solve it, and otherwise `pdhg`."""

    name = "auto"

    def iterate(self, problem: Problem, start: State) -> Solver:
        if problem.is_quadratic:
            return conjugate_gradient(problem, start)
        return pdhg(problem, start)


class ConjugateGradient(Algorithm):
    """Conjugate gradients, for least squares with `l2` priors and no bounds."""

    name = "cg"
    takes_bounds = False

    def check(self, problem: Problem) -> None:
        if not problem.is_quadratic:
            raise InputError("cg needs least squares, l2 priors and no bounds: use fista, admm or pdhg")

    def iterate(self, problem: Problem, start: State) -> Solver:
        return conjugate_gradient(problem, start)


class _ForSmoothData(Algorithm):
    def check(self, problem: Problem) -> None:
        if not problem.data.is_smooth:
            raise InputError("this data term has no bounded curvature: use the algorithm pdhg")


class GradientDescent(_ForSmoothData):
    """Projected gradient descent with a fixed step, for smooth priors."""

    name = "gradient_descent"

    def check(self, problem: Problem) -> None:
        if any(penalty.lipschitz == inf for penalty in problem.penalties):
            raise InputError("gradient descent needs smooth priors: use fista, admm or pdhg")
        super().check(problem)

    def iterate(self, problem: Problem, start: State) -> Solver:
        """f <- f - gradient J(f) / L, projected on the constraint."""
        step = 1 / (problem.data_lipschitz() + sum(penalty.lipschitz for penalty in problem.penalties))
        f = start.f
        while True:
            before = f
            f = problem.constraint.moved(f, -step, problem.gradient(f))
            yield State.after(before, f)


class Ista(_ForSmoothData):
    """Iterative shrinkage-thresholding: a gradient step on the data term, and then the priors' proximal map."""

    name = "ista"

    def iterate(self, problem: Problem, start: State) -> Solver:
        step = 1 / problem.data_lipschitz()
        prox = Proximal(problem, start.momentum.pop("duals", None))
        f = start.f
        while True:
            before = f
            f = prox(f - step * problem.data_gradient(f), step, f)
            yield State.after(before, f, duals=prox.duals)


class Fista(_ForSmoothData):
    """`ista` from an extrapolated point, which takes far fewer iterations."""

    name = "fista"

    def iterate(self, problem: Problem, start: State) -> Solver:
        """The momentum restarts when it leads uphill (O'Donoghue and Candes 2015)."""
        step = 1 / problem.data_lipschitz()
        prox = Proximal(problem, start.momentum.pop("duals", None))
        f = start.f
        ahead = start.momentum.pop("ahead", f)
        t = start.momentum.pop("t", 1.0)
        while True:
            before = f
            f = prox(ahead - step * problem.data_gradient(ahead), step, ahead)
            if dot(ahead - f, f - before) > 0:
                t = 1.0
            next_t = (1 + sqrt(1 + 4 * t * t)) / 2
            ahead = f + (t - 1) / next_t * (f - before)
            t = next_t
            yield State.after(before, f, ahead=ahead, t=t, duals=prox.duals)


class Admm(_ForSmoothData):
    """The alternating direction method of multipliers."""

    name = "admm"

    def iterate(self, problem: Problem, start: State) -> Solver:
        """It splits off z = K f for each penalty, and z = f for the constraint. u holds the scaled multipliers.

        The step in f is a few CG iterations on the data term's quadratic bound, which is exact for least squares.
        """
        H = problem.H
        w = problem.data.curvature()
        rho = 1 / problem.primal_step()
        transforms = [penalty.transform for penalty in problem.penalties]
        inside = problem.constraint.project(start.f)  # the constraint's z, which is the estimate that it yields
        if start.momentum:
            f, u, u_inside = start.momentum.pop("held")
        else:
            f = start.f
            u = [0 * K(f) for K in transforms]
            u_inside = 0 * f

        def hessian(d: Tensor) -> Tensor:
            return H.adjoint(w * H(d)) + rho * sum((K.normal(d) for K in transforms), d)

        while True:
            before = inside
            inside = problem.constraint.project(f + u_inside)
            u_inside = u_inside + f - inside
            pull = f - inside + u_inside
            for index, penalty in enumerate(term.at(f) for term in problem.penalties):
                parts = penalty.coefficients(f)
                gap = parts - penalty.shrink(parts + u[index], 1 / rho)
                u[index] = u[index] + gap
                pull = pull + penalty.transform.adjoint(gap + u[index])
            f = f - solve_linear(hessian, problem.data_gradient(f) + rho * pull, _ADMM_CG_ITERATIONS).f
            yield State.after(before, inside, held=(f, u, u_inside))


ALGORITHMS: list[type[Algorithm]] = [Auto, GradientDescent, ConjugateGradient, Ista, Fista, Admm, Pdhg]
