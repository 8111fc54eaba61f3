"""Joseph's weights (see `footprint`), ray by ray: the two voxels that each step of a ray falls between.

The voxels are laid out (y, x, z) and have a border of zeros, which spares the steps their bounds checks.
"""

from typing import Any

import numpy as np

from tomoloom.base.jit import inlined
from tomoloom.base.types import Array
from tomoloom.operators.cpu.footprint import Footprint, ray, step_length
from tomoloom.operators.cpu.layout import aligned_zeros, odd
from tomoloom.operators.cpu.resample import FIXED_ONE, whole_and_rest

PATH = np.dtype(
    [
        ("start", "i8"),  # at step s, the ray is at start + s * slope across its main axis, in fixed point
        ("slope", "i8"),
        ("along", "i8"),  # the stride in memory along the main axis
        ("across", "i8"),  # and across it
        ("first", "i4"),  # the steps that come near the grid go from `first` to before `end`
        ("end", "i4"),
        ("length", "f4"),  # of a step, over FIXED_ONE
        ("along_x", "?"),  # whether x is the main axis
    ],
    align=True,
)

BORDER = 3
"""The zeros that each axis adds: one before the voxels and two after, for a step that falls on the first of those."""
LEAST_POSITION = 4e-6
"""Steps begin this far past the first zero, so that the rounding of fixed point cannot take one before it."""
_NO_SLOPE = 1e-9  # a ray with less runs along its main axis


def bordered(footprint: Footprint, line: int) -> Array:
    """Zeros for (y, x, line) voxels and their border. A spare row takes the vectors that overrun the last line."""
    return aligned_zeros(footprint.ny + BORDER + 1, odd(footprint.nx + BORDER), line)


@inlined
def trace(footprint: Footprint, view: int, column: int, voxels: Array, path: Any) -> None:
    """Fill in the PATH of a ray through `bordered` voxels."""
    a, b, c = ray(footprint, view, column)
    path.length = step_length(footprint, a, b) / FIXED_ONE
    path.along_x = abs(b) > abs(a)
    x_stride = voxels.shape[2]
    y_stride = voxels.shape[1] * x_stride
    if path.along_x:
        a, b = b, a
        steps = footprint.nx
        breadth = footprint.ny
        path.along = x_stride
        path.across = y_stride
    else:
        steps = footprint.ny
        breadth = footprint.nx
        path.along = y_stride
        path.across = x_stride

    start = 1 - c / a  # counted from the border
    slope = -b / a
    path.start = start * FIXED_ONE
    if abs(slope) < _NO_SLOPE:
        path.slope = 0
        path.first = 0
        path.end = steps if 0 < start < breadth + 1 else 0
    else:
        path.slope = slope * FIXED_ONE
        at_one_side = (LEAST_POSITION - start) / slope
        at_other_side = (breadth + 1 - start) / slope
        path.first = min(max(np.ceil(min(at_one_side, at_other_side)), 0), steps)
        path.end = min(max(np.floor(max(at_one_side, at_other_side)) + 1, 0), steps)


@inlined
def crossing(path: Any, step: int) -> tuple[int, float]:
    """The offset of the first of the two voxels that a step falls between, and the second's part of FIXED_ONE."""
    before, part = whole_and_rest(path.start + step * path.slope)
    return (step + 1) * path.along + before * path.across, part
