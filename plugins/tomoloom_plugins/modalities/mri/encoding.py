"""Each coil records some of the Fourier transform of the image times its sensitivity."""

import numpy as np

from tomoloom import Array, Operator, Scene, in_parallel, shares

_AXES = (-3, -2, -1)


class Encoding(Operator):
    """From an image (z, y, x) to the data (coil, sample)."""

    dtype = np.complex64

    def __init__(self, maps: Array, sampled: Array) -> None:
        """The shifts of the origins are done on the image and the samples' numbers, and not on each coil."""
        self.image_shape = sampled.shape
        self.data_shape = (len(maps), int(sampled.sum()))
        self._maps = np.fft.ifftshift(maps, _AXES)
        self._conjugates = self._maps.conj()
        self._samples = np.fft.fftshift(np.arange(sampled.size).reshape(sampled.shape))[sampled]
        self._axes = _long_axes(sampled)

    def _forward(self, image: Array) -> Array:
        from scipy import fft

        shifted = np.fft.ifftshift(image)

        def record(coils: slice) -> Array:
            kspace = fft.fftn(self._maps[coils] * shifted, axes=self._axes, norm="ortho", overwrite_x=True)
            return kspace.reshape(len(kspace), -1).take(self._samples, axis=1)

        return np.concatenate(in_parallel(record, shares(len(self._maps))))

    def _adjoint(self, data: Array) -> Array:
        from scipy import fft

        def combine(coils: slice) -> Array:
            kspace = np.zeros_like(self._maps[coils])
            kspace.reshape(len(kspace), -1)[:, self._samples] = data[coils]
            images = fft.ifftn(kspace, axes=self._axes, norm="ortho", overwrite_x=True)
            images *= self._conjugates[coils]
            return images.sum(axis=0)

        return np.fft.fftshift(sum(in_parallel(combine, shares(len(self._maps)))))


def fourier(values: Array, inverse: bool = False) -> Array:
    """The unitary transform of each coil, with the origins at half the sizes, rounded down."""
    from scipy import fft

    transform = fft.ifftn if inverse else fft.fftn
    axes = _long_axes(values)
    out = np.empty(values.shape, np.result_type(values, np.complex64))

    def one(coil: int) -> None:
        out[coil] = fft.fftshift(transform(fft.ifftshift(values[coil]), axes=axes, norm="ortho", overwrite_x=True))

    in_parallel(one, range(len(values)))
    return out


def radii(shape: tuple[int, ...], per_pixel: bool) -> Array:
    """How far each place of k-space is from the middle, in cycles per pixel or else per image."""
    axes: list[Array] = [np.arange(size) - size // 2 for size in shape]
    if per_pixel:
        axes = [axis / len(axis) for axis in axes]
    return np.sqrt(sum(axis**2 for axis in np.ix_(*axes)))


def zero_filled(scene: Scene) -> Array:
    """The k-space of each coil, with zeros where it was not sampled."""
    sampled = scene["sampled"].values
    kspace = np.zeros((len(scene["data"]), *sampled.shape), np.complex64)
    kspace[:, sampled] = scene["data"].values
    return kspace


def _long_axes(values: Array) -> list[int]:
    return [axis for axis in _AXES if values.shape[axis] > 1]
