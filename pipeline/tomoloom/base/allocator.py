"""What becomes of freed memory: it is kept for later arrays, or returned to the system."""

import platform
import threading
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from ctypes import CDLL
from math import prod

import numpy as np
from numpy.typing import DTypeLike

from tomoloom.base.types import Array

_GLIBC = CDLL(None) if platform.libc_ver()[0] == "glibc" else None

# The numbers of mallopt's parameters, from malloc.h.
_M_TRIM_THRESHOLD = -1
_M_MMAP_THRESHOLD = -3

# The largest values that glibc gives these two thresholds by itself; see mallopt(3).
_MMAP_THRESHOLD_BYTES = 2**25
_TRIM_THRESHOLD_BYTES = 2 * _MMAP_THRESHOLD_BYTES


def release_freed_memory() -> None:
    """Return freed memory to the system. glibc keeps some for each thread, where other threads cannot use it."""
    if _GLIBC:
        _GLIBC.malloc_trim(0)


def reuse_freed_memory() -> None:
    """Keep freed memory for later arrays. Under Dask's own setting, every temporary array is paged in anew."""
    if _GLIBC:
        _GLIBC.mallopt(_M_MMAP_THRESHOLD, _MMAP_THRESHOLD_BYTES)
        _GLIBC.mallopt(_M_TRIM_THRESHOLD, _TRIM_THRESHOLD_BYTES)


class _Recycler:
    """glibc returns every large array to the system, and paging in the next can take longer than computing it."""

    def __init__(self) -> None:
        self._spare: list[Array] = []
        self._users = 0
        self._lock = threading.RLock()  # a collection of garbage may give a buffer back while it is held

    @contextmanager
    def active(self) -> Iterator[None]:
        """Within it, the memory of a large `recycled` array serves the next of the same size."""
        with self._lock:
            self._users += 1
        try:
            yield
        finally:
            with self._lock:
                self._users -= 1
                self._spare.clear()

    def empty(self, shape: Sequence[int], dtype: DTypeLike = np.float32) -> Array:
        """As `np.empty`."""
        size = prod(shape) * np.dtype(dtype).itemsize
        if size < _MMAP_THRESHOLD_BYTES or not self._users:
            return np.empty(shape, dtype)
        buffer = self._take(size)
        flat = np.frombuffer(buffer.data, dtype)  # every view of the array keeps this one alive
        weakref.finalize(flat, self._give_back, buffer)
        return flat.reshape(shape)

    def _take(self, size: int) -> Array:
        with self._lock:
            for place, buffer in enumerate(self._spare):
                if buffer.size == size:
                    return self._spare.pop(place)
            self._spare.clear()  # the work has changed, and they would add to its peak
        return np.empty(size, np.uint8)

    def _give_back(self, buffer: Array) -> None:
        with self._lock:
            if self._users:
                self._spare.append(buffer)


_RECYCLER = _Recycler()
recycling = _RECYCLER.active
recycled = _RECYCLER.empty
