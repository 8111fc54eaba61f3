"""glibc's allocator decides how much of the memory that we have freed still counts as ours."""

import platform
from ctypes import CDLL

_LIBRARY = CDLL(None) if platform.libc_ver()[0] == "glibc" else None
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def release_freed_memory() -> None:
    """It keeps some for each thread, which the next phase's threads could not use."""
    if _LIBRARY:
        _LIBRARY.malloc_trim(0)


def reuse_freed_memory() -> None:
    """Undo Dask's setting, under which every temporary array is paged in anew. These sizes are glibc's own limits."""
    if _LIBRARY:
        _LIBRARY.mallopt(_M_MMAP_THRESHOLD, 2**25)
        _LIBRARY.mallopt(_M_TRIM_THRESHOLD, 2**26)
