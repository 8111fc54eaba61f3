"""What troubles the service itself, and is no scan's fault: a share, the disk or the server may be away for a while."""

import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path

from tomoloom.base.memory import size_text
from tomoloom_flows.orchestration.faults import in_words

DISK = "the disk"
_LASTING_S = 300  # a plain choice: a shorter trouble wakes nobody


class Troubles:
    """Each is said once, and stands in the index while it lasts. `warn` is told of those that last."""

    def __init__(self, warn: Callable[[str, str], None]) -> None:
        self._warn = warn
        self._texts: dict[str, str] = {}
        self._since: dict[str, float] = {}

    @property
    def warnings(self) -> list[str]:
        return list(self._texts.values())

    @contextmanager
    def guarding(self, subject: str) -> Iterator[None]:
        """A failure within becomes the trouble of this subject, and is not raised. A success ends that trouble."""
        try:
            yield
        except Exception as failure:
            # The system's own words do without the file's name, which may be a patient's, or new each time.
            cause = getattr(failure, "strerror", None) or in_words(failure)
            self._note(subject, f"{subject}: {cause}")
        else:
            self._texts.pop(subject, None)
            self._since.pop(subject, None)

    def _note(self, subject: str, text: str) -> None:
        if self._texts.get(subject) != text:
            say(f"{text}; it will be tried again")
        self._texts[subject] = text
        since = self._since.setdefault(subject, time.monotonic())
        if subject == DISK or time.monotonic() - since > _LASTING_S:
            self._warn(subject, text)


def require_room(out: Path, least_free_percent: float) -> None:
    usage = shutil.disk_usage(out)
    if 100 * usage.free < least_free_percent * usage.total:
        raise OSError(f"it is filling up, and {out} has under {least_free_percent:g}% of {size_text(usage.total)} free")


def say(text: str) -> None:
    """A file's name cannot forge a line, or steer the terminal."""
    plain = "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)
    with suppress(OSError, UnicodeError):
        print(f"{datetime.now():%H:%M:%S}  {plain}", flush=True)
