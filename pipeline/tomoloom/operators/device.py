"""Arrays on the GPU, which the `gpu` extra (CuPy) provides."""

from collections.abc import Callable
from importlib import import_module
from importlib.util import find_spec
from math import prod
from typing import Any

import numpy as np

from tomoloom.operators.base import Array
from tomoloom.operators.geometry import Geometry
from tomoloom.operators.threads import in_parallel, spans

_PIECE = 2**22


def has_room(geometry: Geometry, volumes: int, scans: int) -> bool:
    """Whether the GPU can hold so many copies of the image and of the data. If not, ASTRA divides the work itself."""
    if not find_spec("cupy"):
        return False
    _, total = import_module("cupy").cuda.Device().mem_info
    return 4 * (volumes * prod(geometry.grid.shape) + scans * prod(geometry.shape)) < 0.9 * total


def to_device(values: Array) -> Any:
    result = import_module("cupy").empty(values.shape, values.dtype)
    source, target = values.reshape(-1), result.reshape(-1)

    def send(piece: slice, buffer: Array) -> None:
        buffer[:] = source[piece]
        target[piece].set(buffer)

    _through_buffers(send, target)
    return result


def to_host(values: Any) -> Array:
    if isinstance(values, np.ndarray):
        return values
    result = np.empty(values.shape, values.dtype)
    source, target = values.ravel(), result.reshape(-1)

    def fetch(piece: slice, buffer: Array) -> None:
        target[piece] = source[piece].get(out=buffer)

    _through_buffers(fetch, source)
    return result


def _through_buffers(move: Callable[[slice, Array], None], values: Any) -> None:
    """Small page-locked buffers, filled by several threads: one thread copying pageable memory starves the bus."""
    cupy = import_module("cupy")

    def move_piece(piece: slice) -> None:
        buffer = import_module("cupyx").empty_pinned(piece.stop - piece.start, values.dtype)
        with values.device, cupy.cuda.Stream.ptds as stream:
            move(piece, buffer)
            stream.synchronize()

    values.device.synchronize()
    in_parallel(move_piece, spans(values.size, _PIECE))
