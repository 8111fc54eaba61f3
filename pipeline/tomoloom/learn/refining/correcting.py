"""Applies the network to a volume of any size, and keeps the result true to the data."""

from dataclasses import replace
from itertools import product

import numpy as np
import torch
from torch import nn

from tomoloom.arrays.functions import Tensor
from tomoloom.base.threads import spans
from tomoloom.base.types import Array
from tomoloom.learn.refining.evidence import Box, Evidence, Levels
from tomoloom.learn.refining.layers import Symmetry
from tomoloom.learn.refining.sizes import REACH, TILE
from tomoloom.solvers.conjugate_gradients import conjugate_gradient
from tomoloom.solvers.driver import State
from tomoloom.solvers.priors import Constraint
from tomoloom.solvers.problem import Problem

# Set by trial on concrete, snow and a tooth.
_MOST_MISFIT = 1.02  # times that of the uncorrected image
_LEAST_ITERATIONS = 3
_MOST_ITERATIONS = 10


def corrected(network: nn.Module, evidence: Evidence, levels: Levels, symmetries: list[Symmetry]) -> Tensor:
    """The image, with the mean of the network's corrections under these symmetries."""
    depth, height, width = evidence.image.shape
    image = 1 * evidence.image
    for z, y in product(spans(depth, TILE[0]), spans(height, TILE[1])):
        tiles = [_correction(network, evidence, levels, symmetries, (z, y, x)) for x in spans(width, TILE[2])]
        image[z, y] += levels.detail * np.concatenate(tiles, axis=2)  # an array on disk takes only whole rows
    return image


def true_to_data(image: Tensor, f: Tensor, problem: Problem) -> Tensor:
    """Take back what the measured views see of a correction, until the image fits them about as well as `f` does.

    The first iterations take back its broadest shades, which patches cannot teach. Few views need more, since the
    network has learned to fill gaps that held-out views had widened.
    """
    H = problem.H
    predicted = H(f)
    most_misfit = _MOST_MISFIT * problem.data.value(predicted)
    image = problem.constraint.project(H.to_device(image))
    toward_f = replace(problem, data=replace(problem.data, g=predicted), penalties=(), constraint=Constraint())
    solver = conjugate_gradient(toward_f, State(image))
    for done in range(_MOST_ITERATIONS):
        if done >= _LEAST_ITERATIONS and problem.data.value(H(image)) <= most_misfit:
            break
        image = next(solver).f
    return problem.constraint.project(image)


@torch.no_grad()
def _correction(network: nn.Module, evidence: Evidence, levels: Levels, symmetries: list[Symmetry], box: Box) -> Array:
    z, y, x = (slice(max(span.start - REACH, 0), span.stop + REACH) for span in box)
    inner = tuple(
        slice(span.start - wide.start, span.stop - wide.start) for span, wide in zip(box, (z, y, x), strict=True)
    )
    inputs = torch.from_numpy(evidence.within((z, y, x), levels)[None]).to(next(network.parameters()).device)
    outputs = [symmetry.undone(network(symmetry.applied(inputs)))[0][inner] for symmetry in symmetries]
    return torch.stack(outputs).mean(0).numpy(force=True)
