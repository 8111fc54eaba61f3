"""Moves z (or the detector's rows) to the contiguous axis, where the kernels want it, and back."""

from tomoloom.base.jit import kernel
from tomoloom.base.threads import in_parallel, shares
from tomoloom.base.types import Array
from tomoloom.operators.cpu.simd import transpose_8x8


def swap_last_axes(source: Array, out: Array) -> None:
    """out[a, j, i] = source[a, i, j], for float32 views whose last axis is contiguous."""
    if 1 in source.shape[1:]:
        out[...] = source.swapaxes(1, 2)
    else:
        in_parallel(lambda part: _swap(source[part], out[part]), shares(len(out), nanoseconds=out.size))


@kernel
def _swap(source: Array, out: Array) -> None:
    count, height, width = source.shape
    plane, row = source.strides[0] // 4, source.strides[1] // 4
    out_plane, out_row = out.strides[0] // 4, out.strides[1] // 4
    whole_height, whole_width = height // 8 * 8, width // 8 * 8
    # Rows that lie far apart may all compete for one set of the cache, so each is finished before the next begins.
    far, near = (whole_height, whole_width) if row > out_row else (whole_width, whole_height)
    for a in range(count):
        for outer in range(0, far, 8):
            for inner in range(0, near, 8):
                i, j = (outer, inner) if row > out_row else (inner, outer)
                transpose_8x8(source, a * plane + i * row + j, row, out, a * out_plane + j * out_row + i, out_row)
        for j in range(width):
            for i in range(whole_height if j < whole_width else 0, height):
                out[a, j, i] = source[a, i, j]
