"""Convolution with real borders: the image is larger than the data, by all that the blur draws in from outside."""

import numpy as np
from ducc0 import fft as ducc
from scipy import fft

from tomoloom import Array, Operator
from tomoloom.operators.threads import thread_count

_THREADED_FROM = 2**15  # values


class Convolution(Operator):
    """On arrays (channel, z, y, x)."""

    def __init__(self, psf: Array, data_shape: tuple[int, ...]) -> None:
        reach = (0, *(size - 1 for size in psf.shape))
        self.psf, self.data_shape = psf, data_shape
        self.image_shape = tuple(size + more for size, more in zip(data_shape, reach, strict=True))
        self._axes = (1, 2, 3) if reach[1] else (2, 3)
        self._lengths = fast_lengths([self.image_shape[axis] for axis in self._axes])
        self._workers = thread_count() if np.prod(self.image_shape) >= _THREADED_FROM else 1
        self._response = response(psf, self._lengths, reach[1:])
        self._conjugate = self._response.conj()
        self._padded = np.zeros((*data_shape[: self._axes[0]], *self._lengths), np.float32)
        self._waves = np.zeros((*data_shape[: self._axes[0]], *self._response.shape), np.complex64)

    def spectrum(self) -> Array | None:
        power = np.abs(self._response) ** 2 / np.sum(self.psf**2)
        return None if self.psf.size == 1 else power + 1e-3

    def _forward(self, image: Array) -> Array:
        return self._filtered(image, self._response, self.data_shape)

    def _adjoint(self, data: Array) -> Array:
        return self._filtered(data, self._conjugate, self.image_shape)

    def _filtered(self, values: Array, gain: Array, shape: tuple[int, ...]) -> Array:
        """In buffers of its own: fresh memory would cost nearly as much as the transforms."""
        if self.psf.size == 1:
            return values.copy()
        padded, waves, others, threads = self._padded, self._waves, self._axes[:-1], self._workers
        padded[*map(slice, values.shape)] = values
        for axis in self._axes:
            padded[(slice(None),) * axis + (slice(values.shape[axis], None),)] = 0
        ducc.r2c(padded, axes=(3,), out=waves, nthreads=threads)
        ducc.c2c(waves, axes=others, out=waves, nthreads=threads)
        waves *= gain
        ducc.c2c(waves, axes=others, forward=False, inorm=2, out=waves, nthreads=threads)
        wanted = waves[:, : shape[1], : shape[2]]
        return ducc.c2r(wanted, axes=(3,), lastsize=padded.shape[3], forward=False, inorm=2, nthreads=threads)[
            ..., : shape[3]
        ]


def fast_lengths(sizes: list[int]) -> list[int]:
    return [2 * fft.next_fast_len((length + 1) // 2, real=True) for length in sizes]


def response(psf: Array, lengths: list[int], origin: tuple[int, ...]) -> Array:
    """The transfer function over the last two or three axes, with this sample of the PSF at zero."""
    count = len(lengths)
    kernel = psf.reshape(psf.shape[-count:])
    padded = np.pad(kernel, [(0, int(more)) for more in np.subtract(lengths, kernel.shape)])
    return fft.rfftn(np.roll(padded, np.negative(origin[-count:]), tuple(range(count))))
