"""The classical ways to undo a blur."""

from functools import reduce
from typing import Any, ClassVar, Literal

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt

from tomoloom import Array, Scene
from tomoloom_plugins.modalities.blur.model import Blur, channels_of
from tomoloom_plugins.modalities.stages import Method

_MOST_SCORED = 2**16  # frequencies


class _Filter(Method):
    suits = Blur
    refills: ClassVar[int] = 0

    def gain(self, response: Array, waves: Array, lengths: list[int]) -> Array:
        """From the real FFTs, of these lengths, of the blur and of the data."""
        raise NotImplementedError

    def estimate(self, model: Blur, scene: Scene) -> Array:
        """A filter takes the picture as periodic. So it gets a border, which is refilled with what it predicts."""
        from scipy import fft

        from tomoloom_plugins.modalities.blur.convolution import fast_lengths, response, workers_for

        data, psf = channels_of(scene), scene["psf"].values
        axes = (1, 2, 3) if len(psf) > 1 or (psf.size == 1 and data.shape[1] > 1) else (2, 3)
        lengths = fast_lengths([data.shape[axis] + 2 * psf.shape[axis - 1] + 8 for axis in axes])
        padded, inside = data, tuple(map(slice, data.shape))
        for axis, length in zip(axes, lengths, strict=True):
            bridge = np.linspace(padded.take(-1, axis), padded.take(0, axis), length - data.shape[axis], axis=axis)
            padded = np.concatenate([padded, bridge], axis, dtype=np.float32)
        with fft.set_workers(workers_for(padded.shape)):
            blur, waves = response(psf, lengths, tuple(size // 2 for size in psf.shape)), fft.rfftn(padded, axes=axes)
            gain = self.gain(blur, waves, lengths)
            for _ in range(self.refills):
                padded = fft.irfftn(waves * gain * blur, lengths, axes, overwrite_x=True)
                padded[inside] = data
                waves = fft.rfftn(padded, axes=axes)
            return fft.irfftn(waves * gain, lengths, axes, overwrite_x=True)[inside]


class InverseFilter(_Filter):
    """Divide by the blur's transfer function, where that is not too small."""

    name = "inverse_filter"
    cutoff: float = Field(0.1, gt=0, lt=1)
    """Frequencies that the blur weakens to less than this are dropped."""

    def gain(self, response: Array, waves: Array, lengths: list[int]) -> Array:
        return np.divide(1, response, out=np.zeros_like(response), where=np.abs(response) >= self.cutoff)


class Wiener(_Filter):
    """The Wiener filter for an image whose gradient is white."""

    name = "wiener"
    refills = 12
    weight: PositiveFloat | Literal["auto"] = "auto"
    """The variance of the noise over that of the gradient. `auto` is by generalized cross-validation."""

    def gain(self, response: Array, waves: Array, lengths: list[int]) -> Array:
        cycles = np.ix_(*map(np.fft.fftfreq, lengths[:-1]), np.fft.rfftfreq(lengths[-1]))
        roughness = reduce(np.add, (np.float32(4 * np.sin(np.pi * each) ** 2) for each in cycles))
        passed = np.abs(response) ** 2
        some = np.random.default_rng(0).choice(passed.size, min(passed.size, _MOST_SCORED), replace=False)
        power = np.mean(np.abs(waves.reshape(-1, passed.size)[:, some]) ** 2, axis=0)
        some_passed, some_roughness = passed.flat[some], roughness.flat[some]

        def score(weight: float) -> float:
            left = weight * some_roughness / (some_passed + weight * some_roughness)
            return np.mean(left**2 * power) / np.mean(left) ** 2

        weight = min(np.geomspace(1e-5, 100, 29).tolist(), key=score) if self.weight == "auto" else self.weight
        return response.conj() / (passed + weight * roughness)


class RichardsonLucy(Method):
    """Expectation maximization for a blurred picture of photon counts. Negative data count as zero."""

    name = "richardson_lucy"
    suits = Blur
    iterations: PositiveInt = 30
    """More are sharper and noisier. `mlem` is the same method, and chooses their number."""

    def estimate(self, model: Blur, scene: Scene) -> Array:
        H: Any = model.operator(scene)
        data = channels_of(scene)
        g, seen = H.padded(np.maximum(data, 0)), H.padded(H.adjoint(np.ones_like(data)))
        share = np.divide(1, seen, out=np.zeros_like(seen), where=seen > 1e-4)
        f, work, floor = np.full_like(g, g.mean()), np.empty_like(g), np.full_like(g, 1e-6 * g.max() + 1e-30)
        for _ in range(self.iterations):
            np.maximum(H.circular(f, work), floor, out=work)
            f *= H.circular(np.divide(g, work, out=work), work, is_adjoint=True)
            f *= share
        return model.unknowns(scene).crop(f)
