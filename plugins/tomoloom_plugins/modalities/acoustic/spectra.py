"""The operator from the sources' powers to the cross spectra of the pairs of microphones."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from tomoloom import Array, Operator

# Plain choices.
_MOST_TABULATED = 4096  # cells, whose matrix H' H takes 64 MiB
_SPARSE_SHARE = 0.25  # if fewer cells sound, only those are summed


def phasors(phases: Array, sizes: Array) -> Array:
    """sizes exp(i phases). From float32, this is many times quicker than the complex exponential."""
    out = np.empty(phases.shape, np.complex64)
    np.multiply(sizes, np.cos(phases), out=out.real)
    np.multiply(sizes, np.sin(phases), out=out.imag)
    return out


class CrossSpectra(Operator):
    """Its data are (line, pair). A source's power is spread evenly over the band's lines."""

    dtype = np.complex64

    def __init__(self, gains: Array) -> None:
        """`gains` are those of the paths, as (line, microphone, cell)."""
        lines, microphones, cells = gains.shape
        self.gains = gains
        self._conjugates = gains.conj()
        self._pairs = np.triu_indices(microphones, 1)
        self.image_shape = (cells,)
        self.data_shape = (lines, len(self._pairs[0]))

    def steered(self, data: Array) -> Array:
        """The sum over the pairs, with each cell's delays undone, as (line, cell)."""
        lines, microphones, _ = self.gains.shape
        upper = np.zeros((lines, microphones, microphones), self.dtype)
        upper[:, *self._pairs] = data
        return np.einsum("lmc,lmc->lc", self._conjugates, upper @ self.gains)

    def beams(self, cells: Any) -> Array:
        """These columns of the real part of H' H, which are the maps of lone sources."""
        lines = len(self.gains)
        of_all_pairs = sum(np.abs(self._conjugates[line].T @ self.gains[line][:, cells]) ** 2 for line in range(lines))
        powers = np.abs(self.gains[0]) ** 2
        of_own_powers = powers.T @ powers[:, cells]
        return (of_all_pairs / lines - of_own_powers) / (2 * lines)

    def normal(self, w: Any) -> Callable[[Array], Array]:
        """The faster form holds for real images, which powers are."""
        if np.ndim(w) or self.image_shape[0] > _MOST_TABULATED:
            return super().normal(w)
        return lambda image: w * (self._all_beams @ image)

    @cached_property
    def _all_beams(self) -> Array:
        return self.beams(slice(None))

    def _forward(self, image: Array) -> Array:
        is_sparse = np.count_nonzero(image) < _SPARSE_SHARE * image.size
        cells = np.flatnonzero(image) if is_sparse else slice(None)
        spectra = (self.gains[..., cells] * image[cells]) @ self._conjugates[..., cells].swapaxes(1, 2)
        return spectra[:, *self._pairs] / len(self.gains)

    def _adjoint(self, data: Array) -> Array:
        return self.steered(data).mean(axis=0)
