"""Parallel-beam reconstruction by the Fourier slice theorem.

Each view's spectrum is spread on an oversampled frequency grid with a Kaiser-Bessel kernel, and one inverse
FFT gives the slice. Two real slices travel as one complex slice, and a batch shares the kernel's weights.
"""

import numpy as np
from ducc0 import fft
from numba import uint64

from tomoloom.base.jit import inlined, kernel
from tomoloom.base.threads import in_parallel, shares, spans
from tomoloom.base.types import Array
from tomoloom.operators.cpu.footprint import footprint_of
from tomoloom.operators.cpu.layout import swap_last_axes
from tomoloom.operators.cpu.simd import Lanes, Width, aligned_zeros, load, store, times_i, width
from tomoloom.operators.ramp import Ramp

OVERSAMPLING = 1.5
_TAPS, _PHASES = 4, 2048
_BETA = np.pi * np.sqrt((_TAPS / OVERSAMPLING * (OVERSAMPLING - 0.5)) ** 2 - 0.8)
_BATCH, _VIEWS, _RING = 16, 16, 32


def reconstruct(ramp: Ramp, data: Array) -> Array:
    """(view, z, column) to (z, y, x)."""
    footprint = footprint_of(ramp.padded_geometry)
    ny, nx = footprint.ny, footprint.nx
    cells_y, cells_x = (
        2 * fft.good_size(int(OVERSAMPLING * count / 2) + (count < 64) * _TAPS, False) for count in (ny, nx)
    )
    per_x, per_y, _, offset = footprint.matrices[:, 1].T
    lines = np.c_[per_y * cells_y, per_x * cells_x, offset + per_y * (ny // 2) + per_x * (nx // 2)] / ramp.length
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
    fills_lanes = len(image) >= _BATCH or len(image) == _BATCH // 2
    in_parallel(reconstruct_batch, spans(len(image), _BATCH) if fills_lanes else halves)
    return image


def _transform(pairs: Array, axis: int, forward: bool) -> None:
    values = pairs.view(np.complex64)
    fft.c2c(values, axes=(axis,), forward=forward, out=values)


def _kernel_taps() -> Array:
    """(position over two cells, tap). Signs alternate from cell to cell, which centers the image."""
    distance = np.arange(_TAPS) + 1 - _TAPS / 2 - np.arange(_PHASES)[:, None] / _PHASES
    taps = np.i0(_BETA * np.sqrt(1 - (2 * distance / _TAPS) ** 2)) * (-1.0) ** np.arange(_TAPS)
    taps[0, -1] = 0  # its mirror image has no tap, and a lopsided kernel would mix the paired slices
    return np.r_[taps, -taps].astype(np.float32)


def _correction(count: int, cells: int) -> Array:
    """One over the kernel's Fourier transform at each voxel."""
    root = np.sqrt(_BETA**2 - (np.pi * _TAPS * (np.arange(count) - count // 2) / cells) ** 2)
    return (root / np.sinh(root) / _TAPS).astype(np.float32)


@kernel
def _spread(
    spectra: Array, lines: Array, response: Array, taps: Array, cells: Array, cells_x: int, lanes: Width
) -> None:
    views, length, _ = spectra.shape
    # Ring by ring, so that neighboring views find their cells still in the cache.
    for ring in range(1 - length // 2, length // 2, _RING):
        for view in range(views):
            per_y, per_x, shift = lines[view, 0], lines[view, 1], lines[view, 2]
            top = int(min(length / 2 - 1, len(cells) / 2 / (abs(per_y) + 1e-9), cells_x / 2 / (abs(per_x) + 1e-9)))
            first, end = max(ring, -top), min(ring + _RING, top + 1)
            phase, turn = np.exp(2j * np.pi * shift * first), np.exp(2j * np.pi * shift)
            for m in range(first, end):
                index = uint64(m + length if m < 0 else m)
                value = load(spectra, (view * length + np.int64(index)) * len(lanes), lanes)
                value = value * (response[index] * phase.real) + times_i(value) * (response[index] * phase.imag)
                _add_sample(cells, cells_x, m * per_y, m * per_x, value, taps, lanes)
                phase *= turn


@inlined
def _add_sample(cells: Array, cells_x: int, y: float, x: float, value: Lanes, taps: Array, lanes: Width) -> None:
    cells_y, row_length, _ = cells.shape
    fine_y, fine_x = (
        int((y + cells_y + 1 - _TAPS / 2) * _PHASES + 0.5),
        int((x + cells_x + 1 - _TAPS / 2) * _PHASES + 0.5),
    )
    top, left = fine_y // _PHASES, fine_x // _PHASES
    down, across = uint64(fine_y & 2 * _PHASES - 1), uint64(fine_x & 2 * _PHASES - 1)
    for j in range(_TAPS):
        row = (top + j - cells_y if top + j >= cells_y else top + j) * row_length
        scaled = value * taps[down, j]
        for i in range(_TAPS):
            at = (row + (left + i - cells_x if left + i >= cells_x else left + i)) * len(lanes)
            store(cells, at, load(cells, at, lanes) + scaled * taps[across, i])
