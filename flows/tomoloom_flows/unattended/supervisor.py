"""Keeps the service, and the Prefect server if it is ours, running until it is told to stop."""

import json
import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict

from filelock import FileLock, Timeout

from tomoloom import InputError
from tomoloom_flows.orchestration.server import HOST, environment_for, free_port
from tomoloom_flows.orchestration.settings import configure
from tomoloom_flows.records.notifications import read_recipients
from tomoloom_flows.records.state import SERVICE_LOCK
from tomoloom_flows.unattended.children import BAD_INPUT, COULD_NOT_START, Child
from tomoloom_flows.unattended.orders import Orders

_SERVER_LOCK = "server.lock"
# Plain choices.
_POLL_S = 0.5
_TRIES = 3  # to start a child


def serve(orders: Orders, port: int | None = None) -> int:
    """Gives the exit status."""
    configure()
    orders.recipes()
    read_recipients(orders.notify)
    stopping = _set_on_signals()
    with _alone_in(orders):
        server = None if os.environ.get("PREFECT_API_URL") else _Server(orders, port)
        environment = server.environment if server else dict(os.environ)
        arguments = [json.dumps(asdict(orders), default=str), "own" if server else "other"]
        service = Child("service_process", *arguments, "", environment=environment)
        false_starts = 0
        try:
            while not stopping.wait(_POLL_S):
                if server:
                    server.keep_running()
                status = service.process.poll()
                if status is None or stopping.wait(_POLL_S):  # what ended it may be on its way to us too
                    continue
                false_starts = false_starts + 1 if status == COULD_NOT_START else 0
                if status == BAD_INPUT or false_starts == _TRIES:
                    return status
                service.stop()
                service = Child("service_process", *arguments, _ending(status), environment=environment)
            return 0
        finally:
            service.stop()
            if server:
                server.child.stop()


def _ending(status: int) -> str:
    if status < 0:
        return signal.strsignal(-status) or f"signal {-status}"
    return f"exit status {status}"


def _set_on_signals() -> threading.Event:
    stopping = threading.Event()
    for name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK"):
        number = getattr(signal, name, None)
        is_under_nohup = name == "SIGHUP" and number and signal.getsignal(number) == signal.SIG_IGN
        if number and not is_under_nohup:
            signal.signal(number, lambda *_: stopping.set())
    return stopping


@contextmanager
def _alone_in(orders: Orders) -> Iterator[None]:
    try:
        orders.state.mkdir(parents=True, exist_ok=True)
        lock = FileLock(orders.state / "supervisor.lock").acquire(timeout=1)
    except Timeout:
        raise InputError(f"another `tomoloom serve` is using {orders.out}") from None
    except OSError as failure:
        raise InputError(f"cannot write to {orders.out}: {failure.strerror}") from None
    with lock:
        for name in (SERVICE_LOCK, _SERVER_LOCK):  # the children of one that was killed are still stopping
            with FileLock(orders.state / name):
                pass
        yield


class _Server:
    def __init__(self, orders: Orders, wanted_port: int | None) -> None:
        port = free_port(wanted_port)
        home = orders.state / "prefect"
        self.environment, how_to_log_in = environment_for(port, home)
        self._arguments = [str(port), str(orders.out), str(home), str(orders.state / _SERVER_LOCK)]
        self._log = orders.state / "prefect.log"
        self._failures = 0
        print(f"Starting Prefect at http://{HOST}:{port}\n{how_to_log_in}", flush=True)
        self.child = self._start()

    def keep_running(self) -> None:
        if self.child.process.poll() is None:
            return
        self.child.stop()
        if self.child.has_lasted:
            self._failures = 0
        self._failures += 1
        if self._failures >= _TRIES:
            raise OSError(f"the Prefect server keeps stopping: see {self._log}")
        self.child = self._start()

    def _start(self) -> Child:
        with self._log.open("a") as log:
            return Child("server_process", *self._arguments, environment=self.environment, log=log)
