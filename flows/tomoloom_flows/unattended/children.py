"""Child processes that are started again when they die, and never outlive their parent, even when it is killed.

A child's standard input is its lifeline: when that closes, it stops.
"""

import os
import signal
import subprocess
import sys
import threading
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

import psutil
from filelock import FileLock

from tomoloom import InputError
from tomoloom_flows.startup import write_any_text

LAST_ENDING = "TOMOLOOM_LAST_ENDING"
"""This variable tells a child how the one before it died, if there was one."""
# Exit statuses.
_BAD_INPUT = 2
_FAILED = 3
# Plain choices.
_GRACE_S = 8
_TRIES = 3


class Child:
    def __init__(
        self, module: str, lock: Path, arguments: list[str], environment: dict[str, str], log: IO[Any] | None = None
    ) -> None:
        """It holds `lock` while it lives."""
        # With -P, no file in the working directory, which may be the watched folder, can pass for a module.
        self._command = [sys.executable, "-P", "-m", f"{__package__}.{module}", str(lock), *arguments]
        self._environment = environment
        self._log = log
        self._failures = 0
        self._process = self._start(last_ending="")

    def keep_running(self) -> int | None:
        """Gives its exit status if another start would not help: it has refused its input, or keeps failing."""
        status = self._process.poll()
        if status is None:
            return None
        self._failures = self._failures + 1 if status == _FAILED else 0
        if status == _BAD_INPUT or self._failures == _TRIES:
            return status
        self.stop()
        ending = signal.strsignal(-status) if status < 0 else None
        self._process = self._start(ending or f"exit status {status}")
        return None

    def stop(self) -> None:
        """Along with all that it started."""
        with suppress(subprocess.TimeoutExpired):
            self._process.communicate(timeout=_GRACE_S + 2)
        _kill_family(self._process.pid)
        self._process.wait()

    def _start(self, last_ending: str) -> subprocess.Popen[bytes]:
        return subprocess.Popen(
            self._command,
            stdin=subprocess.PIPE,
            stdout=self._log,
            stderr=self._log,
            env=self._environment | {LAST_ENDING: last_ending},
            # Either keeps Ctrl-C from it, so that the children stop in order.
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
        )


def run_as_child(main: Callable[..., None]) -> None:
    lock, *arguments = sys.argv[1:]
    try:
        _stop_with_parent()
        write_any_text()
        with FileLock(lock):
            main(*arguments)
    except KeyboardInterrupt:
        pass
    except InputError as failure:
        print(f"error: {failure}", file=sys.stderr)
        sys.exit(_BAD_INPUT)
    except (Exception, SystemExit):
        traceback.print_exc()
        sys.exit(_FAILED)


def _stop_with_parent() -> None:
    """Raises KeyboardInterrupt when the parent lets go, and ends the process if that does not."""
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
