"""Ends the process when a run hangs, so that the supervisor starts a new one for the other scans.

Prefect's time-outs do not do this: they limit a run's whole time, and cannot interrupt a kernel or a dead share.
"""

import faulthandler
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

_TRACES = "watchdog.log"
_LAST_TRACES = "last-hang.log"


@contextmanager
def watched(state: Path, minutes: float) -> Iterator[Callable[[], None]]:
    """Gives a function that must be called that often. The timer runs outside Python, so nothing can hold it up."""
    with (state / _TRACES).open("w") as traces:

        def alive() -> None:
            faulthandler.dump_traceback_later(60 * minutes, exit=True, file=traces)

        alive()
        try:
            yield alive
        finally:
            faulthandler.cancel_dump_traceback_later()


def last_hang(state: Path) -> Path | None:
    """If the process before this one was ended, the file that shows where its threads stood."""
    traces = state / _TRACES
    return traces.replace(state / _LAST_TRACES) if traces.exists() and traces.stat().st_size else None
