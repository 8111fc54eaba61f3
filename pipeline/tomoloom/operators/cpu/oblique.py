"""Any rays at all, for tilted detectors and laminography: Joseph's method, one ray at a time."""

import numpy as np

from tomoloom.operators.base import Array
from tomoloom.operators.geometry import Geometry
from tomoloom.operators.jit import inlined, kernel
from tomoloom.operators.threads import in_parallel, shares


class Oblique:
    def __init__(self, geometry: Geometry) -> None:
        self.geometry, grid = geometry, geometry.grid
        self.voxel = np.array(grid.voxel_mm[::-1], float)
        # In voxel indices, counted from the border of zeros that spares the rays their bounds checks.
        origin, parallel = grid.corners[0] - self.voxel, geometry.beam == "parallel"
        source = geometry.source if parallel else geometry.source - origin
        self.vectors = np.stack([source, geometry.corner - origin, geometry.u, geometry.v], axis=1) / self.voxel
        self.parallel = parallel

    def forward(self, image: Array) -> Array:
        data, voxels = np.zeros(self.geometry.shape, np.float32), np.pad(image, (1, 2))
        in_parallel(lambda views: self._walk(views, voxels, data, 0, len(voxels), True), shares(len(data), at_most=8))
        return data

    def adjoint(self, data: Array) -> Array:
        voxels = np.zeros([count + 3 for count in self.geometry.grid.shape], np.float32)
        in_parallel(
            lambda z: self._walk(slice(None), voxels, data, z.start, z.stop, False), shares(len(voxels), at_most=64)
        )
        return voxels[1:-2, 1:-2, 1:-2].copy()

    def _walk(self, views: slice, voxels: Array, data: Array, z0: int, z1: int, forward: bool) -> None:
        _walk(
            self.vectors[views],
            self.parallel,
            self.voxel,
            voxels.reshape(-1),
            voxels.shape[::-1],
            data[views],
            z0,
            z1,
            forward,
        )


@inlined
def _steps_between(start: float, slope: float, low: float, high: float) -> tuple[float, float]:
    """Where start + slope * step lies between low and high."""
    if abs(slope) < 1e-12:
        return (-np.inf, np.inf) if low <= start <= high else (np.inf, -np.inf)
    one, other = (low - start) / slope, (high - start) / slope
    return min(one, other), max(one, other)


@kernel
def _walk(
    vectors: Array,
    parallel: bool,
    voxel: Array,
    voxels: Array,
    size: tuple[int, int, int],
    data: Array,
    z0: int,
    z1: int,
    forward: bool,
) -> None:
    """Project, or add the transpose to the slices from z0 to before z1, which no other thread writes."""
    strides, point, ray = (1, size[0], size[0] * size[1]), np.empty(3), np.empty(3)
    lowest, beyond = z0 * strides[2], z1 * strides[2]
    for view, row, column in np.ndindex(data.shape):
        for i in range(3):
            point[i] = vectors[view, 1, i] + column * vectors[view, 2, i] + row * vectors[view, 3, i]
            ray[i] = vectors[view, 0, i] - (0.0 if parallel else point[i])
        main = 0 if abs(ray[0]) >= max(abs(ray[1]), abs(ray[2])) else 1 if abs(ray[1]) >= abs(ray[2]) else 2
        a, b = (main + 1) % 3, (main + 2) % 3
        length = np.sqrt((ray[0] * voxel[0]) ** 2 + (ray[1] * voxel[1]) ** 2 + (ray[2] * voxel[2]) ** 2) / abs(
            ray[main]
        )
        first, last = 1.0, size[main] - 3.0
        for i in range(3):
            slope = ray[i] / ray[main]
            low, high = (max(z0 - 1, 0), min(z1, size[2] - 2)) if i == 2 else (0, size[i] - 2)
            enter, leave = _steps_between(point[i] - slope * point[main], slope, low, high)
            first, last = max(first, enter - 1e-9), min(last, leave + 1e-9)
        if first > last:
            continue
        slope_a, slope_b = ray[a] / ray[main], ray[b] / ray[main]
        start_a, start_b = point[a] - slope_a * point[main], point[b] - slope_b * point[main]
        along, to_a, to_b, total = strides[main], strides[a], strides[b], 0.0
        value = length * data[view, row, column]
        for step in range(int(np.ceil(first)), int(last) + 1):
            at_a, at_b = start_a + slope_a * step, start_b + slope_b * step
            far_a, far_b, near = at_a - int(at_a), at_b - int(at_b), step * along + int(at_a) * to_a + int(at_b) * to_b
            for at, weight in (
                (near, (1 - far_a) * (1 - far_b)),
                (near + to_a, far_a * (1 - far_b)),
                (near + to_b, (1 - far_a) * far_b),
                (near + to_a + to_b, far_a * far_b),
            ):
                if forward:
                    total += weight * voxels[np.uint64(at)]
                elif lowest <= at < beyond:
                    voxels[np.uint64(at)] += weight * value
        if forward:
            data[view, row, column] = length * total
