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

_GRACE_S = 8


class Child:
    def __init__(self, module: str, *arguments: str, environment: dict[str, str], log: IO[Any] | None = None) -> None:
        self.started = time.monotonic()
        # With -P, no file in the working directory, which may be the watched folder, can pass for a module.
        command = [sys.executable, "-P", "-m", f"{__package__}.{module}", *arguments]
        self.process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=log, stderr=log, env=environment, start_new_session=True
        )

    def stop(self) -> None:
        """Along with all that it started."""
        with suppress(subprocess.TimeoutExpired):
            self.process.communicate(timeout=_GRACE_S + 2)
        _kill_group(self.process.pid)
        self.process.wait()


def stop_with_parent() -> None:
    """For a child: raises KeyboardInterrupt when the parent lets go, and ends the process if that does not."""

    def wait() -> None:
        os.read(0, 1)
        os.kill(os.getpid(), signal.SIGINT)
        time.sleep(_GRACE_S)
        _kill_group(os.getpid())

    signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell ignores it for its background jobs
    threading.Thread(target=wait, daemon=True).start()


def _kill_group(leader: int) -> None:
    with suppress(OSError):
        if sys.platform == "win32":
            os.kill(leader, signal.SIGTERM)
        else:
            os.killpg(leader, signal.SIGKILL)
