"""How far an edge-preserving estimate is from the truth, judged by a simulated scan of the estimate itself.

A Gaussian posterior does not know that the prior is wrong for real objects: its 90% intervals cover nearly all of a
flat region, and about half of the edges that a limited arc hides. So the estimate's edges are sharpened, it is
turned so that the scan is blind to other edges, and it is scanned and reconstructed. The standard deviation is a
product of powers of that rehearsal's error and of the estimate's roughness, each averaged over several distances.
`python benchmarks/posterior.py fit` finds the powers.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from tomoloom.arrays.functions import Tensor, library, total, via_host
from tomoloom.base.types import Array
from tomoloom.operators.smoothing import smoothed
from tomoloom.solvers.chance import Chance
from tomoloom.solvers.problem import Problem
from tomoloom.solvers.transforms import Gradient

LOG_FACTOR = 1.329
POWERS = (0.394, -0.112, -0.089, 0.461, -0.005, -0.203, -0.138, -0.203, 0.043, 0.18, 0.031, 0.132)


def calibrated_std(clues: Iterator[Tensor | float]) -> Tensor:
    log_std = sum((power * clue for power, clue in zip(POWERS, clues, strict=True)), LOG_FACTOR)
    return library(log_std).exp(log_std)


def clues(
    problem: Problem, f: Tensor, noise: float, estimate: Callable[[Problem], Tensor], chance: Chance
) -> Iterator[Tensor | float]:
    """Logarithms of mean squares: near each voxel, and over the whole object. The image's values are about 1."""
    xp, data, gradient = library(f), problem.data, Gradient.on(f.shape)
    crisp = smoothed(_toggled(f), 0.5)
    g = problem.H(via_host(_turned, crisp)) + noise * chance.normal(data.g) / (data.w**0.5 + 1e-3 * noise + 1e-30)
    error = via_host(_turned, estimate(replace(problem, data=replace(data, g=g)))) - crisp
    inside = xp.astype(abs(f) > 0.02, f.dtype)
    count = total(inside) + 1
    for values, distances in ((error, (0.7, 2)), (crisp - f, (0.7, 5)), (gradient.normal(f), (0.7, 2, 5))):
        squares = values * values
        yield from (xp.log(smoothed(squares, distance) + 1e-9) for distance in distances)
        yield float(np.log(total(inside * squares) / count + 1e-9))
    yield from (xp.log(smoothed(smoothed(error, 2) ** 2, distance) + 1e-9) for distance in (2, 5))


def _toggled(f: Tensor) -> Tensor:
    """Each voxel takes the largest or the smallest value near it, whichever is closer."""
    from scipy.ndimage import maximum_filter, minimum_filter

    soft = smoothed(f, 0.6)
    high, low = (via_host(partial(extreme, size=5), soft, halo=2) for extreme in (maximum_filter, minimum_filter))
    xp, middle = library(f), (high + low) / 2
    return xp.minimum(xp.maximum(middle + 30 * (f - middle), low), high)  # a true step would flip on rounding


def _turned(values: Array) -> Array:
    """Each slice mirrored in its diagonal or, if it is not square, in its middle. Twice gives the slice back."""
    is_square = values.ndim > 1 and values.shape[-1] == values.shape[-2]
    return np.ascontiguousarray(values.swapaxes(-1, -2) if is_square else values[..., ::-1])
