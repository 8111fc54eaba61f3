"""Parallel-beam reconstruction by the Fourier slice theorem.

Each view's spectrum is spread on an oversampled frequency grid with a Kaiser-Bessel kernel, and one inverse
FFT gives the slice. Two real slices travel as one complex slice, and a batch shares the kernel's weights.
"""

from collections.abc import Callable

import numpy as np
from ducc0 import fft
from numba import uint64

from tomoloom.base.allocator import recycled
from tomoloom.base.arithmetic import ceil_div
from tomoloom.base.jit import inlined, kernel
from tomoloom.base.threads import in_parallel, shares, spans
from tomoloom.base.types import Array
from tomoloom.operators.cpu.footprint import COLUMN, footprint_of
from tomoloom.operators.cpu.fourier import transform
from tomoloom.operators.cpu.layout import aligned_recycled, aligned_zeros, odd, swap_last_axes
from tomoloom.operators.cpu.simd import Lanes, Width, accumulate, load, prefetch, times_i, width
from tomoloom.operators.cpu.sizes import GRIDDING_BATCH, GRIDDING_OVERSAMPLING
from tomoloom.operators.ramp import Ramp

# Plain choices, with which this picture agrees with the back-projected one as docs/stages.md states.
_TAPS = 4  # the kernel's width, in cells
_PHASES = 2048  # the positions within a cell at which the kernel is tabulated
_SMALL_IMAGE = 64  # along a side of fewer voxels, the grid gets more cells than the oversampling asks for

# The kernel's shape, from Beatty, Nishimura and Pauly (2005).
_BETA = np.pi * np.sqrt((_TAPS / GRIDDING_OVERSAMPLING * (GRIDDING_OVERSAMPLING - 0.5)) ** 2 - 0.8)

# These sizes are chosen for speed, which benchmarks/whole_runs.py measures.
_WIDTHS = (2, GRIDDING_BATCH // 2, GRIDDING_BATCH)  # each is compiled when first needed
_VIEWS_PER_PASS = 32
_ROWS_PER_PASS = 4  # of a whole batch
_RING_FREQUENCIES = 32


def reconstruct(ramp: Ramp, read: Callable[[slice], Array]) -> Array:
    """The (z, y, x) image, from a function that gives some views as (view, z, column)."""
    footprint = footprint_of(ramp.padded_geometry)
    ny = footprint.ny
    nx = footprint.nx
    cells_y = _cell_count(ny)
    cells_x = _cell_count(nx)

    # A view's spectrum lies on a spoke of the grid. From one frequency to the next it moves by so many cells along y
    # and x, and its phase turns so far to put the middle voxel at the origin.
    per_x, per_y, _, offset = footprint.matrices[:, COLUMN].T
    middle_column = offset + per_y * (ny // 2) + per_x * (nx // 2)
    spokes = np.c_[per_y * cells_y, per_x * cells_x, middle_column] / ramp.length

    # With linear interpolation's response, this picture matches the back-projected one.
    response = ramp.response * np.sinc(np.fft.fftfreq(ramp.length)) ** 2 / ramp.length
    frequencies = np.arange(ramp.length) - ramp.length // 2
    response = response[frequencies]
    taps = _kernel_taps()
    along_y = _way_back(ny, cells_y)
    along_x = _way_back(nx, cells_x)
    image = recycled(ramp.geometry.grid.shape)
    batches = _batches(len(image))
    # A single batch takes its views as they come, while they are still in the cache.
    views_of = read if len(batches) == 1 else read(slice(None)).__getitem__

    def reconstruct_batch(slices: slice) -> None:
        nz = slices.stop - slices.start
        lanes = min(lanes for lanes in _WIDTHS if lanes >= nz)
        cells = aligned_recycled(cells_y, odd(cells_x), lanes)
        cells[:] = 0
        buffer = aligned_zeros(_VIEWS_PER_PASS, ramp.length, lanes)
        for views in spans(len(spokes), _VIEWS_PER_PASS):
            data = views_of(views)[:, slices]
            spectra = buffer[: len(data)]
            spectra[:, :, nz:] = 0
            swap_last_axes(ramp.padded(data, views), spectra[:, :, :nz])
            transform(spectra, spectra, frequencies, response)
            _spread(spectra, spokes[views], taps, cells, cells_x, width(lanes))
        columns = cells[:, :cells_x].swapaxes(0, 1)
        transform(columns, columns[:, :ny], *along_y)
        for rows in spans(ny, _ROWS_PER_PASS * GRIDDING_BATCH // lanes):
            band = cells[rows]
            transform(band[:, :cells_x], band[:, :nx], *along_x)
            swap_last_axes(band[:, :nx, :nz], image[slices, rows].swapaxes(0, 1))

    in_parallel(reconstruct_batch, batches)
    return image


def _cell_count(voxels: int) -> int:
    """The frequency grid's size along one axis: even, and quick to transform."""
    half = int(GRIDDING_OVERSAMPLING * voxels / 2)
    if voxels < _SMALL_IMAGE:
        half += _TAPS
    return 2 * fft.good_size(half, True)  # with no prime factor over 5


def _batches(nz: int) -> list[slice]:
    """Slices that fill a wide vector stay together. Otherwise the threads share them, in pairs."""
    if nz >= GRIDDING_BATCH or nz == GRIDDING_BATCH // 2:
        return spans(nz, GRIDDING_BATCH)
    return [slice(2 * pairs.start, min(2 * pairs.stop, nz)) for pairs in shares(ceil_div(nz, 2))]


def _kernel_taps() -> Array:
    """(position within a cell, tap) weights."""
    phase = np.arange(_PHASES)[:, None] / _PHASES
    distance = np.arange(_TAPS) + 1 - _TAPS / 2 - phase
    taps = np.i0(_BETA * np.sqrt(1 - (2 * distance / _TAPS) ** 2))
    taps[0, -1] = 0  # its mirror image has no tap, and a lopsided kernel would mix the paired slices
    return taps.astype(np.float32)


def _way_back(voxels: int, cells: int) -> tuple[Array, Array]:
    """For each voxel along an axis, its frequency in the grid's FFT, and one over the kernel's transform there."""
    from_middle = np.arange(voxels) - voxels // 2
    root = np.sqrt(_BETA**2 - (np.pi * _TAPS * from_middle / cells) ** 2)
    return -from_middle, root / np.sinh(root) / _TAPS


@kernel
def _spread(spectra: Array, spokes: Array, taps: Array, cells: Array, cells_x: int, lanes: Width) -> None:
    """Add (view, frequency, z) spectra along their spokes to the (y, x, z) cells. Frequency 0 is in the middle."""
    views, length, _ = spectra.shape
    highest = np.empty(views, np.int64)
    phases = np.empty(views, np.complex128)
    phase_steps = np.empty(views, np.complex128)
    for view in range(views):
        leaves_grid_in_y = len(cells) / 2 / (abs(spokes[view, 0]) + 1e-9)  # a spoke may run along an axis
        leaves_grid_in_x = cells_x / 2 / (abs(spokes[view, 1]) + 1e-9)
        highest[view] = int(min(length / 2 - 1, leaves_grid_in_y, leaves_grid_in_x))
        phases[view] = np.exp(-2j * np.pi * spokes[view, 2] * highest[view])
        phase_steps[view] = np.exp(2j * np.pi * spokes[view, 2])

    # Ring by ring, so that neighboring views find their cells still in the cache.
    for ring in range(1 - length // 2, length // 2, _RING_FREQUENCIES):
        for view in range(views):
            per_y = spokes[view, 0]
            per_x = spokes[view, 1]
            phase = phases[view]
            phase_step = phase_steps[view]
            for frequency in range(max(ring, -highest[view]), min(ring + _RING_FREQUENCIES, highest[view] + 1)):
                at = (view * length + length // 2 + frequency) * len(lanes)
                value = load(spectra, at, lanes)
                value = value * phase.real + times_i(value) * phase.imag
                _add_sample(cells, cells_x, frequency * per_y, frequency * per_x, value, taps, lanes)
                phase *= phase_step
                in_next_ring = frequency + _RING_FREQUENCIES
                prefetch(spectra, at + _RING_FREQUENCIES * len(lanes))
                _prefetch_cells(cells, cells_x, in_next_ring * per_y, in_next_ring * per_x, lanes)
            phases[view] = phase


@inlined
def _add_sample(cells: Array, cells_x: int, y: float, x: float, value: Lanes, taps: Array, lanes: Width) -> None:
    """Spread one value over the cells around (y, x). The grid wraps around."""
    cells_y, row_length, _ = cells.shape
    top, phase_y = _first_cell(y, cells_y)
    left, phase_x = _first_cell(x, cells_x)
    for j in range(_TAPS):
        row = _wrapped(top + j, cells_y) * row_length
        row_value = value * taps[phase_y, j]
        for i in range(_TAPS):
            cell = row + _wrapped(left + i, cells_x)
            accumulate(cells, cell * len(lanes), row_value * taps[phase_x, i])


@inlined
def _prefetch_cells(cells: Array, cells_x: int, y: float, x: float, lanes: Width) -> None:
    """The four nearest to (y, x). Neighboring samples bring the rest."""
    cells_y, row_length, _ = cells.shape
    top, _ = _first_cell(y, cells_y)
    left, _ = _first_cell(x, cells_x)
    for j in range(_TAPS // 2 - 1, _TAPS // 2 + 1):
        row = _wrapped(top + j, cells_y) * row_length
        for i in range(_TAPS // 2 - 1, _TAPS // 2 + 1):
            prefetch(cells, (row + _wrapped(left + i, cells_x)) * len(lanes))


@inlined
def _first_cell(position: float, cells: int) -> tuple[int, int]:
    """The first cell under the kernel, one period on so that it is not negative, and its row of `_kernel_taps`."""
    in_phases = int((position + cells + 1 - _TAPS / 2) * _PHASES + 0.5)
    return in_phases // _PHASES, uint64(in_phases & (_PHASES - 1))


@inlined
def _wrapped(cell: int, cells: int) -> int:
    """cell % cells, without a division."""
    return cell - cells if cell >= cells else cell
