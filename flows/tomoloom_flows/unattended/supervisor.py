"""Keeps the service, and the Prefect server if it is ours, running until it is told to stop."""

import os
import signal
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout
from pydantic import TypeAdapter

from tomoloom import InputError
from tomoloom_flows.flow import configure
from tomoloom_flows.unattended.children import Child
from tomoloom_flows.unattended.orders import SETTING_UP, Orders

_USUAL_PORT = 4200
_SERVER_TRIES, _LASTING_S = 3, 60


def serve(orders: Orders, port: int | None = None) -> int:
    """Gives the exit status."""
    orders.recipes()
    configure()
    stopping = threading.Event()
    for name in ("SIGINT", "SIGTERM", "SIGHUP"):
        number = getattr(signal, name, signal.SIGTERM)
        if name != "SIGHUP" or signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            signal.signal(number, lambda *_: stopping.set())

    with _alone_in(orders):
        server = None if os.environ.get("PREFECT_API_URL") else _Server(orders.state, port)
        environment, text = server.environment if server else dict(os.environ), TypeAdapter(Orders).dump_json(orders)

        def start(crash: str = "") -> Child:
            patience = "wait" if server or crash else ""
            return Child("service", text.decode(), patience, crash, environment=environment)

        service = start()
        try:
            while not stopping.wait(0.5):
                if server:
                    server.keep_running()
                if (status := service.process.poll()) == 2:
                    return 2
                if status is not None and not stopping.wait(1):
                    service.stop()
                    service = start(signal.strsignal(-status) or "?" if status < 0 else f"exit status {status}")
            return 0
        finally:
            service.stop()
            if server:
                server.child.stop()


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
        for name in ("service.lock", "server.lock"):  # the children of one that was killed are still stopping
            with FileLock(orders.state / name):
                pass
        yield


class _Server:
    def __init__(self, state: Path, port: int | None) -> None:
        self.state, self.port, self.failures = state, _free_port(port), 0
        home, url = Path(os.environ.get("PREFECT_HOME") or state / "prefect"), f"http://127.0.0.1:{self.port}"
        home.mkdir(parents=True, exist_ok=True)
        self.environment = {
            "PREFECT_UI_STATIC_DIRECTORY": str(home / "ui"),  # by default, it writes into its own package
            **os.environ,
            "PREFECT_HOME": str(home),
            "PREFECT_API_URL": f"{url}/api",
            "PREFECT_SERVER_UI_API_URL": "/api",  # so that the UI also works through a tunnel
            "PREFECT_SERVER_CORS_ALLOWED_ORIGINS": url,
        }
        print(f"Starting Prefect at {url}", flush=True)
        self.child = self._start()

    def keep_running(self) -> None:
        if self.child.process.poll() is None:
            return
        self.child.stop()
        self.failures = 1 + self.failures * (time.monotonic() - self.child.started < _LASTING_S)
        if self.failures >= _SERVER_TRIES:
            raise OSError(f"the Prefect server keeps stopping: see {self.state / 'prefect.log'}")
        self.child = self._start()

    def _start(self) -> Child:
        database = list(self.state.glob("prefect/prefect.db*"))
        if not database or (self.state / SETTING_UP).exists():  # a half-made one would never open
            (self.state / SETTING_UP).touch()
            for path in database:
                path.unlink()
        with (self.state / "prefect.log").open("a") as log:
            return Child(
                "server", str(self.port), str(self.state / "server.lock"), environment=self.environment, log=log
            )


def _free_port(wanted: int | None) -> int:
    for port in (_USUAL_PORT, 0) if wanted is None else (wanted,):
        with suppress(OSError), socket.create_server(("127.0.0.1", port)) as probe:
            return probe.getsockname()[1]
    raise InputError(f"port {wanted} is taken: choose another --port, or set PREFECT_API_URL to use a server there")
