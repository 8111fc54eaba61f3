"""A local copy of what is read from an address. Every reader then works on it as on any file, and it comes only once.

files/HOST/KEY   the copy. A file that a reader has only seen in a listing is empty
versions/        which version each file is
users/           a lock for each process that reads the copy
"""

import errno
import filecmp
import os
import re
import shutil
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cached_property, partial
from pathlib import Path
from typing import Any
from uuid import uuid4
from weakref import WeakValueDictionary

from tomoloom.addresses.address import Address, is_plain
from tomoloom.addresses.connecting import server_of, side_by_side
from tomoloom.addresses.server import Interrupted, RemoteFile, Server, retried
from tomoloom.base.digests import DIGEST_DIGITS, digest
from tomoloom.base.errors import InputError
from tomoloom.base.files import remove
from tomoloom.base.threads import spans

RANGE_BYTES = 2**23  # as the AWS command line takes
_HOME_PREFIX = "copy-"
_opening: ContextVar[tuple["Download", ...]] = ContextVar("downloads", default=())
_leases: WeakValueDictionary[Path, Any] = WeakValueDictionary()
_leasing = threading.Lock()
copies: dict[str, Path] = {}
"""Of each address that this process has read."""


class Download:
    """The local copy of an address. While this object exists, no other download removes its files."""

    def __init__(self, address: Address) -> None:
        self.address = address
        self._home = _home_of(address)
        self._root = root_of(address)
        self.path = self._root / address.key
        self._known: dict[str, RemoteFile | None] = {}
        self._listed: set[Path] = set()
        self._whole: set[Path] = set()
        self._lease = None

    def __reduce__(self) -> tuple[type, tuple[Address]]:
        return Download, (self.address,)

    @contextmanager
    def current(self) -> Iterator[Path]:
        """A `with` block that gives the path of an up-to-date copy. Inside it, `fetch` and `list_remote` reach the
        files beside it on the server."""
        self.fetch([self.path])
        if not self.path.exists():
            raise InputError(f"{self.address} does not exist.")
        copies[str(self.address)] = self.path
        token = _opening.set((*_opening.get(), self))
        try:
            yield self.path
        finally:
            _opening.reset(token)

    def holds(self, path: Path) -> bool:
        return path.is_relative_to(self._root)

    def fetch(self, paths: Iterable[Path]) -> None:
        paths = [path for path in paths if not self._has_whole(path)]
        if not paths:
            return
        with self._locked():
            files: dict[str, RemoteFile] = {}
            for path in paths:
                files |= self._files_at(path)
            self._bring({key: file for key, file in files.items() if not self._is_current(key, file)})
        self._whole.update(paths)

    def list(self, folder: Path) -> None:
        if folder in self._listed or self._has_whole(folder):
            return
        with self._locked():
            found = self._listing(folder, deep=False)
            folder.mkdir(parents=True, exist_ok=True)
            for path in folder.iterdir():
                key = self._key(path)
                if key not in found or path.is_dir() != (found[key] is None):
                    remove(path)
            for key, file in found.items():
                path = self._root / key
                if file is None:
                    path.mkdir(exist_ok=True)
                elif not (self._has_whole(path) or self._is_current(key, file)):
                    remove(path)
                    path.touch()
        self._known |= found
        self._listed.add(folder)

    @cached_property
    def _server(self) -> Server:
        return server_of(self.address)

    @contextmanager
    def _locked(self) -> Iterator[None]:
        from filelock import FileLock

        try:
            self._lease = self._lease or _lease_on(self._home)
            with FileLock(self._home / "lock"):
                yield
        except InputError:
            raise
        except OSError as failure:
            fault = f"cannot keep a copy in {self._home.parent} ({failure.strerror}): set $TOMOLOOM_DOWNLOADS"
            raise InputError(f"{self.address}: {fault}") from failure

    def _has_whole(self, path: Path) -> bool:
        return not self._whole.isdisjoint((path, *path.parents))

    def _key(self, path: Path) -> str:
        return "/".join(path.relative_to(self._root).parts)

    def _files_at(self, path: Path) -> dict[str, RemoteFile]:
        """The file itself, or all within the folder. What has gone from the server goes from the copy."""
        key = self._key(path)
        file = self._known.get(key) or retried(self.address.with_key(key), partial(self._server.find, key))
        if file:
            if path.is_dir():
                remove(path)
            return {key: file}
        found = {}
        if self.address.has_folders:
            found = {key: file for key, file in self._listing(path, deep=True).items() if file}
        if not found or path.is_file():
            remove(path)
        for inner in sorted(path.rglob("*"), reverse=True):  # a folder comes after what it holds
            is_kept = any(inner.iterdir()) if inner.is_dir() else self._key(inner) in found
            if not is_kept:
                remove(inner)
        return found

    def _listing(self, folder: Path, *, deep: bool) -> dict[str, RemoteFile | None]:
        key = self._key(folder)
        found = retried(self.address.with_key(key), partial(self._server.list, key, deep=deep))
        return {key: file for key, file in found.items() if key and is_plain(key)}

    def _record(self, key: str) -> Path:
        return self._home / "versions" / digest(key)

    def _is_current(self, key: str, file: RemoteFile) -> bool:
        record = self._record(key)
        if not (file.version and record.exists() and (self._root / key).is_file()):
            return False
        return record.read_text("utf-8") == _stamp(file, self._root / key)

    def _bring(self, files: Mapping[str, RemoteFile]) -> None:
        if not files:
            return
        _remove_unused(self._home.parent)
        drafts = self._home / "drafts"
        shutil.rmtree(drafts, ignore_errors=True)  # what a killed run has left
        drafts.mkdir()
        try:
            needed = sum(file.size or 0 for file in files.values())
            if needed > shutil.disk_usage(drafts).free:
                raise OSError(errno.ENOSPC, f"it has no room for {needed / 1e9:.1f} GB")
            pieces = []
            for key, file in files.items():
                draft = drafts / digest(key)
                draft.touch()
                ranges = [None] if file.size is None else spans(file.size, RANGE_BYTES)
                pieces += [(key, partial(self._bring_piece, key, file, span, draft)) for span in ranges]
            side_by_side(lambda piece: retried(self.address.with_key(piece[0]), piece[1]), pieces)
            for key, file in files.items():
                self._take(key, file, drafts / digest(key))
        finally:
            shutil.rmtree(drafts, ignore_errors=True)

    def _bring_piece(self, key: str, file: RemoteFile, span: slice | None, draft: Path) -> None:
        with draft.open("r+b" if span else "wb") as copy:
            copy.seek(span.start if span else 0)
            copy.writelines(self._server.get(key, file, span))
            if span and copy.tell() != span.stop:
                raise Interrupted("the server's answer broke off")
            copy.flush()
            os.fsync(copy.fileno())  # after a power cut, the record must not vouch for a file with holes

    def _take(self, key: str, file: RemoteFile, draft: Path) -> None:
        path = self._root / key
        path.parent.mkdir(parents=True, exist_ok=True)
        if not (path.is_file() and filecmp.cmp(path, draft, shallow=False)):  # or a run would see it change
            draft.replace(path)
        record = self._record(key)
        record.parent.mkdir(exist_ok=True)
        record.write_text(_stamp(file, path), "utf-8")


def fetch(*paths: Path) -> None:
    """Download these files or folders, if the scan that is being opened is at an address.

    A reader calls this before it opens a file beside the one that it was given. For a local scan it does nothing.
    """
    for download in _opening.get():
        download.fetch(filter(download.holds, map(_normal, paths)))


def list_remote(folder: Path) -> None:
    """Make a local folder show the names that it has on the server, if the scan is at an address.

    A reader calls this before it lists a folder. The files are empty until they are passed to `fetch`.
    """
    for download in _opening.get():
        if download.holds(_normal(folder)):
            download.list(_normal(folder))


def root_of(address: Address) -> Path:
    """The folder that stands for its bucket or host."""
    return _home_of(address) / "files" / re.sub(r"[^\w-]", "_", address.host)


def _normal(path: Path) -> Path:
    return Path(os.path.normpath(path))


def _stamp(file: RemoteFile, path: Path) -> str:
    stat = path.stat()
    return f"{file.version} {stat.st_size} {stat.st_mtime_ns}"


def _home_of(address: Address) -> Path:
    """The query counts, since it may be what chooses the file."""
    folder = Path(os.environ.get("TOMOLOOM_DOWNLOADS") or "~/.cache/tomoloom/downloads").expanduser()
    return _normal(folder.absolute()) / f"{_HOME_PREFIX}{digest([address.origin, address.key, address.query])}"


def _lease_on(home: Path) -> Any:
    """A lock that is held until nothing refers to it, or the process ends."""
    from filelock import FileLock

    home.parent.mkdir(parents=True, exist_ok=True)
    with _leasing, FileLock(home.parent / "lock"):
        lease = _leases.get(home)
        if lease is None:
            home.mkdir(mode=0o700, exist_ok=True)
            (home / "users").mkdir(exist_ok=True)
            lease = FileLock(home / "users" / uuid4().hex, thread_local=False)
            lease.acquire()
            _leases[home] = lease
        return lease


def _remove_unused(folder: Path) -> None:
    """So the folder holds no more than the scans of the last run, and of those that are running."""
    from filelock import FileLock, Timeout

    with _leasing, FileLock(folder / "lock"):
        for home in folder.glob(f"{_HOME_PREFIX}{'[0-9a-f]' * DIGEST_DIGITS}"):
            with suppress(Timeout, PermissionError):
                for user in home.glob("users/*"):
                    with FileLock(user, timeout=0):
                        pass
                shutil.rmtree(home, ignore_errors=True)
