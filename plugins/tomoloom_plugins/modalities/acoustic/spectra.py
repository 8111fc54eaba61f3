from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from tomoloom import Array, Operator

_MOST_TABULATED = 4096  # cells


def phasors(phases: Array, sizes: Array) -> Array:
    """sizes exp(i phases), from float32, which is many times quicker than the complex exponential."""
    out = np.empty(phases.shape, np.complex64)
    np.multiply(sizes, np.cos(phases), out=out.real)
    np.multiply(sizes, np.sin(phases), out=out.imag)
    return out


class CrossSpectra(Operator):
    """A source's power is spread evenly over the band's lines."""

    dtype = np.complex64

    def __init__(self, gains: Array) -> None:
        lines, microphones, count = gains.shape
        self.gains, self._conjugates, self._pairs = gains, gains.conj(), np.triu_indices(microphones, 1)
        self.image_shape, self.data_shape = (count,), (lines, len(self._pairs[0]))

    def _forward(self, image: Array) -> Array:
        loud = np.flatnonzero(image) if 4 * np.count_nonzero(image) < image.size else slice(None)
        spectra = (self.gains[..., loud] * image[loud]) @ self._conjugates[..., loud].swapaxes(1, 2)
        return spectra[:, *self._pairs] / len(self.gains)

    def _adjoint(self, data: Array) -> Array:
        return self.steered(data).mean(axis=0)

    def steered(self, data: Array) -> Array:
        """The sum over the pairs, with each cell's delays undone: (line, cell)."""
        upper = np.zeros((*self.gains.shape[:2], self.gains.shape[1]), self.dtype)
        upper[:, *self._pairs] = data
        return np.einsum("lmc,lmc->lc", self._conjugates, upper @ self.gains)

    def beams(self, cells: Any) -> Array:
        """These columns of the real part of H' H: the maps of lone sources."""
        powers = np.abs(self.gains[0]) ** 2
        crossed = sum(
            np.abs(back.T @ line[:, cells]) ** 2 for back, line in zip(self._conjugates, self.gains, strict=True)
        )
        return (crossed / len(self.gains) - powers.T @ powers[:, cells]) / (2 * len(self.gains))

    def normal(self, w: Any) -> Callable[[Array], Array]:
        """For powers, which are real."""
        if np.ndim(w) or self.image_shape[0] > _MOST_TABULATED:
            return super().normal(w)
        return lambda image: w * (self._all_beams @ image)

    @cached_property
    def _all_beams(self) -> Array:
        return self.beams(slice(None))
