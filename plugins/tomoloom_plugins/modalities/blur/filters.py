"""The classical filters that undo a blur."""

from functools import reduce
from typing import ClassVar, Literal

import numpy as np
from pydantic import Field, PositiveFloat

from tomoloom import Array, Scene
from tomoloom_plugins.modalities.blur.model import Blur, channels_of
from tomoloom_plugins.modalities.method import Method

# Plain choices. `python benchmarks/modalities.py deblurring` scores `wiener` with them.
_EXTRA_BORDER = 8  # pixels, beside twice the size of the PSF
_WIENER_REFILLS = 12
_TRIAL_WEIGHTS = np.geomspace(1e-5, 100, 29)
_MOST_SCORED = 2**16  # frequencies


class _Filter(Method):
    """A filter takes the picture to be periodic. So the picture gets a border that joins its opposite edges."""

    suits = Blur
    refills: ClassVar[int] = 0
    """How often the border is replaced by what the estimate predicts there."""

    def gain(self, response: Array, spectrum: Array, lengths: list[int]) -> Array:
        """From the real FFTs, of these lengths, of the blur and of the data."""
        raise NotImplementedError

    def estimate(self, model: Blur, scene: Scene) -> Array:
        from scipy import fft

        from tomoloom_plugins.modalities.blur.convolution import fast_lengths, threads_for, transfer_function

        data = channels_of(scene)
        psf = scene["psf"].values
        is_noisy_volume = psf.size == 1 and data.shape[1] > 1
        axes = (1, 2, 3) if len(psf) > 1 or is_noisy_volume else (2, 3)
        lengths = fast_lengths([data.shape[axis] + 2 * psf.shape[axis - 1] + _EXTRA_BORDER for axis in axes])
        padded = _bridged(data, axes, lengths)
        inside = tuple(map(slice, data.shape))
        with fft.set_workers(threads_for(padded.shape)):
            response = transfer_function(psf, lengths, tuple(size // 2 for size in psf.shape))
            spectrum = fft.rfftn(padded, axes=axes)
            gain = self.gain(response, spectrum, lengths)
            for _ in range(self.refills):
                padded = fft.irfftn(spectrum * gain * response, lengths, axes, overwrite_x=True)
                padded[inside] = data
                spectrum = fft.rfftn(padded, axes=axes)
            return fft.irfftn(spectrum * gain, lengths, axes, overwrite_x=True)[inside]


class InverseFilter(_Filter):
    """Divide by the blur's transfer function, where that is not too small."""

    name = "inverse_filter"
    cutoff: float = Field(0.1, gt=0, lt=1)
    """Frequencies that the blur weakens to less than this are dropped."""

    def gain(self, response: Array, spectrum: Array, lengths: list[int]) -> Array:
        return np.divide(1, response, out=np.zeros_like(response), where=np.abs(response) >= self.cutoff)


class Wiener(_Filter):
    """The Wiener filter for an image whose gradient is white."""

    name = "wiener"
    refills = _WIENER_REFILLS
    weight: PositiveFloat | Literal["auto"] = "auto"
    """The variance of the noise over that of the gradient. `auto` is by generalized cross-validation."""

    def gain(self, response: Array, spectrum: Array, lengths: list[int]) -> Array:
        cycles = np.ix_(*map(np.fft.fftfreq, lengths[:-1]), np.fft.rfftfreq(lengths[-1]))
        laplacian = reduce(np.add, [(4 * np.sin(np.pi * each) ** 2).astype(np.float32) for each in cycles])
        passed = np.abs(response) ** 2
        weight = _cross_validated(passed, laplacian, spectrum) if self.weight == "auto" else self.weight
        return response.conj() / (passed + weight * laplacian)


def _bridged(data: Array, axes: tuple[int, ...], lengths: list[int]) -> Array:
    """Padded to these lengths, by a ramp from the last values along each axis back to the first."""
    padded = data
    for axis, length in zip(axes, lengths, strict=True):
        bridge = np.linspace(padded.take(-1, axis), padded.take(0, axis), length - data.shape[axis], axis=axis)
        padded = np.concatenate([padded, bridge], axis, dtype=np.float32)
    return padded


def _cross_validated(passed: Array, laplacian: Array, spectrum: Array) -> float:
    """The weight with the best score of generalized cross-validation, on a sample of the frequencies."""
    sample = np.random.default_rng(0).choice(passed.size, min(passed.size, _MOST_SCORED), replace=False)
    power = np.mean(np.abs(spectrum.reshape(-1, passed.size)[:, sample]) ** 2, axis=0)
    passed = passed.flat[sample]
    laplacian = laplacian.flat[sample]

    def score(weight: float) -> float:
        unfitted = weight * laplacian / (passed + weight * laplacian)
        return np.mean(unfitted**2 * power) / np.mean(unfitted) ** 2

    return min(_TRIAL_WEIGHTS.tolist(), key=score)
