"""Convolution with real borders: the image is larger than the data, by all that the blur draws in from outside."""

from math import prod

import numpy as np
from ducc0 import fft as ducc
from scipy import fft

from tomoloom import Array, Operator, thread_count

# Plain choices.
_THREADED_FROM = 2**17  # values
_LEAST_POWER = 1e-3  # bounds the preconditioner at the frequencies that the blur removes


class Convolution(Operator):
    """On arrays (channel, z, y, x)."""

    def __init__(self, psf: Array, data_shape: tuple[int, ...]) -> None:
        reach = tuple(size - 1 for size in psf.shape)
        channels, *sizes = data_shape
        self.psf = psf
        self.data_shape = data_shape
        self.image_shape = (channels, *(size + more for size, more in zip(sizes, reach, strict=True)))
        self._axes = (1, 2, 3) if len(psf) > 1 else (2, 3)
        lengths = fast_lengths([self.image_shape[axis] for axis in self._axes])
        untransformed = data_shape[: self._axes[0]]
        self._padded_shape = (*untransformed, *lengths)
        self._threads = threads_for(self.image_shape)
        self._response = transfer_function(psf, lengths, reach)
        self._gain = self._response / prod(lengths)  # ducc's transforms are not normalized
        self._adjoint_gain = self._gain.conj()
        self._spectrum_buffer = np.zeros((*untransformed, *self._response.shape), np.complex64)

    def spectrum(self) -> Array | None:
        if self.psf.size == 1:
            return None
        return np.abs(self._response) ** 2 / np.sum(self.psf**2) + _LEAST_POWER

    def _forward(self, image: Array) -> Array:
        return self._filtered(image, self._gain, self.data_shape)

    def _adjoint(self, data: Array) -> Array:
        return self._filtered(data, self._adjoint_gain, self.image_shape)

    def _filtered(self, values: Array, gain: Array, shape: tuple[int, ...]) -> Array:
        """Padded with zeros, filtered circularly, and cut to a shape."""
        if self.psf.size == 1:
            return values.copy()
        padded = np.zeros(self._padded_shape, np.float32)
        padded[*map(slice, values.shape)] = values
        spectrum = self._spectrum_buffer
        other_axes = self._axes[:-1]
        ducc.r2c(padded, axes=(3,), out=spectrum, nthreads=self._threads)
        ducc.c2c(spectrum, axes=other_axes, out=spectrum, nthreads=self._threads)
        spectrum *= gain
        ducc.c2c(spectrum, axes=other_axes, forward=False, out=spectrum, nthreads=self._threads)
        ducc.c2r(spectrum, axes=(3,), lastsize=padded.shape[3], forward=False, out=padded, nthreads=self._threads)
        return padded[*map(slice, shape)]


def threads_for(shape: tuple[int, ...]) -> int:
    return thread_count() if prod(shape) >= _THREADED_FROM else 1


def fast_lengths(sizes: list[int]) -> list[int]:
    """Even lengths, of at least these sizes, whose transforms are quick."""
    return [2 * fft.next_fast_len((size + 1) // 2, real=True) for size in sizes]


def transfer_function(psf: Array, lengths: list[int], origin: tuple[int, ...]) -> Array:
    """The real FFT over the PSF's last two or three axes, with its sample `origin` moved to zero."""
    values = psf.reshape(psf.shape[-len(lengths) :])
    origin = origin[-len(lengths) :]
    for axis in reversed(range(len(lengths))):  # one at a time, so that lines of zeros are not transformed
        padded = np.zeros((*values.shape[:axis], lengths[axis], *values.shape[axis + 1 :]), values.dtype)
        places = np.arange(values.shape[axis]) - origin[axis]
        padded.swapaxes(0, axis)[places] = values.swapaxes(0, axis)
        is_last = axis == len(lengths) - 1
        values = fft.rfft(padded) if is_last else fft.fft(padded, axis=axis, overwrite_x=True)
    return values
