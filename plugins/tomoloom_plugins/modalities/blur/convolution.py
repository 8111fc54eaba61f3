"""Convolution with real borders: the image is larger than the data, by all that the blur draws in from outside."""

from math import prod

import numpy as np
from ducc0 import fft as ducc
from scipy import fft

from tomoloom import Array, Operator, thread_count

_THREADED_FROM = 2**17  # values


class Convolution(Operator):
    """On arrays (channel, z, y, x)."""

    def __init__(self, psf: Array, data_shape: tuple[int, ...]) -> None:
        reach = (0, *(size - 1 for size in psf.shape))
        self.psf, self.data_shape = psf, data_shape
        self.image_shape = tuple(size + more for size, more in zip(data_shape, reach, strict=True))
        self._axes = (1, 2, 3) if reach[1] else (2, 3)
        self._lengths = fast_lengths([self.image_shape[axis] for axis in self._axes])
        self._workers = workers_for(self.image_shape)
        self._response = response(psf, self._lengths, reach[1:])
        self._gains = [gain / prod(self._lengths) for gain in (self._response, self._response.conj())]
        self._padded_shape = (*data_shape[: self._axes[0]], *self._lengths)
        self._waves = np.zeros((*data_shape[: self._axes[0]], *self._response.shape), np.complex64)

    def spectrum(self) -> Array | None:
        power = np.abs(self._response) ** 2 / np.sum(self.psf**2)
        return None if self.psf.size == 1 else power + 1e-3

    def padded(self, values: Array) -> Array:
        """An image or data, with zeros up to the size of the transforms."""
        out = np.zeros(self._padded_shape, np.float32)
        out[*map(slice, values.shape)] = values
        return out

    def circular(self, padded: Array, out: Array, is_adjoint: bool = False) -> Array:
        """Either direction on padded arrays. `out` may be the input, and only its unpadded part is meaningful."""
        waves, others, threads = self._waves, self._axes[:-1], self._workers
        ducc.r2c(padded, axes=(3,), out=waves, nthreads=threads)
        ducc.c2c(waves, axes=others, out=waves, nthreads=threads)
        waves *= self._gains[is_adjoint]
        ducc.c2c(waves, axes=others, forward=False, out=waves, nthreads=threads)
        return ducc.c2r(waves, axes=(3,), lastsize=out.shape[3], forward=False, out=out, nthreads=threads)

    def _forward(self, image: Array) -> Array:
        if self.psf.size == 1:
            return image.copy()
        return self.circular(padded := self.padded(image), padded)[*map(slice, self.data_shape)]

    def _adjoint(self, data: Array) -> Array:
        if self.psf.size == 1:
            return data.copy()
        return self.circular(padded := self.padded(data), padded, is_adjoint=True)[*map(slice, self.image_shape)]


def workers_for(shape: tuple[int, ...]) -> int:
    return thread_count() if prod(shape) >= _THREADED_FROM else 1


def fast_lengths(sizes: list[int]) -> list[int]:
    return [2 * fft.next_fast_len((length + 1) // 2, real=True) for length in sizes]


def response(psf: Array, lengths: list[int], origin: tuple[int, ...]) -> Array:
    """The transfer function over the last two or three axes, with this sample of the PSF at zero."""
    count, waves = len(lengths), psf.reshape(psf.shape[-len(lengths) :])
    for axis in reversed(range(count)):  # one at a time, so that lines of zeros are not transformed
        padded = np.zeros((*waves.shape[:axis], lengths[axis], *waves.shape[axis + 1 :]), waves.dtype)
        padded.swapaxes(0, axis)[np.arange(waves.shape[axis]) - origin[axis - count]] = waves.swapaxes(0, axis)
        waves = fft.rfft(padded) if axis == count - 1 else fft.fft(padded, axis=axis, overwrite_x=True)
    return waves
