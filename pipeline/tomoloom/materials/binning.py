"""The loop over voxels that makes an overview."""

import numpy as np

from tomoloom.base.jit import kernel
from tomoloom.base.types import Array

SUM, COUNT, BLANK, NOT_FINITE, CENTRAL_SUM, CENTRAL_COUNT = range(6)


@kernel
def add_to_cells(block: Array, skipped: int, factors: Array, blank: float, sums: Array) -> None:
    """`skipped` slices of the first layer of cells lie before the block. Blank voxels are only counted."""
    nz, _, nx = block.shape
    depth, height, width = factors
    totals = np.empty(nx, np.float32)
    counts = np.empty(nx, np.float32)
    blanks = np.empty(nx, np.float32)
    for z in range(nz):
        layer, within_layer = divmod(z + skipped, depth)
        for band in range(sums.shape[2]):
            rows = block[z, band * height : (band + 1) * height]
            totals[:] = 0
            counts[:] = 0
            blanks[:] = 0
            for row in rows:
                for x in range(nx):
                    is_blank = row[x] == blank
                    is_value = (abs(row[x]) < np.inf) & ~is_blank
                    totals[x] += row[x] if is_value else np.float32(0)
                    counts[x] += np.float32(is_value)
                    blanks[x] += np.float32(is_blank)
            for cell in range(sums.shape[3]):
                start = cell * width
                stop = min(start + width, nx)
                total = count = blank_count = 0.0
                for x in range(start, stop):
                    total += totals[x]
                    count += counts[x]
                    blank_count += blanks[x]
                sums[SUM, layer, band, cell] += total
                sums[COUNT, layer, band, cell] += count
                sums[BLANK, layer, band, cell] += blank_count
                sums[NOT_FINITE, layer, band, cell] += len(rows) * (stop - start) - count - blank_count
            if 0 <= within_layer - (depth - 1) // 2 < 2:
                _add_central(rows[(height - 1) // 2 :][:2], width, blank, sums[:, layer, band])


@kernel
def _add_central(rows: Array, width: int, blank: float, sums: Array) -> None:
    for row in rows:
        for cell in range(sums.shape[1]):
            start = cell * width + (width - 1) // 2
            for x in range(start, min(start + min(width, 2), len(row))):
                if abs(row[x]) < np.inf and row[x] != blank:
                    sums[CENTRAL_SUM, cell] += row[x]
                    sums[CENTRAL_COUNT, cell] += 1
