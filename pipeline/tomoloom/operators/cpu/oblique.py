"""Any rays at all, for tilted detectors and laminography: Joseph's method, one ray at a time.

Each view takes the voxels with the axis that it crosses most squarely laid out last. A step's four voxels are then
two pairs in memory, and neighboring rays share their cache lines.
"""

from collections.abc import Iterator
from functools import partial
from itertools import permutations, product

import numpy as np
from numba import float32

from tomoloom.base.jit import inlined, kernel
from tomoloom.base.threads import in_parallel, shares
from tomoloom.base.types import Array
from tomoloom.operators.cpu.resample import FIXED_ONE, whole_and_rest
from tomoloom.operators.cpu.simd import counting, load, store, width, zeros
from tomoloom.operators.geometry import Geometry

_PAIR = width(2)
_STEPS = 96  # whose cache lines last from one ray to the next
_TIES = np.array([1, 1.000001, 1.000002])  # so that rounding cannot give a diagonal ray to two axes or to none
_INSIDE = (slice(1, -2),) * 3


class Oblique:
    def __init__(self, geometry: Geometry) -> None:
        self.geometry, grid = geometry, geometry.grid
        # In voxel indices (z, y, x), counted from the border of zeros that spares the rays their bounds checks.
        self.voxel, self.parallel = np.array(grid.voxel_mm, float), geometry.beam == "parallel"
        origin = grid.corners[0] - self.voxel[::-1]
        source = geometry.source if self.parallel else geometry.source - origin
        vectors = np.stack([source, geometry.corner - origin, geometry.u, geometry.v], axis=1)
        self.vectors = vectors[..., ::-1] / self.voxel

    def forward(self, image: Array) -> Array:
        data = np.zeros(self.geometry.shape, np.float32)
        for last, passes in self._layouts():
            voxels = self._bordered(last)
            voxels[_INSIDE] = image
            for axes, views in passes:
                project = partial(self._walk, axes, voxels, data, True, slice(0, voxels.shape[axes[0]]))
                in_parallel(project, [views[part] for part in shares(len(views), at_most=8)])
        return data

    def adjoint(self, data: Array) -> Array:
        image = np.zeros(self.geometry.grid.shape, np.float32)
        for last, passes in self._layouts():
            voxels = self._bordered(last)
            for axes, views in passes:  # a step writes in its own plane only
                project = partial(self._walk, axes, voxels, data, False, views=views)
                in_parallel(project, shares(voxels.shape[axes[0]], at_most=_STEPS))
            image += voxels[_INSIDE]
        return image

    def _layouts(self) -> Iterator[tuple[int, list[tuple[list[int], Array]]]]:
        """Each last axis, with the orders of axes that end in it and the views that may have rays along the first."""
        source, corner, u, v = self.vectors.swapaxes(0, 1)
        edges = product((0, self.geometry.rows - 1), (0, self.geometry.columns - 1))
        rays = np.array([source - (not self.parallel) * (corner + row * v + column * u) for row, column in edges])
        ranks = np.abs(rays.mean(axis=0)).argsort(axis=1)
        leading = np.take_along_axis(rays * np.sign(rays.mean(axis=0)), ranks[None, :, 2:], axis=2)
        # An axis that leads at the detector's corners leads all over it.
        may_lead = (1.001 * np.abs(rays) > leading).any(axis=0)
        for last in range(3):
            passes = []
            for main, other in permutations({0, 1, 2} - {last}):
                is_here = np.where(ranks[:, 0] == main, ranks[:, 1], ranks[:, 0]) == last
                if len(views := np.flatnonzero(may_lead[:, main] & is_here)):
                    passes.append(([main, other, last], views))
            if passes:
                yield last, passes

    def _bordered(self, last: int) -> Array:
        """Zeros, indexed (z, y, x), in which this axis is contiguous."""
        shape = [count + 3 for count in self.geometry.grid.shape]
        shape.append(shape.pop(last))
        return np.moveaxis(np.zeros(shape, np.float32), 2, last)

    def _walk(self, axes: list[int], voxels: Array, data: Array, forward: bool, steps: slice, views: Array) -> None:
        vectors, voxels = self.vectors.take(axes, axis=2), voxels.transpose(axes)
        for part in np.array_split(range(steps.start, steps.stop), -(-(steps.stop - steps.start) // _STEPS)):
            _walk(
                vectors, self.voxel[axes], _TIES[axes], self.parallel, voxels, data, views, part[0], part[-1], forward
            )


@inlined
def _steps_within(start: float, slope: float, size: int, first: float, last: float) -> tuple[float, float]:
    """Narrow the steps to those where start + slope * step is within reach of the voxels inside the border."""
    if abs(slope) < 1e-12:
        return (first, last) if 0 < start < size - 2 else (1.0, 0.0)
    one, other = (4e-6 - start) / slope, (size - 2 - start) / slope
    return max(first, min(one, other)), min(last, max(one, other))


@kernel
def _walk(
    vectors: Array,
    voxel: Array,
    ties: Array,
    parallel: bool,
    voxels: Array,
    data: Array,
    views: Array,
    first_step: int,
    last_step: int,
    forward: bool,
) -> None:
    """Project some steps of the rays that run most along the first axis, or do the transpose."""
    along, across = voxels.strides[0] // 4, voxels.strides[1] // 4
    _, rows, columns = data.shape
    point, ray, pair = np.empty(3), np.empty(3), np.empty(2, np.float32)
    for view in views:
        by_rows = abs(vectors[view, 3, 2]) > abs(vectors[view, 2, 2])
        for outer in range(columns if by_rows else rows):
            for inner in range(rows if by_rows else columns):
                row, column = (inner, outer) if by_rows else (outer, inner)
                for i in range(3):
                    point[i] = vectors[view, 1, i] + column * vectors[view, 2, i] + row * vectors[view, 3, i]
                    ray[i] = vectors[view, 0, i] - (0.0 if parallel else point[i])
                if ties[0] * abs(ray[0]) <= max(ties[1] * abs(ray[1]), ties[2] * abs(ray[2])):
                    continue
                slope_a, slope_b = ray[1] / ray[0], ray[2] / ray[0]
                start_a, start_b = point[1] - slope_a * point[0], point[2] - slope_b * point[0]
                first, last = _steps_within(
                    start_a, slope_a, voxels.shape[1], max(first_step, 1), min(last_step, len(voxels) - 3)
                )
                first, last = _steps_within(start_b, slope_b, voxels.shape[2], first, last)
                if first > last:
                    continue
                length = np.sqrt(voxel[0] ** 2 + (slope_a * voxel[1]) ** 2 + (slope_b * voxel[2]) ** 2) / FIXED_ONE**2.0
                total, value = zeros(_PAIR), float32(length * data[view, row, column])
                for step in range(int(np.ceil(first)), int(last) + 1):
                    (a, far), (b, late) = _crossing(start_a, slope_a, step), _crossing(start_b, slope_b, step)
                    at, near = step * along + a * across + b, float32(FIXED_ONE) - far
                    weights = (1 - counting(_PAIR)) * FIXED_ONE + (2 * counting(_PAIR) - 1) * late
                    if forward:
                        total += weights * (near * load(voxels, at, _PAIR) + far * load(voxels, at + across, _PAIR))
                    else:
                        weights *= value
                        store(voxels, at, load(voxels, at, _PAIR) + near * weights)
                        store(voxels, at + across, load(voxels, at + across, _PAIR) + far * weights)
                if forward:
                    store(pair, 0, total)
                    data[view, row, column] += length * (pair[0] + pair[1])


@inlined
def _crossing(start: float, slope: float, step: int) -> tuple[int, float]:
    """The voxel before start + slope * step, and the next one's part of FIXED_ONE."""
    return whole_and_rest(int(start * FIXED_ONE) + step * int(slope * FIXED_ONE))
