"""The cross spectra of a recording."""

from typing import Any

import numpy as np

from tomoloom import Array
from tomoloom_plugins.modalities.files import finite

# Plain choices.
_VALUES_AT_ONCE = 2**19
_LEAST_BLOCKS_AT_ONCE = 8


def cross_spectra(samples: Any, block: int, lines: Array) -> Array:
    """Welch's estimate, with Hann windows that overlap by half: (line, microphone, microphone), in squared units.

    Whole numbers count as shares of their full scale. Only the wanted lines are transformed, by one product: each
    half block meets both halves of the windowed waves, since it ends one block and begins the next.
    """
    hop = block // 2
    microphones = samples.shape[1]
    window = np.hanning(block)
    waves = window * np.exp(-2j * np.pi * np.outer(lines, np.arange(block)) / block)
    halves = np.concatenate([waves[:, :hop], waves[:, hop:]])
    basis = np.concatenate([halves.real, halves.imag]).astype(np.float32)

    blocks = len(samples) // hop - 1
    at_once = max(_VALUES_AT_ONCE // (hop * microphones), _LEAST_BLOCKS_AT_ONCE)
    total = np.zeros((len(lines), microphones, microphones), complex)
    for first in range(0, blocks, at_once):
        end = min(first + at_once, blocks)
        part = np.asarray(samples[first * hop : (end + 1) * hop], np.float32)
        real, imaginary = np.split(basis @ part.reshape(-1, hop, microphones), 2, axis=1)
        as_first_half, as_second_half = np.split(real + 1j * imaginary, 2, axis=1)
        spectra = np.ascontiguousarray((as_first_half[:-1] + as_second_half[1:]).transpose(1, 2, 0))
        total += spectra @ spectra.conj().swapaxes(1, 2)

    full_scale = 2.0 ** (8 * samples.dtype.itemsize - 1) if samples.dtype.kind in "iu" else 1
    return finite(total, complex_too=True) * 2 / (block * (window @ window) * blocks * full_scale**2)
