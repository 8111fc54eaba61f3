"""Any rays at all, for tilted detectors and laminography: Joseph's method, one ray at a time.

A ray steps along its main axis, and interpolates between four voxels across it. Each view takes the voxels with the
axis that it crosses most squarely laid out last. A step's four voxels are then two pairs in memory, and neighboring
rays share their cache lines.
"""

from functools import partial
from itertools import permutations, product
from typing import NamedTuple

import numpy as np
from numba import float32

from tomoloom.base.arithmetic import ceil_div
from tomoloom.base.jit import inlined, kernel
from tomoloom.base.threads import in_parallel, shares
from tomoloom.base.types import FLOAT_BYTES, Array
from tomoloom.operators.cpu.paths import BORDER, LEAST_POSITION
from tomoloom.operators.cpu.resample import FIXED_ONE, whole_and_rest
from tomoloom.operators.cpu.simd import Lanes, accumulate, counting, load, store, width, zeros
from tomoloom.operators.geometry import Geometry

# These sizes are chosen for speed, which benchmarks/projectors.py measures.
_STEPS_PER_STRETCH = 96  # whose cache lines last from one ray to the next
_VIEWS_PER_TASK = 8

_TIE_BREAKERS = np.array([1, 1.000001, 1.000002])  # so that rounding cannot give a diagonal ray two main axes, or none
_NEAR_TIE = 1.001  # a factor well beyond those
_NO_SLOPE = 1e-12  # a ray with less runs along its main axis

_PAIR = width(2)
_INSIDE = (slice(1, 1 - BORDER),) * 3

# A view's vectors.
_SOURCE = 0
_CORNER = 1
_U = 2
_V = 3


class _Pass(NamedTuple):
    """The rays of some views that share their main axis."""

    axes: list[int]
    """The main axis, the next, and the one that is contiguous in memory."""
    views: Array


class Oblique:
    def __init__(self, geometry: Geometry) -> None:
        self.geometry = geometry
        self.is_parallel = geometry.beam == "parallel"
        self.voxel_mm = np.array(geometry.grid.voxel_mm, float)
        # The vectors are in voxel indices (z, y, x), counted from the border of zeros.
        origin = geometry.grid.corners[0] - self.voxel_mm[::-1]
        source = geometry.source if self.is_parallel else geometry.source - origin
        vectors = np.stack([source, geometry.corner - origin, geometry.u, geometry.v], axis=1)
        self.vectors = vectors[..., ::-1] / self.voxel_mm

    def forward(self, image: Array) -> Array:
        data = np.zeros(self.geometry.shape, np.float32)
        for last_axis, passes in self._passes_by_last_axis().items():
            voxels = self._bordered(last_axis)
            voxels[_INSIDE] = image
            for axes, views in passes:
                all_steps = slice(0, voxels.shape[axes[0]])
                project = partial(self._walk, axes, voxels, data, all_steps, forward=True)
                in_parallel(project, [views[part] for part in shares(len(views), _VIEWS_PER_TASK)])
        return data

    def adjoint(self, data: Array) -> Array:
        image = np.zeros(self.geometry.grid.shape, np.float32)
        for last_axis, passes in self._passes_by_last_axis().items():
            voxels = self._bordered(last_axis)
            for axes, views in passes:
                # A step writes in its own plane only, so the threads share out the steps.
                project = partial(self._walk, axes, voxels, data, views=views, forward=False)
                in_parallel(project, shares(voxels.shape[axes[0]], _STEPS_PER_STRETCH))
            image += voxels[_INSIDE]
        return image

    def _passes_by_last_axis(self) -> dict[int, list[_Pass]]:
        """A view is in one pass for each axis that may be the main axis of some of its rays."""
        rays = self._outer_rays()
        mean_ray = rays.mean(axis=0)
        least, middle, most = np.abs(mean_ray).argsort(axis=1).T  # each view's axes, by how far its rays go along them
        # If a view's usual main axis beats another at all four corners, it does so all over the detector.
        along_most = np.take_along_axis(rays * np.sign(mean_ray), most[None, :, None], axis=2)
        may_be_main: Array = np.any(_NEAR_TIE * np.abs(rays) > along_most, axis=0)

        passes: dict[int, list[_Pass]] = {}
        for last, main, other in permutations(range(3)):
            best_last = np.where(least == main, middle, least)
            views = np.flatnonzero(may_be_main[:, main] & (best_last == last))
            if len(views):
                passes.setdefault(last, []).append(_Pass([main, other, last], views))
        return passes

    def _outer_rays(self) -> Array:
        """(ray, view, axis) directions at the detector's corners. A parallel beam has just one."""
        source, corner, u, v = self.vectors.swapaxes(0, 1)
        if self.is_parallel:
            return source[None]
        corners = product((0, self.geometry.rows - 1), (0, self.geometry.columns - 1))
        return np.array([source - (corner + row * v + column * u) for row, column in corners])

    def _bordered(self, last_axis: int) -> Array:
        """Zeros for the voxels and their border, indexed (z, y, x), in which this axis is contiguous."""
        shape = [count + BORDER for count in self.geometry.grid.shape]
        shape.append(shape.pop(last_axis))
        return np.moveaxis(np.zeros(shape, np.float32), 2, last_axis)

    def _walk(self, axes: list[int], voxels: Array, data: Array, steps: slice, views: Array, forward: bool) -> None:
        vectors = self.vectors.take(axes, axis=2)
        voxels = voxels.transpose(axes)
        voxel_mm = self.voxel_mm[axes]
        ties = _TIE_BREAKERS[axes]
        stretches = ceil_div(steps.stop - steps.start, _STEPS_PER_STRETCH)
        for stretch in np.array_split(range(steps.start, steps.stop), stretches):
            _walk(vectors, voxel_mm, ties, self.is_parallel, voxels, data, views, stretch[0], stretch[-1], forward)


class _Track(NamedTuple):
    """Where a ray is along an axis across its main one: at start + slope * step."""

    start: float
    slope: float


@kernel
def _walk(
    vectors: Array,
    voxel_mm: Array,
    ties: Array,
    is_parallel: bool,
    voxels: Array,
    data: Array,
    views: Array,
    first_step: int,
    last_step: int,
    forward: bool,
) -> None:
    """Add some steps of the rays whose main axis is the first to the data, or do the transpose."""
    _, rows, columns = data.shape
    pixel = np.empty(3)
    ray = np.empty(3)
    pair = np.empty(2, np.float32)
    first_step = max(first_step, 1)
    last_step = min(last_step, len(voxels) - BORDER)
    for view in views:
        # The inner loop goes the way in which neighboring rays are neighbors in memory.
        rows_inside = abs(vectors[view, _V, 2]) > abs(vectors[view, _U, 2])
        for outer in range(columns if rows_inside else rows):
            for inner in range(rows if rows_inside else columns):
                row = inner if rows_inside else outer
                column = outer if rows_inside else inner
                for i in range(3):
                    pixel[i] = vectors[view, _CORNER, i] + column * vectors[view, _U, i] + row * vectors[view, _V, i]
                    ray[i] = vectors[view, _SOURCE, i] - (0.0 if is_parallel else pixel[i])
                if ties[0] * abs(ray[0]) <= max(ties[1] * abs(ray[1]), ties[2] * abs(ray[2])):
                    continue  # another pass takes this ray

                slope_a = ray[1] / ray[0]
                slope_b = ray[2] / ray[0]
                a = _Track(pixel[1] - slope_a * pixel[0], slope_a)
                b = _Track(pixel[2] - slope_b * pixel[0], slope_b)
                first, last = _steps_within(a, voxels.shape[1], first_step, last_step)
                first, last = _steps_within(b, voxels.shape[2], first, last)
                if first > last:
                    continue
                step_mm = np.sqrt(voxel_mm[0] ** 2 + (slope_a * voxel_mm[1]) ** 2 + (slope_b * voxel_mm[2]) ** 2)
                scale = step_mm / FIXED_ONE**2.0  # the weights along both axes are parts of FIXED_ONE
                value = float32(scale * data[view, row, column])
                total = _take_steps(voxels, a, b, int(np.ceil(first)), int(last) + 1, value, forward)
                if forward:
                    store(pair, 0, total)
                    data[view, row, column] += scale * (pair[0] + pair[1])


@inlined
def _steps_within(track: _Track, size: int, first: float, last: float) -> tuple[float, float]:
    """Narrow the steps to those at which a track is within reach of the voxels inside the border."""
    limit = size - BORDER + 1
    if abs(track.slope) < _NO_SLOPE:
        if 0 < track.start < limit:
            return first, last
        return 1.0, 0.0  # none
    at_one_side = (LEAST_POSITION - track.start) / track.slope
    at_other_side = (limit - track.start) / track.slope
    return max(first, min(at_one_side, at_other_side)), min(last, max(at_one_side, at_other_side))


@inlined
def _take_steps(voxels: Array, a: _Track, b: _Track, first: int, end: int, value: float, forward: bool) -> Lanes:
    """Forward, return a ray's weighted voxels as a pair of sums. Otherwise add its weighted `value` to them."""
    step_stride = voxels.strides[0] // FLOAT_BYTES
    a_stride = voxels.strides[1] // FLOAT_BYTES
    total = zeros(_PAIR)
    for step in range(first, end):
        a_index, second_weight = _crossing(a, step)
        b_index, b_part = _crossing(b, step)
        first_weight = float32(FIXED_ONE) - second_weight
        first_pair = step * step_stride + a_index * a_stride + b_index
        second_pair = first_pair + a_stride
        lane = counting(_PAIR)
        in_pair = (1 - lane) * FIXED_ONE + (2 * lane - 1) * b_part  # (FIXED_ONE - b_part, b_part)
        if forward:
            between = first_weight * load(voxels, first_pair, _PAIR) + second_weight * load(voxels, second_pair, _PAIR)
            total += in_pair * between
        else:
            in_pair *= value
            accumulate(voxels, first_pair, first_weight * in_pair)
            accumulate(voxels, second_pair, second_weight * in_pair)
    return total


@inlined
def _crossing(track: _Track, step: int) -> tuple[int, float]:
    """The voxel before a track's position, and the next one's part of FIXED_ONE."""
    return whole_and_rest(int(track.start * FIXED_ONE) + step * int(track.slope * FIXED_ONE))
