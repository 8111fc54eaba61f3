"""Runs blocks as Dask tasks: on threads, or on a scheduler's workers."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from typing import Any

from tomoloom.operators.base import InputError

Task = Callable[[], Any]
Workers = Callable[[list[Task], int, Callable[[], None]], list[Any]]
"""Takes tasks, how many may run at once on this machine, and what to call after each; gives their results."""


@contextmanager
def connect(scheduler: str | None) -> Iterator[Workers]:
    if scheduler is None:
        yield on_threads
        return
    from distributed import Client

    try:
        client = Client(scheduler, timeout=10, set_as_default=False)
    except (OSError, ValueError) as failure:
        raise InputError(f"cannot reach the Dask scheduler at {scheduler}: {failure}") from None
    with client:
        yield partial(_on_cluster, client)


def on_threads(tasks: list[Task], at_once: int, after_each: Callable[[], None]) -> list[Any]:
    from dask.threaded import get

    graph = {("block", number): (task,) for number, task in enumerate(tasks)}
    # Leaving the pool waits for running tasks, so that none writes after a failure is reported.
    with ThreadPoolExecutor(at_once, "tomoloom-block") as pool:
        return list(get(graph, list(graph), pool=pool, callbacks=[(None, None, None, lambda *_: after_each(), None)]))


def _on_cluster(client: Any, tasks: list[Task], _: int, after_each: Callable[[], None]) -> list[Any]:
    from distributed import as_completed

    futures = [client.submit(task, pure=False) for task in tasks]
    try:
        for _result in as_completed(futures, with_results=True, loop=client.loop):
            after_each()
        return client.gather(futures)
    finally:
        client.cancel(futures)
