"""Settings of glibc's allocator, which decides how much freed memory still counts toward the process' size."""

import platform
from ctypes import CDLL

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
