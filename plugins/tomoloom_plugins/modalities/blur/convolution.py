"""Convolution with real borders: the image is larger than the data, by all that the blur draws in from outside."""

import numpy as np
from scipy import fft

from tomoloom import Array, Operator
from tomoloom.operators.threads import thread_count

_THREADED_FROM = 2**17  # values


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

    def spectrum(self) -> Array | None:
        power = np.abs(self._response) ** 2 / np.sum(self.psf**2)
        return None if self.psf.size == 1 else power + 1e-3

    def _forward(self, image: Array) -> Array:
        return self._filtered(image, self._response, self.data_shape)

    def _adjoint(self, data: Array) -> Array:
        return self._filtered(data, self._conjugate, self.image_shape)

    def _filtered(self, values: Array, gain: Array, shape: tuple[int, ...]) -> Array:
        """Axis by axis, so that no line is transformed that is all padding, or that is not wanted."""
        if self.psf.size == 1:
            return values.copy()
        *others, (_, width) = zip(self._axes, self._lengths, strict=True)
        waves = fft.rfft(values, width, workers=self._workers)
        for axis, length in others:
            waves = fft.fft(waves, length, axis, overwrite_x=True, workers=self._workers)
        waves *= gain
        for axis, _ in others:
            waves = fft.ifft(waves, axis=axis, overwrite_x=True, workers=self._workers)
            waves = waves[(slice(None),) * axis + (slice(shape[axis]),)]
        return fft.irfft(waves, width, workers=self._workers)[..., : shape[3]]


def fast_lengths(sizes: list[int]) -> list[int]:
    return [2 * fft.next_fast_len((length + 1) // 2, real=True) for length in sizes]


def response(psf: Array, lengths: list[int], origin: tuple[int, ...]) -> Array:
    """The transfer function over the last two or three axes, with this sample of the PSF at zero."""
    count = len(lengths)
    kernel = psf.reshape(psf.shape[-count:])
    padded = np.pad(kernel, [(0, int(more)) for more in np.subtract(lengths, kernel.shape)])
    return fft.rfftn(np.roll(padded, np.negative(origin[-count:]), tuple(range(count))))
