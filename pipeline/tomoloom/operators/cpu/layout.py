"""Arrays as the kernels want them: aligned to cache lines, with z (or the detector's rows) as the contiguous axis."""

from math import prod

import numpy as np

from tomoloom.base.allocator import recycled
from tomoloom.base.jit import kernel
from tomoloom.base.threads import in_parallel, shares
from tomoloom.base.types import FLOAT_BYTES, Array
from tomoloom.operators.cpu.simd import transpose_8x8

_CACHE_LINE_BYTES = 64
CACHE_LINE = _CACHE_LINE_BYTES // FLOAT_BYTES
"""The values in a cache line."""

COPY_NS = 1
"""Roughly the time of one pass over a value, for deciding whether threads are worth waking."""


def aligned_zeros(*shape: int) -> Array:
    """float32 zeros that start on a cache line."""
    return _aligned(np.zeros(prod(shape) + CACHE_LINE, np.float32), shape)


def aligned_recycled(*shape: int) -> Array:
    """The same without values, in memory that an earlier block may have used."""
    return _aligned(recycled([prod(shape) + CACHE_LINE]), shape)


def _aligned(raw: Array, shape: tuple[int, ...]) -> Array:
    size = prod(shape)
    bytes_to_next_line = -raw.ctypes.data % _CACHE_LINE_BYTES
    start = bytes_to_next_line // FLOAT_BYTES
    return raw[start : start + size].reshape(shape)


def odd(count: int) -> int:
    """`count`, or one more. Rows of an odd length spread over the cache, where even ones may compete for one set."""
    return count | 1


def swap_last_axes(source: Array, out: Array) -> None:
    """out[a, j, i] = source[a, i, j], for float32 views whose last axis is contiguous."""
    if 1 in source.shape[1:]:
        out[...] = source.swapaxes(1, 2)
    else:
        in_parallel(lambda part: _swap(source[part], out[part]), shares(len(out), nanoseconds=COPY_NS * out.size))


@kernel
def _swap(source: Array, out: Array) -> None:
    """Whole squares of 8 x 8 go through registers, and what is left at the edges goes one by one."""
    planes, height, width = source.shape
    plane_stride = source.strides[0] // FLOAT_BYTES
    row_stride = source.strides[1] // FLOAT_BYTES
    out_plane_stride = out.strides[0] // FLOAT_BYTES
    out_row_stride = out.strides[1] // FLOAT_BYTES
    whole_height = height // 8 * 8
    whole_width = width // 8 * 8

    # Rows that lie far apart may all compete for one set of the cache, so each is finished before the next begins.
    by_source_rows = row_stride > out_row_stride
    outer_stop = whole_height if by_source_rows else whole_width
    inner_stop = whole_width if by_source_rows else whole_height
    for plane in range(planes):
        for outer in range(0, outer_stop, 8):
            for inner in range(0, inner_stop, 8):
                i = outer if by_source_rows else inner
                j = inner if by_source_rows else outer
                start = plane * plane_stride + i * row_stride + j
                out_start = plane * out_plane_stride + j * out_row_stride + i
                transpose_8x8(source, start, row_stride, out, out_start, out_row_stride)
        for j in range(width):
            done = whole_height if j < whole_width else 0
            for i in range(done, height):
                out[plane, j, i] = source[plane, i, j]
