"""How far an edge-preserving estimate is from the truth, judged by a simulated scan of the estimate itself.

A Gaussian posterior does not know that the prior is wrong for real objects: its 90% intervals cover nearly all of a
flat region, and about half of the edges that a limited arc hides. So the scan is rehearsed. The estimate's edges are
sharpened, it is mirrored so that the scan is blind to other edges, and it is scanned and reconstructed. The standard
deviation is a product of powers of that rehearsal's error and of the estimate's roughness, each averaged over several
distances.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from tomoloom.arrays.functions import Tensor, library, total, via_host
from tomoloom.base.types import Array
from tomoloom.operators.smoothing import smoothed
from tomoloom.solvers.bayesian.scan_noise import ScanNoise
from tomoloom.solvers.bayesian.streams import RandomStream
from tomoloom.solvers.problem import Problem
from tomoloom.solvers.transforms import Gradient

# `python benchmarks/posterior.py fit` prints these two. There is a power for each of the `features`.
LOG_FACTOR = 1.329
POWERS = (0.394, -0.112, -0.089, 0.461, -0.005, -0.203, -0.138, -0.203, 0.043, 0.18, 0.031, 0.132)

# Plain choices, which that fit rests on: after a change to one, fit again. Distances are in voxels.
_NEAR = 0.7
_MIDDLE = 2
_FAR = 5
_OBJECT_LEVEL = 0.02  # a voxel above it belongs to the object
_LEAST_SQUARE = 1e-9
_NOISE_BLUR = 0.6  # keeps the noise out of the extremes
_EXTREMES_REACH = 2
_STEEPNESS = 30  # of a sharpened edge; a true step would flip on rounding
_EDGE_BLUR = 0.5  # gives the sharpened edges a voxel's own width


def calibrated_std(features: Iterator[Tensor | float]) -> Tensor:
    log_std = sum((power * feature for power, feature in zip(POWERS, features, strict=True)), LOG_FACTOR)
    return library(log_std).exp(log_std)


def rehearsal(problem: Problem, f: Tensor, noise: float, random: RandomStream) -> tuple[Tensor, Problem]:
    """The estimate with sharpened edges, and the problem of a noisy scan of its mirror image."""
    data = problem.data
    sharp = smoothed(_sharpened(f), _EDGE_BLUR)
    g = problem.H(via_host(_mirrored, sharp)) + ScanNoise(data, noise).draw(random)
    return sharp, replace(problem, data=replace(data, g=g))


def features(f: Tensor, sharp: Tensor, rehearsed: Tensor) -> Iterator[Tensor | float]:
    """Logarithms of mean squares, near each voxel and over the whole object, for an image whose values are about 1.

    `sharp` is the rehearsal's object, and `rehearsed` the solution of its problem.
    """
    xp = library(f)
    inside = xp.astype(abs(f) > _OBJECT_LEVEL, f.dtype)
    count = total(inside) + 1

    def locally(squares: Tensor, distances: tuple[float, ...]) -> Iterator[Tensor]:
        for distance in distances:
            yield xp.log(smoothed(squares, distance) + _LEAST_SQUARE)

    def locally_and_overall(squares: Tensor, distances: tuple[float, ...]) -> Iterator[Tensor | float]:
        yield from locally(squares, distances)
        yield float(np.log(total(inside * squares) / count + _LEAST_SQUARE))

    error = via_host(_mirrored, rehearsed) - sharp
    yield from locally_and_overall(error**2, (_NEAR, _MIDDLE))
    yield from locally_and_overall((sharp - f) ** 2, (_NEAR, _FAR))
    yield from locally_and_overall(Gradient.on(f.shape).normal(f) ** 2, (_NEAR, _MIDDLE, _FAR))
    yield from locally(smoothed(error, _MIDDLE) ** 2, (_MIDDLE, _FAR))


def _sharpened(f: Tensor) -> Tensor:
    """Each voxel takes the largest or the smallest value near it, whichever is closer."""
    from scipy.ndimage import maximum_filter, minimum_filter

    xp = library(f)
    soft = smoothed(f, _NOISE_BLUR)
    size = 2 * _EXTREMES_REACH + 1
    high = via_host(partial(maximum_filter, size=size), soft, halo=_EXTREMES_REACH)
    low = via_host(partial(minimum_filter, size=size), soft, halo=_EXTREMES_REACH)
    middle = (high + low) / 2
    return xp.minimum(xp.maximum(middle + _STEEPNESS * (f - middle), low), high)


def _mirrored(values: Array) -> Array:
    """Each slice mirrored in its diagonal or, if it is not square, in its middle. Twice gives the slice back."""
    is_square = values.ndim > 1 and values.shape[-1] == values.shape[-2]
    return np.ascontiguousarray(values.swapaxes(-1, -2) if is_square else values[..., ::-1])
