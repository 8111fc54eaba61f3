"""Arrays on the GPU, which the `gpu` extra (CuPy) provides."""

from collections.abc import Callable
from importlib import import_module
from typing import Any

import numpy as np

from tomoloom.base.threads import in_parallel, spans
from tomoloom.base.types import Array

_BUFFER_VALUES = 2**22  # a plain choice; benchmarks/gpu.py times the transfers


def to_device(values: Array) -> Any:
    """A CuPy copy of a NumPy array."""
    result = import_module("cupy").empty(values.shape, values.dtype)
    source = values.reshape(-1)
    target = result.reshape(-1)

    def send(piece: slice, buffer: Array) -> None:
        buffer[:] = source[piece]
        target[piece].set(buffer)

    _through_buffers(send, target)
    return result


def to_host(values: Any) -> Array:
    """A NumPy copy of a CuPy array. A NumPy array is returned as it is."""
    if isinstance(values, np.ndarray):
        return values
    result = np.empty(values.shape, values.dtype)
    source = values.ravel()
    target = result.reshape(-1)

    def fetch(piece: slice, buffer: Array) -> None:
        target[piece] = source[piece].get(out=buffer)

    _through_buffers(fetch, source)
    return result


def _through_buffers(move: Callable[[slice, Array], None], values: Any) -> None:
    """Call `move` in threads for each piece of the GPU's `values`, with a page-locked buffer of the piece's size.

    A single thread that copies ordinary, pageable memory cannot keep the bus busy.
    """
    cupy = import_module("cupy")

    def move_piece(piece: slice) -> None:
        buffer = import_module("cupyx").empty_pinned(piece.stop - piece.start, values.dtype)
        with values.device, cupy.cuda.Stream.ptds as stream:
            move(piece, buffer)
            stream.synchronize()

    values.device.synchronize()
    in_parallel(move_piece, spans(values.size, _BUFFER_VALUES))
