"""One thread pool for all kernels, so that blocks running side by side do not oversubscribe the cores."""

import os
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cache
from itertools import pairwise
from math import inf
from typing import TypeVar

from tomoloom.base.arithmetic import ceil_div

T = TypeVar("T")
R = TypeVar("R")
_POOL_NAME = "tomoloom-kernel"
_WORTH_SHARING_NS = 400_000  # a rough figure: briefer work takes no longer than waking the threads


@cache
def thread_count() -> int:
    """TOMOLOOM_THREADS, or else the cores that this process may use."""
    if asked := os.environ.get("TOMOLOOM_THREADS"):
        return int(asked)
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def limit_threads(count: int) -> None:
    """Use this many threads, unless TOMOLOOM_THREADS is set. A cluster's worker gives its share of the machine."""
    if count != thread_count() and not os.environ.get("TOMOLOOM_THREADS"):
        os.environ["TOMOLOOM_THREADS"] = str(count)
        thread_count.cache_clear()
        _pool.cache_clear()


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(thread_count(), _POOL_NAME)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)


def in_parallel(function: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """Map over the pool. A nested call runs in place: waiting on the pool from inside would deadlock."""
    items = list(items)
    is_nested = threading.current_thread().name.startswith(_POOL_NAME)
    if is_nested or len(items) < 2 or thread_count() == 1:
        return [function(item) for item in items]
    futures = [_pool().submit(function, item) for item in items]
    try:
        return [future.result() for future in futures]
    except BaseException:
        started = [future for future in futures if not future.cancel()]
        wait(started)  # nothing may go on writing once the failure is reported
        raise


def spans(length: int, size: int) -> list[slice]:
    """Consecutive slices of `size` that cover range(length)."""
    return [slice(start, min(start + size, length)) for start in range(0, length, size)]


def shares(length: int, at_most: int | None = None, nanoseconds: float = inf) -> list[slice]:
    """Nearly equal slices that cover range(length), the same number for each thread, and none longer than `at_most`.

    `nanoseconds` estimates the whole work. If that is too brief to be worth the threads, there is a single slice.
    """
    if nanoseconds <= _WORTH_SHARING_NS:
        return [slice(0, length)]
    per_thread = ceil_div(length, at_most * thread_count()) if at_most else 1
    count = max(1, min(length, per_thread * thread_count()))
    edges = [length * part // count for part in range(count + 1)]
    return [slice(start, stop) for start, stop in pairwise(edges)]
