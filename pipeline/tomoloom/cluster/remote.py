"""The workers of a Dask scheduler. Each is checked before it gets any work, and then runs one task at a time."""

import asyncio
import logging
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, CancelledError, Future, wait
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from io import BytesIO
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

PATIENCE_S = 60.0  # with no worker at all
_LOOK_S, _CALM_LOOK_S = 0.25, 3.0  # between looks at the workers: while some are missing, and when all are there


@contextmanager
def attached(where: str | Cluster, out: Path, files: list[Path]) -> Iterator["RemoteWorkers"]:
    """`where` is a scheduler's address, or a cluster to start."""
    with ExitStack() as held:
        if isinstance(where, Cluster):
            client = Client(held.enter_context(started(where)), set_as_default=False)
        else:
            client = _client_of(where)
        workers = RemoteWorkers(held.enter_context(client), out, files)
        if isinstance(where, Cluster):
            workers.count = where.workers
            workers.patience_s = PATIENCE_S if where.kind == "local" else 60 * where.wait_minutes
        workers.await_any()
        yield workers


def _client_of(address: str) -> Client:
    try:
        return Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError, TypeError, RuntimeError) as failure:
        advice = ". TLS needs Dask's settings for the CA file, certificate and key" * address.startswith("tls:")
        cause = failure.__cause__ or failure
        raise InputError(f"cannot reach the Dask scheduler at {address}: {cause}{advice}") from None


class RemoteWorkers(Workers):
    is_remote = True

    def __init__(self, client: Client, out: Path, files: list[Path]) -> None:
        self.client, self.out, self.files, self.patience_s = client, out, files, PATIENCE_S
        self._admitted: dict[str, admission.Means] = {}
        self._lock, self._looked, self._manned, self._live = threading.Lock(), 0.0, time.monotonic(), 0
        self._threads = 0

    @property
    def threads(self) -> int:
        return self._threads

    def await_any(self) -> None:
        try:
            while not self._look():
                time.sleep(_LOOK_S / 2)
        except ConnectionError as failure:
            raise InputError(str(failure)) from None

    def __call__(self, tasks: list[Task], at_once: int = 1, after_each: Callable[[], None] = lambda: None) -> list[Any]:
        waiting, results = spans(len(tasks), at_once)[::-1], [None] * len(tasks)
        running: dict[Future[Any], slice] = {}
        try:
            while waiting or running:
                # Tasks are held back until a worker is free, so that one which joins late gets its share.
                for _ in range(min(max(self._look(), 1) - len(running), len(waiting))):
                    payload = _pickled(_Bundle(tasks[(span := waiting.pop())]))
                    running[self._submit(payload)] = span
                for future in wait(running, _LOOK_S, FIRST_COMPLETED).done:
                    span = running.pop(future)
                    results[span] = _result(future)
                    for _ in tasks[span]:
                        after_each()
        except Exception:
            while running and self._live and wait(running, _LOOK_S).not_done:  # none writes after the failure is told
                self._look()
            raise
        finally:
            for future in running:
                future.cancel()
        return results

    def _submit(self, payload: bytes) -> Future[Any]:
        """Not through Dask's executor, which never answers if a result is lost and its task then fails."""

        async def answer() -> Any:
            return await self.client.submit(loads, payload, resources={admission.RESOURCE: 1}, pure=False)

        return asyncio.run_coroutine_threadsafe(answer(), self.client.loop.asyncio_loop)  # type: ignore[union-attr]

    def _look(self) -> int:
        """Admit any new workers, and say how many there are."""
        with self._lock:
            if self._live and time.monotonic() < self._looked + (_LOOK_S if self._live < self.count else _CALM_LOOK_S):
                return self._live
            self._live = 0
            try:
                present = self.client.scheduler_info(n_workers=-1)["workers"]
            except (OSError, AttributeError) as failure:
                raise ConnectionError(f"the Dask scheduler has gone: {failure}") from None
            if self.client.status != "running":
                raise ConnectionError("the Dask scheduler has gone")
            # A worker that has been restarted may have its old address, but it has lost the resource.
            known = {address for address in self._admitted if present.get(address, {}).get("resources")}
            new = admission.admit(self.client, sorted(present.keys() - known), self.out, self.files)
            self._admitted |= new
            for means in new.values():
                self._threads = min(self._threads or means.threads, means.threads)
                self.memory = min(self.memory, int(SAFE_SHARE * means.memory) or self.memory)
            self._live, self._looked = len(known) + len(new), time.monotonic()
            self.count = max(self.count, self._live)  # a loss must not change how work is cut, nor its bits
            if self._live:
                self._manned = self._looked
            elif self._looked > self._manned + self.patience_s:
                raise ConnectionError(f"the Dask scheduler has had no worker for {self.patience_s:.0f} s")
            return self._live


@dataclass(frozen=True)
class _Bundle:
    """Tasks that run as they are unpickled. So the scheduler sees only bytes, and needs none of our code."""

    tasks: list[Task]

    def __reduce__(self) -> Any:
        return Workers(), (self.tasks, len(self.tasks))


class _Pickler(cloudpickle.Pickler):
    def reducer_override(self, item: Any) -> Any:
        """A template's values are one number, which numpy would send once for each voxel."""
        if type(item) is np.ndarray and item.size > 1 and not any(item.strides):
            return np.broadcast_to, (item.flat[0], item.shape)
        return super().reducer_override(item)


def _pickled(bundle: _Bundle) -> bytes:
    _Pickler(file := BytesIO()).dump(bundle)
    return file.getvalue()


def _result(future: Future[Any]) -> Any:
    try:
        return future.result()
    except KilledWorker:
        raise ConnectionError("a task killed every worker that tried it: they may need more memory") from None
    except CancelledError:
        raise ConnectionError("the Dask scheduler has gone") from None


logging.getLogger("distributed.client").setLevel(logging.CRITICAL)  # we report what it would
