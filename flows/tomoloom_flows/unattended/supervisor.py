"""Keeps the service, and the Prefect server if it is ours, running until it is told to stop."""

import json
import os
import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict

from filelock import FileLock, Timeout

from tomoloom import InputError
from tomoloom_flows.orchestration.server import HOST, environment_for, free_port
from tomoloom_flows.orchestration.settings import configure
from tomoloom_flows.records.notifications import read_recipients
from tomoloom_flows.records.state import SERVICE_LOCK
from tomoloom_flows.unattended.children import Child
from tomoloom_flows.unattended.options import ServeOptions

_SERVER_LOCK = "server.lock"
_POLL_S = 0.5  # a plain choice


def serve(options: ServeOptions, port: int | None = None) -> int:
    """Gives the exit status."""
    configure()
    options.recipes()
    read_recipients(options.notify)
    stopping = _set_on_signals()
    with _alone_in(options), ExitStack() as held:
        environment = dict(os.environ)
        server = None
        log = options.state / "prefect.log"
        if not environment.get("PREFECT_API_URL"):
            port = free_port(port)
            home = options.state / "prefect"
            environment, how_to_log_in = environment_for(port, home)
            print(f"Starting Prefect at http://{HOST}:{port}\n{how_to_log_in}", flush=True)
            arguments = [str(port), str(options.out), str(home)]
            output = held.enter_context(log.open("a"))
            server = Child("server_process", options.state / _SERVER_LOCK, arguments, environment, output)
            held.callback(server.stop)
        arguments = [json.dumps(asdict(options), default=str), "own" if server else "other"]
        service = Child("service_process", options.state / SERVICE_LOCK, arguments, environment)
        held.callback(service.stop)

        while not stopping.wait(_POLL_S):
            if server and server.keep_running():
                raise OSError(f"the Prefect server keeps stopping: see {log}")
            if status := service.keep_running():
                return status
    return 0


def _set_on_signals() -> threading.Event:
    stopping = threading.Event()
    for name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK"):
        number = getattr(signal, name, None)
        is_under_nohup = name == "SIGHUP" and number and signal.getsignal(number) == signal.SIG_IGN
        if number and not is_under_nohup:
            signal.signal(number, lambda *_: stopping.set())
    return stopping


@contextmanager
def _alone_in(options: ServeOptions) -> Iterator[None]:
    try:
        options.state.mkdir(parents=True, exist_ok=True)
        lock = FileLock(options.state / "supervisor.lock").acquire(timeout=1)
    except Timeout:
        raise InputError(f"another `tomoloom serve` is using {options.out}") from None
    except OSError as failure:
        raise InputError(f"cannot write to {options.out}: {failure.strerror}") from None
    with lock:
        for name in (SERVICE_LOCK, _SERVER_LOCK):  # the children of one that was killed are still stopping
            with FileLock(options.state / name):
                pass
        yield
