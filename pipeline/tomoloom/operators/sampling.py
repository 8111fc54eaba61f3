"""Changes of sampling: between a grid's slices and a detector's rows, and from rays to pixels."""

import numpy as np

from tomoloom.base.types import Array
from tomoloom.operators.geometry import Geometry


def slices_to_rows(geometry: Geometry) -> Array | None:
    """The (row, slice) weights, or None where each row is its slice."""
    rows, slices = _heights(geometry)
    return _weights(rows, slices)


def rows_to_slices(geometry: Geometry) -> Array | None:
    """The (slice, row) weights, or None where each slice is its row."""
    rows, slices = _heights(geometry)
    return _weights(slices, rows)


def along(weights: Array | None, array: Array, axis: int, transpose: bool = False) -> Array:
    """Apply such weights along one axis."""
    if weights is None:
        return array
    from scipy.sparse import csr_array

    first = np.moveaxis(array, axis, 0)
    result = csr_array(weights.T if transpose else weights) @ first.reshape(len(first), -1)
    return np.ascontiguousarray(np.moveaxis(result.reshape(-1, *first.shape[1:]), 0, axis))


def mean_of_groups(data: Array, rows: int, columns: int) -> Array:
    """Pixels averaged in groups; what is left over at the far edges is dropped."""
    if rows == columns == 1:
        return data
    whole = data[..., : data.shape[-2] // rows * rows, : data.shape[-1] // columns * columns]
    total = whole[..., ::rows, :].astype(np.float32)
    for i in range(1, rows):
        total += whole[..., i::rows, :]
    return sum((total[..., j::columns] for j in range(1, columns)), total[..., ::columns]) / (rows * columns)


def _heights(geometry: Geometry) -> tuple[tuple[Array, float], tuple[Array, float]]:
    pitch = geometry.v[0, 2]
    rows = geometry.detector[0, 2] + (np.arange(geometry.rows) - (geometry.rows - 1) / 2) * pitch
    return (rows, pitch), (geometry.grid.axes[0], geometry.grid.voxel_mm[0])


def _weights(target: tuple[Array, float], source: tuple[Array, float]) -> Array | None:
    """Linear interpolation or, from finer cells, their mean over each coarse one. Zero beyond the source."""
    (to, to_size), (at, size) = target, source
    distance = np.abs(to[:, None] - at) / size
    weights = np.clip((max(to_size / size, 1) + 1) / 2 - distance, 0, 1)
    weights[(weights < 1e-6) | (distance.min(axis=1, keepdims=True) > 0.5 + 1e-6)] = 0
    weights /= np.maximum(weights.sum(axis=1, keepdims=True), 1e-9)
    if len(to) == len(at) and np.allclose(weights.diagonal(), 1):
        return None
    return weights.astype(np.float32)
