"""One thread pool for all kernels, so that blocks running side by side do not oversubscribe the cores."""

import os
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cache
from itertools import pairwise
from math import inf
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")
_POOL_NAME = "tomoloom-kernel"
_WORTH_SHARING_NS = 400_000  # less work takes no longer than waking the threads


@cache
def thread_count() -> int:
    """TOMOLOOM_THREADS, or else the cores that this process may use."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return int(os.environ.get("TOMOLOOM_THREADS") or cores or 1)


def limit_threads(count: int) -> None:
    """For a cluster's worker, which knows its share of the machine. TOMOLOOM_THREADS still comes first."""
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
    if len(items) < 2 or thread_count() == 1 or threading.current_thread().name.startswith(_POOL_NAME):
        return [function(item) for item in items]
    futures = [_pool().submit(function, item) for item in items]
    try:
        return [future.result() for future in futures]
    except BaseException:  # nothing may go on writing once the failure is reported
        wait([future for future in futures if not future.cancel()])
        raise


def spans(length: int, size: int) -> list[slice]:
    """Consecutive slices of `size` that cover range(length)."""
    return [slice(start, min(start + size, length)) for start in range(0, length, size)]


def shares(length: int, at_most: int | None = None, nanoseconds: float = inf) -> list[slice]:
    """range(length) in nearly equal slices, the same number for each thread; or in one, if the work is that brief."""
    rounds = -(-length // (at_most * thread_count())) if at_most else 1
    count = max(1, min(length, thread_count() * rounds)) if nanoseconds > _WORTH_SHARING_NS else 1
    return [slice(*ends) for ends in pairwise(length * part // count for part in range(count + 1))]
