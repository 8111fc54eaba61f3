"""Child processes that never outlive their parent, even when it is killed.

A child's standard input is its lifeline: when that closes, it stops.
"""

import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from typing import IO, Any

import psutil

# Exit statuses.
BAD_INPUT = 2
COULD_NOT_START = 3
# Plain choices.
_GRACE_S = 8
_LASTING_S = 60


class Child:
    def __init__(self, module: str, *arguments: str, environment: dict[str, str], log: IO[Any] | None = None) -> None:
        self._started = time.monotonic()
        # With -P, no file in the working directory, which may be the watched folder, can pass for a module.
        command = [sys.executable, "-P", "-m", f"{__package__}.{module}", *arguments]
        self.process = subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=log,
            env=environment,
            # Either keeps Ctrl-C from it, so that the children stop in order.
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
        )

    @property
    def has_lasted(self) -> bool:
        return time.monotonic() - self._started > _LASTING_S

    def stop(self) -> None:
        """Along with all that it started."""
        with suppress(subprocess.TimeoutExpired):
            self.process.communicate(timeout=_GRACE_S + 2)
        _kill_family(self.process.pid)
        self.process.wait()


def stop_with_parent() -> None:
    """For a child: raises KeyboardInterrupt when the parent lets go, and ends the process if that does not."""
    # On Windows, a library that looks at standard input as it loads would wait for our read of it to end.
    lifeline = os.dup(0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)

    def wait() -> None:
        os.read(lifeline, 1)
        if sys.platform == "win32":  # where `os.kill` ends a process at once
            signal.raise_signal(signal.SIGINT)
        else:
            os.kill(os.getpid(), signal.SIGINT)
        time.sleep(_GRACE_S)
        _kill_family(os.getpid())

    signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell ignores it for its background jobs
    threading.Thread(target=wait, daemon=True).start()


def _kill_family(leader: int) -> None:
    with suppress(OSError, psutil.Error):
        if sys.platform != "win32":
            os.killpg(leader, signal.SIGKILL)
            return
        parent = psutil.Process(leader)
        for process in [*parent.children(recursive=True), parent]:
            with suppress(psutil.Error):
                process.kill()
