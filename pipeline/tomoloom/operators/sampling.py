"""Changes of sampling: between a grid's slices and a detector's rows, and between rays and pixels."""

from typing import NamedTuple

import numpy as np

from tomoloom.base.types import Array
from tomoloom.operators.geometry import ROUNDING, Geometry

_EXTRA_RAY_FROM = 0.4  # a plain choice: a pixel of 1.4 voxels takes two rays, one of 2.4 three, and so on


class _Cells(NamedTuple):
    """Evenly spaced rows or slices."""

    heights: Array
    size: float


def slices_to_rows(geometry: Geometry) -> Array | None:
    """The (row, slice) weights, or None where each row is its slice."""
    return _weights(target=_rows(geometry), source=_slices(geometry))


def rows_to_slices(geometry: Geometry) -> Array | None:
    """The (slice, row) weights, or None where each slice is its row."""
    return _weights(target=_slices(geometry), source=_rows(geometry))


def along(weights: Array | None, array: Array, axis: int, transpose: bool = False) -> Array:
    """Apply the weights of `slices_to_rows` or `rows_to_slices` along one axis."""
    if weights is None:
        return array
    from scipy.sparse import csr_array

    matrix = csr_array(weights.T if transpose else weights)
    axis_first = np.moveaxis(array, axis, 0)
    result = matrix @ axis_first.reshape(len(axis_first), -1)
    result = result.reshape(-1, *axis_first.shape[1:])
    return np.ascontiguousarray(np.moveaxis(result, 0, axis))


def rays_per_pixel(geometry: Geometry) -> tuple[int, int]:
    """The rows and the columns of rays that a pixel averages. Much finer voxels would slip between single rays."""
    pixel_height, pixel_width = geometry.pixel_at_axis_mm
    voxel_height = geometry.grid.voxel_mm[0]
    voxel_width = max(geometry.grid.voxel_mm[1:])

    def rays(voxels: float) -> int:
        return max(1, int(voxels + (1 - _EXTRA_RAY_FROM)))

    return rays(pixel_height / voxel_height), rays(pixel_width / voxel_width)


def mean_of_groups(data: Array, rows: int, columns: int) -> Array:
    """Pixels averaged in groups; what is left over at the far edges is dropped."""
    if rows == columns == 1:
        return data
    height = data.shape[-2] // rows * rows
    width = data.shape[-1] // columns * columns
    whole = data[..., :height, :width]

    row_sums = whole[..., ::rows, :].astype(np.float32)
    for row in range(1, rows):
        row_sums += whole[..., row::rows, :]
    sums = row_sums[..., ::columns]
    for column in range(1, columns):
        sums = sums + row_sums[..., column::columns]
    return sums / (rows * columns)


def _rows(geometry: Geometry) -> _Cells:
    pitch = geometry.v[0, 2]
    from_middle = np.arange(geometry.rows) - (geometry.rows - 1) / 2
    return _Cells(geometry.detector[0, 2] + from_middle * pitch, pitch)


def _slices(geometry: Geometry) -> _Cells:
    return _Cells(geometry.grid.axes[0], geometry.grid.voxel_mm[0])


def _weights(target: _Cells, source: _Cells) -> Array | None:
    """Linear interpolation or, from finer cells, their mean over each coarse one. Zero beyond the source."""
    # Lengths are in source cells.
    distance = np.abs(target.heights[:, None] - source.heights) / source.size
    target_size = max(target.size / source.size, 1)
    weights = np.clip((target_size + 1) / 2 - distance, 0, 1)

    is_beyond = distance.min(axis=1) > 0.5 + ROUNDING
    weights[is_beyond] = 0
    weights[weights < ROUNDING] = 0
    sums = weights.sum(axis=1, keepdims=True)
    np.divide(weights, sums, out=weights, where=sums > 0)

    is_identity = len(target.heights) == len(source.heights) and np.allclose(weights.diagonal(), 1)
    return None if is_identity else weights.astype(np.float32)
