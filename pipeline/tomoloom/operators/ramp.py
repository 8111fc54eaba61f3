"""The filtering half of filtered back-projection: weights, padding and the ramp.

The data may be a NumPy or a CuPy array; `like=data` keeps new arrays beside them.
"""

from collections.abc import Callable
from typing import Literal

import numpy as np
from ducc0 import fft
from numba import float32, uint64

from tomoloom.base.jit import kernel
from tomoloom.base.types import Array
from tomoloom.operators.coverage import detector_sides, ray_weights
from tomoloom.operators.geometry import LEVEL, ROUNDING, Geometry

FilterName = Literal["ramp", "shepp-logan", "cosine", "hamming", "hann"]
_WINDOWS: dict[str, Callable[[Array], Array]] = {  # of the frequency over the cut-off
    "ramp": np.ones_like,
    "shepp-logan": lambda f: np.sinc(f / 2),
    "cosine": lambda f: np.cos(np.pi * f / 2),
    "hamming": lambda f: 0.54 + 0.46 * np.cos(np.pi * f),
    "hann": lambda f: 0.5 + 0.5 * np.cos(np.pi * f),
}
_SPARE_COLUMNS = 4  # beyond the field of view, for rounding and for interpolation at its edges


class Ramp:
    """The ramp filter for a scan. Rows are padded to twice the field of view, with the axis in their middle."""

    radius: float
    """Of the field of view, in columns."""
    length: int
    """Of a padded row."""
    left: int
    """The padding before the detector's first column."""
    response: Array
    """What a padded row's spectrum is multiplied by."""

    def __init__(self, geometry: Geometry, name: FilterName = "ramp", cutoff: float = 1.0) -> None:
        self.geometry = geometry
        center = geometry.center
        _, self.radius = detector_sides(center, geometry.columns)
        self.length = 2 * fft.good_size(int(2 * self.radius) + _SPARE_COLUMNS, True)  # for a real FFT
        self.left = round(self.length / 2 - center)
        self.padded_geometry = geometry.window(columns=slice(-self.left, self.length - self.left))

        pitch = np.linalg.norm(geometry.u, axis=1, keepdims=True)
        self._weights = (ray_weights(geometry) / pitch).astype(np.float32, order="C")
        self._fade = _fade(self.left, geometry.columns, self.length)
        self.response = ramp_response(geometry, self.length, name, cutoff)

    def padded(self, data: Array, views: slice) -> Array:
        """The weighted and padded rows of these views."""
        if not isinstance(data, np.ndarray):
            return self._padded_on_device(data, views)
        columns = self.geometry.columns
        rows = np.empty((*data.shape[:2], self.length), np.float32)
        _weigh(np.ascontiguousarray(data, np.float32), self._weights[views], rows, self.left)
        if self.geometry.beam != "parallel":
            _weigh_by_cosine(rows, self.left, columns, _ray_vectors(self.geometry.views(views)))
        _fade_out(rows, self.left, self.left + columns, self._fade)
        return rows

    def _padded_on_device(self, data: Array, views: slice) -> Array:
        columns = self.geometry.columns
        weighted = data * np.asarray(self._weights[views, None], like=data)
        if self.geometry.beam != "parallel":
            vectors = _ray_vectors(self.geometry.views(views))
            weighted *= _cosines(np.asarray(vectors, np.float32, like=data), *data.shape[1:])
        before = np.asarray(self._fade[: self.left][::-1].copy(), like=data)
        after = np.asarray(self._fade[: self.length - self.left - columns], like=data)
        return np.concatenate([weighted[:, :, :1] * before, weighted, weighted[:, :, -1:] * after], axis=2)

    def filtered(self, data: Array, views: slice) -> Array:
        """The padded rows of these views, after the filter."""
        rows = self.padded(data, views)
        if isinstance(rows, np.ndarray):
            impulse_response = np.fft.ifft(self.response).real.astype(np.float32)
            return fft.convolve_axis(rows, rows, 2, impulse_response)
        response = np.asarray(self.response[: self.length // 2 + 1], np.float32, like=rows)
        return np.fft.irfft(np.fft.rfft(rows) * response, self.length)


def ramp_response(geometry: Geometry, length: int, name: FilterName, cutoff: float) -> Array:
    """The windowed ramp at the frequencies of a full FFT.

    Voxels that are several pixels wide get what a detector binned to their size would give, not aliased noise.
    """
    binning = max(1.0, min(geometry.grid.voxel_mm[1:]) / geometry.pixel_at_axis_mm[1])
    # Sampling the ramp in space, not in frequency, gets its mean right (Kak and Slaney 1988, chapter 3).
    distances = np.abs(np.fft.fftfreq(length, 1 / length)).round()
    is_odd = distances % 2 == 1
    impulse = np.zeros(length)
    impulse[0] = 1 / 4
    impulse[is_odd] = -1 / (np.pi * distances[is_odd]) ** 2

    frequency = distances / length
    over_cutoff = 2 * frequency * binning / cutoff
    window = np.where(over_cutoff <= 1 + ROUNDING, _WINDOWS[name](over_cutoff), 0)
    window *= (np.sinc(frequency * binning) / np.sinc(frequency)) ** 2
    return np.fft.fft(impulse).real * window


def _fade(left: int, columns: int, length: int) -> Array:
    """The share of an outer column that the padding holds, by the distance from it. A step would leave a bright rim."""
    reach = min(left, length - left - columns, columns // 2)
    fade = np.zeros(length, np.float32)
    fade[:reach] = np.cos(np.linspace(0, np.pi / 2, reach + 2)[1:-1]) ** 2
    return fade


@kernel
def _weigh(data: Array, weights: Array, rows: Array, left: int) -> None:
    views, height, columns = data.shape
    for view in range(views):
        for row in range(height):
            for column in range(columns):
                rows[view, row, uint64(left + column)] = data[view, row, column] * weights[view, column]


@kernel
def _fade_out(rows: Array, start: int, stop: int, fade: Array) -> None:
    """Continue the columns from `start` to `stop` into the padding."""
    views, height, length = rows.shape
    for view in range(views):
        for row in range(height):
            first = rows[view, row, start]
            last = rows[view, row, stop - 1]
            for column in range(start):
                rows[view, row, column] = first * fade[uint64(start - 1 - column)]
            for distance in range(length - stop):
                rows[view, row, uint64(stop + distance)] = last * fade[distance]


def _ray_vectors(geometry: Geometry) -> Array:
    """(view, 4, xyz): the ray to the first pixel, its steps by a column and by a row, and the way to the axis.

    The last is divided by the detector's distance from the source.
    """
    corner = geometry.corner - geometry.source
    v = geometry.v
    if geometry.beam == "fan":
        corner = corner * LEVEL
        v = v * LEVEL
    normal = np.cross(geometry.u, geometry.v)
    distance = np.abs(np.vecdot(geometry.detector - geometry.source, normal)) / np.linalg.norm(normal, axis=1)
    to_axis = -geometry.source * LEVEL / distance[:, None]
    return np.stack([corner, geometry.u, v, to_axis], axis=1)


def _cosines(vectors: Array, rows: int, columns: int) -> Array:
    """(view, row, column) weights to_axis . ray / |ray|, where ray = corner + column u + row v."""
    corner, u, v, to_axis = vectors.transpose(1, 2, 0)[..., None, None]
    row = np.arange(rows, dtype=np.float32, like=vectors)[:, None]
    column = np.arange(columns, dtype=np.float32, like=vectors)
    x = corner[0] + u[0] * column
    y = corner[1] + u[1] * column
    z = corner[2] + v[2] * row
    return (x * to_axis[0] + y * to_axis[1]) / np.sqrt(x * x + y * y + z * z)


@kernel
def _weigh_by_cosine(rows: Array, left: int, columns: int, vectors: Array) -> None:
    """Multiply by `_cosines` on the CPU, with no temporaries. The casts let the inner loop vectorize."""
    for view in range(len(rows)):
        corner, u, v, to_axis = vectors[view]
        x_per_column = float32(u[0])
        y_per_column = float32(u[1])
        for row in range(rows.shape[1]):
            first_x = float32(corner[0])
            first_y = float32(corner[1])
            z = float32(corner[2] + row * v[2])
            for column in range(columns):
                x = first_x + x_per_column * float32(np.int32(column))
                y = first_y + y_per_column * float32(np.int32(column))
                cosine = (x * float32(to_axis[0]) + y * float32(to_axis[1])) / np.sqrt(x * x + y * y + z * z)
                rows[view, row, uint64(left + column)] *= cosine
