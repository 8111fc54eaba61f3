"""Parallel-beam reconstruction by the Fourier slice theorem.

Each view's spectrum is spread on an oversampled frequency grid with a Kaiser-Bessel kernel, and one inverse
FFT gives the slice. Two real slices travel as one complex slice, and a batch shares the kernel's weights.
"""

import numpy as np
from ducc0 import fft

from tomoloom.operators.base import Array
from tomoloom.operators.cpu.footprint import footprint_of
from tomoloom.operators.cpu.layout import swap_last_axes
from tomoloom.operators.cpu.simd import Width, aligned_zeros, load, store, times_i, width
from tomoloom.operators.jit import kernel
from tomoloom.operators.ramp import Ramp
from tomoloom.operators.threads import in_parallel, shares, spans

OVERSAMPLING = 1.5
_TAPS, _PHASES = 4, 2048
_BETA = np.pi * np.sqrt((_TAPS / OVERSAMPLING * (OVERSAMPLING - 0.5)) ** 2 - 0.8)
_BATCH, _VIEWS = 16, 4


def reconstruct(ramp: Ramp, data: Array) -> Array:
    """(view, z, column) to (z, y, x)."""
    footprint = footprint_of(ramp.padded_geometry)
    ny, nx = footprint.ny, footprint.nx
    cells_y, cells_x = (
        2 * fft.good_size(int(OVERSAMPLING * count / 2) + (count < 64) * _TAPS, False) for count in (ny, nx)
    )
    per_x, per_y, _, offset = footprint.matrices[:, 1].T
    lines = (
        np.c_[per_y * cells_y, per_x * cells_x, offset + per_y * (ny // 2) + per_x * (nx // 2)] / ramp.length
    )
    # Linear interpolation's response, so that this picture matches the back-projected one.
    response = ramp.response * np.sinc(np.fft.fftfreq(ramp.length)) ** 2 / ramp.length
    taps, correction = _kernel_taps(), np.outer(_correction(ny, cells_y), _correction(nx, cells_x))
    image = np.empty((data.shape[1], ny, nx), np.float32)

    def reconstruct_batch(slices: slice) -> None:
        count = slices.stop - slices.start
        lanes = 2 if count <= 2 else 8 if count <= 8 else _BATCH
        cells = aligned_zeros(cells_y, cells_x | 1, lanes)  # an odd row length spreads rows over the cache
        spectra = aligned_zeros(_VIEWS, ramp.length, lanes)
        for views in spans(len(data), _VIEWS):
            rows = spectra[: views.stop - views.start]
            rows[:, :, count:] = 0
            swap_last_axes(ramp.padded(data[views, slices], views), rows[:, :, :count])
            _transform(rows, axis=1, forward=True)
            _spread(rows, lines[views], response, taps, cells, cells_x, width(lanes))
        top, left = cells_y // 2 - ny // 2, cells_x // 2 - nx // 2
        _transform(cells[:, :cells_x], axis=1, forward=False)
        _transform(cells[:, left : left + nx], axis=0, forward=False)
        swap_last_axes(cells[top : top + ny, left : left + nx, :count], image[slices].swapaxes(0, 1))
        image[slices] *= correction

    halves = [slice(2 * part.start, min(2 * part.stop, len(image))) for part in shares(-(-len(image) // 2))]
    in_parallel(reconstruct_batch, spans(len(image), _BATCH) if len(image) >= _BATCH else halves)
    return image


def _transform(pairs: Array, axis: int, forward: bool) -> None:
    values = pairs.view(np.complex64)
    fft.c2c(values, axes=(axis,), forward=forward, out=values)


def _kernel_taps() -> Array:
    """(parity of the first cell, phase, tap). Signs alternate from cell to cell, which centers the image."""
    distance = np.arange(_TAPS) + 1 - _TAPS / 2 - (np.arange(_PHASES)[:, None] + 0.5) / _PHASES
    taps = np.i0(_BETA * np.sqrt(1 - (2 * distance / _TAPS) ** 2)) * (-1.0) ** np.arange(_TAPS)
    return np.array([taps, -taps], np.float32)


def _correction(count: int, cells: int) -> Array:
    """One over the kernel's Fourier transform at each voxel."""
    root = np.sqrt(_BETA**2 - (np.pi * _TAPS * (np.arange(count) - count // 2) / cells) ** 2)
    return (root / np.sinh(root) / _TAPS).astype(np.float32)


@kernel
def _spread(
    spectra: Array, lines: Array, response: Array, taps: Array, cells: Array, cells_x: int, lanes: Width
) -> None:
    views, length, _ = spectra.shape
    cells_y, row_length, _ = cells.shape
    for view in range(views):
        per_y, per_x, shift = lines[view, 0], lines[view, 1], lines[view, 2]
        top = int(min(length / 2 - 1, cells_y / 2 / (abs(per_y) + 1e-9), cells_x / 2 / (abs(per_x) + 1e-9)))
        phase, turn = np.exp(-2j * np.pi * shift * top), np.exp(2j * np.pi * shift)
        for m in range(-top, top + 1):
            index = m + length if m < 0 else m
            value = load(spectra, (view * length + index) * len(lanes), lanes)
            value = value * (response[index] * phase.real) + times_i(value) * (response[index] * phase.imag)
            phase *= turn
            y, phase_y = divmod(int((m * per_y + cells_y + 1 - _TAPS / 2) * _PHASES), _PHASES)
            x, phase_x = divmod(int((m * per_x + cells_x + 1 - _TAPS / 2) * _PHASES), _PHASES)
            for j in range(_TAPS):
                row = (y + j - cells_y if y + j >= cells_y else y + j) * row_length
                scaled = value * taps[y & 1, phase_y, j]
                for i in range(_TAPS):
                    at = (row + (x + i - cells_x if x + i >= cells_x else x + i)) * len(lanes)
                    store(cells, at, load(cells, at, lanes) + scaled * taps[x & 1, phase_x, i])
