"""The workers of a Dask scheduler. Each is checked before it gets any work, and then runs one task at a time."""

import asyncio
import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, CancelledError, Future, wait
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from io import BytesIO
from math import inf
from pathlib import Path
from pickle import loads
from typing import Any

import cloudpickle
import numpy as np
from distributed import Client, KilledWorker

from tomoloom.base.errors import InputError
from tomoloom.base.memory import SAFE_SHARE
from tomoloom.base.threads import spans
from tomoloom.cluster import admission
from tomoloom.cluster.starting import started
from tomoloom.cluster.workers import Task, Workers
from tomoloom.experiment.cluster_spec import Cluster

# All four are plain choices.
PATIENCE_S = 60.0  # with no worker that can work
_CONNECT_TIMEOUT_S = 10
_POLL_S = 0.25  # between looks at the workers while some are missing
_CALM_POLL_S = 3.0  # and when all are there

# We report ourselves what these would: a lost scheduler, and connections that close as a run ends.
for _logger in ("distributed.client", "distributed.batched"):
    logging.getLogger(_logger).setLevel(logging.CRITICAL)


@contextmanager
def attached(where: str | Cluster, out: Path, files: list[Path]) -> Iterator["RemoteWorkers"]:
    """`where` is a scheduler's address, or a cluster to start."""
    with ExitStack() as held:
        if isinstance(where, Cluster):
            cluster = held.enter_context(started(where))
            client = held.enter_context(Client(cluster, set_as_default=False))
            patience_s = PATIENCE_S if where.kind == "local" else 60 * where.wait_minutes
            workers = RemoteWorkers(client, out, files, patience_s, where.workers)
        else:
            client = held.enter_context(_client_of(where))
            workers = RemoteWorkers(client, out, files, PATIENCE_S)
        workers.await_any()
        yield workers


def _client_of(address: str) -> Client:
    try:
        return Client(address, timeout=_CONNECT_TIMEOUT_S, set_as_default=False)
    except (OSError, ValueError, TypeError, RuntimeError) as failure:
        fault = f"cannot reach the Dask scheduler at {address}: {failure.__cause__ or failure}"
        if address.startswith("tls:"):
            fault += ". TLS needs Dask's settings for the CA file, certificate and key"
        raise InputError(fault) from None


class RemoteWorkers(Workers):
    is_remote = True

    def __init__(self, client: Client, out: Path, files: list[Path], patience_s: float, count: int = 1) -> None:
        """`count` is how many are expected. They have to see `out` and the `files`."""
        self.client = client
        self.out = out
        self.files = files
        self.patience_s = patience_s
        self.count = count
        self._admitted: dict[str, admission.Capacity] = {}
        self._lock = threading.Lock()
        self._live = 0
        self._next_poll = 0.0
        self._deadline = inf  # for a worker to come, once there is none

    @property
    def threads(self) -> int:
        return min(capacity.threads for capacity in self._admitted.values())

    def await_any(self) -> None:
        try:
            while not self._live_count():
                time.sleep(_POLL_S / 2)
        except ConnectionError as failure:
            raise InputError(str(failure)) from None

    def __call__(self, tasks: list[Task], at_once: int = 1, after_each: Callable[[], None] = lambda: None) -> list[Any]:
        results = [None] * len(tasks)
        waiting = deque(spans(len(tasks), at_once))
        running: dict[Future[Any], slice] = {}
        try:
            while waiting or running:
                # Tasks are held back until a worker is free, so that one which joins late gets its share.
                places = max(self._live_count(), 1)
                while waiting and len(running) < places:
                    span = waiting.popleft()
                    running[self._submit(_Bundle(tasks[span]))] = span
                for future in wait(running, _POLL_S, FIRST_COMPLETED).done:
                    span = running.pop(future)
                    results[span] = _result(future)
                    for _ in tasks[span]:
                        after_each()
        except Exception:
            # No task may go on writing once the failure is reported.
            while self._live and wait(running, _POLL_S).not_done:
                self._live_count()
            raise
        finally:
            for future in running:
                future.cancel()
        return results

    def _submit(self, bundle: "_Bundle") -> Future[Any]:
        """Not through Dask's executor, which never answers if a result is lost and its task then fails."""
        payload = _pickled(bundle)

        async def answer() -> Any:
            return await self.client.submit(loads, payload, resources={admission.RESOURCE: 1}, pure=False)

        return asyncio.run_coroutine_threadsafe(answer(), self.client.loop.asyncio_loop)  # type: ignore[union-attr]

    def _live_count(self) -> int:
        """How many workers can work. New ones are admitted first. Raises once there has been none for too long."""
        with self._lock:
            if self._live and time.monotonic() < self._next_poll:
                return self._live
            self._live = 0  # which it stays if one of the next calls raises
            present = self._present()
            admitted = self._admitted_among(present)
            self._live = sum(not _is_stalled(present[address]) for address in admitted)
            self.count = max(self.count, len(admitted))  # a loss must not change how work is cut, nor its bits

            now = time.monotonic()
            self._next_poll = now + (_POLL_S if self._live < self.count else _CALM_POLL_S)
            if self._live:
                self._deadline = inf
            else:
                self._require_patience(now, are_paused=bool(admitted))
            return self._live

    def _require_patience(self, now: float, are_paused: bool) -> None:
        """For a time with no worker that can work."""
        if self._deadline == inf:
            self._deadline = now + self.patience_s
            if self._admitted:
                logging.getLogger("tomoloom").info(f"No worker is left. Waiting {self.patience_s:.0f} s for one.")
        if now < self._deadline:
            return
        if are_paused:
            raise ConnectionError(f"Dask has paused every worker for {self.patience_s:.0f} s: they need more memory")
        raise ConnectionError(f"the Dask scheduler has had no worker for {self.patience_s:.0f} s")

    def _present(self) -> dict[str, Any]:
        """What the scheduler knows of each worker, by its address."""
        try:
            present = self.client.scheduler_info(n_workers=-1)["workers"]
        except (OSError, AttributeError) as failure:
            raise ConnectionError(f"the Dask scheduler has gone: {failure}") from None
        if self.client.status != "running":
            raise ConnectionError("the Dask scheduler has gone")
        return present

    def _admitted_among(self, present: dict[str, Any]) -> list[str]:
        # A worker that has been restarted may have its old address, but it has lost the resource.
        known = [
            address
            for address, worker in present.items()
            if address in self._admitted and admission.RESOURCE in worker["resources"]
        ]
        new = admission.admit(self.client, sorted(present.keys() - known), self.out, self.files)
        self._admitted = self._admitted | new  # a new dict, since other threads read it
        for capacity in new.values():
            if capacity.memory:
                self.memory = min(self.memory, int(SAFE_SHARE * capacity.memory))
        return [*known, *new]


def _is_stalled(worker: dict[str, Any]) -> bool:
    """Dask pauses a worker whose memory is nearly full. It finishes the task that it has, and then starts none."""
    task_counts = worker["metrics"].get("task_counts", {})
    return worker["status"] == "paused" and not task_counts.get("executing")


@dataclass(frozen=True)
class _Bundle:
    """Tasks that run as they are unpickled. So the scheduler sees only bytes, and needs none of our code."""

    tasks: list[Task]

    def __reduce__(self) -> Any:
        at_once = len(self.tasks)
        return Workers(), (self.tasks, at_once)


class _Pickler(cloudpickle.Pickler):
    def reducer_override(self, item: Any) -> Any:
        """A template's values are one number, which numpy would send once for each voxel."""
        if type(item) is np.ndarray and item.size > 1 and not any(item.strides):
            return np.broadcast_to, (item.flat[0], item.shape)
        return super().reducer_override(item)


def _pickled(bundle: _Bundle) -> bytes:
    file = BytesIO()
    _Pickler(file).dump(bundle)
    return file.getvalue()


def _result(future: Future[Any]) -> Any:
    try:
        return future.result()
    except KilledWorker:
        raise ConnectionError("a task killed every worker that tried it: they may need more memory") from None
    except CancelledError:
        raise ConnectionError("the Dask scheduler has gone") from None
