"""The filtering half of filtered back-projection: weights, padding and the ramp."""

from collections.abc import Callable
from typing import Literal

import numpy as np
from ducc0 import fft
from numba import float32, uint64

from tomoloom.base.jit import kernel
from tomoloom.base.types import Array
from tomoloom.operators.coverage import ray_weights
from tomoloom.operators.geometry import Geometry

FilterName = Literal["ramp", "shepp-logan", "cosine", "hamming", "hann"]
_WINDOWS: dict[str, Callable[[Array], Array]] = {  # of the frequency over the cut-off
    "ramp": np.ones_like,
    "shepp-logan": lambda f: np.sinc(f / 2),
    "cosine": lambda f: np.cos(np.pi * f / 2),
    "hamming": lambda f: 0.54 + 0.46 * np.cos(np.pi * f),
    "hann": lambda f: 0.5 + 0.5 * np.cos(np.pi * f),
}


class Ramp:
    """Rows padded to twice the field of view, about the axis, and the response to multiply their spectra by."""

    def __init__(self, geometry: Geometry, name: FilterName = "ramp", cutoff: float = 1.0) -> None:
        self.geometry, center = geometry, geometry.center
        self.radius = max(center + 0.5, geometry.columns - 0.5 - center)
        self.length = 2 * fft.good_size(int(2 * self.radius) + 4, True)
        self.left = round(self.length / 2 - center)
        self.padded_geometry = geometry.window(columns=slice(-self.left, self.length - self.left))
        self._weights = ray_weights(geometry) / np.linalg.norm(geometry.u, axis=1, keepdims=True)

        # Sampling the ramp in space, not in frequency, gets its mean right.
        offsets = np.abs(np.fft.fftfreq(self.length, 1 / self.length)).round()
        impulse = np.where(offsets % 2, -1 / (np.pi * np.maximum(offsets, 1)) ** 2, 0.25 * (offsets == 0))
        frequency = offsets / self.length
        # Coarse voxels get what a detector binned to their size would give, not aliased noise.
        coarse = max(1.0, min(geometry.grid.voxel_mm[1:]) / geometry.pixel_at_axis_mm[1])
        relative = 2 * frequency * coarse / cutoff
        window = _WINDOWS[name](relative) * (relative <= 1 + 1e-6)
        window *= (np.sinc(frequency * coarse) / np.sinc(frequency)) ** 2
        self.response = np.fft.fft(impulse).real * window

    def padded(self, data: Array, views: slice) -> Array:
        """Weighted rows of these views, whose edges fade out: a step there would leave a bright rim."""
        part = self.geometry.views(views)
        rows = np.zeros((*data.shape[:2], self.length), np.float32, like=data)
        reach = min(self.left, self.length - self.left - part.columns, part.columns // 2)
        fade = np.cos(np.linspace(0, np.pi / 2, reach + 2, dtype=np.float32)[1:-1]) ** 2
        fade = np.asarray(fade, like=data)
        inside = rows[:, :, self.left : self.left + part.columns]
        np.multiply(data, np.asarray(self._weights[views, None], np.float32, like=data), out=inside)
        if part.beam != "parallel":
            normal = np.cross(part.u, part.v)
            distance = np.abs(np.vecdot(part.detector - part.source, normal)) / np.linalg.norm(normal, axis=1)
            keep = [1, 1, part.beam == "cone"]  # the rays of a fan are level
            corner, v = (part.corner - part.source) * keep, part.v * keep
            to_axis = -part.source * [1, 1, 0] / distance[:, None]
            vectors = np.stack([corner, part.u, v, to_axis], axis=1)
            if isinstance(data, np.ndarray):
                _weigh_by_cosine(rows, self.left, part.columns, vectors)
            else:
                inside *= _cosines(np.asarray(vectors, np.float32, like=data), *data.shape[1:])
        np.multiply(inside[:, :, :1], fade[::-1], out=rows[:, :, self.left - reach : self.left])
        np.multiply(inside[:, :, -1:], fade, out=rows[:, :, self.left + part.columns :][:, :, :reach])
        return rows

    def filtered(self, data: Array, views: slice) -> Array:
        rows = self.padded(data, views)
        if not isinstance(rows, np.ndarray):
            response = np.asarray(self.response[: self.length // 2 + 1], np.float32, like=rows)
            return np.fft.irfft(np.fft.rfft(rows) * response, self.length)
        return fft.convolve_axis(rows, rows, 2, np.fft.ifft(self.response).real.astype(np.float32))


def _cosines(vectors: Array, rows: int, columns: int) -> Array:
    """to_axis . ray / |ray|, where ray = corner + column u + row v."""
    corner, u, v, to_axis = vectors.transpose(1, 2, 0)[..., None, None]
    row, column = (np.arange(count, dtype=np.float32, like=vectors) for count in (rows, columns))
    x, y, z = corner[0] + u[0] * column, corner[1] + u[1] * column, corner[2] + v[2] * row[:, None]
    return (x * to_axis[0] + y * to_axis[1]) / np.sqrt(x * x + y * y + z * z)


@kernel
def _weigh_by_cosine(rows: Array, left: int, columns: int, vectors: Array) -> None:
    """Multiply by `_cosines`, with no temporaries."""
    for view in range(len(rows)):
        corner, u, v, to_axis = vectors[view]
        ux, uy = float32(u[0]), float32(u[1])
        for row in range(rows.shape[1]):
            x0, y0, z = float32(corner[0]), float32(corner[1]), float32(corner[2] + row * v[2])
            for column in range(columns):
                x, y = x0 + ux * float32(np.int32(column)), y0 + uy * float32(np.int32(column))
                cosine = (x * float32(to_axis[0]) + y * float32(to_axis[1])) / np.sqrt(x * x + y * y + z * z)
                rows[view, row, uint64(left + column)] *= cosine
