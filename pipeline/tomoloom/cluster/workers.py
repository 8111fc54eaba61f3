"""Runs blocks as Dask tasks: on threads, or on a cluster."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

from tomoloom.base.allocator import recycling
from tomoloom.base.memory import UNLIMITED
from tomoloom.base.threads import thread_count
from tomoloom.operators.backend import Choice, Preference, choose
from tomoloom.operators.geometry import Geometry

Task = Callable[[], Any]


class Workers:
    """This process, as the one worker that a run has without a cluster."""

    is_remote = False
    count = 1
    memory = UNLIMITED
    """What each may use, if the run's own limit is no lower."""

    @property
    def threads(self) -> int:
        """Of each worker."""
        return thread_count()

    def __call__(self, tasks: list[Task], at_once: int = 1, after_each: Callable[[], None] = lambda: None) -> list[Any]:
        """The tasks' results. `at_once` of them may run together on each worker."""
        if len(tasks) == 1:
            results = [tasks[0]()]
            after_each()
            return results
        from dask.threaded import get

        # Dask starts with the name that sorts last. These start the tasks in order, as a compressed file needs.
        graph = {f"block-{len(tasks) - number:09}": (task,) for number, task in enumerate(tasks)}
        callbacks = [(None, None, None, lambda *_: after_each(), None)]  # of Dask's five, the fourth follows each task
        # Leaving the pool waits for running tasks, so that none writes after a failure is reported.
        with recycling(), ThreadPoolExecutor(at_once, "tomoloom-block") as pool:
            return list(get(graph, list(graph), pool=pool, callbacks=callbacks))

    def choose(self, geometry: Geometry, preference: Preference) -> Choice:
        """The back end, as judged where the work will be done."""
        task = partial(choose, geometry, preference)
        if self.is_remote and preference != "cpu":
            return self([task])[0]
        return task()
