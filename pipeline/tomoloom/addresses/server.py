"""What is asked of a server, whichever kind it is."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol, TypeVar

from tomoloom.base.errors import FileFault

T = TypeVar("T")

# All are plain choices.
CONNECTIONS = 8
TIMEOUT_S = 30  # of silence
READ_BYTES = 2**20
PAUSES_S = (0.1, 0.3, 1.0, 3.0, 9.0)  # before each further attempt
TRANSIENT_STATUSES = (408, 429, 500, 502, 503, 504)


class Denied(FileFault, PermissionError):
    """The server does not allow it. Readers pass over such a folder, as they do over one on disk."""


class Interrupted(Exception):
    """A request failed, but may succeed if it is repeated."""


@dataclass(frozen=True)
class RemoteFile:
    size: int | None
    """None if the server gives it only as a whole."""
    version: str
    """It changes with the content. It is empty if the server states none."""


class Server(Protocol):
    """Each method makes one attempt. None of their errors holds a credential."""

    def find(self, key: str) -> RemoteFile | None: ...

    def list(self, folder: str, *, deep: bool) -> dict[str, RemoteFile | None]:
        """By their keys. Unless it is `deep`, a folder within stands there as None."""

    def get(self, key: str, file: RemoteFile, span: slice | None) -> Iterator[bytes]:
        """It raises if the file is no longer that version."""

    def put(self, key: str, source: Path, replaced: RemoteFile | None) -> RemoteFile | None:
        """Gives the file as it then is, if the server tells."""

    def remove(self, key: str) -> None: ...


def changed(address: str) -> FileFault:
    return FileFault(f"{address} changed while it was being read: run again once it is complete")


def retried(address: str, request: Callable[[], T]) -> T:
    """Libraries repeat a request that gets no answer, but not one whose answer breaks off. So all are repeated here."""
    for pause_s in PAUSES_S:
        try:
            return request()
        except Interrupted:
            time.sleep(pause_s)
    try:
        return request()
    except Interrupted as failure:
        raise FileFault(f"{address}: {failure}, in {len(PAUSES_S) + 1} attempts") from None
