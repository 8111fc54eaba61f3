"""How far an estimate scatters between scans that differ only in their noise."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from tomoloom.arrays.functions import Tensor, library
from tomoloom.operators.projector import Projector
from tomoloom.operators.smoothing import smoothed
from tomoloom.solvers.bayesian.scan_noise import ScanNoise
from tomoloom.solvers.bayesian.streams import RandomStream
from tomoloom.solvers.driver import State, solve
from tomoloom.solvers.primal_dual import pdhg
from tomoloom.solvers.problem import Problem
from tomoloom.solvers.transforms import Gradient

# Plain choices. `python benchmarks/posterior.py halves` holds the result against measured scans.
_LEAST_DRAWS = 12
_MOST_ITERATIONS = 24  # of each; what converges more slowly hardly depends on the data
_SMOOTHING = 0.5  # voxels; neighbors make up for the few draws
_EDGE_SLOPE = 0.1  # of the image's typical value for each voxel; a steeper place counts mostly as an edge
_LEAST_STD = 1e-7  # float32's rounding error, for a voxel that every draw leaves at a bound


def noise_std(
    problem: Problem,
    mode: Tensor,
    level: float,
    knows_level: bool,
    draws: int,
    iterations: int,
    random: RandomStream,
    repeat: Callable[..., dict[str, Any]],
) -> Tensor:
    """The `mode` is scanned with draws of the noise, and solved for again. Noise of a known `level` is white.

    Each solve starts where the last one ended, and a first one that does not count leads there. The draws are in turn
    for edges and for flat regions, and each voxel counts them by how steep it is.
    """
    prediction = problem.H(mode)
    noise = ScanNoise(problem.data, level)
    if isinstance(problem.H, Projector) and not knows_level:
        noise = ScanNoise.from_residual(problem.data, level, problem.data.g - prediction, problem.H.geometry)
    pairs = max(draws, _LEAST_DRAWS) // 2
    on_edge = _steepness(mode)

    def draw(number: int, held: dict[str, Any]) -> None:
        for_edges = number % 2 == 1
        data = replace(problem.data, g=prediction + noise.draw(random[number], for_edges))
        solver = pdhg(replace(problem, data=data), State(held["f"], carried=held["carried"]))
        state = solve(solver, min(iterations, _MOST_ITERATIONS), tolerance=0).state
        held |= {"f": state.f, "carried": state.carried}
        if number:
            share = (on_edge if for_edges else 1 - on_edge) / pairs
            shift = state.f - mode  # the moments are taken about the mode, which keeps float32's digits
            held["shift"] += share * shift
            held["squared_shift"] += share * shift**2

    held = repeat(draw, 1 + 2 * pairs, f=1 * mode, carried={}, shift=0 * mode, squared_shift=0 * mode)
    squared_shares = (on_edge**2 + (1 - on_edge) ** 2) / pairs
    variance = abs(held["squared_shift"] - held["shift"] ** 2) / (1 - squared_shares)
    return (smoothed(variance, _SMOOTHING) + _LEAST_STD**2) ** 0.5


def _steepness(f: Tensor) -> Tensor:
    """From 0 in a flat region to 1 on an edge."""
    squares = smoothed(library(f).sum(Gradient.on(f.shape)(f) ** 2, axis=0), _SMOOTHING)
    return squares / (squares + _EDGE_SLOPE**2)
